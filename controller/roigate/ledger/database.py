"""Opening the ledger, and its transactions, on SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from roigate.domain.errors import InputError, LedgerError
from roigate.ledger import migrations, postgresql
from roigate.ledger.transaction import SqlTransaction

LOCK_WAIT_SECONDS = 15
OLDEST_SQLITE = (3, 32)
"""Before it, a statement takes only 999 parameters. RETURNING is avoided, since RHEL 9 has 3.34."""


class SqlLedger:
    """Opens the database at `url`, creating or upgrading its tables. A relative path starts at `base`."""

    def __init__(
        self,
        url: str,
        base: Path = Path(),
        lock_wait_seconds: float = LOCK_WAIT_SECONDS,
        *,
        upgrade: bool = True,
    ) -> None:
        self.url = parse_url(url, base)
        self.path = file_of(self.url)
        self._lock_wait_seconds = lock_wait_seconds
        # SQLite's writers poll for their turn, and a busy one can starve the rest. Threads queue here.
        self._turn = threading.Lock()
        self.engine = (_sqlite if self.path else postgresql.make_engine)(self.url, lock_wait_seconds)
        # Only writing gains from a large page cache, and one connection keeps it warm and its memory bounded.
        self._writer = _sqlite(self.url, lock_wait_seconds, cache_mb=32) if self.path else self.engine
        with self.read() as tx:
            current = migrations.is_current(tx.connection)
        if upgrade and not current:
            with self.write() as tx:
                migrations.upgrade(tx.connection)
                if not self.path:
                    postgresql.sort_text_by_bytes(tx.connection)

    @contextmanager
    def read(self) -> Iterator[SqlTransaction]:
        """A consistent view that blocks nobody."""
        with self._connect(self.engine) as connection:
            start = "BEGIN" if self.path else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
            connection.exec_driver_sql(start)
            yield SqlTransaction(connection)

    @contextmanager
    def write(self) -> Iterator[SqlTransaction]:
        """All or nothing, durable once it returns, and one at a time across every process."""
        if not self._turn.acquire(timeout=self._lock_wait_seconds):
            raise LedgerError(f"the ledger {self} is busy: try again")
        try:
            with self._connect(self._writer) as connection:
                if self.path:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    postgresql.begin_write(connection)
                yield SqlTransaction(connection)
                connection.commit()
        finally:
            self._turn.release()

    def close(self) -> None:
        self.engine.dispose()
        self._writer.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return shown(self.url)

    @contextmanager
    def _connect(self, engine: Engine) -> Iterator[Connection]:
        try:
            with engine.connect() as connection:
                yield connection
        except (DBAPIError, PoolTimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip()
            raise LedgerError(f"the ledger {self} cannot be used: {cause}") from error


def parse_url(text: str, base: Path) -> URL:
    mend = 'write state = "sqlite:///roigate.db" or "postgresql://user@host/database"'
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InputError(f"state is not a database URL: {mend}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        if "@" in (url.host or ""):
            # The password's end would be taken for the host, and shown in errors.
            raise InputError("the database URL has an @ in its password: write it as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"state must name a SQLite file or a PostgreSQL database: {mend}")
    try:
        path = (base / Path(url.database or "").expanduser()).resolve()
    except (RuntimeError, ValueError) as error:
        raise InputError(f"state: {url.database!r} is not a usable path: {error}") from None
    if not path.parent.is_dir():
        raise InputError(f"state: the folder {path.parent} does not exist: create it, or name another file")
    return URL.create("sqlite", database=str(path))


def file_of(url: URL) -> Path | None:
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def shown(url: URL) -> str:
    """Safe to log: without the password, or the query that may hold one."""
    return str(file_of(url) or url.set(drivername="postgresql", query={}))


def _sqlite(url: URL, lock_wait_seconds: float, cache_mb: int = 2) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise InputError(
            f"the ledger needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, and this Python has "
            f"{sqlite3.sqlite_version}: use another build of Python, or PostgreSQL"
        )
    # The driver's own transactions begin too late to lock out a rival, so `read` and `write` begin them.
    arguments = {"timeout": lock_wait_seconds, "isolation_level": None}
    engine = create_engine(url, connect_args=arguments, max_overflow=60, pool_use_lifo=True)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        _switch_to_wal(connection, lock_wait_seconds)
        connection.execute("PRAGMA synchronous = FULL")
        # On macOS a plain sync stops at the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute(f"PRAGMA cache_size = -{cache_mb * 1000}")
        connection.execute("PRAGMA wal_autocheckpoint = 10000")
        connection.execute("PRAGMA journal_size_limit = 67108864")

    return engine


def _switch_to_wal(connection: sqlite3.Connection, lock_wait_seconds: float) -> None:
    """SQLite does not wait for the lock that this takes on a new file, whatever its busy timeout."""
    deadline = time.monotonic() + lock_wait_seconds
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.02)
