"""The model of loss, fitted to a snapshot by Bayesian linear regression.

    log loss of a version on a window = the window's difficulty
                                      + its recipe's offset + its recipe's slope * ageing(its age)
                                      + its own lasting effect + its own passing effect

Versions are compared within each window, which cancels the difficulty. The logarithm is softened, and
scaled so that near the usual loss a difference is a share of the loss.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import inf, sqrt

import numpy as np

from roigate_policies.api import Snapshot
from roigate_policies.default.constants import Constants
from roigate_policies.default.observations import Floats, Integers, Observations
from roigate_policies.default.version_effects import VersionEffects, version_effects

BEYOND_DOUBT = 3
"""In standard errors."""
_SLOPE_CORRELATION = 0.8
_LATEST_VERSIONS = 13
_MIN_COMPARED = 3
_TAKEOVER_WEIGHT = 0.25
"""Of each window after a change of recipe. They share one version and one baseline, so each tells little."""
_MIN_OTHER_RECIPES = 0.1
"""Their share of the recent windows, below which a change of recipe is past."""
_PRIOR_VOLATILITY = 2.0
"""Counts as one window. It is high so that a model is explored before it is believed to be stable."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LossModel:
    """Recipes are numbered as the snapshot offers them. Any that is no longer offered comes after those."""

    recipe: Integers
    """By version."""
    effects: VersionEffects
    offset: Floats
    """By recipe, as is the slope."""
    slope: Floats
    confirmed_slope: Floats
    """The part of it that is beyond doubt with no prior, or a negative number."""
    slope_evidence: Floats
    """The slope with no prior, in standard errors."""
    covariance: Floats
    """Of the offsets and then the slopes."""
    residual_sd: float
    """How far versions differ on a window, beyond what recipe and age explain."""
    recent_residual_sd: float
    recent_sd: float
    """How far they have differed lately, age included. It is high while the data drifts."""
    last_gain: float
    """How far the last well-measured version was from the one before, per root of the windows between."""
    volatility: float
    """The mean step of the served loss from one window to the next."""

    def expected(self, ages: Integers) -> Floats:
        """For each version, from its recipe and age alone."""
        return self.offset[self.recipe] + self.slope[self.recipe] * ageing(ages)

    def contrast_sd(self, recipe: int, other: int, aged: float) -> float:
        """The posterior deviation of one recipe's loss against another's, with versions so far aged."""
        if recipe == other:
            return 0.0
        contrast, slopes = np.zeros(len(self.covariance)), len(self.offset)
        contrast[[recipe, other, slopes + recipe, slopes + other]] = 1, -1, aged, -aged
        return sqrt(max(float(contrast @ self.covariance @ contrast), 0.0))


def ageing(age: Integers) -> Floats:
    """A concept that moves as a random walk leaves a version behind by the square root of its age."""
    return np.sqrt(np.maximum(age, 0) + 1.0) - 1


def mean_ageing(age: float, windows: float) -> float:
    """Over so many windows from that age on."""
    start = age + 0.5
    end = start + windows
    return (end * sqrt(end) - start * sqrt(start)) / (1.5 * windows) - 1


