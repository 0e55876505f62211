"""An app for commands that must leave the ledger as it is."""

from functools import cached_property

from roigate.ledger.database import SqlLedger
from roigate.ledger.read_only import ReadOnlyLedger
from roigate.wiring.app import App


class ReadOnlyApp(App):
    @cached_property
    def ledger(self) -> SqlLedger:
        return ReadOnlyLedger(self.config.state.get_secret_value(), self.config.folder)
