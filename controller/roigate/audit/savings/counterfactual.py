"""What the schedule's versions would have lost, although most of them were never trained.

In each window, the schedule's version is given the loss of its age, plus the residual of the observed
versions that were trained nearest to it. Where it was observed itself, nothing is estimated. The error grows
with the distance to those versions, which is the logarithm of the ratio of their ages, and a
constant more for a version of another recipe.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from roigate.audit.savings.ageing import LossCells, age_in, fit_ageing
from roigate.audit.staleness.regressions import Array

POOLING = 0.65
"""How far a distant version's residual is moved to the mean residual of its window."""
RECIPE_DISTANCE = 1.0
HALF_TRUST_EVIDENCE = 30.0
"""With this much `pair_evidence`, half of the error is judged from the comparisons of versions."""
SLOW_SHARE = 0.125
OLDER_SPREAD = 3.0
"""How many times wider the error is where the schedule's version is older than the one that served. The
policy retrains when loss jumps, and nothing shows how far an old version's loss would have gone on rising."""
ERROR_FACTORS = (1.645**2, 0.34, 0.2)
"""Turn `LossDifference.variances` into the square of half a 90% range. The first is the normal
distribution's, and the others are fitted on real streams."""


@dataclass(frozen=True, slots=True)
class LossDifference:
    """The schedule's summed loss, less that of the versions that served."""

    mean: float
    variances: tuple[float, float, float]
    """From the ageing curve, from the served loss's changes, and from the comparisons of versions."""

    @property
    def margin(self) -> float:
        """Half of its 90% range."""
        return sqrt(np.dot(ERROR_FACTORS, self.variances))


def loss_difference(
    cells: LossCells,
    windows: NDArray[np.intp],
    rows: Array,
    served: Array,
    scheduled: Array,
    cycles: Sequence[int],
) -> LossDifference:
    """For each of `windows`: its traffic, and when the served and the schedule's version were trained."""
    unit = float(np.abs(cells.loss[cells.newest]).mean()) or 1.0
    fit = fit_ageing(replace(cells, loss=cells.loss / unit), cycles)
    rows, ages, residuals = rows * unit, age_in(windows, scheduled), fit.residuals
    own = _neighbours(cells, windows, served)[0]
    older, newer = _neighbours(cells, windows, scheduled)

    # Interpolation in a Brownian bridge, or extrapolation from one side.
    to_older, to_newer = (np.abs(np.log1p(cells.age[side]) - np.log1p(ages)) for side in (older, newer))
    share = np.where(older == newer, 0.0, to_older / np.maximum(to_older + to_newer, 1e-12))
    other_recipe = (cells.recipe[older] > 0) * (1 - share) + (cells.recipe[newer] > 0) * share
    distance = to_older * (1 - share) + RECIPE_DISTANCE * other_recipe
    residual = residuals[older] * (1 - share) + residuals[newer] * share
    position = np.unique(cells.window, return_inverse=True)[1]
    window_mean = (np.bincount(position, residuals) / np.bincount(position))[position[own]]
    residual += POOLING * distance / (distance + 1) * (window_mean - residual)

    curve, basis = fit.basis(ages, 0 * windows), fit.basis(cells.age, cells.recipe)
    mean = rows @ ((curve - basis[own]) @ fit.coefficients + residual - residuals[own])
    extrapolation = rows @ (curve - basis[older] * (1 - share[:, None]) - basis[newer] * share[:, None])

    # Errors add up within the windows of one version, and are independent between versions.
    scale = rows * np.sqrt(distance) * np.where(scheduled < served, OLDER_SPREAD, 1.0)
    by_scheduled = _clustered(scale, scheduled)
    by_observed = _clustered(scale, cells.trained[np.where(share > 0.5, newer, older)])
    trust = fit.pair_evidence / (fit.pair_evidence + HALF_TRUST_EVIDENCE)
    served_only = fit.jump_variance * by_scheduled + SLOW_SHARE * fit.slow_variance * scale.sum() ** 2
    compared = fit.pair_variance * by_scheduled + fit.lasting_pair_variance * by_observed
    of_curve = extrapolation @ fit.covariance @ extrapolation
    return LossDifference(float(mean), (float(of_curve), float((1 - trust) * served_only), trust * compared))


def _neighbours(
    cells: LossCells, windows: NDArray[np.intp], trained: Array
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """In each window, the cells trained next before and next after. They are one cell if only one is near."""
    times = np.unique(np.concatenate([cells.trained, trained]))
    keys = cells.window * len(times) + np.searchsorted(times, cells.trained)
    after = np.searchsorted(keys, windows * len(times) + np.searchsorted(times, trained))
    first, last = np.searchsorted(cells.window, windows), np.searchsorted(cells.window, windows, "right") - 1
    newer = np.minimum(after, last)
    return np.where(cells.trained[newer] <= trained, newer, np.maximum(after - 1, first)), newer


def _clustered(errors: Array, clusters: Array) -> float:
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], errors)
    return float(sums @ sums)
