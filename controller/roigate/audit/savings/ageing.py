"""Loss as a function of a version's age, by Bayesian regression, so that even a short history has a curve.

The curve is a sum of saturating exponentials, a line and a parabola, averaged over four priors. Each recipe
but the default adds an offset. It is fitted to differences between versions in one window, and to the newest
version's loss over time. Losses are per row, in units of the mean served loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from numpy.typing import NDArray

from roigate.audit.staleness.regressions import Array

# The prior of each coefficient, in units of the loss's volatility: its mean, and its shared and own spread.
PRIOR_MEAN, PRIOR_SHARED_SD, PRIOR_OWN_SD = 0.12, 0.15, 0.3
PRIOR_WEIGHTS = (0.94, 0.02, 0.03, 0.01)
"""Mild saturating ageing, as most real streams have; strong saturating ageing; a line; a parabola."""
STRONG_SD = 6.0
MAX_RECIPE_SD = 0.1
"""Of the prior of an offset. With a wider one, offsets take up the ageing that the curve misses."""
MIN_VOLATILITY = 0.01
MIN_CYCLES = 8
"""A weekly or daily pattern is taken out once the logs span so many of its cycles."""
PAIR_SHARE_OF_VOLATILITY = 0.1
# Errors stay correlated after whitening, so each observation counts for less than one.
OBSERVATION_WEIGHT = 0.5
SHORTEST_TIME_CONSTANT, TIME_CONSTANT_RATIO = 2.0, 4.0
SMOOTHING_WINDOWS = 4
PRIOR_OBSERVATIONS = 3
_ITERATIONS, _TINY = 4, 1e-9


@dataclass(frozen=True, slots=True)
class LossCells:
    """One entry for each version in each window, sorted by window and then by training time."""

    window: NDArray[np.intp]
    trained: Array
    """In windows, on the same clock as `window`."""
    loss: Array
    """NaN in a window that has no labels."""
    recipe: NDArray[np.intp]
    """0 is the default, by which the schedule would have retrained."""

    @property
    def age(self) -> Array:
        return age_in(self.window, self.trained)

    @property
    def newest(self) -> NDArray[np.bool_]:
        """The newest version of each window that has labels."""
        found: NDArray[np.bool_] = np.append(np.diff(self.window) > 0, True) & ~np.isnan(self.loss)
        return found


@dataclass(frozen=True, slots=True, kw_only=True)
class AgeingFit:
    time_constants: Array
    oldest: float
    recipes: int
    coefficients: Array
    covariance: Array
    residuals: Array
    """For each cell, what age does not explain. Zero where there is no label."""
    slow_variance: float
    """Of the newest version's residuals, once smoothed."""
    jump_variance: float
    """Of their change from one version to the next."""
    pair_variance: float
    """Of the difference between two versions' residuals in one window, for each unit of log age ratio."""
    lasting_pair_variance: float
    """The same, of its mean over all the windows that the two share."""
    pair_evidence: float
    """The sum of the log age ratios that these two rest on."""

    def basis(self, ages: Array, recipe: NDArray[np.intp]) -> Array:
        return np.column_stack(
            [_dummies(recipe, self.recipes), _basis(ages, self.time_constants, self.oldest)]
        )


def age_in(windows: NDArray[np.intp], trained: Array) -> Array:
    """At the window's middle."""
    ages: Array = np.maximum(windows + 0.5 - trained, 0.0)
    return ages


