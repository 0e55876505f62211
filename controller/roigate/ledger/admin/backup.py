"""Backing a ledger up, moving it and restoring it. A target appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from sqlalchemy import URL, Connection, Engine, create_engine, inspect
from sqlalchemy.exc import SQLAlchemyError

from roigate.domain.errors import InputError, LedgerError, RoigateError
from roigate.ledger import postgresql
from roigate.ledger.admin import fencing
from roigate.ledger.admin.copy import Progress, copy_tables
from roigate.ledger.admin.leader_lock import Leadership
from roigate.ledger.database import LOCK_WAIT_SECONDS, SqlLedger, file_of, parse_url, shown
from roigate.ledger.repositories.jobs import Jobs

Place: TypeAlias = URL


@dataclass(frozen=True, slots=True)
class Copied:
    source: str
    target: str
    rows: dict[str, int]
    running_jobs: int
    paused: bool = False


def locate(text: str) -> Place:
    """From a URL, or the path of a file."""
    url = text if "://" in text else URL.create("sqlite", database=text).render_as_string()
    try:
        return parse_url(url, Path())
    except InputError:
        if "://" in text or not text:
            raise InputError('name a file, or a database as "postgresql://user@host/database"') from None
        raise InputError(f"the folder of {text} does not exist") from None


def back_up(source: Place, target: Place, progress: Progress) -> Copied:
    """One moment of a ledger that may be in use. The copy is dormant."""
    with _opened(source) as ledger, ledger.read() as tx, _created(target) as copy:
        copied = _copy(tx.connection, copy, source, target, progress)
        fencing.mark_as_copy(copy, shown(source))
    return copied


def restore(source: Place, target: Place, progress: Progress) -> Copied:
    with _opened(source) as ledger, ledger.read() as tx, _created(target) as copy:
        if not fencing.why_dormant(tx.connection):
            raise InputError(
                f"{ledger} is not a backup, and may be in use: from its own config, run "
                "`roigate backup TARGET --move`"
            )
        copied = _copy(tx.connection, copy, source, target, progress)
        paused = fencing.pause_if_backup(copy)
        fencing.put_in_charge(copy)
    return replace(copied, paused=paused)


def move(source: Place, target: Place, progress: Progress) -> Copied:
    """Wherever this is cut short, at most one of the two is in charge."""
    with _opened(source) as ledger, _leading(ledger), ledger.write() as tx:
        with _created(target) as copy:
            copied = _copy(tx.connection, copy, source, target, progress)
            fencing.mark_as_copy(copy, shown(source))
        fencing.mark_as_moved(tx.connection, shown(target))
    with _opened(target) as ledger, ledger.write() as tx:
        fencing.put_in_charge(tx.connection)
    return copied


def take_charge(url: Place) -> tuple[str | None, bool]:
    """Returns why the ledger was dormant, if it was, and whether its models are now paused."""
    with _opened(url) as ledger, ledger.write() as tx:
        dormant, paused = fencing.why_dormant(tx.connection), fencing.pause_if_backup(tx.connection)
        fencing.put_in_charge(tx.connection)
    return dormant, paused


@contextmanager
def _leading(ledger: SqlLedger) -> Iterator[None]:
    leadership = Leadership(ledger)
    try:
        if not leadership.claim():
            raise RoigateError(f"a daemon is in charge of {ledger}: stop every replica before a move")
        yield
    finally:
        leadership.release()


def _copy(original: Connection, copy: Connection, source: Place, target: Place, progress: Progress) -> Copied:
    rows = copy_tables(original, copy, progress)
    return Copied(shown(source), shown(target), rows, len(Jobs(copy).running()))


def _opened(url: Place) -> SqlLedger:
    """Opening a ledger that is not there would make an empty one, and that would be copied.

    An older one is left in its format, since a backup is what lets an upgrade be undone.
    """
    if (path := file_of(url)) is None or path.is_file():
        with _connected(url, shown(url)) as connection:
            found = inspect(connection).has_table("alembic_version")
        if found:
            return SqlLedger(url.render_as_string(hide_password=False), upgrade=False)
    raise InputError(f"there is no ledger at {shown(url)}")


@contextmanager
def _created(url: Place) -> Iterator[Connection]:
    """A transaction on an empty database, which appears at `url` if the block ends well."""
    path = file_of(url)
    if path is None:
        with _connected(url, shown(url)) as connection:
            postgresql.begin_write(connection)
            if tables := inspect(connection).get_table_names():
                raise InputError(
                    f"{shown(url)} is not empty (it has the table {min(tables)}): name a new database"
                )
            yield connection
            connection.commit()
        return
    _refuse_existing(path)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as folder:
        draft = Path(folder, "draft")
        with _connected(URL.create("sqlite", database=str(draft)), str(path)) as connection:
            # A draft that fails is thrown away, so it needs no journal.
            connection.exec_driver_sql("PRAGMA journal_mode = OFF")
            connection.exec_driver_sql("PRAGMA synchronous = OFF")
            yield connection
            connection.commit()
        _sync(draft)
        _refuse_existing(path)
        draft.rename(path)
    _sync(path.parent)


def _refuse_existing(path: Path) -> None:
    # SQLite would apply a log that an earlier database has left under the same name.
    for each in (path, Path(f"{path}-wal"), Path(f"{path}-journal")):
        if each.is_dir() or (each.exists() and (each.stat().st_size or not each.is_file())):
            raise InputError(
                f"{each} exists, and roigate overwrites nothing: name a new file, or move it away"
            )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _connected(url: Place, name: str) -> Iterator[Connection]:
    engine: Engine = create_engine(url) if file_of(url) else postgresql.make_engine(url, LOCK_WAIT_SECONDS)
    try:
        with engine.connect() as connection:
            yield connection
    except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        cause = str(getattr(error, "orig", error)).strip()
        raise LedgerError(f"no copy was made with {name}: {cause}") from error
    finally:
        engine.dispose()
