"""Writes segments again: to merge small ones, to file labels that came early, or to drop expired rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np

from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.rows.days import Days
from roigate.ledger.evidence.rows.keys import NO_DAY, days_in, keys_in
from roigate.ledger.evidence.rows.packing import pack_table
from roigate.ledger.evidence.rows.segments import (
    ROW_KINDS,
    SEGMENT_ROWS,
    RowKind,
    Segment,
    Segments,
    forget_indexes,
)
from roigate.ledger.evidence.rows.workspace import workspace
from roigate.ledger.evidence.streams import change_stream, stream_of
from roigate.ledger.transaction import SqlTransaction

Write: TypeAlias = Callable[[], AbstractContextManager[SqlTransaction]]
MAX_SMALL_SEGMENTS = 24
_ROWS_AT_ONCE = 8 * SEGMENT_ROWS
"""They are swapped in one transaction."""


def compact(ledger: SqlLedger, write: Write, model: str) -> None:
    for kind in ROW_KINDS:
        with ledger.read() as tx:
            store = Segments(tx.connection, stream_of(tx.connection, model))
            segments = store.all(kind)
            chosen = [each for each in segments if not each.parquet or each.rows < SEGMENT_ROWS // 2]
            if len(chosen) <= MAX_SMALL_SEGMENTS and sum(each.rows for each in chosen) <= 4 * SEGMENT_ROWS:
                chosen = []
            chosen += [each for each in segments if each not in chosen and _is_misfiled(store, each)]
        for group in groups(chosen):
            rewrite(ledger, write, model, kind, group)


def groups(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    group: list[Segment] = []
    for segment in segments:
        group.append(segment)
        if sum(each.rows for each in group) > _ROWS_AT_ONCE - SEGMENT_ROWS or segment is segments[-1]:
            yield group
            group = []


def rewrite(
    ledger: SqlLedger, write: Write, model: str, kind: RowKind, old: Sequence[Segment], drop: str = ""
) -> None:
    """`drop` is a condition on a row. It spares labels that have a prediction."""
    with workspace() as work:
        with ledger.read() as tx:
            stream: Any = stream_of(tx.connection, model)
            store = Segments(tx.connection, stream)
            if not set(old) <= set(store.all(kind)):
                return
            index = store.index("predictions")
            work.database.execute(f"CREATE TABLE old AS {work.scan(kind, work.stored(store, old))}")
        if drop and kind == "labels":
            keys: Any = work.database.execute(f"SELECT key FROM old WHERE {drop}").fetchnumpy()["key"]
            work.database.register("unmatched", {"key": keys[index.last_days(keys) == NO_DAY]})
            drop = f"({drop}) AND key IN (FROM unmatched)"
        if drop and work.rows(f"DELETE FROM old WHERE {drop}")[0][0]:
            work.database.execute("CREATE OR REPLACE TABLE old AS FROM old")
        new = pack_table(work.database, "old", kind, index.last_days, work.folder)
        with write() as tx:
            store = Segments(tx.connection, stream)
            if store.remove(kind, old):
                revision = Days(tx.connection, stream.number).next_revision()
                for segment in new:
                    store.add(segment, revision=revision)
                if drop:
                    # An index in memory only ever grows, so those of the old epoch must not be used again.
                    change_stream(tx.connection, stream.number, epoch=uuid4().hex)
                    forget_indexes(stream.epoch)


def _is_misfiled(store: Segments, segment: Segment) -> bool:
    """Whether many of its labels came before their predictions, and so are read with those of every day."""
    if NO_DAY not in segment.days or segment.rows < SEGMENT_ROWS // 2:
        return False
    entries = store.entries(segment)
    days = store.index("predictions").last_days(keys_in(entries[days_in(entries) == NO_DAY]))
    return bool(np.count_nonzero(days != NO_DAY) > segment.rows // 4)
