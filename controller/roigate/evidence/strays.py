"""Telling a version's traffic from a few stray rows, such as a smoke test's, by their name or date."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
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
OPENING_WINDOWS = _MAX_EARLY_WINDOWS + NEARBY + 2
"""A model's first windows with rows, which tell where its logs begin."""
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
    opening: Callable[[], Sequence[int]],
    length: timedelta,
) -> tuple[int | None, int | None]:
    """Where a version starts, if the rows before that have stray dates, and the last window that tells.

    `logged` has its windows and their rows, oldest first, and `rows_from` its rows in the windows near one.
    Stray rows are followed by a silence, and are few beside the version's own traffic after it. So a quiet
    version keeps its age, and so does one with a gap in its logs. Where they are in the `opening` of the
    model's logs, they may be the end of its real service. The last window is None while any may tell.
    """
    start, previous, early = None, 0, list[float]()
    for number, rows in logged:
        silence = number - previous - 1 if early else 0
        if silence * length > _LONGEST_REST:
            start, early = number, []
        elif (
            silence >= NEARBY
            and _are_stray(early, rows_from(number))
            and not (early[-1] > 1 and _logs_begin(opening(), previous, number))
        ):
            start = number
        if len(early) >= _MAX_EARLY_WINDOWS or sum(early) >= _ENOUGH_ROWS:
            return start, number + NEARBY
        previous, early = number, [*early, rows]
    return start, None


def _are_stray(early: Sequence[float], later: Sequence[float]) -> bool:
    rows, usual = sum(early), median(later)
    return (rows <= 1 or rows < usual / 2) and rows * NEARBY <= sum(later) and _are_few(early, usual)


def _logs_begin(opening: Sequence[int], number: int, resumed: int) -> bool:
    """Whether only stray rows can lie before this window, and other versions' follow at their usual pace."""
    gaps = [b - a for a, b in pairwise([number, *(each for each in opening if number < each < resumed)])]
    few_before = sum(each < number for each in opening) <= _MAX_EARLY_WINDOWS
    return few_before and bool(gaps) and gaps[0] <= max(gaps[1:], default=NEARBY)


def without_strays(windows: Sequence[Window], names: LoggedNames) -> list[Window]:
    """A window whose only labelled rows are stray ones has no evidence."""
    if (strays := names.strays) or names.early:
        windows = [
            replace(window, losses={name: loss for name, loss in window.losses.items() if name not in strays})
            for window in windows
            if not names.is_stray(window)
        ]
    return _without_interruptions(windows) if windows else []


def _without_interruptions(windows: Sequence[Window]) -> list[Window]:
    """Drop a version's few rows in a pause of the traffic, if it served neither before nor after the pause.

    They would look like a spell of service.
    """
    least, kept, pause, before = _least_rows(windows), list[Window](), list[Window](), None
    for window in windows:
        if window.rows < least:
            pause.append(window)
            continue
        if pause:
            rows: dict[str, float] = defaultdict(float)
            for each in pause:
                rows[each.served] += each.rows
            kept += (
                each for each in pause if each.served in (before, window.served) or rows[each.served] >= least
            )
        kept.append(window)
        pause, before = [], window.served
    return kept + pause


def newest_with_traffic(windows: Sequence[Window]) -> Window | None:
    """Passing over a few rows in the name of another version, sent when nothing else was."""
    recent = windows[-NEARBY:]
    if not recent:
        return None
    least = _least_rows(recent)
    return next(window for window in reversed(recent) if window.rows >= least)


def _least_rows(windows: Sequence[Window]) -> float:
    """That a window with real traffic has."""
    return min(median(window.rows for window in windows) / 20, _MIN_ROWS)
