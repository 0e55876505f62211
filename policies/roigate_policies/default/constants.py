"""The policy's constants. Each is a ratio or a count of windows, so one set serves every model.

docs/default-policy.md says how to fit them again. A forgetting factor is the weight of a window against the
one after it. "Residual" is how far versions differ on a window, beyond what recipe and age explain.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Constants:
    # The model of loss.
    softening: float = 0.577
    """Losses are compared as log(loss + softening * usual loss), so that one near zero is not extreme."""
    slow_forgetting: float = 0.984
    """Of the usual loss, the regression and a version's lasting effect."""
    fast_forgetting: float = 0.797
    """Of the present level of loss, and of how far versions differ now."""
    correlation_windows: float = 2.78
    """The age at which a version's further windows tell half as much of its recipe. Priors count as many."""
    resemblance_windows: float = 6.23
    """For how long a new version resembles the last of its recipe. A lasting effect takes as long to show."""
    persistence: float = 0.355
    """The share of a passing effect that is left a window later, before the model's own is learned."""
    prior_sd: float = 0.65
    """The residual before any versions are compared, per unit of the served loss's volatility."""
    prior_slope: float = 0.13
    """The ageing that is expected before any is seen, in residuals."""
    slope_sd: float = 0.273
    """How far a recipe's ageing may be from that, in residuals."""
    offset_sd: float = 2.74
    """How far a recipe's loss may be from the others', in residuals."""

    # What a fresh version saves.
    excess_share: float = 1.54
    """The part of a rise in loss that a retrain removes, per unit of residual over volatility."""
    drift: float = 0.36
    """The lead of a wholly new version, per unit of how far versions differ now."""
    luck: float = 1.83
    """The further lead that a pool gets from it, in the same unit, divided by the number of versions."""

    # The decision.
    horizon: float = 1.28
    """The windows of saving credited to a retrain at age 1, if it costs one residual of a window's loss."""
    horizon_power: float = 0.14
    """How that grows with the age and the price."""
    exploration: float = 0.08
    """The worth of trying a recipe, per standard deviation of what is not known about it."""
    variety: float = 0.537
    """The preference for a recipe that has made no recent version, in residuals."""
    room_bonus: float = 0.796
    """The logarithm of how many times longer the horizon is for an empty pool than for a full one."""
    pool_share: float = 0.282
    """What choosing among kept versions saves, in residuals. It limits how many are scored."""

    # What is promised.
    realised_by_ageing: float = 0.391
    """The share of the forecast saving that comes true, per standard error of ageing that has been seen."""
    realised_by_rise: float = 0.122
    """The same per volatility by which the last window's loss is above the usual."""
    error_by_sd: float = 1.41
    """The error of the saving on one window, per unit of the recent residual."""
    error_above: float = 0.922
    """How much further the range reaches above, as a share of the forecast saving: savings are skewed."""


FITTED = Constants()
