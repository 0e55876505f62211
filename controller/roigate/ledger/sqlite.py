"""What the ledger asks of SQLite."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event

from roigate.domain.errors import InputError, LedgerError

OLDEST_SQLITE = (3, 32)
"""Before it, a statement takes only 999 parameters. RETURNING is avoided, since RHEL 9 has 3.34."""
_POLL_SECONDS = 0.01


def make_engine(url: URL, lock_wait_seconds: float, cache_mb: int = 2) -> Engine:
    """Its connections never create the file, so a ledger that is deleted does not come back empty."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise InputError(
            f"the ledger needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, and this Python has "
            f"{sqlite3.sqlite_version}: use another build of Python, or PostgreSQL"
        )

    def connect() -> sqlite3.Connection:
        # The driver's own transactions begin too late to lock out a rival, so the ledger begins them.
        return sqlite3.connect(
            f"{Path(url.database or '').as_uri()}?mode=rw",
            uri=True,
            timeout=lock_wait_seconds,
            isolation_level=None,
            check_same_thread=False,
        )

    engine = create_engine(url, creator=connect, max_overflow=60, pool_use_lifo=True)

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


def create_file(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"state: the folder {path.parent} does not exist: create it, or name another file")
    try:
        # Not with `open`: closing any descriptor of the file would drop this process's SQLite locks on it.
        sqlite3.connect(path).close()
    except sqlite3.Error as error:
        raise LedgerError(f"the ledger {path} cannot be used: {error}") from None


def is_damaged(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


@contextmanager
def sole_writer(path: Path, lock_wait_seconds: float) -> Iterator[None]:
    """Keeps other processes from writing until a commit and its checkpoint are both over.

    SQLite frees its write lock before the checkpoint that follows a commit. Before 3.51.3, a commit that
    resets the log while such a checkpoint starts can be lost: the "WAL-reset bug" of sqlite.org/wal.html.
    The only other checkpoint is that of the last connection to close, which locks the whole file.
    """
    try:
        lock = os.open(f"{path}-writer", os.O_RDONLY | os.O_CREAT, 0o644)
    except OSError as error:
        raise LedgerError(f"the ledger {path} cannot be used: {error.strerror}") from None
    try:
        deadline = time.monotonic() + lock_wait_seconds
        while not _take(lock):
            if time.monotonic() > deadline:
                raise LedgerError(f"the ledger {path} cannot be used: database is locked")
            time.sleep(_POLL_SECONDS)
        yield
    finally:
        # Closing is not enough while a child that was forked meanwhile holds the descriptor.
        fcntl.flock(lock, fcntl.LOCK_UN)
        os.close(lock)


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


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
