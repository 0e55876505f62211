"""The policy's constants. Each is a ratio or a count of windows, so one set serves every model.

docs/default-policy.md says how to fit them again. A forgetting factor is the weight of a window against the
one after it. "Residual" is how far versions differ on a window, beyond what recipe and age explain.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Constants:
    # The model of loss.
    softening: float = 0.576
    """Losses are compared as log(loss + softening * usual loss), so that one near zero is not extreme."""
    slow_forgetting: float = 0.985
    """Of the usual loss, the regression and a version's lasting effect."""
    fast_forgetting: float = 0.821
    """Of the present level of loss, and of how far versions differ now."""
    passing_forgetting: float = 0.421
    """Of a version's passing effect, which decides what serves."""
    correlation_windows: float = 5.81
    """For how long a version's errors stay alike, and a new one resembles the last. Priors count as many."""
    prior_sd: float = 0.778
    """The residual before any versions are compared, per unit of the served loss's volatility."""
    prior_slope: float = 0.16
    """The ageing that is expected before any is seen, in residuals."""
    slope_sd: float = 0.227
    """How far a recipe's ageing may be from that, in residuals."""
    offset_sd: float = 0.897
    """How far a recipe's loss may be from the others', in residuals."""

    # What a fresh version saves.
    excess_share: float = 1.54
    """The part of a rise in loss that a retrain removes, per unit of residual over volatility."""
    drift: float = 0.466
    """The lead of a wholly new version, per unit of how far versions differ now."""
    drift_with_pool: float = 0.443
    """The same over the best of several kept versions."""
    error_by_sd: float = 1.4
    """The error of a forecast saving, per unit of the recent residual."""
    error_below: float = 0.35
    """How much further the 90% range reaches below the saving, as a share of it."""
    error_above: float = 0.8
    """The same above it. Savings are skewed: now and then a retrain mends far more than was expected."""

    # The decision.
    horizon: float = 1.35
    """The windows of saving credited to a retrain at age 1, if it costs one residual of a window's loss."""
    horizon_with_pool: float = 1.53
    """The same with a pool, in which a version can be of use after the next has come."""
    horizon_power: float = 0.172
    """How that grows with the age and the price."""
    exploration: float = 0.24
    """The worth of trying a recipe, per standard deviation of what is not known about it."""
    pool_share: float = 0.21
    """What choosing among kept versions saves, in residuals. It limits how many are scored."""


FITTED = Constants()
