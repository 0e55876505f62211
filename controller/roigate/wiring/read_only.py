"""An app for commands that must leave the ledger as it is."""

from functools import cached_property

from roigate.ledger.database import SqlLedger
from roigate.ledger.read_only import ReadOnlyLedger
from roigate.wiring.app import App
from roigate.wiring.ledger import open_ledger


class ReadOnlyApp(App):
    @cached_property
    def ledger(self) -> SqlLedger:
        return open_ledger(self.config, ReadOnlyLedger)
