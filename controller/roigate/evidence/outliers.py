"""Finds windows whose loss is due to a few absurd labels, such as a sentinel."""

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
_RARE_LOSS, _RARE_LABEL = 100, 10
_RECURRING = 1_000

ReadWorst = Callable[[Sequence[int]], Mapping[int, WorstRow]]
"""By index, leaving out the windows that have none."""


def find_outliers(windows: Sequence[Window], read: ReadWorst) -> dict[int, Outlier]:
    """By index. An absurd prediction is the model's own loss, so it always counts."""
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
        others = [worst[index] for index in nearby if index in worst and index != window.index]
        if (row := worst.get(window.index)) is None or len(others) < _MIN_NEIGHBOURS:
            continue
        losses, few = [each.loss for each in others], max(_FEW_ROWS, _FEW_SHARE * window.labelled)
        if (
            row.largest_label > _RARE_LABEL * _high([each.largest_label for each in others]) > 0
            and row.largest_label > _RARE_LABEL * row.largest_prediction
            and row.loss > _RARE_LOSS * _high(losses)
            and row.loss * few >= excess * window.labelled
        ):
            found[window.index] = Outlier(row.loss, median(losses), row.id)
    return found


def _high(values: Sequence[float]) -> float:
    """Large values that two other windows have too, as claims do, are real unless beyond all measure."""
    return min(sorted(values)[-2], _RECURRING * median(values))
