"""The one rule on which ledger may spend: the original, holding all that is known to have been spent.

Any other is dormant, since it would spend the budget again. Copies also share the id that tags workers, so
two in charge would end each other's workers as orphans.

A ledger notes its home, by which it can tell that it is a copy. The spend files note its position, by which
it is known to be missing, old or the wrong one.
"""

import socket
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace
from sqlalchemy import URL, Connection, select

from roigate.control.external_runs import is_run
from roigate.domain.calendar import month_bounds
from roigate.domain.errors import DormantError, LedgerError
from roigate.domain.formatting import when
from roigate.domain.jobs import Job
from roigate.ledger.admin.file_identity import FileIdentity, identify
from roigate.ledger.admin.spend_files import Position, SpendFile, SpendFiles, SpendRecord, beside
from roigate.ledger.repositories.jobs import Jobs
from roigate.ledger.repositories.metadata import Metadata
from roigate.ledger.schema.control import jobs
from roigate.ledger.urls import file_of, shown

DORMANT, HOME, RESTORED, POSITION = "dormant", "home", "restored", "position"
# New servers give a dump the same object ids, so the transaction that put one in charge is counted too.
_NUMBERS = (
    "SELECT concat_ws('/', oid, 'facts'::regclass::oid, "
    f"(SELECT xmin FROM facts WHERE name = '{RESTORED}')) "
    "FROM pg_database WHERE datname = current_database()"
)


class _Home(msgspec.Struct, frozen=True):
    address: str
    numbers: str
    """Under which the system keeps the file or database."""
    born_ns: int | None = None


def refuse_new(url: URL, spend_files: SpendFiles, files: Sequence[SpendFile], fault: str) -> None:
    """Raises unless a new ledger may be made at `url`, where there is none to open."""
    if other := next((file for file in files if _binds(file.record, url, spend_files)), None):
        raise DormantError(
            f"the ledger {shown(url)} {fault}, and {_described(other)}. A new one would spend the budget "
            "again, so nothing is spent. Check `state` and ROIGATE_STATE, put the ledger back, or run "
            "`roigate restore BACKUP`. If it is lost for good, run `roigate init --new-ledger`"
        )


def refuse_dormant(connection: Connection, spend_files: SpendFiles, files: Sequence[SpendFile]) -> None:
    if dormant := why_dormant(connection, spend_files, files):
        raise DormantError(
            f"the ledger {shown(connection.engine.url)} {dormant}, so nothing is spent from it. Point "
            "`state` at the right ledger or, if no other will run again, put this one in charge with "
            "`roigate restore`"
        )


def why_dormant(connection: Connection, spend_files: SpendFiles, files: Sequence[SpendFile]) -> str | None:
    """Words that follow the ledger's name in a message.

    `files` were read before the transaction began, or under its write lock. Read later, they could be ahead.
    """
    facts, url = Metadata(connection), connection.engine.url
    if marked := facts.get(DORMANT):
        return marked
    own_id, own = ledger_id(connection), position(connection)
    if own_id is None or _lacks_job(connection, own):
        return "has had rows deleted"
    for file in files:
        record, known = file.record, file.record.position
        if record.ledger_id != own_id:
            overruled = record.address == shown(url) and known.epoch < own.epoch
            if _binds(record, url, spend_files) and not overruled:
                return f"is not the one in charge: {_described(file)}"
        elif known.epoch > own.epoch:
            return f"is older than the one that was put in charge at {record.address}, as {file.path} shows"
        elif known.order > own.order or (known.epoch == own.epoch and _lacks_job(connection, known)):
            return f"is older than what was spent or paused: {_described(file)}"
    return _why_a_copy(connection, [file for file in files if file.record.ledger_id == own_id])


def ledger_id(connection: Connection) -> str | None:
    return Metadata(connection).get("controller_id")


def position(connection: Connection) -> Position:
    if noted := Metadata(connection).get(POSITION):
        return msgspec.json.decode(noted, type=Position)
    return Position()


def note_position(connection: Connection, new: Position) -> None:
    Metadata(connection).set(POSITION, msgspec.json.encode(new).decode())


def is_settled(connection: Connection) -> bool:
    """Whether `settle` has nothing to do."""
    facts = Metadata(connection)
    return facts.get(POSITION) is not None and facts.get(HOME) == _encoded_home(connection)


