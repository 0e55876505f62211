"""An app for commands that must neither create a ledger nor change its format."""

from functools import cached_property

from roigate.ledger.database import SqlLedger
from roigate.ledger.existing import ExistingLedger
from roigate.wiring.app import App
from roigate.wiring.ledger import open_ledger


class ExistingLedgerApp(App):
    @cached_property
    def ledger(self) -> SqlLedger:
        return open_ledger(self.config, ExistingLedger)
