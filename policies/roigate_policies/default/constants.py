"""The policy's constants. Each is a ratio or a count of windows, so one set serves every model.

docs/default-policy.md says how to fit them again. A forgetting factor is the weight of a window against the
one after it. "Residual" is how far versions differ on a window, beyond what recipe and age explain.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Constants:
    # The model of loss.
    softening: float = 0.338
    """Losses are compared as log(loss + softening * usual loss), so that one near zero is not extreme."""
    slow_forgetting: float = 0.985
    """Of the usual loss, the regression and a version's lasting effect."""
    fast_forgetting: float = 0.862
    """Of the present level of loss, and of how far versions differ now."""
    passing_forgetting: float = 0.346
    """Of a version's passing effect, which decides what serves."""
    correlation_windows: float = 5.66
    """For how long a version's errors stay alike, and a new one resembles the last. Priors count as many."""
    prior_sd: float = 0.597
    """The residual before any versions are compared, per unit of the served loss's volatility."""
    prior_slope: float = 0.0871
    """The ageing that is expected before any is seen, in residuals."""
    slope_sd: float = 0.167
    """How far a recipe's ageing may be from that, in residuals."""
    offset_sd: float = 1.15
    """How far a recipe's loss may be from the others', in residuals."""

    # What a fresh version saves.
    excess_share: float = 2.01
    """The part of a rise in loss that a retrain removes, per unit of residual over volatility."""
    drift: float = 0.8
    """The lead of a wholly new version, per unit of how far versions differ now."""
    drift_with_pool: float = 0.568
    """The same over the best of several kept versions."""
    error_by_sd: float = 1.0
    """The error of a forecast saving, per unit of how far versions differ now."""
    error_by_saving: float = 0.5
    """Its further error, per unit of the saving itself."""

    # The decision.
    horizon: float = 1.35
    """The windows of saving credited to a retrain at age 1, if it costs one residual of a window's loss."""
    horizon_with_pool: float = 1.89
    """The same with a pool, in which a version can be of use after the next has come."""
    horizon_power: float = 0.18
    """How that grows with the age and the price."""
    exploration: float = 0.156
    """The worth of trying a recipe, per standard deviation of what is not known about it."""
    pool_share: float = 0.272
    """What choosing among kept versions saves, in residuals. It limits how many are scored."""


FITTED = Constants()
