"""From a design to a set of equally likely staleness curves.

A curve is a scale times a shape. A design is reduced to its slope and its bend, with a covariance that
assumes nothing about the errors but that far-apart episodes are independent: the equal-weighted cosine
estimator, applied to each episode's score. Each shape is then weighed by how well it explains the bend.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from roigate.audit.staleness.regressions import MIN_RETRAINS, Array, Design

CURVES = 400

# The straight line is what a concept that wanders at random gives. Power 2 is a steady drift under squared
# loss. A curve that levels off (its time constant is in gaps between retrains) is a concept that comes back.
_POWERS = {1.0: 0.38, 0.5: 0.04, 0.75: 0.06, 1.25: 0.06, 1.5: 0.07, 2.0: 0.17}
_LEVELLING = {2 ** (step / 2): 0.01 if step < 0 else 0.018 for step in range(-6, 9)}
_PRIOR = np.array([*_POWERS.values(), *_LEVELLING.values()])
_SHAPE_GRAIN = 0.01
"""The true shape lies between two of these, so nothing is more exact than this share of the slope."""


def shapes(ages: Array, gap: float) -> Array:
    """Each shape at each age. `gap` is the usual time between retrains."""
    x, levels = ages[:, None] / gap, np.array(list(_LEVELLING))
    return np.column_stack([x ** np.array(list(_POWERS)), -levels * np.expm1(-x / levels)])


def mean_shapes(ages: Array, gap: float, lag: float) -> Array:
    """The mean of each shape over a life that starts at age `lag` and lasts for each of `ages`."""
    powers, levels = np.array(list(_POWERS)) + 1, np.array(list(_LEVELLING))

    def area(x: Array) -> Array:
        return np.column_stack([x**powers / powers, levels * (x + levels * np.expm1(-x / levels))])

    start = np.array([[lag / gap]])
    mean: Array = (area(start + ages[:, None] / gap) - area(start)) / (ages[:, None] / gap)
    return mean


@dataclass(frozen=True, slots=True, kw_only=True)
class Curves:
    """Extra loss per row by age. Time is in windows."""

    design: Design
    shape: NDArray[np.intp]
    scale: Array
    """One for each curve. Below zero, old versions look better than new ones."""
    gap: float
    lag: float
    """A version's usual age when it first serves."""
    retrains: int

    def at(self, lives: Array) -> Array:
        """By curve, the excess over a fresh version after each time in service."""
        values = shapes(self.lag + lives, self.gap) - shapes(np.array([self.lag]), self.gap)
        return values.T[self.shape] * self.scale[:, None]

    def mean_over(self, intervals: Array) -> Array:
        """By curve, the mean excess when retraining at each interval."""
        values = mean_shapes(intervals, self.gap, self.lag) - shapes(np.array([self.lag]), self.gap)
        return values.T[self.shape] * self.scale[:, None]

    def mean_over_own(self, intervals: Array) -> Array:
        """As `mean_over`, with one interval for each curve."""
        values = mean_shapes(intervals, self.gap, self.lag) - shapes(np.array([self.lag]), self.gap)
        return values[np.arange(CURVES), self.shape] * self.scale


def fit(design: Design, gap: float, lag: float) -> Curves | None:
    """None where too few episodes carry the evidence."""
    size, said = float(np.linalg.norm(design.shapes[:, 0])), float(design.probe @ design.shapes[:, 0])
    if min(size, said) < 1e-9:
        return None
    slope, probe, episodes = design.shapes[:, 0] / size, design.probe * size / said, design.episodes
    shares = np.bincount(episodes, probe * slope)
    effective = 1 / float(shares @ shares)
    if effective < MIN_RETRAINS - 0.5:
        return None
    # Drift that comes in spells makes neighbouring episodes alike, so that there are fewer to learn from.
    luck = np.bincount(episodes, probe * (design.losses - slope * (design.losses @ probe)))
    alike = max(float(luck[1:] @ luck[:-1]) / max(float(luck @ luck), 1e-300), 0.0)
    apart = effective / max(design.overlap, (1 + alike) / (1 - alike))
    freedom = max(min(round(effective) - 1, round(1.2 * apart ** (2 / 3)) + 1), 2)

    slopes = np.maximum(probe @ design.shapes, 1e-9 * size)
    basis, probes = slope[:, None], probe[:, None]
    if freedom > 2 and not design.doubt:
        bends = design.shapes / slopes - basis
        own = _within_episodes(bends, slope, episodes)
        _, sizes, ways = np.linalg.svd(own, full_matrices=False)
        if sizes[0] > _SHAPE_GRAIN:
            basis = np.column_stack([slope, bends @ ways[0] / sizes[0]])
            probes = np.column_stack([probe, own @ ways[0] / sizes[0]])
    found = design.losses @ probes
    errors = design.losses - basis @ found
    scores = np.column_stack([np.bincount(episodes, column * errors) for column in probes.T])
    # An episode that carries much of the evidence pulls the fit towards itself, and so hides its own error.
    scores *= np.sqrt((1 - 1 / len(shares)) / np.maximum(1 - shares, 0.05))[:, None]
    waves = _cosines(len(shares), freedom) @ scores
    covariance = waves.T @ waves / freedom
    floor = _SHAPE_GRAIN * found[0]
    covariance += np.eye(len(found)) * (floor**2 + 1e-9 * np.trace(covariance) + 1e-100)
    covariance[0, 0] += design.doubt**2

    signatures = probes.T @ design.shapes / slopes
    pulls = np.linalg.solve(covariance, signatures)
    precision = np.sum(signatures * pulls, axis=0)
    centre = found @ pulls / precision
    misses = found[:, None] - signatures * centre
    misfit = 1 + np.sum(misses * np.linalg.solve(covariance, misses), axis=0) / freedom
    weights = _PRIOR * misfit ** (-freedom / 2) / np.sqrt(precision / precision.max())
    shape, quantiles = _share_out(weights / weights.sum())

    from scipy.special import stdtrit

    scale = centre[shape] + np.sqrt(misfit / precision)[shape] * stdtrit(freedom, quantiles)
    retrains = len(shares) - (design.method != "paired")
    return Curves(
        design=design, shape=shape, scale=scale / slopes[shape], gap=gap, lag=lag, retrains=retrains
    )


def _within_episodes(bends: Array, slope: Array, episodes: NDArray[np.intp]) -> Array:
    """Less each episode's own slope. Long episodes may be long because they were calm, which is no bend."""
    sums = np.zeros((episodes[-1] + 1, bends.shape[1]))
    np.add.at(sums, episodes, bends * slope[:, None])
    tilts = sums / np.maximum(np.bincount(episodes, slope**2), 1e-300)[:, None]
    own: Array = bends - tilts[episodes] * slope[:, None]
    return own


@lru_cache(maxsize=64)
def _cosines(episodes: int, waves: int) -> Array:
    angles = np.pi * np.arange(1, waves + 1)[:, None] * (np.arange(episodes) + 0.5) / episodes
    cosines: Array = np.sqrt(2) * np.cos(angles)
    return cosines


def _share_out(weights: Array) -> tuple[NDArray[np.intp], Array]:
    """Each curve's shape, and its quantile among that shape's curves. No randomness, so audits repeat."""
    shape = np.searchsorted(np.cumsum(weights)[:-1], (np.arange(CURVES) + 0.5) / CURVES)
    rank = np.arange(CURVES) - np.searchsorted(shape, shape)
    return shape, (rank + 0.5) / np.bincount(shape)[shape]
