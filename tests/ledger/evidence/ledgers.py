"""Empty ledgers on both databases, and short ways to write records."""

import itertools
import os
from datetime import UTC, datetime, timedelta

import pytest

from roigate.evidence.join import EvidenceRules
from roigate.evidence.losses import make_loss
from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.ingest import Ingestor

START = datetime(2025, 3, 3, tzinfo=UTC)
DAY = timedelta(days=1)
_numbers = itertools.count()


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def ledger(request, tmp_path_factory):
    """Shared by a module's tests, each of which takes a model of its own."""
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('ledger')}/roigate.db"
    else:
        url = request.getfixturevalue("postgres_server") + "/postgres"
    with SqlLedger(url) as opened:
        yield opened


class Model:
    """A new model on a ledger."""

    def __init__(self, ledger, **rules):
        self.ledger, self.name = ledger, f"model {os.getpid()}-{next(_numbers)}"
        self.configure(**rules)

    def configure(self, loss=None, window=DAY, **rules):
        rules = EvidenceRules(loss or make_loss("absolute"), window, **rules)
        self.ingestor = Ingestor(self.ledger, {self.name: rules})

    def put(self, kind, *records, now=START, defer=False):
        return self.ingestor.put(self.name, kind, list(records), now, defer=defer)

    def read(self, question, *arguments, **options):
        with self.ledger.read() as tx:
            return getattr(tx.evidence, question)(self.name, *arguments, **options)

    @property
    def windows(self):
        return self.read("windows", last=2**40)

    @property
    def totals(self):
        with self.ledger.read() as tx:
            found = tx.evidence.totals([self.name]).get(self.name, [])
        return {each.version: (each.predictions, each.labelled, each.loss) for each in found}
