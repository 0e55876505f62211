"""Which version should serve."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp

import numpy as np

from roigate_policies.api import Snapshot
from roigate_policies.default.loss_matrix import Floats, LossMatrix
from roigate_policies.default.loss_statistics import LossStatistics
from roigate_policies.default.tuning import (
    HEAD_START,
    MEDIUM_FORGETTING_FACTOR,
    RECORD_BY_PERSISTENCE,
    RECORD_WEIGHT,
    REUSING,
    SWITCH_MARGIN,
)
from roigate_policies.history import Version

RECENT_WINDOWS = 3
"""A score older than this many known windows is no ground for a switch."""


@dataclass(frozen=True, slots=True)
class Switch:
    version: str
    saving_usd: float
    """Per window."""


def better_version(
    snapshot: Snapshot,
    evidence: LossMatrix,
    versions: Sequence[Version],
    losses: Floats,
    statistics: LossStatistics,
    *,
    reusing: bool,
) -> Switch | None:
    """The version expected to beat the serving one by most, if any does by enough."""
    names = [version.name for version in versions]
    serving = rival = names.index(snapshot.serving)
    head_start = 0.0
    if reusing and np.isnan(losses[serving, -RECENT_WINDOWS:]).all():
        # Its labels are not in yet, so it is judged as what served before it, only fresher.
        rival = names.index(evidence.windows[-1].served)
        head_start = (
            HEAD_START * statistics.decay * (versions[serving].trained_at - versions[rival].trained_at)
        )

    differences = losses - losses[rival]
    compared = ~np.isnan(differences)
    rows, last = np.arange(len(names)), compared.shape[1] - 1 - compared[:, ::-1].argmax(axis=1)
    relative = evidence.relative(losses, REUSING.softening)
    latest = relative[rows, last] - relative[rival, last]

    # Where a lead seldom lasts, the latest window says little and the record says more.
    weight = RECORD_WEIGHT * exp(RECORD_BY_PERSISTENCE * statistics.persistence)
    weights = weight * evidence.weights(MEDIUM_FORGETTING_FACTOR)
    record = np.where(compared, differences, 0.0) @ weights / evidence.scale[-1]
    trust = evidence.trust[last]
    excess = (trust * latest + record) / np.maximum(trust + compared @ weights, 1.0) + head_start

    excess[~compared[:, -RECENT_WINDOWS:].any(axis=1)] = excess[serving] = np.inf
    best = int(excess.argmin())
    if excess[best] >= -SWITCH_MARGIN:
        return None
    return Switch(names[best], float(-excess[best] * evidence.scale[-1]) * evidence.usd)


def unscored_challenger(snapshot: Snapshot) -> bool:
    """The newest version is waiting for scores that are overdue, and might wait for ever."""
    newest = snapshot.newest
    if newest.first_served is not None or any(newest.name in window.losses for window in snapshot.windows):
        return False
    return snapshot.age > snapshot.training_windows + snapshot.label_delay + RECENT_WINDOWS
