"""Finds windows whose loss is due to a few absurd rows, such as a sentinel in place of a label."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median

from roigate.domain.labels import Outlier
from roigate.evidence.sums import WorstRow
from roigate_policies import Window

NEIGHBOURS = 16
"""The windows on each side, with which a window is compared."""
_MIN_NEIGHBOURS = 3
_MIN_RISE = 1.25
_FEW_ROWS, _FEW_SHARE = 5, 0.01
_RARE_FACTOR, _RECURRING_FACTOR = 100, 100_000

ReadWorst = Callable[[Sequence[int]], Mapping[int, WorstRow]]
"""By index, leaving out the windows that have none."""


def find_outliers(windows: Sequence[Window], read: ReadWorst) -> dict[int, Outlier]:
    """By index. A rise that many rows share is never among them, however large it is."""
    means = [abs(window.loss) / window.rows for window in windows]
    raised = {}
    for place, mean in enumerate(means):
        first, end = max(place - NEIGHBOURS, 0), place + NEIGHBOURS + 1
        if mean > _MIN_RISE * (usual := median(means[first:end])):
            raised[place] = mean - usual, [window.index for window in windows[first:end]]
    worst = read(sorted({index for _, nearby in raised.values() for index in nearby}))
    found = {}
    for place, (excess, nearby) in raised.items():
        window = windows[place]
        others = sorted(worst[index].loss for index in nearby if index in worst and index != window.index)
        if (row := worst.get(window.index)) is None or len(others) < _MIN_NEIGHBOURS:
            continue
        few = max(_FEW_ROWS, _FEW_SHARE * window.labelled)
        if row.loss > _limit(others) and row.loss * few >= excess * window.labelled:
            found[window.index] = Outlier(row.loss, median(others), row.id)
    return found


def _limit(worst: Sequence[float]) -> float:
    """Large losses that recur, as claims or frauds do, are real unless they are beyond all measure."""
    return min(_RARE_FACTOR * worst[int(0.9 * (len(worst) - 1))], _RECURRING_FACTOR * median(worst))
