"""Sums the windows of changed days anew, from their raw rows."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from roigate.domain.calendar import last_due_window
from roigate.domain.errors import InputError
from roigate.evidence.classes import Classes, class_fault, decode_classes
from roigate.evidence.join import EvidenceRules
from roigate.evidence.query import LABELLED, NO_IDS, Scope, join_sql, sums_sql
from roigate.evidence.query_sums import window_sums
from roigate.evidence.sums import Sums
from roigate.ledger.evidence.feature_samples import sample_windows
from roigate.ledger.evidence.rows.days import Days, days_of_windows, sharing_a_window, windows_of_day
from roigate.ledger.evidence.rows.keys import NO_DAY, Keys, days_in, distinct, keys_in, merged
from roigate.ledger.evidence.rows.packing import SLICE_ROWS
from roigate.ledger.evidence.rows.recheck import recheck
from roigate.ledger.evidence.rows.segments import ROW_KINDS, RowKind, Segments
from roigate.ledger.evidence.rows.workspace import Workspace, workspace
from roigate.ledger.transaction import SqlTransaction

_JOINED_ONCE_ROWS = 100_000
"""Up to here, keeping the pairs costs less than planning the join again for the samples."""


@dataclass
class Summed:
    """What one snapshot of a stream's raw rows amounts to."""

    revision: int
    last_due_window: int | None
    unmatched_labels: int = 0
    spans: list[tuple[int, int]] = field(default_factory=list)
    """The first and last of each run of windows that was summed."""
    sums: dict[int, Sums] = field(default_factory=dict)
    samples: dict[int, bytes] = field(default_factory=dict)
    classes: Classes | None = None
    """If they had to be counted afresh."""


def due_for_default(rules: EvidenceRules, now: datetime) -> int | None:
    return None if rules.default_label is None else last_due_window(now, rules.window, rules.label_delay)


def sum_changes(
    tx: SqlTransaction, stream: Any, rules: EvidenceRules, now: datetime, *, committed: bool = True
) -> Summed:
    """It only reads, so the transaction need not hold the write lock."""
    store, kept = Segments(tx.connection, stream), Days(tx.connection, stream.number).kept()
    summed = Summed(stream.revision, due_for_default(rules, now), _unmatched(store, committed))
    changed = {day for day, has_changed in kept.items() if has_changed}
    if summed.last_due_window is not None and summed.last_due_window != stream.default_window:
        ends = summed.last_due_window, -(2**40) if stream.default_window is None else stream.default_window
        defaulted = days_of_windows(min(ends) + 1, max(ends), rules.window_us)
        changed |= {day for day in kept if day in defaulted}
    if not changed and stream.classes_counted:
        return summed
    classes = decode_classes(stream.classes)
    with workspace() as work:
        if not stream.classes_counted:
            classes = summed.classes = recheck(work, store, stream.model, rules.loss)
            if fault := class_fault(Classes(), classes, rules.loss, rules.default_label):
                raise InputError(f"the stored records of {stream.model} cannot be summed: {fault}")
        deployments = tx.versions.deployments(stream.model)
        scope = Scope(0, 0, deployments, classes.reading(rules.loss), summed.last_due_window)
        for days in slices(store, changed, rules.window_us):
            spans = _runs([windows_of_day(day, rules.window_us) for day in days])
            scope = replace(scope, first_window=spans[0][0], last_window=spans[-1][1])
            repeated = open_days(work, store, sharing_a_window(days, rules.window_us), committed)
            joined = join_sql(rules, scope, repeated)
            if sum(each.rows for each in store.of_days("predictions", days)) <= _JOINED_ONCE_ROWS:
                work.database.execute(f"CREATE OR REPLACE TABLE few_pairs AS WITH {joined} FROM pairs")
                joined = "pairs AS (FROM few_pairs)"
            sums = window_sums(run_query(work, rules, scope, joined))
            samples = sample_windows(tx.connection, stream.number, work, rules, scope, joined, max(kept))
            # Rows of other days were read for the sake of their ids, and are not the whole of their windows.
            whole = {n for n in sums if any(first <= n <= last for first, last in spans)}
            summed.spans += spans
            summed.sums |= {number: sums[number] for number in whole}
            summed.samples |= {number: samples[number] for number in whole & samples.keys()}
    return summed


