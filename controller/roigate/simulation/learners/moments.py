"""Sums of squares and products: all that a linear learner needs to know about its rows.

Every array may have leading axes, so that thousands of fits are solved in one call.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from roigate.simulation.learners.base import Floats, Rows

# A column whose spread is this small beside its raw sum of squares holds rounding error only.
_CONSTANT = 1e-11
# Numbers in one batch of work: small enough to stay in the processor's cache.
BATCH_CELLS = 200_000
# With fewer rows than this for each column, summing them again is quicker than moving their sums.
_MIN_STEP = 8


@dataclass(frozen=True, slots=True)
class Moments:
    """Z'WZ for Z = [1, x, y], with x and y measured from `origin` to keep their digits."""

    origin: Floats
    sums: Floats

    @property
    def weight(self) -> Floats:
        """The number of rows, less what has been forgotten."""
        return self.sums[..., 0, 0]

    def about(self, origin: Floats) -> Floats:
        """The sums, had the rows been measured from another origin."""
        move = np.zeros_like(self.sums) + np.eye(self.sums.shape[-1])
        move[..., 1:, 0] = self.origin - origin
        return move @ self.sums @ move.swapaxes(-1, -2)

    def centred(self) -> tuple[Floats, Floats, Floats]:
        """Each column's mean, the scatter matrix about the means, and its diagonal with constants at 0."""
        totals, raw = self.sums[..., 0, 1:], self.sums[..., 1:, 1:]
        offset = totals / self.weight[..., None]
        scatter = raw - np.einsum("...i,...j->...ij", totals, offset)
        spread = np.diagonal(scatter, axis1=-2, axis2=-1)
        varies = spread > _CONSTANT * np.diagonal(raw, axis1=-2, axis2=-1) + 1e-200
        return self.origin + offset, scatter, np.where(varies, spread, 0.0)


def moments(x: Floats, y: Floats) -> Moments:
    """The moments of a buffer, or of a stack of buffers of one length."""
    z = _joined(x, y)
    origin = z[..., 1:, 0].copy()
    z[..., 1:, :] -= origin[..., None]
    return Moments(origin, z @ z.swapaxes(-1, -2))


def buffer_moments(x: Floats, y: Floats, starts: Rows, ends: Rows) -> Iterator[Moments]:
    """The moments of the rows from each start to its end, in order, in batches."""
    size = max(BATCH_CELLS // (1 + x.shape[1] + y.shape[1]) ** 2, 1)
    for first in range(0, len(ends), size):
        begin, end = starts[first : first + size], ends[first : first + size]
        yield _slid(x, y, begin, end) or _each(x, y, begin, end - begin)


def _each(x: Floats, y: Floats, starts: Rows, lengths: Rows) -> Moments:
    width = 1 + x.shape[1] + y.shape[1]
    sums = np.empty((len(starts), width, width))
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        step = max(BATCH_CELLS // (length * width), 1)
        for part in (alike[at : at + step] for at in range(0, len(alike), step)):
            rows = starts[part, None] + np.arange(length)
            sums[part] = moments(x.take(rows, axis=0), y.take(rows, axis=0)).sums
    return Moments(np.hstack([x[starts], y[starts]]), sums)


def _slid(x: Floats, y: Floats, starts: Rows, ends: Rows) -> Moments | None:
    """A buffer that slides in long, even steps is added up from those steps, so each row is read once."""
    count, length = len(starts), int(ends[0] - starts[0])
    step = int(starts[1] - starts[0]) if count > 1 else 0
    even = (np.diff(starts) == step).all() and (ends - starts == length).all()
    if not even or step < _MIN_STEP * x.shape[1] or length % step or not 1 < length // step <= count:
        return None
    cuts = np.arange(starts[0], ends[-1], step)
    steps = _each(x, y, cuts, np.full(len(cuts), step))
    origin = steps.origin[:count]
    parts = (slice(at, at + count) for at in range(length // step))
    moved = (Moments(steps.origin[part], steps.sums[part]).about(origin) for part in parts)
    return Moments(origin, reduce(np.add, moved))


@dataclass(frozen=True, slots=True)
class Summary:
    """Running moments in which each row counts `forgetting` times as much as the one after it."""

    moments: Moments
    forgetting: float

    @classmethod
    def of(cls, x: Floats, y: Floats, forgetting: float) -> "Summary":
        # The origin stays for good, so one wild value must not set it.
        origin = np.median(np.hstack([x, y]), axis=0)
        return cls(Moments(origin, np.zeros((len(origin) + 1,) * 2)), forgetting).plus(x, y)

    def plus(self, x: Floats, y: Floats) -> "Summary":
        (batch,) = self.growing(x, y, np.array([len(x)]))
        return Summary(Moments(batch.origin, batch.sums[0]), self.forgetting)

    def growing(self, x: Floats, y: Floats, ends: Rows) -> Iterator[Moments]:
        """The moments after adding the rows up to each end, in order, in batches."""
        origin, sums = self.moments.origin, self.moments.sums
        z = _joined(x, y)
        z[1:] -= origin[:, None]
        weights = self.forgetting ** np.arange(np.diff(ends, prepend=0).max(), -1, -1.0)
        size, start = max(BATCH_CELLS // sums.size, 1), 0
        for first in range(0, len(ends), size):
            batch = []
            for end in ends[first : first + size].tolist():
                added, count = z[:, start:end], end - start
                sums = sums * self.forgetting**count + (added * weights[len(weights) - count :]) @ added.T
                batch.append(sums)
                start = end
            yield Moments(origin, np.array(batch))


def _joined(x: Floats, y: Floats) -> Floats:
    """Z transposed: numpy is several times quicker along the long axis."""
    z = np.empty((*x.shape[:-2], 1 + x.shape[-1] + y.shape[-1], x.shape[-2]))
    z[..., 0, :] = 1.0
    np.concatenate([x.swapaxes(-1, -2), y.swapaxes(-1, -2)], axis=-2, out=z[..., 1:, :])
    return z
