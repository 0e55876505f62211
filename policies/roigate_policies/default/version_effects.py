"""What is particular to each version: the part of its loss that its recipe and age leave unexplained."""

from typing import NamedTuple

import numpy as np

from roigate_policies.default.constants import Constants
from roigate_policies.default.observations import Floats, Observations

_LAGS = 7
"""So a weekly pattern is found in daily windows."""
_PRIOR_PRECISION = np.diag(50.0 * np.arange(1, _LAGS + 1))
"""Of the autoregression, as a count of losses. A longer lag needs more evidence."""


class VersionEffects(NamedTuple):
    """Each is by version."""

    lasting: Floats
    """The mean of its residuals."""
    passing: Floats
    """How far from that it should be on the coming window."""


def version_effects(
    seen: Observations, residuals: Floats, residual_sd: float, label_delay: int, constants: Constants
) -> VersionEffects:
    """There is a residual for each measured loss. It is 0 where no other version was scored."""
    version, versions, windows = seen.version, len(seen.trained_at), len(seen.index)
    if len(version) == windows:
        return VersionEffects(np.zeros(versions), np.zeros(versions))
    weights = seen.each(seen.slow * (seen.counts > 1))
    weighted = weights * residuals
    sums = np.bincount(version, weighted, versions)
    counts = np.bincount(version, weights, versions) + constants.resemblance_windows
    lasting = sums / counts

    # One autoregression for all versions learns how long a lead lasts on this model, and when it returns.
    # Each version has a row of windows, after enough empty ones for the longest lag.
    lags = min(label_delay, windows) + np.arange(1, _LAGS + 1)
    width = windows + int(lags[-1])
    at = version * width + seen.each(np.arange(width - windows, width))
    trust, history = np.zeros((2, versions * width))
    trust[at] = seen.each(seen.trust * (seen.counts > 1))
    history[at] = residuals
    # A mean that included the residual to be predicted would make the others seem to oppose it.
    others = (sums[version] - weighted) / (counts[version] - weights)
    before = at - lags[:, None]
    earlier = trust[before] * (history[before] - others)
    regressors, precision = earlier * weights, _PRIOR_PRECISION * residual_sd**2
    coefficients = np.linalg.solve(
        regressors @ earlier.T + precision,
        regressors @ (residuals - others) + precision[0] * constants.persistence,
    )
    latest = np.s_[:, : -_LAGS - 1 : -1]
    deviations = trust.reshape(-1, width)[latest] * (history.reshape(-1, width)[latest] - lasting[:, None])
    return VersionEffects(lasting, deviations @ coefficients)