def fit_ageing(cells: LossCells, cycles: Sequence[int]) -> AgeingFit:
    """`cycles` are the lengths of the calendar's patterns, in windows, longest first."""
    ages, newest = cells.age, cells.newest
    oldest = max(float(ages[~np.isnan(cells.loss)].max()), 1.0)
    steps = log(2 * ages.max() / SHORTEST_TIME_CONSTANT + 1, TIME_CONSTANT_RATIO)
    time_constants = SHORTEST_TIME_CONSTANT * TIME_CONSTANT_RATIO ** np.arange(int(steps) + 2)
    # The loss, and then the regressors.
    recipes = int(cells.recipe.max()) + 1
    data = np.column_stack(
        [cells.loss, _dummies(cells.recipe, recipes), _basis(ages, time_constants, oldest)]
    )
    series, pairs = _deseasonalised(data[newest], cells.window[newest], cycles), _Pairs(cells, data)

    lasting = pairs.lasting_variance(pairs.differences[:, 0])
    volatility = sqrt(_slow_variance(series[:, 0]) + PAIR_SHARE_OF_VOLATILITY * lasting + MIN_VOLATILITY**2)
    priors = _priors(recipes - 1, len(time_constants), volatility)

    # Starting from a straight line keeps a steady rise from being whitened away as autocorrelation.
    line, coefficients = series[:, -2], np.zeros(series.shape[1] - 1)
    coefficients[-2] = line @ series[:, 0] / (line @ line + _TINY)
    for _ in range(_ITERATIONS):  # Feasible generalised least squares.
        errors = _errors(series, coefficients)
        whitened = _whitened(series, errors - errors.mean())
        variance = _mean_square(_errors(whitened, coefficients), PRIOR_OBSERVATIONS, MIN_VOLATILITY**2)
        pair_variance = pairs.variance(_errors(pairs.differences, coefficients), prior=0.3 * errors.var())
        moments = OBSERVATION_WEIGHT * whitened.T @ whitened / variance
        moments += (
            OBSERVATION_WEIGHT * (pairs.differences.T * pairs.weights) @ pairs.differences / pair_variance
        )
        coefficients, covariance = _posterior(priors, moments)

    errors, pair_errors = _errors(series, coefficients), _errors(pairs.differences, coefficients)
    changes = np.diff(errors)
    jumps = changes[np.diff(cells.trained[newest]) != 0]
    return AgeingFit(
        time_constants=time_constants,
        oldest=oldest,
        recipes=recipes,
        coefficients=coefficients,
        covariance=covariance,
        residuals=np.nan_to_num(_errors(data, coefficients)),
        slow_variance=_slow_variance(errors),
        jump_variance=_mean_square(jumps, 2, _mean_square(changes, 1, MIN_VOLATILITY**2)),
        pair_variance=pairs.variance(pair_errors, prior=0.0),
        lasting_pair_variance=pairs.lasting_variance(pair_errors),
        pair_evidence=float(pairs.distances.sum()),
    )


class _Pairs:
    """Each version less the next newer one in the same window, which cancels that window's difficulty."""

    def __init__(self, cells: LossCells, data: Array) -> None:
        older = np.flatnonzero((np.diff(cells.window) == 0) & (np.diff(cells.trained) > 0))
        log_ages, ranks = np.log1p(cells.age), np.unique(cells.trained, return_inverse=True)[1]
        self.differences: Array = data[older] - data[older + 1]
        self.distances: Array = np.maximum(log_ages[older] - log_ages[older + 1], 1e-3)
        names = ranks[older] * len(ranks) + ranks[older + 1]
        _, self._pair, self._sizes = np.unique(names, return_inverse=True, return_counts=True)
        self.weights: Array = 1 / self.distances / np.sqrt(self._sizes[self._pair])

    def variance(self, errors: Array, prior: float) -> float:
        squares = errors @ errors + PRIOR_OBSERVATIONS * prior
        return float(squares / (self.distances.sum() + PRIOR_OBSERVATIONS)) + _TINY

    def lasting_variance(self, errors: Array) -> float:
        squares = np.bincount(self._pair, errors) ** 2 / self._sizes
        return float(squares.sum() / (self.distances.sum() + _TINY))


def _basis(ages: Array, time_constants: Array, oldest: float) -> Array:
    return np.column_stack([-np.expm1(-ages[:, None] / time_constants), ages / oldest, (ages / oldest) ** 2])


