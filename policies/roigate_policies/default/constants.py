"""The policy's constants. Each is a ratio or a count of windows, so one set serves every model.

docs/default-policy.md says how to fit them again. A forgetting factor is the weight of a window against the
one after it. "Residual" is how far versions differ on a window, beyond what recipe and age explain.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Constants:
    # The model of loss.
    softening: float = 0.767
    """Losses are compared as log(loss + softening * usual loss), so that one near zero is not extreme."""
    slow_forgetting: float = 0.983
    """Of the usual loss, the regression and a version's lasting effect."""
    fast_forgetting: float = 0.816
    """Of the present level of loss, and of how far versions differ now."""
    passing_forgetting: float = 0.386
    """Of a version's passing effect, which decides what serves."""
    correlation_windows: float = 8.57
    """For how long a version's errors stay alike, and a new one resembles the last. Priors count as many."""
    prior_sd: float = 0.802
    """The residual before any versions are compared, per unit of the served loss's volatility."""
    prior_slope: float = 0.174
    """The ageing that is expected before any is seen, in residuals."""
    slope_sd: float = 0.203
    """How far a recipe's ageing may be from that, in residuals."""
    offset_sd: float = 0.96
    """How far a recipe's loss may be from the others', in residuals."""

    # What a fresh version saves.
    excess_share: float = 1.31
    """The part of a rise in loss that a retrain removes, per unit of residual over volatility."""
    drift: float = 0.495
    """The lead of a wholly new version, per unit of how far versions differ now."""

    # The decision.
    horizon: float = 1.43
    """The windows of saving credited to a retrain at age 1, if it costs one residual of a window's loss."""
    horizon_power: float = 0.166
    """How that grows with the age and the price."""
    exploration: float = 0.217
    """The worth of trying a recipe, per standard deviation of what is not known about it."""
    pool_share: float = 0.167
    """What choosing among kept versions saves, in residuals. It limits how many are scored."""

    # What is promised.
    realised_by_ageing: float = 0.387
    """The share of the forecast saving that comes true, per standard error of ageing that has been seen."""
    realised_by_rise: float = 0.121
    """The same per volatility by which the last window's loss is above the usual."""
    error_by_sd: float = 1.39
    """The error of the saving on one window, per unit of the recent residual."""
    error_above: float = 0.976
    """How much further the range reaches above, as a share of the forecast saving: savings are skewed."""


FITTED = Constants()
