"""A snapshot's windows as arrays of loss per row, free of the loss's unit and of the traffic."""

import struct
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from roigate_policies.api import Snapshot
from roigate_policies.default.constants import Constants

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_Number = TypeVar("_Number", bound=np.generic)
_TINY = 1e-9


@lru_cache(maxsize=1024)
def fading(forgetting_factor: float, count: int) -> Floats:
    """The weights of `count` windows, oldest first. The last is 1."""
    weights = forgetting_factor ** np.arange(count - 1.0, -1.0, -1.0)
    weights.flags.writeable = False
    return weights


# np.array() first looks at every value for its type and shape, and takes three times as long as these.
def _floats(values: Iterable[float], count: int) -> Floats:
    return np.frombuffer(struct.pack(f"{count}d", *values))


def _integers(values: Iterable[int], count: int) -> Integers:
    return np.frombuffer(struct.pack(f"{count}q", *values), np.int64)


class Observations:
    """The known windows, oldest first, of which there is at least one, and each loss measured on them.

    A version is a position in `snapshot.versions`. Losses are never negative here: where a loss can be a
    profit, they count from the best seen.
    """

    def __init__(self, snapshot: Snapshot, constants: Constants) -> None:
        windows, count = snapshot.windows, len(snapshot.windows)
        self.numbers = numbers = {version.name: number for number, version in enumerate(snapshot.versions)}
        self.trained_at = _integers([version.trained_at for version in snapshot.versions], len(numbers))
        self.index = _integers([window.index for window in windows], count)
        self.serving = _integers([numbers[window.served] for window in windows], count)
        rows = _floats([window.rows for window in windows], count)
        labelled = [window.labelled for window in windows]
        trust: Floats = np.minimum(_floats(labelled, count) / sorted(labelled)[count // 2], 1.0)
        self.trust = trust
        """Below 1 where a window has fewer labels than most, so that a trickle moves nothing far."""
        self.slow = trust * fading(constants.slow_forgetting, count)
        self.fast = trust * fading(constants.fast_forgetting, count)

        scores = [window.losses for window in windows]
        self.counts = _integers(map(len, scores), count)
        self.starts = self.counts.cumsum() - self.counts
        """Where each window begins in `version` and `loss`, which have an entry for each measured loss."""
        total = int(self.starts[-1] + self.counts[-1])
        self.version = _integers(map(numbers.__getitem__, chain.from_iterable(scores)), total)
        per_row = _floats(chain.from_iterable([each.values() for each in scores]), total) / self.each(rows)
        self._floor = min(float(per_row.min()), 0.0)
        self._unit = float(per_row.max()) - self._floor or 1.0
        self.loss = (per_row - self._floor) / self._unit
        self.served_at = (self.version == self.each(self.serving)).nonzero()[0]
        self.served = self.loss[self.served_at]
        self.usual: Floats = (self.slow * self.served).cumsum() / self.slow.cumsum() + _TINY
        """The served loss over the long run, as it stood at each window."""

        traffic = fading(constants.fast_forgetting, count)
        self.usd = snapshot.loss_value * self._unit * float(traffic @ rows / traffic.sum())
        """Dollars per coming window, for a loss of 1 in these arrays."""

    def each(self, by_window: NDArray[_Number]) -> NDArray[_Number]:
        """A window's value for each loss measured on it."""
        return by_window.repeat(self.counts, axis=-1)

    def best(self) -> Floats:
        """The loss of whichever version did best in each window."""
        return np.minimum.reduceat(self.loss, self.starts)

    def scored_lately(self, windows: int) -> set[int]:
        return set(self.version[self.starts[-windows:][0] :].tolist())

    def position(self, window: int) -> int:
        """Of the first known window at or after `window`."""
        return int(self.index.searchsorted(window))

    def per_row(self, loss: float) -> float:
        """Back in the model's own unit, which unlike this one is the same in the next snapshot."""
        return loss * self._unit + self._floor

    def from_per_row(self, loss: float) -> float:
        return (loss - self._floor) / self._unit