def _dummies(recipe: NDArray[np.intp], recipes: int) -> Array:
    return np.eye(recipes)[recipe, 1:]


def _priors(offsets: int, saturating: int, volatility: float) -> list[tuple[Array, Array]]:
    """The mean and the covariance of the coefficients, under each of `PRIOR_WEIGHTS`."""
    counts = (offsets, saturating, 1, 1)
    offset, mild, line, parabola = (np.repeat(each, counts) * volatility for each in np.eye(4))
    usual = PRIOR_OWN_SD**2 * np.diag(mild**2) + PRIOR_SHARED_SD**2 * np.outer(mild, mild)
    strong = [(0 * mild, np.diag((STRONG_SD * each) ** 2)) for each in (mild / 2, line, line + parabola)]
    of_recipes = np.diag(np.minimum(offset, MAX_RECIPE_SD) ** 2)
    return [(mean, of_age + of_recipes) for mean, of_age in [(PRIOR_MEAN * mild, usual), *strong]]


def _posterior(priors: Sequence[tuple[Array, Array]], moments: Array) -> tuple[Array, Array]:
    """The mean and the covariance, by Bayesian model averaging. `moments` is [y X]' W [y X]."""
    precision, target = moments[1:, 1:], moments[1:, 0]
    means, covariances, evidence = [], [], []
    for mean, covariance in priors:
        gain = np.eye(len(mean)) + covariance @ precision
        posterior, score = np.linalg.solve(gain, covariance), target - precision @ mean
        means.append(mean + posterior @ score)
        covariances.append(posterior)
        evidence.append(
            (mean @ (target + score) + score @ posterior @ score - np.linalg.slogdet(gain)[1]) / 2
        )
    weights = np.array(PRIOR_WEIGHTS) * np.exp(np.array(evidence) - max(evidence))
    weights /= weights.sum()
    average = weights @ np.array(means)
    offsets = np.array(means) - average
    return average, np.tensordot(weights, np.array(covariances), 1) + (offsets.T * weights) @ offsets


def _deseasonalised(series: Array, windows: NDArray[np.intp], cycles: Sequence[int]) -> Array:
    cycle = next((cycle for cycle in cycles if MIN_CYCLES * cycle <= len(windows)), 1)
    _, phase, counts = np.unique(windows % cycle, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(phase, column) / counts for column in series.T])
    adjusted: Array = series - means[phase]
    return adjusted


def _errors(data: Array, coefficients: Array) -> Array:
    errors: Array = data[:, 0] - data[:, 1:] @ coefficients
    return errors


def _whitened(series: Array, errors: Array) -> Array:
    """Cochrane-Orcutt, with the last window and the mean of the last few as the two lags."""
    if len(series) <= 2 * SMOOTHING_WINDOWS:
        return series[:0]
    lags = np.column_stack([errors[:-1], _trailing_mean(errors)])
    last, recent = np.linalg.solve(lags.T @ lags + _TINY * np.eye(2), lags.T @ errors[1:])
    innovations = series[1:] - last * series[:-1] - recent * _trailing_mean(series)
    centred: Array = innovations - innovations.mean(axis=0)
    return centred


def _trailing_mean(values: Array) -> Array:
    """For each row but the first, the mean of the few before it."""
    sums, ends = np.cumsum(np.concatenate([0 * values[:1], values]), axis=0), np.arange(1, len(values))
    starts = np.maximum(ends - SMOOTHING_WINDOWS, 0)
    means: Array = ((sums[ends] - sums[starts]).T / (ends - starts)).T
    return means


def _slow_variance(values: Array) -> float:
    return float(_trailing_mean(values).var()) if len(values) > 1 else 0.0


def _mean_square(values: Array, prior_count: int, prior: float) -> float:
    return float((values @ values + prior_count * prior) / (len(values) + prior_count))
