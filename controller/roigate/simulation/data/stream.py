"""A user's table as a stream: labelled rows in time order, with numeric features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import InputError
from roigate.simulation.data.features import MAX_CATEGORIES, are_measurements, from_numbers, from_text
from roigate.simulation.data.target import Target, read_target
from roigate.simulation.learners.base import Floats, Rows
from roigate.tables.table import Columns, folded
from roigate_policies.drift import feature_drift

MAX_FEATURES = 1_000
MAX_NUMBER = 1e50
# A time column with this share of its steps in one direction is what the file is ordered by.
_MOSTLY = 0.9
_BLOCK_ROWS = 4_096
_TIME_NAME = re.compile(
    r"(?i:time|date|epoch|unix|created|updated|(^|[\W_])(ts|dt|t|at|day|hour)($|[\W_]))|[a-z]At$"
)
_ORDER_NAME = re.compile(
    r"(date|time|timestamp|datetime|ts|dt|t|year|month|week|day|hour|period|step|row|index|seq|id|unnamed:0)"
    r"(id|key|no|number|index|idx)?"
)


@dataclass(frozen=True, slots=True)
class Stream:
    x: Floats
    target: Target
    row_time: timedelta | None = None
    """The usual time between rows, if the data tells."""
    notes: tuple[str, ...] = ()
    """What was done to the table that its owner should know."""

    @property
    def y(self) -> Floats:
        return self.target.y

    def __len__(self) -> int:
        return len(self.x)

    def drift(self, reference: slice, current: slice, tests: Sequence[str]) -> dict[str, float]:
        """P-values for whether two stretches of rows differ."""
        old, new = (
            y.argmax(axis=1) if self.target.classes else y for y in (self.y[reference], self.y[current])
        )
        return feature_drift(self.x[reference], self.x[current], tests, labels=(old, new))


def read_stream(
    table: Columns,
    target: str,
    *,
    loss: str | None = None,
    ignore: Sequence[str] = (),
    time: str | None = None,
    max_rows: int | None = None,
) -> Stream:
    target, time = table.find(target), time and table.find(time)
    if table.kind(target) == "time":
        raise InputError(f"{table.path}: {target} holds times, which cannot be a target; check --target")
    left_out = {target, time, *map(table.find, ignore)}
    names = [name for name in table.names if name not in left_out]
    notes: list[str] = []
    clocks = [name for name in names if table.kind(name) == "time" or _is_counted_time(table, name)]
    if time is None and not clocks:
        _refuse_newest_first(table, names)
    rows, times = _in_time_order(table, time, clocks, notes)
    rows = rows[:max_rows]
    labels = _values(table, target)[rows]
    labelled = np.not_equal(labels, np.array(None)) if labels.dtype == object else ~np.isnan(labels)
    if not labelled.any():
        raise InputError(f"{table.path} has no row with a value for {target}")
    if not labelled.all():
        notes.append(f"Rows with no {target} are left out: {np.count_nonzero(~labelled):,}.")
    if labels.dtype != object and (marker := _likely_marker(labels[labelled])) is not None:
        notes.append(
            f"{target} is {marker:g} in {np.count_nonzero(labels == marker):,} rows, far from its other "
            f"values. If that marks a missing value, pass --missing {marker:g}."
        )
    rows = rows[labelled]
    # Usually every row is kept in place, and then no column need be copied.
    kept = slice(None) if np.array_equal(rows, np.arange(len(table))) else rows
    x = _features(table, [name for name in names if name not in clocks], kept, notes)
    row_time = None if times is None else _row_time(times[rows])
    return Stream(x, read_target(labels[labelled], target, loss), row_time, tuple(notes))


def _values(table: Columns, name: str) -> NDArray[Any]:
    values = table[name]
    if values.dtype != object and (wild := abs(values) > MAX_NUMBER).any():
        raise InputError(
            f"{table.where(int(wild.argmax()))}: {name} must be a finite number below {MAX_NUMBER:g}"
        )
    return values


def _likely_marker(values: Floats) -> float | None:
    """A repeated negative value, such as -999, that lies further from the others than they lie apart."""
    lowest = float(values.min())
    others = values[values > lowest]
    if lowest >= 0 or not 0 < len(others) < len(values) - 1 or others.min() - lowest <= np.ptp(others):
        return None
    return lowest if len(np.unique(values)) >= 10 else None


def _features(table: Columns, names: list[str], rows: Rows | slice, notes: list[str]) -> Floats:
    features: list[NDArray[Any]] = []
    for name in names:
        values = _values(table, name)[rows]
        if values.dtype == object and are_measurements(values):
            row = int(np.not_equal(table[name], np.array(None)).argmax())
            raise InputError(
                f"{table.where(row)}: {name} holds numbers with units, such as {table[name][row][:40]!r}. "
                f"Remove the units, or pass --ignore {name!r}"
            )
        if values.dtype != object and len(values) > MAX_CATEGORIES and len(values) - 1 in _steps(values):
            way = "rises" if values[1] > values[0] else "falls"
            notes.append(
                f"{name} only {way}, yet is used as a feature. If it is a time or an index, pass --time."
            )
        made = from_text(values) if values.dtype == object else from_numbers(values)
        if len(made) == MAX_CATEGORIES:
            notes.append(f"Only the first {MAX_CATEGORIES} categories of {name} are told apart.")
        features += made
        if len(features) > MAX_FEATURES:
            raise InputError(f"{table.path} gives over {MAX_FEATURES:,} features; drop some with --ignore")
    if not features:
        raise InputError(f"{table.path} has no column to predict from, besides the target and times")
    # In blocks, since whole columns would each sweep all of `x` through the processor's cache.
    x = np.empty((len(features[0]), len(features)))
    for block in (slice(at, at + _BLOCK_ROWS) for at in range(0, len(x), _BLOCK_ROWS)):
        np.stack([feature[block] for feature in features], axis=1, out=x[block])
    return x


def _in_time_order(
    table: Columns, named: str | None, clocks: list[str], notes: list[str]
) -> tuple[Rows, NDArray[np.datetime64] | None]:
    """The order to take the rows in, and their times. A replay out of order would train on the future."""
    if named is None:
        if not clocks:
            return np.arange(len(table)), None
        orderliness = {name: _orderliness(table.times(name)) for name in clocks}
        named = max(clocks, key=orderliness.__getitem__)
        if orderliness[named] < _MOSTLY:
            raise InputError(
                f"{table.path} is not in order of {named}. Pass --time {named!r} to sort it by that, "
                f"or --ignore {named!r} if the rows are in the right order as they are"
            )
    timed = table.kind(named) == "time" or table.holds_times(named)
    times: NDArray[Any] = table.times(named) if timed else table.numbers(named)
    if np.isnan(times).all():
        raise InputError(f"{table.path} has no row with a value for {named}")
    rows = np.arange(len(times))
    if not (times[1:] >= times[:-1]).all():
        # A row without a time stays after the row above it.
        keys = times[np.maximum.accumulate(np.where(np.isnan(times), 0, rows))]
        keys = np.where(np.isnan(keys), np.nanmin(times), keys)
        # In a newest-first file, rows of one time are newest first too.
        rises, falls = _steps(times)
        rows = rows[::-1] if falls >= _MOSTLY * (rises + falls) > 0 else rows
        rows = rows[np.argsort(keys[rows], kind="stable")]
    if (np.diff(rows) < 0).any():
        notes.append(f"The rows were put in order of {named}.")
    return rows, times if times.dtype.kind == "M" else None


def _is_counted_time(table: Columns, name: str) -> bool:
    """Digits such as 1793912400 or 20261103. Sales and ids can be as large, so the name has to agree."""
    named = table.holds_times(name) and _TIME_NAME.search(name)
    # A duration in nanoseconds has such a name too, but no order.
    return bool(named and (_ORDER_NAME.fullmatch(folded(name)) or _orderliness(table.times(name)) >= _MOSTLY))


def _refuse_newest_first(table: Columns, names: list[str]) -> None:
    """With no column that is surely a time, one that may be must not run backwards."""
    for name in (name for name in names if table.kind(name) == "number"):
        if table.holds_times(name) or _ORDER_NAME.fullmatch(folded(name)) or _looks_counted(table, name):
            rises, falls = _steps(table.numbers(name))
            if falls > 1 and rises <= falls // 50:
                raise InputError(
                    f"{name} falls through {table.path}, as if the newest row came first. Pass --time "
                    f"{name!r} to sort by it, or --ignore {name!r} if the rows are in the right order"
                )


def _looks_counted(table: Columns, name: str) -> bool:
    """Such as 2026110310, which is a time whichever way it is read."""
    return bool(_TIME_NAME.search(name) and (table.numbers(name)[:1] > 1e4).any())


def _steps(values: NDArray[Any]) -> tuple[int, int]:
    """How often they rise, and how often they fall."""
    known = values[~gaps] if (gaps := np.isnan(values)).any() else values
    return int((known[1:] > known[:-1]).sum()), int((known[1:] < known[:-1]).sum())


def _orderliness(times: NDArray[np.datetime64]) -> float:
    rises, falls = _steps(times)
    return max(rises, falls) / (rises + falls) if rises or falls else 1.0


def _row_time(times: NDArray[np.datetime64]) -> timedelta | None:
    known = times[~np.isnat(times)]
    if len(known) < 2 or known[0] == known[-1]:
        return None
    return timedelta(seconds=float((known[-1] - known[0]) / np.timedelta64(1, "s")) / (len(known) - 1))
