"""Compares a delivery with itself and with the stored rows: what is new, and what must be refused.

The index of ids tells which rows share a key with another. Most deliveries have none, and run no query.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from roigate.domain.errors import InputError
from roigate.evidence import collisions
from roigate.ledger.evidence.rows.delivery import RowDelivery
from roigate.ledger.evidence.rows.keys import (
    KeyIndex,
    Keys,
    distinct,
    distinct_days,
    is_link,
    keys_in,
    merged,
)
from roigate.ledger.evidence.rows.packing import IDENTITY_SQL, SLICE_ROWS, pack_table
from roigate.ledger.evidence.rows.segments import NewSegment, RowKind, Segment, Segments
from roigate.ledger.evidence.rows.workspace import COLUMNS, Workspace, workspace

_WORTH_DROPPING = 0.25
"""Fewer repeats than this share are stored with the rest, and the join passes over them."""


@dataclass(frozen=True, slots=True)
class Overlap:
    kind: RowKind
    identities: Keys
    """Those that several rows have, new or stored."""
    new_ids: int
    stored: list[Segment]


def overlap(store: Segments, delivery: RowDelivery, kind: RowKind) -> Overlap:
    new, index = delivery.segments[kind], store.index(kind)
    shadows = {version for version, shadow in delivery.first_seen if shadow}
    # A version that is both served and a shadow may have answered one id in both roles.
    with_links = any((version, False) in delivery.first_seen for version in shadows)
    keys = merged([keys_in(each.entries[with_links | ~is_link(each.entries)]) for each in new])
    shared, days = [keys[1:][keys[1:] == keys[:-1]]], set[int]()
    for start in range(0, len(keys), SLICE_ROWS):
        found = index.find(keys[start : start + SLICE_ROWS])[1]
        found = found[~is_link(found)]
        shared.append(keys_in(found))
        days.update(distinct_days(found))
    stored = store.of_days(kind, days) if days else []
    return Overlap(kind, distinct(merged(shared)), len(keys) - len(shared[0]), stored)


def compare(
    store: Segments, delivery: RowDelivery, found: Overlap, folder: Path | None, strict: bool
) -> None:
    """Complete the receipt, and drop mere repeats. With a `folder`, segments may be written again there."""
    kind = found.kind
    new, receipt = delivery.segments[kind], delivery.receipts[kind]
    rows = receipt.stored = sum(each.rows for each in new)
    if not len(found.identities):
        return
    with workspace() as work:
        everything = work.scan(kind, [*work.stored(store, found.stored), *new])
        work.database.register("shared", {"identity": found.identities})
        wanted = "SELECT identity FROM shared"
        if kind == "predictions" and any(shadow for _, shadow in delivery.first_seen):
            wanted = f"SELECT key FROM ({everything}) WHERE {IDENTITY_SQL} IN ({wanted})"
        work.database.execute(
            f"CREATE TABLE {kind} AS FROM ({everything}) WHERE key IN ({wanted}) "
            f"AND delivery <= {delivery.number}"
        )
        if strict:
            _refuse_collisions(work, delivery, found)
        work.database.execute(f"CREATE TABLE fates AS {collisions.fates_query(kind, delivery.number)}")
        ((receipt.unchanged, receipt.replaced, repeats),) = work.rows(
            "SELECT count(*) FILTER (NOT counts), count(*) FILTER (counts AND replaces), "
            "count(*) FILTER (is_repeat) FROM fates"
        )
        receipt.stored -= receipt.unchanged
        if repeats == rows:
            delivery.segments[kind] = []
        elif folder is not None and repeats > _WORTH_DROPPING * rows:
            delivery.segments[kind] = _without_repeats(work, delivery, kind, new, folder)


def _refuse_collisions(work: Workspace, delivery: RowDelivery, found: Overlap) -> None:
    fault = None
    if found.kind == "predictions":
        reused = work.rows(collisions.reuse_query(delivery.rules, delivery.number))
        fault = collisions.reuse_fault(next(iter(reused), None), found.new_ids)
    for row in [] if fault else work.rows(collisions.collision_query(found.kind, delivery.number)):
        fault = collisions.collision_fault(found.kind, row)
    if fault:
        raise InputError(f"{fault}. Nothing was stored")


def _without_repeats(
    work: Workspace, delivery: RowDelivery, kind: RowKind, new: Sequence[NewSegment], folder: Path
) -> list[NewSegment]:
    work.database.execute(
        f"CREATE TABLE kept AS FROM ({work.scan(kind, new)}) ANTI JOIN fates USING (key) "
        f"UNION ALL SELECT {', '.join(COLUMNS[kind])} FROM fates WHERE NOT is_repeat"
    )
    segments = []
    for start in range(0, work.rows("SELECT count(*) FROM kept")[0][0], SLICE_ROWS):
        work.database.execute(f"CREATE OR REPLACE TABLE slice AS FROM kept LIMIT {SLICE_ROWS} OFFSET {start}")
        segments += pack_table(work.database, "slice", kind, delivery.filing, folder)
    return segments


def changed_days(delivery: RowDelivery, predictions: KeyIndex) -> set[int]:
    """Those of stored predictions that share an id with a new row. The new rows' own are not among them."""
    new = [each.entries for segments in delivery.segments.values() for each in segments]
    return set[int]().union(*map(predictions.days, new)) if predictions.runs else set()
