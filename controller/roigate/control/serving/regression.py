"""Telling a version that is clearly worse than the one it replaced from a hard spell for every version.

Losses are compared as ratios, and a ratio counts only if it is far outside those that the model showed
from one window to the next before the change.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from math import fsum, log, sqrt
from statistics import fmean, median

from roigate.domain.serving import Regression
from roigate_policies import Window

MIN_RATIO = 1.3
"""A version whose loss is less than this many times that of the one before is left to the policy."""
MIN_RATIO_UNSEASONED = 5.0
"""The same, while there are too few windows to know how much the loss varies."""
MIN_HISTORY, HISTORY = 7, 28
RECENT = 3
"""The earlier version's last windows, which the new one must be worse than where they cannot be compared."""
DEVIATIONS = (3.5, 2.25, 1.75)
"""How far outside the usual variation the ratio must be, after one window, two, and more."""
PAIRED_DEVIATIONS = (2.0, 1.5, 1.0)
_SOFTENING = 0.05
"""This share of the usual loss is added to each, so that two tiny losses have no large ratio."""

LogLoss = Callable[[Window, str], float]


def find_regression(windows: Sequence[Window], serving: str, *, retried: bool = False) -> Regression | None:
    """Whether `serving` has been clearly worse than its predecessor in every window since it took over.

    `retried` says that the version made before it was rolled back. It then has to do better than the
    predecessor does now, or come near to what that usually did.
    """
    count = sum(1 for _ in takewhile(lambda window: window.served == serving, reversed(windows)))
    if count in (0, len(windows)):
        return None
    own, previous = windows[-count:], windows[-count - 1].served
    history = windows[-count - HISTORY : -count]
    level = _log_loss(history)
    usual = [level(window, window.served) for window in history]
    paired = [window for window in own if previous in window.losses]
    if paired:
        excess = min(level(window, serving) - level(window, previous) for window in paired)
        found = excess > _threshold(history, usual, len(paired), PAIRED_DEVIATIONS)
        return _regression(serving, previous, paired, paired) if found else None
    best, threshold = (
        min(level(window, serving) for window in own),
        _threshold(history, usual, count, DEVIATIONS),
    )
    theirs = [window for window in history if window.served == previous]
    recent = [level(window, previous) for window in theirs[-RECENT:]]
    if best - max(recent) > threshold:
        return _regression(serving, previous, own, theirs[-RECENT:])
    healthy = median(level(window, previous) for window in theirs)
    if retried and best - healthy > threshold and best > recent[-1] - log(MIN_RATIO):
        return _regression(
            serving, previous, own, [min(theirs, key=lambda w: abs(level(w, previous) - healthy))]
        )
    return None


def _log_loss(history: Sequence[Window]) -> LogLoss:
    """A loss plugin may give losses below zero, so they are measured from the least."""
    per_row = [window.loss / window.rows for window in history]
    floor = min(0.0, *per_row)
    softening = _SOFTENING * fmean(map(abs, per_row)) or 1e-3
    return lambda window, version: log(max(window.losses[version] / window.rows - floor, 0.0) + softening)


def _threshold(
    history: Sequence[Window], usual: Sequence[float], count: int, deviations: Sequence[float]
) -> float:
    """A change of version is left out of the usual variation, lest one bad version excuse the next."""
    pairs = zip(pairwise(history), pairwise(usual), strict=True)
    steps = [after - before for (one, other), (before, after) in pairs if one.served == other.served]
    if len(steps) < MIN_HISTORY:
        steps = [after - before for before, after in pairwise(usual)]
    deviation = sqrt(fsum(step * step for step in steps) / len(steps)) if steps else 0.0
    least = MIN_RATIO if len(history) >= MIN_HISTORY else MIN_RATIO_UNSEASONED
    return max(log(least), deviations[min(count, len(deviations)) - 1] * deviation)


def _regression(version: str, previous: str, own: Sequence[Window], theirs: Sequence[Window]) -> Regression:
    def per_row(windows: Sequence[Window], name: str) -> float:
        return fsum(window.losses[name] for window in windows) / fsum(window.rows for window in windows)

    return Regression(
        version=version,
        previous=previous,
        loss_per_row=per_row(own, version),
        previous_loss_per_row=per_row(theirs, previous),
        windows=len(own),
        paired=own is theirs,
    )
