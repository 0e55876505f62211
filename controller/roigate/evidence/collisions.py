"""Records that share a key: repeats, corrections, collisions within one delivery, and ids that are reused.

The SQL is over the relations of `query.py`. Rows from `first_new` on are the deliveries being checked.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from roigate.domain.calendar import ORIGIN
from roigate.domain.records import Kind, LossRecord, VersionRecord
from roigate.evidence.join import DAY_US, EvidenceRules
from roigate.evidence.query import LATEST_FIRST, window_sql

_KEYS = {"predictions": ("id", "version"), "labels": ("id",)}
_CONTENTS = {
    "predictions": ("value_number", "value_text", "label_id", "shadow", "weight", "sample_rate"),
    "labels": ("value_number", "value_text"),
}
_MANY_IDS, _MANY_SHARE = 3, 0.1
"""A stray id that comes again much later was corrected. So many of them, and such a share, are reused."""
_OWN_IDS = 'Give each prediction an id of its own, such as `--column "id=shop + date"`'


def _differs(kind: Kind, one: str, other: str) -> str:
    return " OR ".join(
        f"{one.format(name)} IS DISTINCT FROM {other.format(name)}" for name in _CONTENTS[kind]
    )


def collision_query(kind: Kind, first_new: int = 0) -> str:
    """A key under which one delivery has different rows at the same time, so that neither is the later."""
    key = ", ".join(_KEYS[kind])
    return f"""
SELECT id, time_us, COUNT(*) OVER () AS collisions FROM (
  SELECT DISTINCT {key}, time_us, delivery, {", ".join(_CONTENTS[kind])}
  FROM {kind} WHERE delivery >= {first_new}
) distinct_rows GROUP BY {key}, time_us, delivery HAVING COUNT(*) > 1 ORDER BY id, time_us LIMIT 1"""


def collision_fault(kind: Kind, row: Sequence[Any]) -> str:
    id, time_us, collisions = row
    more = f", and so do {collisions - 1:,} more ids" if collisions > 1 else ""
    when = "no time" if time_us is None else f"the same time, {_time(time_us)}"
    mend = "Keep one label for an id, or give a correction a later `time`"
    if kind == "predictions":
        mend = f"{_OWN_IDS}, or send a correction later"
    return f"the id {id!r} appears more than once, in different {kind} with {when}{more}. {mend}"


def reuse_query(rules: EvidenceRules, first_new: int = 0) -> str:
    """Of the ids that were served again much later: one of them, two of its times, and how many there are."""
    period_us = min(rules.window_us, DAY_US)
    return f"""
SELECT id, first_us, last_us, periods, COUNT(*) OVER () AS ids FROM (
  SELECT id, MIN(time_us) AS first_us, MAX(time_us) AS last_us,
    COUNT(DISTINCT {window_sql("time_us", period_us)}) AS periods
  FROM predictions WHERE NOT shadow GROUP BY id
  HAVING MAX(delivery) >= {first_new} AND MAX(time_us) - MIN(time_us) >= {period_us // 2}
) moved ORDER BY periods DESC, id LIMIT 1"""


def reuse_fault(row: Sequence[Any] | None, new_ids: int) -> str | None:
    """`row` is that of `reuse_query`, and `new_ids` counts the ids of the deliveries being checked."""
    if row is None:
        return None
    id, first_us, last_us, periods, ids = row
    if periods < 3 and ids < max(_MANY_IDS, _MANY_SHARE * new_ids):
        return None
    more = f", and so are {ids - 1:,} more" if ids > 1 else ""
    return (
        f"the id {id!r} is reused{more}: it has predictions at {_time(first_us)} and at {_time(last_us)}, "
        f"which would share one label. {_OWN_IDS}. Where several do share a label, name it in `label_id`"
    )


def fates_query(kind: Kind, first_new: int) -> str:
    """Each new row, with whether it `counts` now, `replaces` an earlier one, or `is_repeat`.

    A row that a later one outranks is no repeat: it may yet show that its id is reused.
    """
    key = ", ".join(_KEYS[kind])
    by_rank = f"OVER (PARTITION BY {key} ORDER BY {LATEST_FIRST})"
    by_arrival = f"OVER (PARTITION BY {key}, time_us ORDER BY delivery)"
    return f"""
WITH marked AS (
  SELECT r.*, ROW_NUMBER() {by_arrival} > 1
    AND NOT ({_differs(kind, "{}", f"LAG({{}}) {by_arrival}")}) AS is_repeat
  FROM {kind} r
)
SELECT * FROM (
  SELECT m.*, ROW_NUMBER() {by_rank} = 1 AS counts,
    MIN(delivery) OVER (PARTITION BY {key}) < {first_new} AS replaces
  FROM marked m WHERE NOT is_repeat
  UNION ALL SELECT m.*, FALSE, FALSE FROM marked m WHERE is_repeat
) fates WHERE delivery >= {first_new}"""


def summary_collision(records: Iterable[LossRecord | VersionRecord], seen: dict[Any, Any]) -> str | None:
    """Different `losses` or `versions` that would replace each other. `seen` lasts for one delivery."""
    for record in records:
        if isinstance(record, LossRecord):
            if seen.setdefault((record.time, record.version), record) != record:
                return (
                    f"the version {record.version!r} appears more than once at {record.time.isoformat()}, in "
                    "different losses, and one would replace the other. Add them up, or vary their times"
                )
        elif seen.setdefault(record.serving_from, record) != record:
            return (
                f"the time {record.serving_from.isoformat()} appears more than once, in different versions "
                "records, and one would replace the other. Keep one, or give each its own time of day"
            )
    return None


def _time(time_us: int) -> str:
    return (ORIGIN + timedelta(microseconds=time_us)).isoformat()
