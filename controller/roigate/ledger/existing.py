"""A ledger that must be there already: opening it creates nothing and upgrades nothing."""

from pathlib import Path

from roigate.domain.errors import InputError
from roigate.ledger import migrations
from roigate.ledger.database import SqlLedger


class ExistingLedger(SqlLedger):
    def _open(self, upgrade: bool, afresh: bool) -> None:
        super()._open(False, afresh)
        with self.read() as tx:
            if not migrations.is_current(migrations.stored_format(tx.connection)):
                raise InputError(
                    f"the ledger {self} is empty or in an older format: "
                    "run `roigate status` once to update it"
                )

    def _create_file(self, path: Path) -> None:
        raise InputError(f"there is no ledger at {self}: load some records with `roigate ingest` first")
