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
from roigate.ledger.admin import fencing, handover
from roigate.ledger.admin.copy import Progress, check_file, copy_tables
from roigate.ledger.admin.leader_lock import Leadership
from roigate.ledger.admin.spend_files import SpendFiles
from roigate.ledger.database import LOCK_WAIT_SECONDS, SqlLedger
from roigate.ledger.repositories.jobs import Jobs
from roigate.ledger.urls import file_of, parse_url, shown

Place: TypeAlias = URL


@dataclass(frozen=True, slots=True)
class Copied:
    source: str
    target: str
    rows: dict[str, int]
    running_jobs: int
    paused: bool = False
    carried_usd: float = 0.0
    """Known to have been spent since the copy was made. It counts in the budget."""


def locate(text: str) -> Place:
    """From a URL, or the path of a file."""
    url = text if "://" in text else URL.create("sqlite", database=text).render_as_string()
    try:
        return parse_url(url, Path())
    except InputError:
        raise InputError('name a file, or a database as "postgresql://user@host/database"') from None


def back_up(source: Place, target: Place, progress: Progress) -> Copied:
    """One moment of a ledger that may be in use. The copy is dormant."""
    with _opened(source) as ledger:
        return _copy(ledger, target, progress)


def restore(source: Place, target: Place, progress: Progress, spend_files: SpendFiles) -> Copied:
    """If it is cut short, the target is a dormant backup or is not there."""
    with _opened(source) as ledger, ledger.read() as tx:
        # What is known of the target can show that the source is not the ledger in use.
        files = spend_files.read(target, own_id := fencing.ledger_id(tx.connection))
        succeeds = any(
            (file.record.ledger_id, file.record.address) == (own_id, shown(target)) for file in files
        )
        if not (succeeds or ledger.why_dormant()):
            raise InputError(
                f"{ledger} is not a backup, and may be in use: from its own config, run "
                "`roigate backup TARGET --move`"
            )
    copied = back_up(source, target, progress)
    return replace(copied, paused=True, carried_usd=take_charge(target, spend_files)[1])


def move(source: Place, target: Place, progress: Progress, spend_files: SpendFiles) -> Copied:
    """Wherever this is cut short, at most one of the two is in charge."""
    with _opened(source, spend_files) as ledger, _leading(ledger), ledger.write() as tx:
        copied = _copy(ledger, target, progress)
        handover.mark_as_moved(tx.connection, shown(target))
    with _opened(target, spend_files) as ledger:
        _put_in_charge(ledger, pause=False)
    return copied


def take_charge(url: Place, spend_files: SpendFiles) -> tuple[str | None, float]:
    """Pause a dormant ledger and put it in charge. Returns why it was dormant, and the dollars it lacked."""
    with _opened(url, spend_files) as ledger:
        dormant = ledger.why_dormant()
        return dormant, _put_in_charge(ledger, pause=True) if dormant else 0.0


def start_afresh(url: Place, spend_files: SpendFiles) -> float:
    """Make a new ledger in place of a lost one. Returns the dollars that it carries over from that."""
    with (
        SqlLedger(_text(url), upgrade=False, spend_files=spend_files, afresh=True) as ledger,
        ledger.read() as tx,
    ):
        if inspect(tx.connection).get_table_names():
            raise InputError(
                f"{ledger} is not empty, and roigate overwrites nothing: move it away first, or put it in "
                "charge with `roigate restore`"
            )
    with SqlLedger(_text(url), spend_files=spend_files, afresh=True) as ledger:
        return _put_in_charge(ledger, pause=False)


def _put_in_charge(ledger: SqlLedger, *, pause: bool) -> float:
    files = ledger.read_spend_files()
    with ledger.write() as tx:
        carried_usd = handover.put_in_charge(tx.connection, files)
        if pause:
            handover.pause_restored(tx.connection)
    ledger.update_spend_files()
    return carried_usd


@contextmanager
def _leading(ledger: SqlLedger) -> Iterator[None]:
    leadership = Leadership(ledger)
    try:
        if not leadership.claim():
            raise RoigateError(f"a daemon is in charge of {ledger}: stop every replica before a move")
        yield
    finally:
        leadership.release()


def _copy(ledger: SqlLedger, target: Place, progress: Progress) -> Copied:
    """From one file to another, SQLite does it several times as fast as rows can be read and written."""
    whole = ledger.url if ledger.path and file_of(target) else None
    with _created(target, whole) as copy:
        if whole:
            rows = check_file(copy)
        else:
            with ledger.read() as tx:
                rows = copy_tables(tx.connection, copy, progress)
        handover.mark_as_copy(copy, str(ledger))
        return Copied(str(ledger), shown(target), rows, len(Jobs(copy).running()))


def _text(url: Place) -> str:
    return url.render_as_string(hide_password=False)


def _opened(url: Place, spend_files: SpendFiles | None = None) -> SqlLedger:
    """Opening a ledger that is not there would make an empty one, and that would be copied.

    An older one is left in its format, since a backup is what lets an upgrade be undone.
    """
    if (path := file_of(url)) is None or path.is_file():
        with _connected(url, shown(url)) as connection:
            found = inspect(connection).has_table("alembic_version")
        if found:
            return SqlLedger(_text(url), upgrade=False, spend_files=spend_files)
    raise InputError(f"there is no ledger at {shown(url)}")


@contextmanager
def _created(url: Place, original: Place | None) -> Iterator[Connection]:
    """A transaction on an empty database or a file's copy, which appears at `url` if the block ends well."""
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
    if not path.parent.is_dir():
        raise InputError(f"the folder of {path} does not exist")
    _refuse_existing(path)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as folder:
        draft = Path(folder, "draft")
        if original:
            with _connected(original, str(path)) as connection:
                connection.exec_driver_sql("PRAGMA synchronous = OFF")
                connection.exec_driver_sql("VACUUM INTO ?", (str(draft.absolute()),))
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
