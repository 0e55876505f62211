"""Raw rows of the released format, one row for each id, become segments."""

import msgspec
from sqlalchemy import text

from roigate.domain.calendar import window_of
from roigate.domain.records import Label, Prediction
from roigate.evidence.join import DAY_US, EvidenceRules, micros
from roigate.evidence.losses import make_loss
from roigate.ledger import migrations
from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.ingest import Ingestor
from tests.ledger.evidence.ledgers import DAY, START

RULES = EvidenceRules(make_loss("zero-one"), DAY)
AT, ON = micros(START), micros(START) // DAY_US
EXAMPLES = {
    "shadowed": [
        [["v2", AT, 1.0, False, 2.5, 0.5, None], ["v1", AT, 0.0, True, 1.0, 0.5, None]],
        None,
        None,
        0,
    ],
    "17.0": [[["v2", AT, 1.0, False, 1.0, 0.5, None]], None, None, 0],
    "spelt": [[["v2", AT, 1.0, False, 1.0, 0.5, 1.0]], "t", AT, 0],
    "unknown": [[["v2", AT, 1.0, False, 1.0, 0.5, 1.0]], "?", None, 0],
    "early": [[], 0.0, None, 0],
}


def fill(connection):
    def insert(table, **row):
        connection.execute(text(f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})"), row)

    insert("streams", model="m", basis=RULES.definition_hash, window_us=DAY_US, unmatched_labels=1)
    insert("example_days", stream=1, day=ON, received_day=ON, sealed=False, emptied=False)
    for id, body in EXAMPLES.items():
        day = ON if body[0] else None
        insert("examples", stream=1, id=id, day=day, received_day=ON, body=msgspec.msgpack.encode(body))
    features = msgspec.msgpack.encode({"x": 4.5})
    insert("feature_samples", stream=1, number=ON, rank=5, id="17.0", time=0, features=features)


def test_late_labels_and_predictions_find_the_released_rows(state, monkeypatch):
    upgrade = migrations.upgrade

    def from_released(connection, *arguments):
        upgrade(connection, "0007")
        fill(connection)
        upgrade(connection, *arguments)

    monkeypatch.setattr(migrations, "upgrade", from_released)
    with SqlLedger(state) as ledger:
        ingestor = Ingestor(ledger, {"m": RULES})
        assert ingestor.put("m", "labels", [Label("spelt", 0.0)], START, defer=True).unchanged == 1
        ingestor.put("m", "labels", [Label("shadowed", 0.0), Label("17", 1.0)], START, defer=True)
        ingestor.put("m", "predictions", [Prediction("early", START, "v2", 1.0)], START)
        with ledger.read() as tx:
            totals = [(t.version, t.predictions, t.labelled, t.loss) for t in tx.evidence.totals()["m"]]
            (window,), (sampled,) = tx.evidence.windows("m", last=ON), tx.evidence.features("m", ON, ON)
            assert tx.evidence.unmatched_labels("m") == 0
    assert totals == [("v1", 1, 1, 0), ("v2", 5, 4, 2.5 + 1)]
    assert (window.index, window.rows) == (window_of(START, DAY), 4 / 0.5 + 1)
    assert (sampled.features, sampled.label) == ({"x": 4.5}, 1.0)
