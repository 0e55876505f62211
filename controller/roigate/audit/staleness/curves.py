"""From a design to a set of equally likely staleness curves.

A curve is a scale times a shape. A design is reduced to its slope and its curvature, with a covariance that
assumes nothing about the errors but that far-apart episodes are independent: the equal-weighted cosine
estimator, applied to each episode's score. Each shape is then weighed by how well it explains the curvature.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from roigate.audit.history import MIN_RETRAINS
from roigate.audit.staleness.regressions import Array, Design

CURVES = 400

# The straight line is what a random walk of the concept gives. Power 2 is a steady drift under squared
# loss. A curve that levels off (its time constant is in gaps between retrains) is a recurring concept.
_POWERS = {1.0: 0.38, 0.5: 0.04, 0.75: 0.06, 1.25: 0.06, 1.5: 0.07, 2.0: 0.17}
_SATURATING = {2 ** (step / 2): 0.01 if step < 0 else 0.018 for step in range(-6, 9)}
_PRIOR = np.array([*_POWERS.values(), *_SATURATING.values()])
_SHAPE_RESOLUTION = 0.01
"""The true shape lies between two of these, so nothing is more exact than this share of the slope."""


def shapes(ages: Array, gap: float) -> Array:
    """Each shape at each age. `gap` is the usual time between retrains."""
    x, time_constants = ages[:, None] / gap, np.array(list(_SATURATING))
    return np.column_stack([x ** np.array(list(_POWERS)), -time_constants * np.expm1(-x / time_constants)])


def mean_shapes(ages: Array, gap: float, lag: float) -> Array:
    """The mean of each shape over a time in service that starts at age `lag` and lasts for each of `ages`."""
    powers, time_constants = np.array(list(_POWERS)) + 1, np.array(list(_SATURATING))

    def area(x: Array) -> Array:
        return np.column_stack(
            [x**powers / powers, time_constants * (x + time_constants * np.expm1(-x / time_constants))]
        )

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

    def at(self, service_times: Array) -> Array:
        """By curve, the excess over a fresh version after each time in service."""
        values = shapes(self.lag + service_times, self.gap) - shapes(np.array([self.lag]), self.gap)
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
    norm, relevance = (
        float(np.linalg.norm(design.shapes[:, 0])),
        float(design.instrument @ design.shapes[:, 0]),
    )
    if min(norm, relevance) < 1e-9:
        return None
    slope, instrument, episodes = (
        design.shapes[:, 0] / norm,
        design.instrument * norm / relevance,
        design.episodes,
    )
    leverages = np.bincount(episodes, instrument * slope)
    effective_episodes = 1 / float(leverages @ leverages)
    if effective_episodes < MIN_RETRAINS - 0.5:
        return None
    # Drift that comes in spells correlates neighbouring episodes, which lowers the effective sample size.
    episode_scores = np.bincount(
        episodes, instrument * (design.losses - slope * (design.losses @ instrument))
    )
    autocorrelation = max(
        float(episode_scores[1:] @ episode_scores[:-1]) / max(float(episode_scores @ episode_scores), 1e-300),
        0.0,
    )
    independent_episodes = effective_episodes / max(
        design.overlap, (1 + autocorrelation) / (1 - autocorrelation)
    )
    degrees_of_freedom = max(
        min(round(effective_episodes) - 1, round(1.2 * independent_episodes ** (2 / 3)) + 1), 2
    )

    slopes = np.maximum(instrument @ design.shapes, 1e-9 * norm)
    basis, instruments = slope[:, None], instrument[:, None]
    if degrees_of_freedom > 2 and not design.bias_sd:
        curvatures = design.shapes / slopes - basis
        within = _within_episodes(curvatures, slope, episodes)
        _, singular_values, directions = np.linalg.svd(within, full_matrices=False)
        if singular_values[0] > _SHAPE_RESOLUTION:
            basis = np.column_stack([slope, curvatures @ directions[0] / singular_values[0]])
            instruments = np.column_stack([instrument, within @ directions[0] / singular_values[0]])
    coefficients = design.losses @ instruments
    residuals = design.losses - basis @ coefficients
    scores = np.column_stack([np.bincount(episodes, column * residuals) for column in instruments.T])
    # As in HC2: the residuals of an episode of high leverage understate its error.
    scores *= np.sqrt((1 - 1 / len(leverages)) / np.maximum(1 - leverages, 0.05))[:, None]
    projections = _cosines(len(leverages), degrees_of_freedom) @ scores
    covariance = projections.T @ projections / degrees_of_freedom
    floor = _SHAPE_RESOLUTION * coefficients[0]
    covariance += np.eye(len(coefficients)) * (floor**2 + 1e-9 * np.trace(covariance) + 1e-100)
    covariance[0, 0] += design.bias_sd**2

    loadings = instruments.T @ design.shapes / slopes
    weighted_loadings = np.linalg.solve(covariance, loadings)
    precision = np.sum(loadings * weighted_loadings, axis=0)
    mean_scale = coefficients @ weighted_loadings / precision
    deviations = coefficients[:, None] - loadings * mean_scale
    lack_of_fit = (
        1 + np.sum(deviations * np.linalg.solve(covariance, deviations), axis=0) / degrees_of_freedom
    )
    weights = _PRIOR * lack_of_fit ** (-degrees_of_freedom / 2) / np.sqrt(precision / precision.max())
    shape, quantiles = _stratified_sample(weights / weights.sum())

    from scipy.special import stdtrit

    scale = mean_scale[shape] + np.sqrt(lack_of_fit / precision)[shape] * stdtrit(
        degrees_of_freedom, quantiles
    )
    retrains = len(leverages) - (design.method != "paired")
    return Curves(
        design=design, shape=shape, scale=scale / slopes[shape], gap=gap, lag=lag, retrains=retrains
    )


def _within_episodes(curvatures: Array, slope: Array, episodes: NDArray[np.intp]) -> Array:
    """Less each episode's own slope. Episodes may be long because they were calm, which is no curvature."""
    sums = np.zeros((episodes[-1] + 1, curvatures.shape[1]))
    np.add.at(sums, episodes, curvatures * slope[:, None])
    episode_slopes = sums / np.maximum(np.bincount(episodes, slope**2), 1e-300)[:, None]
    within: Array = curvatures - episode_slopes[episodes] * slope[:, None]
    return within


@lru_cache(maxsize=64)
def _cosines(episodes: int, terms: int) -> Array:
    angles = np.pi * np.arange(1, terms + 1)[:, None] * (np.arange(episodes) + 0.5) / episodes
    cosines: Array = np.sqrt(2) * np.cos(angles)
    return cosines


def _stratified_sample(weights: Array) -> tuple[NDArray[np.intp], Array]:
    """Each curve's shape, and its quantile among that shape's curves. No randomness, so audits repeat."""
    shape = np.searchsorted(np.cumsum(weights)[:-1], (np.arange(CURVES) + 0.5) / CURVES)
    rank = np.arange(CURVES) - np.searchsorted(shape, shape)
    return shape, (rank + 0.5) / np.bincount(shape)[shape]