def settle(connection: Connection, job: Job | None = None) -> None:
    """Note the home of a ledger that may spend, and count `job` if one was booked or changed."""
    facts = Metadata(connection)
    # A ledger from before positions were kept may have spent already.
    job = job or (None if facts.get(POSITION) else Jobs(connection).last_paid())
    old = position(connection)
    note_position(connection, Position(old.epoch, old.serial + 1, job.id, job.created_at) if job else old)
    facts.set(HOME, _encoded_home(connection))


def outdate_copies(connection: Connection) -> None:
    """For a change that books no job, and yet bears on what may be spent."""
    old = position(connection)
    note_position(connection, replace(old, serial=old.serial + 1))


def spend_record(
    connection: Connection, written: Sequence[Job] = (), files: Sequence[SpendFile] = ()
) -> SpendRecord:
    """Where a file is behind by only the one job `written`, the other models' sums are not read again."""
    booked, now_at = Jobs(connection), position(connection)
    record = SpendRecord(
        ledger_id=ledger_id(connection) or "", address=shown(connection.engine.url), position=now_at
    )
    if (last := booked.last_booking_time()) is None:
        return record
    month = month_bounds(last)[0]
    just_before = (record.ledger_id, (now_at.epoch, now_at.serial - 1), month)
    records = (file.record for file in files if len(written) == 1)
    before = next(
        (each for each in records if (each.ledger_id, each.position.order, each.month) == just_before), None
    )
    if before is None:
        sums, pipelines = booked.booked_usd(month), booked.pipeline_spend(month)
    else:
        model = written[0].model
        sums = before.by_model_usd | {model: 0.0} | booked.booked_usd(month, only=model)
        pipelines = booked.pipeline_spend(month) if is_run(written[0]) else before.pipelines
    sums = {name: usd for name, usd in sums.items() if usd}
    return replace(record, month=month, by_model_usd=sums, pipelines=pipelines)


def _binds(record: SpendRecord, url: URL, spend_files: SpendFiles) -> bool:
    """Whether the recorded ledger rules out another at `url`. One that was only tried out does not."""
    forgotten = record.from_variable and not spend_files.from_variable
    return record.position.serial > 0 or (record.address != shown(url) and (record.live or forgotten))


def _described(file: SpendFile) -> str:
    record = file.record
    if record.position.job_at is None:
        return f"{file.path} shows that the ledger in use is {record.address}"
    return f"{file.path} shows spending from {record.address} on {when(record.position.job_at)} UTC"


def _lacks_job(connection: Connection, known: Position) -> bool:
    if known.job_at is None or Jobs(connection).may_have_expired(known.job_at):
        return False
    return connection.scalar(select(jobs.c.id).where(jobs.c.id == known.job_id)) is None


def _why_a_copy(connection: Connection, files: Sequence[SpendFile]) -> str | None:
    facts, url = Metadata(connection), connection.engine.url
    if (noted := facts.get(HOME)) is None:
        return None
    was, home = msgspec.json.decode(noted, type=_Home), _home(connection)
    if file_of(url) is None:
        # Other machines spend from a server too, so no file here can show that a dump is up to date.
        original, vouched = was.numbers == home.numbers, False
    else:
        same_file = was.numbers.isdigit() and _identity(was).matches(_identity(home))
        # A folder that is copied over itself keeps the ledger's file, but not the spend file's.
        original = same_file and all(file.original for file in files if file.path == beside(url))
        vouched = any(file.original for file in files)
    # A ledger from before spend files were kept has nothing to vouch for it.
    put_back = was.address == home.address and (vouched or facts.get(POSITION) is None)
    return None if original or put_back else f"is a copy of {was.address}"


def _identity(home: _Home) -> FileIdentity:
    return FileIdentity(int(home.numbers), home.born_ns)


def _encoded_home(connection: Connection) -> str:
    return msgspec.json.encode(_home(connection)).decode()


def _home(connection: Connection) -> _Home:
    url = connection.engine.url
    address = f"{shown(url)} (last run on {socket.gethostname()})"
    if (path := file_of(url)) is None:
        return _Home(address, connection.exec_driver_sql(_NUMBERS).scalar_one())
    try:
        file = identify(path)
    except OSError as error:
        raise LedgerError(f"the ledger {path} cannot be used: {error.strerror}") from None
    return _Home(address, str(file.inode), file.born_ns)
