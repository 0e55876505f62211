"""The policy's constants. Each is a ratio or a count of windows, so one set serves every model.

A forgetting factor is the weight of a window against the one after it. The values were fitted together
on loss traces, so score a change as docs/default-policy.md does.
"""

from dataclasses import dataclass

SHORT_FORGETTING_FACTOR = 0.53
MEDIUM_FORGETTING_FACTOR = 0.947
LONG_FORGETTING_FACTOR = 0.988

PRIOR_VOLATILITY = 0.845
"""Counts as one window. It is high so that a model is explored before it is believed to be stable."""
USUAL_VOLATILITY = 0.3
PRIOR_SPREAD = 0.332
"""How far neighbouring versions are taken to differ before any are compared, per unit of volatility."""
USUAL_PERSISTENCE = 0.3

RECORD_WEIGHT = 0.0712
"""Of each window of a version's record, against the latest window, at the usual persistence."""
RECORD_BY_PERSISTENCE = -5.96
SWITCH_MARGIN = 0.0324
"""The share of the loss that a version must be expected to save before it takes over."""
HEAD_START = 1.5
"""Of a serving version that has no labels yet, per unit of the decay that it took away."""
UNTRIED_RISK = 0.17
"""The share of the loss put at risk by serving a version untried, where all loss comes in spikes."""
MAX_KEPT = 12
KEPT_PER_ROOT_PRICE = 0.5
"""Versions kept, per square root of (a window's loss over the price of a score)."""

EXCESS_LOSS_BY_PERSISTENCE = 2.59
HORIZON_POWER = 0.253


@dataclass(frozen=True, slots=True, kw_only=True)
class Tuning:
    """What differs between choosing among kept versions and always serving the newest."""

    softening: float
    """Losses are compared as log(loss + softening * usual loss): near linear when this is large."""
    forgetting_factor: float
    """Of the present level of loss."""
    age_power: float
    """Below 1 where ageing levels off."""
    prior_decay: float
    """Per unit of volatility."""
    prior_weight: float
    unpaired_weight: float
    """Of a step in the served loss, against a comparison of two versions on the same window."""
    decay_share: float
    """This and the other shares: how much of each part of the staleness a retrain removes."""
    spread_share: float
    max_share: float
    """The most of the loss that ageing and version_variance together may claim."""
    by_spikiness: float
    """This and the other `by_` constants: how strongly a statistic scales those parts."""
    excess_loss_share: float
    growth_share: float
    break_share: float
    by_volatility: float
    by_delay: float
    horizon: float
    """Windows of saving credited to a retrain at age 1."""


REUSING = Tuning(
    softening=3.38,
    forgetting_factor=0.848,
    age_power=1.0,
    prior_decay=0.0977,
    prior_weight=2.4,
    unpaired_weight=0.0,
    decay_share=0.511,
    spread_share=0.101,
    max_share=0.33,
    by_spikiness=-1.64,
    excess_loss_share=0.153,
    growth_share=0.236,
    break_share=0.17,
    by_volatility=0.319,
    by_delay=0.763,
    horizon=4.05,
)

NEWEST_ONLY = Tuning(
    softening=0.0416,
    forgetting_factor=0.785,
    age_power=0.5,
    prior_decay=0.00445,
    prior_weight=4.74,
    unpaired_weight=0.191,
    decay_share=0.507,
    spread_share=0.116,
    max_share=1.0,
    by_spikiness=-4.17,
    excess_loss_share=0.231,
    growth_share=0.578,
    break_share=0.0,
    by_volatility=-0.172,
    by_delay=0.0,
    horizon=2.57,
)
