"""What each version is expected to lose, and which should serve."""

from collections.abc import Collection
from dataclasses import dataclass

from roigate_policies.api import Snapshot
from roigate_policies.default.excess_loss import ExcessLoss
from roigate_policies.default.loss_model import LossModel
from roigate_policies.default.observations import Observations

RECENT_WINDOWS = 3
"""A score older than this many known windows is no ground for a switch."""
SWITCH_MARGIN = 0.015
"""The share of the loss that a version must be expected to save before it takes over."""


@dataclass(frozen=True, slots=True)
class VersionForecasts:
    """By version, as shares of the loss. Only their differences mean anything."""

    next_window: list[float]
    long_run: list[float]


def forecast_versions(
    snapshot: Snapshot, seen: Observations, model: LossModel, excess: ExcessLoss
) -> VersionForecasts:
    expected = model.expected(snapshot.window - seen.trained_at)
    for unjudged in range(int(seen.version.max()) + 1, len(expected)):
        expected[unjudged] -= excess.removed(snapshot.versions[unjudged].trained_at)
    long_run = expected + model.effects.lasting
    return VersionForecasts((long_run + model.effects.passing).tolist(), long_run.tolist())


def best_version(forecasts: VersionForecasts, serving: int, rivals: Collection[int]) -> int:
    """The serving version, unless a rival should beat it by enough."""
    losses = forecasts.next_window
    best = min(sorted(rivals), key=losses.__getitem__)
    return best if losses[best] < losses[serving] - SWITCH_MARGIN else serving


def unscored_challenger(snapshot: Snapshot) -> bool:
    """The newest version is waiting for scores that are overdue, and might wait for ever."""
    newest = snapshot.newest
    if newest.first_served is not None or any(newest.name in window.losses for window in snapshot.windows):
        return False
    training = next((each for each in snapshot.recipes if each.name == newest.recipe), snapshot)
    return snapshot.age > training.training_windows + snapshot.label_delay + RECENT_WINDOWS