def open_days(
    work: Workspace, store: Segments, days: Collection[int], committed: bool = True
) -> tuple[str, str]:
    """Make `predictions` and `labels` hold all that bears on the predictions of those days.

    Returns the `repeated` queries of `join_sql`, which the keys make cheap.
    """

    def entries(kind: RowKind, days: Collection[int]) -> Keys:
        found = map(store.entries, store.of_days(kind, days))
        return merged([each[np.isin(days_in(each), list(days))] for each in found])

    own, repeated = entries("predictions", days), []
    work.discard_stored()
    for kind in ROW_KINDS:
        wanted = store.index(kind, committed=committed).days(own)
        bodies = work.stored(store, store.of_days(kind, wanted))
        work.database.execute(f"CREATE OR REPLACE VIEW {kind} AS {work.scan(kind, bodies, wanted)}")
        keys = keys_in(own if kind == "predictions" and wanted <= set(days) else entries(kind, wanted))
        if len(keys := distinct(keys[1:][keys[1:] == keys[:-1]])):
            work.database.register(f"repeated_{kind}_keys", {"key": keys})
            repeated.append(f"SELECT DISTINCT id FROM {kind} WHERE key IN (FROM repeated_{kind}_keys)")
        else:
            repeated.append(NO_IDS)
    return repeated[0], repeated[1]


def run_query(work: Workspace, rules: EvidenceRules, scope: Scope, joined: str) -> list[Any]:
    """`joined` defines `pairs`, as `join_sql` does."""
    if rules.loss.kind != "plugin":
        return work.rows(f"WITH {joined}, {sums_sql(rules, scope)}")
    work.database.execute(f"CREATE OR REPLACE TABLE joined AS WITH {joined} FROM pairs")
    found = work.database.execute(
        f"SELECT rowid, said_number, said_text, true_number, true_text FROM joined WHERE {LABELLED}"
    ).fetchnumpy()
    said, true = (_values(found[f"{side}_number"], found[f"{side}_text"]) for side in ("said", "true"))
    losses = rules.loss.formula(said, true) if len(said) else np.empty(0)
    work.database.register("losses", {"place": found["rowid"], "loss": losses})
    with_losses = "SELECT joined.*, loss FROM joined LEFT JOIN losses ON place = joined.rowid"
    return work.rows(f"WITH pairs AS ({with_losses}), {sums_sql(rules, scope)}")


def _values(numbers: Any, texts: Any) -> Any:
    """As `values.as_array` gives them."""
    is_text = np.ma.getmaskarray(numbers)
    numbers, texts = np.ma.getdata(numbers), np.ma.getdata(texts)
    return np.where(is_text, texts, numbers.astype(object)) if is_text.any() else numbers


def slices(store: Segments, changed: Collection[int], window_us: int) -> Iterator[list[int]]:
    """The days in order, about as many at a time as fit in memory. No window is split."""
    rows: Counter[int] = Counter()
    for segment in store.all("predictions"):
        rows.update(dict.fromkeys(segment.days, segment.rows // len(segment.days)))
    days: list[int] = []
    size = 0
    for day in sorted(changed):
        if size >= SLICE_ROWS and windows_of_day(day, window_us)[1] > windows_of_day(days[-1], window_us)[1]:
            yield days
            days, size = [], 0
        days.append(day)
        size += rows[day]
    if days:
        yield days


def _runs(spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    runs = [spans[0]]
    for first, last in spans[1:]:
        runs[-1:] = [(runs[-1][0], last)] if first <= runs[-1][1] + 1 else [runs[-1], (first, last)]
    return runs


def _unmatched(store: Segments, committed: bool) -> int:
    entries = map(store.entries, store.of_days("labels", [NO_DAY]))
    keys = distinct(merged([keys_in(each[days_in(each) == NO_DAY]) for each in entries]))
    index = store.index("predictions", committed=committed)
    return int(np.count_nonzero(index.last_days(keys) == NO_DAY))
