"""Each retrain as an experiment: the new version against the one it replaced, on the same windows."""

from dataclasses import dataclass
from itertools import pairwise
from math import inf, nan, sqrt

import numpy as np
from numpy.typing import NDArray

from roigate_policies.api import Snapshot
from roigate_policies.default.loss_matrix import Floats, LossMatrix
from roigate_policies.default.tuning import LONG_FORGETTING_FACTOR, Tuning

_MIN_WINDOWS = 6
_MIN_TRIALS = 4


@dataclass(frozen=True, slots=True)
class Trials:
    """One entry for each window on which the then newest version was compared, oldest first."""

    gains: Floats
    """As shares of the loss."""
    gaps: Floats
    """The windows between that version and the one trained before it."""
    weights: Floats
    counts: NDArray[np.intp]
    """How many of the entries belong to each retrain in turn."""

    def ceiling(self) -> tuple[float, float]:
        """The most gain that the last well-measured retrain leaves room for, and over what gap.

        It lets old drift go.
        """
        measured = (self.counts >= _MIN_WINDOWS).nonzero()[0]
        if not len(measured):
            return inf, 1.0
        start, count = self.counts[: measured[-1]].sum(), self.counts[measured[-1]]
        mean, deviation = _mean_and_deviation(self.gains[start : start + count])
        return max(mean, 0.0) + 2 * deviation, float(self.gaps[start])

    def steady_slope(self) -> float:
        """The gain per window of age that retrains have shown time and again, less two standard errors."""
        counts = self.counts
        if len(counts) < _MIN_TRIALS:
            return 0.0
        slopes = np.add.reduceat(self.gains / self.gaps, counts.cumsum() - counts) / counts
        mean, deviation = _mean_and_deviation(slopes)
        return max(mean - 2 * deviation / sqrt(len(slopes) - 1), 0.0)


def trials(snapshot: Snapshot, evidence: LossMatrix, tuning: Tuning) -> Trials:
    versions, windows = snapshot.versions, evidence.windows
    trained_at = np.array([version.trained_at for version in versions])
    starts = [*evidence.index.searchsorted(trained_at).tolist(), len(windows)]
    old, new = [nan] * starts[1], [nan] * starts[1]
    for (earlier, version), start, stop in zip(pairwise(versions), starts[1:], starts[2:], strict=False):
        replaced, name = windows[start - 1].served if start else earlier.name, version.name
        for window in windows[start:stop]:
            old.append(window.losses.get(replaced, nan))
            new.append(window.losses.get(name, nan))
    before, after = evidence.relative(evidence.from_sums(np.array([old, new])), tuning.softening)
    gains = before - after
    paired = ~np.isnan(gains)
    numbers = trained_at.searchsorted(evidence.index[paired], side="right") - 1
    counts = np.bincount(numbers)
    return Trials(
        gains=gains[paired],
        gaps=np.maximum(trained_at[numbers] - trained_at[numbers - 1], 1.0),
        weights=evidence.weights(LONG_FORGETTING_FACTOR)[paired],
        counts=counts[counts > 0],
    )


def _mean_and_deviation(values: Floats) -> tuple[float, float]:
    mean = float(values.sum()) / len(values)
    away = values - mean
    return mean, sqrt(away @ away / len(values))
