"""Raw predictions and labels, in segments: blobs of up to some 64,000 rows, which never change.

A segment is Parquet or, from a small delivery, a line of JSON with a list for each column. Beside it lie its
entries for the index of ids. A label is filed under the last day of its predictions.
"""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec
import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from roigate.ledger.evidence.rows.keys import KeyIndex, Keys, distinct_days
from roigate.ledger.schema.evidence import segment_bodies, segments

RowKind: TypeAlias = Literal["predictions", "labels"]
ROW_KINDS: tuple[RowKind, RowKind] = ("predictions", "labels")
SEGMENT_ROWS = 1 << 16
_MAX_CACHED_BYTES = 400 << 20

_MINE = (segments.c.stream == bindparam("stream"), segments.c.kind == bindparam("kind"))
_LISTED = (
    select(*segments.c["number", "revision", "rows", "days", "received_day", "parquet"])
    .where(*_MINE, segments.c.revision.is_not(None))
    .order_by(segments.c.number)
)
_ENTRIES_SINCE = select(segment_bodies.c.entries).where(
    *_MINE, segments.c.revision > bindparam("revision"), segment_bodies.c.segment == segments.c.number
)
_OF_SEGMENT = segment_bodies.c.segment == bindparam("number")
_BODY, _ENTRIES = (select(segment_bodies.c[name]).where(_OF_SEGMENT) for name in ("body", "entries"))
_INSERT, _INSERT_BODY = insert(segments), insert(segment_bodies)
_DAYS = msgspec.json.Decoder(frozenset[int])


@dataclass(frozen=True, slots=True)
class NewSegment:
    kind: RowKind
    rows: int
    entries: Keys
    """In order. One for each row, and any links."""
    body: bytes | Path
    """JSON, or a Parquet file."""
    received_day: int
    """Of the oldest of its labels that have no prediction."""


@dataclass(frozen=True, slots=True)
class Segment:
    number: int
    revision: int
    rows: int
    days: frozenset[int]
    received_day: int
    parquet: bool


_indexes: dict[tuple[str, str, RowKind], tuple[int, KeyIndex]] = {}
"""By ledger, epoch and kind: an index, and the revision that it is up to. The last used comes last."""
_indexes_lock = threading.Lock()


class Segments:
    """One stream's segments, inside one transaction."""

    def __init__(self, connection: Connection, stream: Any) -> None:
        """`stream` is its row of `streams`, from before this transaction changed anything."""
        self._connection, self._stream = connection, stream
        self._committed: dict[RowKind, KeyIndex] = {}

    def all(self, kind: RowKind) -> list[Segment]:
        found = self._connection.execute(_LISTED, self._key(kind)).all()
        return [
            Segment(number, revision, rows, _DAYS.decode(days), received_day, parquet)
            for number, revision, rows, days, received_day, parquet in found
        ]

    def of_days(self, kind: RowKind, days: Collection[int]) -> list[Segment]:
        return [each for each in self.all(kind) if not each.days.isdisjoint(days)]

    def body(self, segment: Segment) -> bytes:
        return self._connection.execute(_BODY, {"number": segment.number}).scalar_one()  # type: ignore[no-any-return]

    def entries(self, segment: Segment) -> Keys:
        return np.frombuffer(
            self._connection.execute(_ENTRIES, {"number": segment.number}).scalar_one(), "<u8"
        )

    def index(self, kind: RowKind, *, committed: bool = True) -> KeyIndex:
        """Kept in memory between transactions, unless this one has added segments that it may yet undo."""
        if committed and kind in self._committed:
            return self._committed[kind]
        name = str(self._connection.engine.url), self._stream.epoch, kind
        revision, index = _indexes.get(name, (-1, KeyIndex()))
        if revision > self._stream.revision:
            revision, index = -1, KeyIndex()
        if revision < self._stream.revision or not committed:
            found = self._connection.scalars(_ENTRIES_SINCE, {**self._key(kind), "revision": revision})
            index = index.plus([np.frombuffer(entries, "<u8") for entries in found])
        if committed:
            _remember(name, self._stream.revision, index)
            self._committed[kind] = index
        return index

    def add(self, new: NewSegment, *, revision: int | None = None, load: str | None = None) -> None:
        """With a `load` in place of a revision, it is not seen until that is published."""
        days = msgspec.json.encode(distinct_days(new.entries)).decode()
        row = {"rows": new.rows, "days": days, "received_day": new.received_day}
        row |= {"parquet": isinstance(new.body, Path), "revision": revision, "load": load}
        key: Any = self._connection.execute(_INSERT, self._key(new.kind) | row).inserted_primary_key
        body = new.body.read_bytes() if isinstance(new.body, Path) else new.body
        entries = new.entries.astype("<u8", copy=False).tobytes()
        self._connection.execute(_INSERT_BODY, {"segment": key[0], "entries": entries, "body": body})

    def publish(self, load: str, revision: int) -> None:
        self._connection.execute(
            update(segments).where(segments.c.load == load).values(load=None, revision=revision)
        )

    def remove(self, kind: RowKind, old: Sequence[Segment]) -> bool:
        """False, and nothing is removed, if another process has replaced any of them."""
        if not set(old) <= set(self.all(kind)):
            return False
        numbers = [{"number": each.number} for each in old]
        self._connection.execute(delete(segment_bodies).where(_OF_SEGMENT), numbers)
        self._connection.execute(delete(segments).where(segments.c.number == bindparam("number")), numbers)
        return True

    def _key(self, kind: RowKind) -> dict[str, Any]:
        return {"stream": self._stream.number, "kind": kind}


def _remember(name: tuple[str, str, RowKind], revision: int, index: KeyIndex) -> None:
    with _indexes_lock:
        is_new = _indexes.pop(name, None) is None
        if is_new:
            sizes = {each: sum(run.nbytes for run in kept.runs) for each, (_, kept) in _indexes.items()}
            excess = sum(sizes.values()) - _MAX_CACHED_BYTES
            for each, size in sizes.items():
                if excess > 0:
                    excess -= size
                    del _indexes[each]
        _indexes[name] = revision, index


def forget_indexes(epoch: str) -> None:
    with _indexes_lock:
        for name in [name for name in _indexes if name[1] == epoch]:
            del _indexes[name]
