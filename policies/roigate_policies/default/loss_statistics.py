"""What the evidence says about how a model behaves, whichever version serves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roigate_policies.api import Snapshot
from roigate_policies.default.loss_matrix import Floats, LossMatrix
from roigate_policies.default.trials import trials
from roigate_policies.default.tuning import (
    LONG_FORGETTING_FACTOR,
    PRIOR_SPREAD,
    PRIOR_VOLATILITY,
    SHORT_FORGETTING_FACTOR,
    USUAL_PERSISTENCE,
    Tuning,
)
from roigate_policies.history import Version


@dataclass(frozen=True, slots=True, kw_only=True)
class LossStatistics:
    usual: float
    """The served loss over the long run. The rest are shares of the loss."""
    volatility: float
    """The mean step of the served loss from one window to the next."""
    spikiness: float
    """0 for a steady loss, near 1 for one that is nil but for rare spikes."""
    decay: float
    """What a window of age has cost. Negative where new versions have been worse than old ones."""
    steady_decay: float
    """The part of that which is beyond doubt, per window and with no levelling off."""
    spread: float
    """How far neighbouring versions have lately differed, either way, per window between them."""
    persistence: float
    """How much likelier than usual the better of two versions is to stay so until labels can tell."""


def measure(
    snapshot: Snapshot, evidence: LossMatrix, versions: Sequence[Version], losses: Floats, tuning: Tuning
) -> LossStatistics:
    """`losses` has a row for each of `versions`, oldest first."""
    weights = evidence.weights(LONG_FORGETTING_FACTOR)
    usual = evidence.mean(evidence.served, LONG_FORGETTING_FACTOR)
    root = evidence.mean(np.sqrt(evidence.served), LONG_FORGETTING_FACTOR)

    steps = np.diff(evidence.relative(evidence.served, tuning.softening))
    step_weights = np.minimum(weights[1:], weights[:-1] / LONG_FORGETTING_FACTOR)
    volatility = float((step_weights @ np.abs(steps) + PRIOR_VOLATILITY) / (step_weights.sum() + 1))

    # A regression of loss on age, from a prior and two kinds of evidence.
    tried = trials(snapshot, evidence, tuning)
    gain = float(tried.weights @ tried.gains) + tuning.prior_weight * tuning.prior_decay * volatility
    ageing = float(tried.weights @ tried.gaps**tuning.age_power) + tuning.prior_weight
    if tuning.unpaired_weight:
        trained_at = {version.name: version.trained_at for version in snapshot.versions}
        ages = evidence.index - [trained_at[window.served] for window in evidence.windows]
        aged = np.diff(np.maximum(ages, 0) ** tuning.age_power)
        gain += tuning.unpaired_weight * float(step_weights @ (aged * steps))
        ageing += tuning.unpaired_weight * float(step_weights @ aged**2)

    # Two versions on one window share its difficulty, so their difference is free of it.
    differences = np.diff(evidence.relative(losses, tuning.softening), axis=0)
    apart = np.maximum(np.diff([version.trained_at for version in versions]), 1)
    short = evidence.weights(SHORT_FORGETTING_FACTOR)
    recent = short * ~np.isnan(differences)
    distance = float(_sizes(differences) @ short @ (1 / apart))
    most_gain, over_gap = tried.ceiling()
    return LossStatistics(
        usual=usual,
        volatility=volatility,
        spikiness=max(1 - root**2 / usual, 0.0) if usual else 1.0,
        decay=min(gain / ageing, most_gain / over_gap**tuning.age_power),
        steady_decay=min(tried.steady_slope(), most_gain / over_gap),
        spread=(distance + PRIOR_SPREAD * volatility) / (float(recent.sum()) + 1),
        persistence=_persistence(differences, weights, 1 + snapshot.label_delay),
    )


def _persistence(differences: Floats, weights: Floats, lag: int) -> float:
    """A correlation from absolute values, which a single spike cannot decide."""
    now, then = differences[:, lag:], differences[:, :-lag]
    together = float((_sizes(now + then) @ weights[lag:]).sum())
    opposed = float((_sizes(now - then) @ weights[lag:]).sum())
    return (together - opposed + USUAL_PERSISTENCE) / (together + opposed + 1) - USUAL_PERSISTENCE


def _sizes(differences: Floats) -> Floats:
    """Absolute values, with 0 where two versions were not compared."""
    return np.fmax(np.abs(differences), 0.0)
