"""Large loads, which are whole or nothing without one long transaction.

A load is staged piece by piece, then marked ready. Before that mark none of it counts. After it all of it
will: its raw rows are there to be summed, and each batch of other records is applied and unstaged together,
by whichever process is alive. Until all is done, readers see a copy of the sums as they were, filed under
the load's id in place of a definition's hash.
"""

import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, delete, func, insert, literal, select, update

from roigate.domain.errors import LedgerError
from roigate.domain.records import RECORD_TYPES, Kind, Record
from roigate.ledger.evidence.reader import SHOWN_DEFINITION_HASH
from roigate.ledger.schema.evidence import (
    loads,
    segment_bodies,
    segments,
    staged_batches,
    streams,
    version_totals,
    window_sums,
)


@dataclass(frozen=True, slots=True)
class Load:
    id: str
    model: str
    ready: bool
    touched_at: datetime


@dataclass(frozen=True, slots=True)
class Staged:
    number: int
    kind: Kind
    body: bytes

    def records(self) -> list[Record]:
        record: Any = RECORD_TYPES[self.kind]
        return msgspec.msgpack.decode(self.body, type=list[record])


class Loads:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def all(self) -> list[Load]:
        """Oldest first."""
        return [Load(*row) for row in self._connection.execute(select(loads).order_by(loads.c.touched_at))]

    def begin(self, model: str, now: datetime) -> Load:
        load = Load(uuid.uuid4().hex, model, False, now)
        self._connection.execute(insert(loads), asdict(load))
        return load

    def stage(self, load: Load, kind: Kind, records: Sequence[Record]) -> None:
        self.insist_on(load)
        row = {"load": load.id, "kind": kind, "body": msgspec.msgpack.encode(records)}
        self._connection.execute(insert(staged_batches), row)

    def discard(self, load: Load) -> None:
        if self._connection.execute(delete(loads).where(loads.c.id == load.id, ~loads.c.ready)).rowcount:
            self._connection.execute(delete(staged_batches).where(staged_batches.c.load == load.id))
            staged = select(segments.c.number).where(segments.c.load == load.id)
            self._connection.execute(delete(segment_bodies).where(segment_bodies.c.segment.in_(staged)))
            self._connection.execute(delete(segments).where(segments.c.load == load.id))

    def mark_ready(self, load: Load) -> None:
        self.insist_on(load)
        for table in (window_sums, version_totals):
            columns = [literal(load.id) if column.name == "basis" else column for column in table.columns]
            shown = select(*columns).where(
                streams.c.model == load.model,
                table.c.stream == streams.c.number,
                table.c.basis == SHOWN_DEFINITION_HASH,
            )
            self._connection.execute(insert(table).from_select(table.columns.keys(), shown))
        self._connection.execute(update(loads).where(loads.c.id == load.id).values(ready=True))

    def next_number(self, load: Load) -> int | None:
        mine = staged_batches.c.load == load.id
        number: int | None = self._connection.scalar(select(func.min(staged_batches.c.number)).where(mine))
        return number

    def next_batch(self, load: Load) -> Staged | None:
        staged = staged_batches.c
        query = select(staged.number, staged.kind, staged.body).where(staged.number == self.next_number(load))
        row = self._connection.execute(query).first()
        return None if row is None else Staged(*row)

    def unstage(self, load: Load, batch: Staged) -> bool:
        """False if another process has applied it."""
        this = (staged_batches.c.number == batch.number, staged_batches.c.load == load.id)
        return bool(self._connection.execute(delete(staged_batches).where(*this)).rowcount)

    def end(self, load: Load) -> None:
        stream = select(streams.c.number).where(streams.c.model == load.model).scalar_subquery()
        for table in (window_sums, version_totals):
            self._connection.execute(delete(table).where(table.c.stream == stream, table.c.basis == load.id))
        self._connection.execute(delete(loads).where(loads.c.id == load.id))

    def insist_on(self, load: Load) -> None:
        if self._connection.scalar(select(loads.c.id).where(loads.c.id == load.id)) is None:
            raise LedgerError("the load took over a day and was discarded; nothing of it was applied")
