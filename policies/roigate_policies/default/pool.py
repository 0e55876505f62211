"""Which versions are worth the price of scoring."""

from collections.abc import Collection, Sequence
from math import sqrt

from roigate_policies.api import Snapshot

MIN_KEPT = 3
"""Enough to learn how versions differ. Only a policy that can switch between them gains from more."""
MAX_KEPT = 12
_LEARNING_SHARE = 0.02
"""The most that scoring for the sake of learning may cost, as a share of the loss."""
_ROI_SHARE = 0.2
"""The most that measuring a retrain's ROI may cost, as a share of a retrain."""


def affordable(*, loss_usd: float, at_stake_usd: float, scoring_usd: float) -> int:
    """How many versions to keep. Each further one adds less to the choice, and costs as much."""
    if not scoring_usd:
        return MAX_KEPT
    to_learn = min(1 + _LEARNING_SHARE * loss_usd / scoring_usd, MIN_KEPT)
    return int(min(max(sqrt(at_stake_usd / scoring_usd), to_learn), MAX_KEPT))


def room(snapshot: Snapshot, dropped: Collection[str], size: int) -> float:
    """The share of `size` places that no version has yet."""
    kept = sum(version.name not in dropped for version in snapshot.versions)
    return max(1 - kept / size, 0.0)


def keep(
    snapshot: Snapshot,
    dropped: Collection[str],
    size: int,
    scoring_usd: float,
    losses: Sequence[float] | None,
    serving: str,
) -> tuple[str, ...]:
    """About `size` versions, oldest first: those with the least `losses`, or without these the newest."""
    versions = snapshot.versions
    needed = {serving, snapshot.newest.name, *_yardstick(snapshot, scoring_usd)}
    if size > 1:
        # A version is not given up before its first labels are due.
        due = snapshot.window - 1 - snapshot.label_delay
        needed.update(version.name for version in versions[-MAX_KEPT:] if version.trained_at > due)
    spare = [n for n, each in enumerate(versions) if each.name not in needed and each.name not in dropped]
    spare.sort(key=losses.__getitem__ if losses else int.__neg__)
    needed.update(versions[number].name for number in spare[: max(size - len(needed), 0)])
    return tuple(version.name for version in versions if version.name in needed)


def _yardstick(snapshot: Snapshot, scoring_usd: float) -> list[str]:
    """The version that ROI_T is measured against, for as long as that is cheap."""
    starts = sorted(
        (version.first_served, version.trained_at, version.name)
        for version in snapshot.versions
        if version.first_served is not None
    )
    if len(starts) < 2:
        return []
    (previous_start, _, previous), (start, _, current) = starts[-2:]
    if scoring_usd * (snapshot.window - start + 1) > _ROI_SHARE * snapshot.retrain_usd:
        return []
    before = next((window for window in reversed(snapshot.windows) if window.index < start), None)
    reused = before and before.index >= previous_start and before.served != current
    return [before.served if before and reused else previous]
