"""Making a ledger dormant, and putting one in charge."""

import time
from collections.abc import Sequence
from math import fsum

from msgspec.structs import replace
from sqlalchemy import Connection, delete

from roigate.domain.errors import InputError
from roigate.domain.state import UNTIL_RESUMED, Pause
from roigate.ledger.admin import fencing
from roigate.ledger.admin.spend_files import Position, SpendFile
from roigate.ledger.repositories.jobs import Jobs
from roigate.ledger.repositories.metadata import Metadata
from roigate.ledger.repositories.models import Models
from roigate.ledger.schema.control import facts

_MOVED = "this ledger was moved by roigate backup: point state at the new one"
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


def mark_as_copy(connection: Connection, original: str) -> None:
    Metadata(connection).set(fencing.DORMANT, f"is a backup of {original}")


def mark_as_moved(connection: Connection, successor: str) -> None:
    Metadata(connection).set(fencing.DORMANT, f"was moved to {successor}")
    for statement in _SEAL[connection.dialect.name]:
        connection.exec_driver_sql(statement)


def put_in_charge(connection: Connection, files: Sequence[SpendFile]) -> float:
    """Overrule the spend files. Returns the dollars that they know of and it lacked, and now counts."""
    connection.exec_driver_sql(_UNSEAL[connection.dialect.name])
    connection.execute(delete(facts).where(facts.c.name == fencing.DORMANT))
    Metadata(connection).set(fencing.RESTORED, "yes")
    if fencing.ledger_id(connection) is None:
        raise InputError("the ledger has been emptied: move it away, and restore a backup")
    fencing.settle(connection)
    known = [fencing.position(connection), *(file.record.position for file in files)]
    # The time, so that it also passes the epochs in files on other machines.
    epoch = max(time.time_ns() // 1_000, *(each.epoch + 1 for each in known))
    new = Position(epoch, max(each.serial for each in known))
    if job := Jobs(connection).last_paid():
        new = replace(new, job_id=job.id, job_at=job.created_at)
    fencing.note_position(connection, new)
    return _carry_over(connection, files)


def pause_restored(connection: Connection) -> None:
    """It may lack evidence, pauses, and spending that no file on this machine knows of."""
    Models(connection).pause_fleet(
        Pause(UNTIL_RESUMED, "the ledger was restored from a copy"), keep_longer=True
    )


def _carry_over(connection: Connection, files: Sequence[SpendFile]) -> float:
    months = [file.record.month for file in files if file.record.month]
    if not months:
        return 0.0
    latest = [file.record for file in files if file.record.month == max(months)]
    known, jobs = max(latest, key=lambda record: record.position.order), Jobs(connection)
    known_usd, pipelines = dict(known.by_model_usd), known.pipelines
    for name, usd in pipelines.by_model_usd.items() if pipelines else ():
        known_usd[name] = known_usd.get(name, 0.0) + usd
    counted_usd = (jobs.committed_usd if pipelines else jobs.booked_usd)(max(months))
    lacking_usd = {name: max(usd - counted_usd.get(name, 0.0), 0.0) for name, usd in known_usd.items()}
    jobs.carry_over(max(months), lacking_usd, pipelines.until if pipelines else None)
    return fsum(lacking_usd.values())
