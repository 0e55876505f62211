"""Opening the ledger, and its transactions, on SQLite and PostgreSQL."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from roigate.domain.errors import DormantError, LedgerError
from roigate.ledger import migrations, postgresql, sqlite
from roigate.ledger.admin import fencing
from roigate.ledger.admin.spend_files import SpendFile, SpendFiles
from roigate.ledger.transaction import SqlTransaction
from roigate.ledger.urls import file_of, parse_url, shown

LOCK_WAIT_SECONDS = 15


class SqlLedger:
    """Opens the database at `url`, creating or upgrading its tables. A relative path starts at `base`.

    Raises DormantError rather than create a ledger in place of one that the spend files know of, unless
    told to start `afresh`.
    """

    def __init__(
        self,
        url: str,
        base: Path = Path(),
        lock_wait_seconds: float = LOCK_WAIT_SECONDS,
        *,
        upgrade: bool = True,
        spend_files: SpendFiles | None = None,
        afresh: bool = False,
    ) -> None:
        self.url = parse_url(url, base)
        self.path = file_of(self.url)
        self.spend_files = spend_files or SpendFiles()
        self._lock_wait_seconds = lock_wait_seconds
        # SQLite's writers poll for their turn, and a busy one can starve the rest. Threads queue here.
        self._turn = threading.Lock()
        self._inode: int | None = None
        self.engine = (sqlite if self.path else postgresql).make_engine(self.url, lock_wait_seconds)
        # Only writing gains from a large page cache, and one connection keeps it warm and its memory bounded.
        self._writer = sqlite.make_engine(self.url, lock_wait_seconds, 32) if self.path else self.engine
        try:
            self._open(upgrade, afresh)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[SqlTransaction]:
        """A consistent view that blocks nobody."""
        with self._connect(self.engine) as connection:
            start = "BEGIN" if self.path else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
            connection.exec_driver_sql(start)
            yield SqlTransaction(connection)

    @contextmanager
    def write(self) -> Iterator[SqlTransaction]:
        """All or nothing, durable once it returns, and one at a time across every process.

        Every job is stored before it spends. So this is where a dormant ledger is kept from spending.
        """
        record = None
        with self._locked() as connection:
            yield (tx := SqlTransaction(connection))
            if written := tx.jobs.written:
                files = self.spend_files.read(self.url, fencing.ledger_id(connection))
                fencing.refuse_dormant(connection, self.spend_files, files)
                fencing.settle(connection, written[-1])
                record = fencing.spend_record(connection, written, [] if tx.jobs.renamed else files)
            elif tx.holds_back_spending and fencing.position(connection).serial:
                files = self.spend_files.read(self.url, fencing.ledger_id(connection))
                if fencing.why_dormant(connection, self.spend_files, files) is None:
                    fencing.outdate_copies(connection)
                    record = fencing.spend_record(connection)
            connection.commit()
        # After the commit, or a crash could leave a file ahead of a sound ledger. And before any launch.
        if record is not None:
            self.spend_files.write(self.url, record)

    def why_dormant(self) -> str | None:
        """Why it may not spend, in words that follow its name."""
        files = self.read_spend_files()
        with self.read() as tx:
            return fencing.why_dormant(tx.connection, self.spend_files, files)

    def refuse_dormant(self, tx: SqlTransaction) -> None:
        """Inside a write."""
        files = self.spend_files.read(self.url, fencing.ledger_id(tx.connection))
        fencing.refuse_dormant(tx.connection, self.spend_files, files)

    def insist_in_charge(self) -> None:
        """Call it before deciding. Raises for a dormant ledger, and notes where any other is and stands."""
        files = self.read_spend_files()
        with self.read() as tx:
            fencing.refuse_dormant(tx.connection, self.spend_files, files)
            settled = fencing.is_settled(tx.connection)
        if not settled:
            with self.write() as tx:
                self.refuse_dormant(tx)
                fencing.settle(tx.connection)
        self.update_spend_files()

    def has_decided(self) -> bool:
        """Whether a tick, the gate or `score` has ever used it."""
        with self.read() as tx:
            return tx.metadata.get(fencing.HOME) is not None

    def read_spend_files(self) -> list[SpendFile]:
        with self.read() as tx:
            return self.spend_files.read(self.url, fencing.ledger_id(tx.connection))

    def update_spend_files(self) -> None:
        with self.read() as tx:
            stands = fencing.ledger_id(tx.connection) or "", fencing.position(tx.connection)
            if self.spend_files.lag_behind(self.url, *stands):
                self.spend_files.write(self.url, fencing.spend_record(tx.connection))

    def close(self) -> None:
        self.engine.dispose()
        self._writer.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return shown(self.url)

    def _open(self, upgrade: bool, afresh: bool) -> None:
        files = [] if afresh else self.spend_files.read(self.url, None)
        if self.path and not os.path.exists(self.path):  # noqa: PTH110 - never raises
            fencing.refuse_new(self.url, self.spend_files, files, "does not exist")
            self._create_file(self.path)
        try:
            with self.read() as tx:
                stored = migrations.stored_format(tx.connection)
        except LedgerError as error:
            cause = getattr(error.__cause__, "orig", None)
            elsewhere = [file for file in files if file.record.address != str(self)]
            lost = sqlite.is_damaged(cause) or postgresql.is_missing(cause)
            fault = f"cannot be used ({str(cause or error).strip()})"
            fencing.refuse_new(self.url, self.spend_files, files if lost else elsewhere, fault)
            raise
        self._inode = self.path.stat().st_ino if self.path else None
        if stored is None:
            fencing.refuse_new(self.url, self.spend_files, files, "is empty")
        if not migrations.is_current(stored) and upgrade:
            with self.write() as tx:
                migrations.upgrade(tx.connection)
                if not self.path:
                    postgresql.sort_text_by_bytes(tx.connection)
            if stored is None and self.spend_files.from_variable and not afresh:
                # So that a shell that lacks the variable makes no second ledger.
                self.update_spend_files()

    def _create_file(self, path: Path) -> None:
        sqlite.create_file(path)

    @contextmanager
    def _locked(self) -> Iterator[Connection]:
        if not self._turn.acquire(timeout=self._lock_wait_seconds):
            raise LedgerError(f"the ledger {self} is busy: try again")
        try:
            alone = sqlite.sole_writer(self.path, self._lock_wait_seconds) if self.path else nullcontext()
            with alone, self._connect(self._writer) as connection:
                if self.path:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    postgresql.begin_write(connection)
                yield connection
        finally:
            self._turn.release()

    @contextmanager
    def _connect(self, engine: Engine) -> Iterator[Connection]:
        self._refuse_replaced()
        try:
            with engine.connect() as connection:
                yield connection
        except (DBAPIError, PoolTimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip()
            raise LedgerError(f"the ledger {self} cannot be used: {cause}") from error

    def _refuse_replaced(self) -> None:
        """Open connections would go on with the old file, and new ones would mix its log into the new."""
        try:
            if self.path is None or self._inode in (None, self.path.stat().st_ino):
                return
        except OSError as error:
            raise DormantError(f"the ledger {self} is gone ({error.strerror}), so nothing is spent") from None
        raise DormantError(
            f"the ledger {self} was replaced while in use, so nothing is spent: restart roigate"
        )
