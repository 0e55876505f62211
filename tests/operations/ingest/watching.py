"""Short ways to give a test's installation records, and to see what it made of them."""

from datetime import timedelta

from roigate.domain.records import Prediction
from roigate.operations.ingest.poll import poll_sources
from tests.site import model_table

MODELS = model_table(policy="never") + model_table("churn", policy="never")


def poll(s, later=timedelta(0)):
    s.now += later
    poll_sources("files", s.app, s.now)
    poll_sources("queue", s.app, s.now)


def predict(s, *ids, model="demand"):
    """Each prediction is 10, so a label of 13 is a loss of 3."""
    s.app.ingestor.put(model, "predictions", [Prediction(str(id), s.now, "v", 10.0) for id in ids], s.now)


def labelled(s, model="demand"):
    """The number of labelled rows, and their loss."""
    with s.app.ledger.read() as tx:
        found = tx.evidence.totals([model]).get(model, [])
    return sum(each.labelled for each in found), sum(each.loss or 0 for each in found)
