"""Telling a version's traffic from a few stray rows, such as a smoke test's, by their name or date."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from statistics import median

from roigate.domain.labels import LoggedNames
from roigate_policies import Window

PLAINLY_REAL = 1_000
"""Rows in all, whatever the traffic."""
NEARBY = 8
"""The windows on each side of a version's first row, in which it is measured against the traffic."""
_MIN_ROWS = 30
_MIN_SHARE = 0.005
_ENOUGH_ROWS = 200
_MAX_EARLY_WINDOWS = 3
_LONGEST_REST = timedelta(days=3_650)


def usual_traffic(rows: Sequence[Mapping[str, float]]) -> float:
    """Of a window. Each item of `rows` is one window's predictions, by version."""
    return median(max(each.values()) for each in rows) if rows else 0.0


def is_stray(version: str, total: float, nearby: Sequence[Mapping[str, float]]) -> bool:
    """Whether a version that no job or `versions` record names has too few rows to be one.

    Half of a usual window's rows are enough, so a quiet model's new version is seen at once. So is a steady
    small share, as a canary has.
    """
    own = [each[version] for each in nearby if version in each]
    others = [rest for each in nearby if (rest := {k: rows for k, rows in each.items() if k != version})]
    usual = usual_traffic(others)
    return bool(own) and total < usual / 2 and _are_few(own, usual)


def _are_few(own: Sequence[float], usual: float) -> bool:
    return sum(own) < _ENOUGH_ROWS and (sum(own) < _MIN_ROWS or sum(own) / len(own) < _MIN_SHARE * usual)


def first_real_window(
    logged: Iterable[tuple[int, float]],
    rows_from: Callable[[int], Sequence[float]],
    logs_begin: Callable[[int], bool],
    length: timedelta,
) -> tuple[int | None, int | None]:
    """Where a version starts, if the rows before that have stray dates, and the last window that tells.

    `logged` has its windows and their rows, oldest first, and `rows_from` its rows in the windows near one.
    Stray rows are followed by a silence, and are few beside the version's own traffic after it. So a quiet
    version keeps its age, and so does one with a gap in its logs. Where the model's `logs_begin` with
    them, they are the end of its real service. The last window is None while any may tell.
    """
    start, previous, first, early = None, None, 0, list[float]()
    for number, rows in logged:
        silence = 0 if previous is None else number - previous - 1
        first = first if early else number
        if silence * length > _LONGEST_REST:
            start, first, early = number, number, []
        elif silence >= NEARBY and _are_stray(early, rows_from(number)) and not logs_begin(first):
            start = number
        if len(early) >= _MAX_EARLY_WINDOWS or sum(early) >= _ENOUGH_ROWS:
            return start, number + NEARBY
        previous, early = number, [*early, rows]
    return start, None


def _are_stray(early: Sequence[float], later: Sequence[float]) -> bool:
    rows, usual = sum(early), median(later)
    return (rows <= 1 or rows < usual / 2) and rows * NEARBY <= sum(later) and _are_few(early, usual)


def without_strays(windows: Sequence[Window], names: LoggedNames) -> list[Window]:
    """A window whose only labelled rows are stray ones has no evidence."""
    if not (strays := names.strays) and not names.early:
        return list(windows)
    return [
        replace(window, losses={name: loss for name, loss in window.losses.items() if name not in strays})
        for window in windows
        if not names.is_stray(window)
    ]


def newest_with_traffic(windows: Sequence[Window]) -> Window | None:
    """Passing over a few rows in the name of another version, sent when nothing else was."""
    recent = windows[-NEARBY:]
    if not recent:
        return None
    least = min(median(window.rows for window in recent) / 20, _MIN_ROWS)
    return next(window for window in reversed(recent) if window.rows >= least)
