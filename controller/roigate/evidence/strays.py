"""Telling a version from a name that a few stray rows carry, such as a smoke test's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import median

from roigate_policies import Window

PLAINLY_REAL = 1_000
"""Rows in all, whatever the traffic."""
NEARBY = 8
"""The windows on each side of a version's first row, in which it is measured against the traffic."""
_MIN_ROWS = 30
_MIN_SHARE = 0.005
_ENOUGH_ROWS = 200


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
    if not own or total >= usual / 2 or sum(own) >= _ENOUGH_ROWS:
        return False
    return sum(own) < _MIN_ROWS or sum(own) / len(own) < _MIN_SHARE * usual


def without_strays(windows: Sequence[Window], strays: Collection[str]) -> list[Window]:
    """A window whose only labelled rows are stray ones has no evidence."""
    if not strays:
        return list(windows)
    return [
        replace(window, losses={name: loss for name, loss in window.losses.items() if name not in strays})
        for window in windows
        if window.served not in strays
    ]


def newest_with_traffic(windows: Sequence[Window]) -> Window | None:
    """Passing over a few rows in the name of another version, sent when nothing else was."""
    recent = windows[-NEARBY:]
    if not recent:
        return None
    least = min(median(window.rows for window in recent) / 20, _MIN_ROWS)
    return next(window for window in reversed(recent) if window.rows >= least)
