"""A snapshot's windows as arrays of loss per row, free of the loss's unit and of the traffic."""

import struct
from collections.abc import Sequence
from functools import cache
from math import nan

import numpy as np
from numpy.typing import NDArray

from roigate_policies.api import Snapshot
from roigate_policies.default.tuning import MEDIUM_FORGETTING_FACTOR
from roigate_policies.history import Version

Floats = NDArray[np.float64]

_TINY = 1e-9


@cache
def fading(forgetting_factor: float, count: int) -> Floats:
    """The weights of `count` windows, oldest first. The last is 1."""
    weights = forgetting_factor ** np.arange(count - 1.0, -1.0, -1.0)
    weights.flags.writeable = False
    return weights


def _floats(values: list[float]) -> Floats:
    # np.array() first looks at every value for its type and shape, and takes three times as long.
    return np.frombuffer(struct.pack(f"{len(values)}d", *values))


class LossMatrix:
    """Arrays over the known windows, oldest first, of which there is at least one.

    Losses are never negative here: where a loss can be a profit, they count from the best seen.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.windows = windows = snapshot.windows
        self.index = np.array([window.index for window in windows])
        self._rows = _floats([window.rows for window in windows])
        labelled = _floats([window.labelled for window in windows])
        self.trust: Floats = np.minimum(labelled / np.sort(labelled)[len(windows) // 2], 1.0)
        """Below 1 where a window has fewer labels than most, so that a trickle moves nothing far."""

        served = _floats([window.losses[window.served] for window in windows]) / self._rows
        best = _floats([min(window.losses.values()) for window in windows]) / self._rows
        self._floor = min(float(best.min()), 0.0)
        self._unit = float(served.max()) - self._floor or 1.0
        self.served = self._scaled(served)
        self.best = self._scaled(best)
        """Of whichever version did best in each window."""

        weights = self.weights(MEDIUM_FORGETTING_FACTOR)
        self.scale: Floats = (weights * self.served).cumsum() / weights.cumsum() + _TINY
        """The size of the served loss, as it stood at each window."""
        traffic = fading(MEDIUM_FORGETTING_FACTOR, len(windows))
        rows = float(traffic @ self._rows / traffic.sum())
        self.usd = snapshot.loss_value * self._unit * rows
        """Dollars per coming window, for a loss of 1 in these arrays."""
        self.loss_usd = self.usd * float(self.scale[-1])

    def weights(self, forgetting_factor: float) -> Floats:
        return fading(forgetting_factor, len(self.windows)) * self.trust

    def mean(self, values: Floats, forgetting_factor: float, part: slice = slice(None)) -> float:
        """Later windows count for more."""
        values = values[part]
        weights = fading(forgetting_factor, len(values)) * self.trust[part]
        return float(weights @ values / weights.sum())

    def position(self, window: int) -> int:
        """Of the first known window at or after `window`."""
        return int(self.index.searchsorted(window))

    def of(self, versions: Sequence[Version]) -> Floats:
        """One row for each version, with NaN where it was not scored."""
        scores = [window.losses for window in self.windows]
        names = [version.name for version in versions]
        summed = _floats([losses.get(name, nan) for name in names for losses in scores])
        return self.from_sums(summed.reshape(len(names), -1))

    def from_sums(self, summed: Floats) -> Floats:
        return self._scaled(summed / self._rows)

    def relative(self, losses: Floats, softening: float) -> Floats:
        """Differences of these are shares of the usual loss, in which one wild loss counts for less."""
        return (1 + softening) * np.log(losses + softening * self.scale)

    def per_row(self, loss: float) -> float:
        """Back in the model's own unit, which unlike this one is the same in the next snapshot."""
        return loss * self._unit + self._floor

    def from_per_row(self, loss: float) -> float:
        return (loss - self._floor) / self._unit

    def _scaled(self, per_row: Floats) -> Floats:
        return (per_row - self._floor) / self._unit
