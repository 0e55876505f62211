"""A ledger that can only be read: opening it creates nothing and upgrades nothing."""

from contextlib import AbstractContextManager
from pathlib import Path

from roigate.domain.errors import InputError
from roigate.ledger.database import SqlLedger
from roigate.ledger.transaction import SqlTransaction


class ReadOnlyLedger(SqlLedger):
    def write(self) -> AbstractContextManager[SqlTransaction]:  # type: ignore[override]
        raise InputError(
            f"the ledger {self} is empty or in an older format: run `roigate status` once to update it"
        )

    def _create_file(self, path: Path) -> None:
        raise InputError(f"there is no ledger at {self}: load some records with `roigate ingest` first")