def fit(snapshot: Snapshot, seen: Observations, constants: Constants) -> LossModel:
    recipe, recipes = _recipe_numbers(snapshot)
    softening, prior_windows = constants.softening, constants.correlation_windows
    soft = softening * seen.usual
    steps = (1 + softening) * np.log((seen.served[1:] + soft[1:]) / (seen.served[:-1] + soft[1:]))
    step_weights = np.minimum(seen.slow[1:], seen.slow[:-1] / constants.slow_forgetting)
    volatility = float((step_weights @ np.abs(steps) + _PRIOR_VOLATILITY) / (step_weights.sum() + 1))
    prior_variance = (constants.prior_sd * volatility) ** 2

    # A row for each offset and each slope, and then the loss, all as differences from the window's mean.
    ages = np.maximum(seen.each(seen.index) - seen.trained_at[seen.version], 0)
    made_by = recipe[seen.version] == np.arange(recipes)[:, None]
    log_loss = (1 + softening) * np.log(seen.loss + seen.each(soft))
    table = np.concatenate([made_by, made_by * ageing(ages), log_loss[None]])
    # A version's errors are correlated in time, so each further window of it tells less.
    weights = prior_windows / (prior_windows + ages)
    window_weights = np.add.reduceat(weights, seen.starts)
    centred = table - seen.each(np.add.reduceat(table * weights, seen.starts, axis=1) / window_weights)
    degrees_of_freedom = window_weights - np.add.reduceat(weights**2, seen.starts) / window_weights
    slow_weights = weights * seen.each(seen.slow)
    moments = (centred * slow_weights) @ centred.T

    def deviation(squares: float, count: float, prior_count: float) -> float:
        return sqrt((max(squares, 0.0) + prior_count * prior_variance) / (count + prior_count))

    compared = float(seen.slow @ degrees_of_freedom)
    total_sd = deviation(float(moments[-1, -1]), compared, prior_windows)
    normal, comparisons = moments, compared
    if (alone := (seen.counts[1:] == 1).nonzero()[0]).size:
        served = table[:, seen.served_at]
        normal = moments + constants.prior_sd**2 * _unscored_moments(served, seen, steps, step_weights, alone)
        comparisons += float(step_weights[alone].sum())

    # The priors are in units of the residual, so a model whose versions hardly differ explores little.
    precision = _prior_precision(recipes, constants.offset_sd, constants.slope_sd)
    prior = np.array([0.0] * recipes + [constants.prior_slope * total_sd] * recipes)
    inverse = np.linalg.inv(normal[:-1, :-1] + precision)
    coefficients = inverse @ (normal[:-1, -1] + precision @ prior)
    offset, slope = coefficients[:recipes], coefficients[recipes:]

    # The least squares slope of each recipe, with the other coefficients as they are.
    unexplained = np.array([*(-coefficients).tolist(), 1.0])
    gradient = normal @ unexplained
    information = normal.diagonal()[recipes:-1] + 1e-9
    correction = gradient[recipes:-1] / information
    squares = np.maximum(unexplained @ gradient - correction**2 * information, 0.0)
    # A perfect fit to the first few comparisons confirms nothing.
    squares += prior_variance / (comparisons + 1) ** 2
    slope_error = np.sqrt(squares / (comparisons + 1) / information)

    within_recipe = centred[-1] - offset @ centred[:recipes]
    residuals = within_recipe - slope @ centred[recipes:-1]
    residual_sd = deviation(float(slow_weights @ residuals**2), compared, prior_windows)
    fast_weights, recent = weights * seen.each(seen.fast), float(seen.fast @ degrees_of_freedom)
    return LossModel(
        recipe=recipe,
        effects=version_effects(seen, residuals, residual_sd, snapshot.label_delay, constants),
        offset=offset,
        slope=slope,
        confirmed_slope=slope + correction - BEYOND_DOUBT * slope_error,
        slope_evidence=(slope + correction) * np.sqrt(information) / residual_sd,
        covariance=inverse * residual_sd**2,
        residual_sd=residual_sd,
        recent_residual_sd=deviation(float(fast_weights @ residuals**2), recent, 1.0),
        recent_sd=deviation(float(fast_weights @ within_recipe**2), recent, 1.0),
        last_gain=_last_gain(seen, log_loss),
        volatility=volatility,
    )


def _unscored_moments(
    served: Floats, seen: Observations, steps: Floats, step_weights: Floats, alone: Integers
) -> Floats:
    """Where no other version was scored, the only comparison is with the past. `alone` counts steps."""
    recipes, trust = len(served) // 2, step_weights[alone]
    changes = served[:, alone + 1] - served[:, alone]
    changes[-1] = steps[alone]
    moments: Floats = (changes * (trust * ~changes[:recipes].any(axis=0))) @ changes.T
    if recipes > 1:
        # One step is mostly noise, so a recipe's first windows are each compared with the recent mean.
        recent = (served * seen.fast).cumsum(axis=1) / seen.fast.cumsum()
        changes = served[:, alone + 1] - recent[:, alone]
        taking_over = changes[:recipes].max(axis=0) > _MIN_OTHER_RECIPES
        moments += _TAKEOVER_WEIGHT * (changes * (trust * taking_over)) @ changes.T
    return moments


@lru_cache
def _prior_precision(recipes: int, offset_sd: float, slope_sd: float) -> Floats:
    """Recipes meet the same drift, so their slopes are correlated."""
    covariance = np.diag([offset_sd**2] * recipes + [(1 - _SLOPE_CORRELATION) * slope_sd**2] * recipes)
    covariance[recipes:, recipes:] += _SLOPE_CORRELATION * slope_sd**2
    return np.linalg.inv(covariance)


def _last_gain(seen: Observations, log_loss: Floats) -> float:
    """A root mean square. Infinite where none of the latest versions was compared with the one before."""
    if len(seen.version) == len(seen.index):
        return inf
    matrix = np.full((len(seen.trained_at), len(seen.index)), np.nan)
    matrix[seen.version, seen.each(np.arange(len(seen.index)))] = log_loss
    latest, trained_at = matrix[-_LATEST_VERSIONS:], seen.trained_at[-_LATEST_VERSIONS:]
    gains = latest[:-1] - latest[1:]
    compared = ~np.isnan(gains)
    if not len(measured := (compared.sum(axis=1) >= _MIN_COMPARED).nonzero()[0]):
        return inf
    last = measured[-1]
    gains = gains[last, compared[last]]
    return sqrt(gains @ gains / len(gains) / max(trained_at[last + 1] - trained_at[last], 1))


def _recipe_numbers(snapshot: Snapshot) -> tuple[Integers, int]:
    """Each version's recipe, and how many there are. A version that names none was made the default way."""
    if not snapshot.recipes:
        return np.zeros(len(snapshot.versions), np.int64), 1
    offered = {None: 0} | {recipe.name: number for number, recipe in enumerate(snapshot.recipes)}
    numbers = [offered.get(version.recipe, len(snapshot.recipes)) for version in snapshot.versions]
    return np.array(numbers), max(max(numbers) + 1, len(snapshot.recipes))
