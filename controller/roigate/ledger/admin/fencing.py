"""Which of a ledger's copies is the real one.

Copies share the id that tags workers. Two in charge at once would each end the other's workers as
orphans, launch the same retrains, and spend the budget twice. So all but one are dormant.

A backup is marked as it is made. A copy made by other means is told by its home, which is an address and
the numbers under which the system keeps the file or database. A rename, a mount in a container or a
fail-over changes only the first, and a restore in place only the second. A copy changes both.
"""

import socket
from pathlib import Path

import msgspec
from sqlalchemy import Connection, delete, update

from roigate.domain.errors import LedgerError, RoigateError
from roigate.domain.state import UNTIL_RESUMED
from roigate.ledger.database import SqlLedger, shown
from roigate.ledger.repositories.metadata import Metadata
from roigate.ledger.schema.control import facts, models

_DORMANT, _HOME, _RESTORED = "dormant", "home", "restored"
_BACKUP = "is a backup of"
_MOVED = "this ledger was moved by roigate backup: point state at the new one"
# New servers give a dump the same object ids, so the transaction that put one in charge is counted too.
_NUMBERS = (
    "SELECT concat_ws('/', oid, 'facts'::regclass::oid, "
    f"(SELECT xmin FROM facts WHERE name = '{_RESTORED}')) "
    "FROM pg_database WHERE datname = current_database()"
)
# Every batch of records that is stored updates its model's row, so one trigger stops them all, even
# those of a process that has had the ledger open since before the move.
_SEAL = {
    "sqlite": [f"CREATE TRIGGER moved BEFORE UPDATE ON models BEGIN SELECT RAISE(ABORT, '{_MOVED}'); END"],
    "postgresql": [
        "CREATE FUNCTION roigate_moved() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$BEGIN RAISE '{_MOVED}'; END$$",
        "CREATE TRIGGER moved BEFORE UPDATE ON models EXECUTE FUNCTION roigate_moved()",
    ],
}
_UNSEAL = {
    "sqlite": "DROP TRIGGER IF EXISTS moved",
    "postgresql": "DROP FUNCTION IF EXISTS roigate_moved CASCADE",
}


class _Home(msgspec.Struct, frozen=True):
    address: str
    numbers: str


def insist_in_charge(ledger: SqlLedger) -> None:
    """Call it before anything is launched. Raises for a dormant ledger, and notes the home of any other."""
    with ledger.read() as tx:
        refuse_dormant(tx.connection)
        noted, home = tx.metadata.get(_HOME), msgspec.json.encode(_home(tx.connection)).decode()
    if home != noted:
        with ledger.write() as tx:
            tx.metadata.set(_HOME, home)


def refuse_dormant(connection: Connection) -> None:
    if dormant := why_dormant(connection):
        raise RoigateError(
            f"the ledger {shown(connection.engine.url)} {dormant}, so nothing is decided on it. Point "
            "`state` at that ledger or, if it will never run again, put this one in charge with "
            "`roigate restore`"
        )


def why_dormant(connection: Connection) -> str | None:
    """Words that follow the ledger's name in a message."""
    stored = Metadata(connection)
    if (marked := stored.get(_DORMANT)) or (noted := stored.get(_HOME)) is None:
        return marked
    was, home = msgspec.json.decode(noted, type=_Home), _home(connection)
    return (
        None if was.address == home.address or was.numbers == home.numbers else f"is a copy of {was.address}"
    )


def mark_as_copy(connection: Connection, original: str) -> None:
    Metadata(connection).set(_DORMANT, f"{_BACKUP} {original}")


def mark_as_moved(connection: Connection, successor: str) -> None:
    Metadata(connection).set(_DORMANT, f"was moved to {successor}")
    for statement in _SEAL[connection.dialect.name]:
        connection.exec_driver_sql(statement)


def pause_if_backup(connection: Connection) -> bool:
    """It knows nothing of what was spent since it was made, and would spend that again."""
    if not (Metadata(connection).get(_DORMANT) or "").startswith(_BACKUP):
        return False
    running = update(models).where(models.c.paused_until.is_distinct_from(UNTIL_RESUMED))
    reason = "the ledger was restored from a backup"
    connection.execute(running.values(paused_until=UNTIL_RESUMED, pause_reason=reason))
    connection.execute(update(models).values(revision=models.c.revision + 1))
    return True


def put_in_charge(connection: Connection) -> None:
    connection.execute(delete(facts).where(facts.c.name.in_([_DORMANT, _HOME])))
    Metadata(connection).set(_RESTORED, "yes")
    connection.exec_driver_sql(_UNSEAL[connection.dialect.name])


def _home(connection: Connection) -> _Home:
    name = shown(connection.engine.url)
    if connection.dialect.name == "postgresql":
        numbers = connection.exec_driver_sql(_NUMBERS).scalar_one()
    else:
        try:
            # Not the device's number, which can change with a restart.
            numbers = str(Path(name).stat().st_ino)
        except OSError as error:
            raise LedgerError(f"the ledger {name} cannot be used: {error.strerror}") from None
    return _Home(f"{name} (last run on {socket.gethostname()})", numbers)
