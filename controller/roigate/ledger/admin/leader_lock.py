"""Which of the processes on one ledger decides.

The lock is held by the operating system or the database server, not by a lease with a time on it, so
it is free the moment its holder dies, and no clock can be wrong about it. A leader that loses it in the
middle of a tick does no harm: each write checks that what it read still holds.
"""

import fcntl
import threading
from contextlib import suppress
from typing import IO

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from roigate.domain.errors import DormantError, LedgerError
from roigate.ledger import postgresql
from roigate.ledger.database import SqlLedger
from roigate.ledger.postgresql import Lock


class Leadership:
    def __init__(self, ledger: SqlLedger) -> None:
        self._ledger = ledger
        self._file: IO[bytes] | None = None
        self._session: _Session | None = None

    def claim(self) -> bool:
        """Whether this process leads. Ask before every tick: it takes a free lock, and checks a held one."""
        if not (self._claim_file() if self._ledger.path else self._claim_session()):
            return False
        try:
            self._ledger.insist_in_charge()
        except DormantError:
            self.release()
            raise
        return True

    def release(self) -> None:
        if self._file is not None:
            self._file.close()
        if self._session is not None:
            self._session.close()
        self._file = self._session = None

    def _claim_file(self) -> bool:
        if self._file is None:
            file = open(f"{self._ledger.path}-leader", "ab")  # noqa: PTH123, SIM115
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.close()
                return False
            self._file = file
        return True

    def _claim_session(self) -> bool:
        if self._session is not None and self._session.holds():
            return True
        self.release()
        try:
            self._session = _Session(self._ledger.engine.connect())
            if self._session.read_only():
                # A standby server has advisory locks of its own, and would crown a second leader.
                raise LedgerError(f"the ledger {self._ledger} is read-only: point `state` at the primary")
            taken = self._session.take()
        except (SQLAlchemyError, LedgerError) as error:
            self.release()
            if isinstance(error, LedgerError):
                raise
            cause = getattr(error, "orig", error)
            raise LedgerError(f"the ledger {self._ledger} cannot be used: {cause}") from error
        if not taken:
            self.release()
        return taken


class _Session:
    """The connection that holds the lock on PostgreSQL."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection.execution_options(isolation_level="AUTOCOMMIT")
        # Back in the pool it would keep the lock.
        self._connection.detach()
        self._using, self._closed = threading.Lock(), threading.Event()

    def read_only(self) -> bool:
        return self._ask("SELECT current_setting('transaction_read_only') = 'on'")

    def take(self) -> bool:
        if not self._ask(f"SELECT pg_try_advisory_lock({Lock.LEADER.key})"):
            postgresql.end_frozen_holder(self._connection, Lock.LEADER)
            return False
        threading.Thread(target=self._beat, name="leadership", daemon=True).start()
        return True

    def holds(self) -> bool:
        try:
            return self._ask(f"SELECT pg_backend_pid() IN ({Lock.LEADER.holder})")
        except SQLAlchemyError:
            return False

    def close(self) -> None:
        self._closed.set()
        # Closing alone would free the lock too, but only a moment after the next process has asked.
        with suppress(SQLAlchemyError):
            self._ask("SELECT pg_advisory_unlock_all()")
        with self._using, suppress(SQLAlchemyError):
            self._connection.close()

    def _beat(self) -> None:
        """Shows standbys that this process is not frozen, however far apart or slow its ticks are."""
        while not self._closed.wait(postgresql.FROZEN_SECONDS / 10) and self.holds():
            pass

    def _ask(self, question: str) -> bool:
        with self._using:
            return bool(self._connection.exec_driver_sql(question).scalar())
