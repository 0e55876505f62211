"""What the latest episodes gained, however long they ran, and the trend of it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import fsum, sqrt
from typing import Any

from roigate_policies.api import Snapshot, State
from roigate_policies.history import Window
from roigate_policies.roi import Episode, episodes
from roigate_policies.rules.loss_monitor import WindowLoss, per_row, split_final

KEPT_EPISODES = 8
FORGETTING = 0.7
"""The weight of an episode beside the one after it."""
_EDGE_WINDOWS = 3


@dataclass(frozen=True, kw_only=True)
class EpisodeTotals:
    """One episode, in units of loss."""

    start: int
    previous: str
    newer_by: int
    """Windows between the training of the previous version and of this one."""
    cost_usd: float | None
    drop: float | None = None
    """The fall in loss per row at the changeover. It stands in where the previous version is not scored."""
    saved: float = 0.0
    compared_rows: float = 0.0
    rows: float = 0.0
    windows: int = 0

    @property
    def gain(self) -> float | None:
        rate = self.saved / self.compared_rows if self.compared_rows else self.drop
        return None if rate is None or not self.windows else rate * self.rows


def episode_totals(snapshot: Snapshot, state: State) -> tuple[list[EpisodeTotals], dict[str, Any]]:
    """The latest episodes, oldest first, and the state to hand back next time."""
    known = {name: EpisodeTotals(**fields) for name, fields in state.get("episodes", {}).items()}
    final, still_open, through = split_final(snapshot.windows, state.get("through"))
    versions = {version.name: version for version in snapshot.versions}
    indexes = [window.index for window in snapshot.windows]
    for episode in episodes(snapshot.versions, snapshot.windows, 1.0)[-KEPT_EPISODES:]:
        version = versions[episode.version]
        edge = bisect_left(indexes, episode.start)
        totals = known.get(version.name)
        # A changeover is read again until it is about to leave the snapshot.
        if totals is None or edge >= _EDGE_WINDOWS or (edge and through is None):
            newer_by = max(version.trained_at - versions[episode.previous].trained_at, 1)
            totals = replace(
                totals or EpisodeTotals(start=0, previous="", newer_by=0, cost_usd=None),
                start=episode.start,
                previous=episode.previous,
                newer_by=newer_by,
                drop=_drop(snapshot.windows, edge, episode, newer_by),
            )
        known[version.name] = replace(totals, cost_usd=version.cost_usd)
    names = sorted(known, key=lambda name: known[name].start)[-KEPT_EPISODES:]
    stored = _added([known[name] for name in names], final)
    kept = {name: dict(vars(totals)) for name, totals in zip(names, stored, strict=True)}
    return _added(stored, still_open), {"through": through, "episodes": kept}


def slope(history: Sequence[EpisodeTotals]) -> tuple[float, float] | None:
    """The loss per window that each window of age adds, and its standard error. It takes two episodes.

    At slope a, a version that is newer by d windows and serves for n gains a·d·n. So this compares
    episodes of different lengths, which their ROI does not.
    """
    points = [
        (totals.gain, totals.newer_by * totals.windows) for totals in history if totals.gain is not None
    ]
    if len(points) < 2:
        return None
    weighted = [
        (gain * FORGETTING**age, size * FORGETTING**age) for age, (gain, size) in enumerate(points[::-1])
    ]
    total = fsum(size for _, size in weighted)
    mean = fsum(gain for gain, _ in weighted) / total
    # Each residual is scaled by its leverage, or one long episode would look certain of itself.
    spread = fsum((gain - mean * size) ** 2 / (1 - size / total) for gain, size in weighted)
    error = sqrt(spread) / total
    return mean, error if error > 1e-9 * abs(mean) else 0.0


def _drop(windows: Sequence[Window], edge: int, episode: Episode, newer_by: int) -> float | None:
    """None for a version only one window newer: its first window is then as stale as the one before."""
    width = min(max(newer_by // 4, 1), _EDGE_WINDOWS)
    before = [WindowLoss.of(w) for w in windows[max(edge - width, 0) : edge] if w.served == episode.previous]
    after = [WindowLoss.of(w) for w in windows[edge : edge + width] if w.served == episode.version]
    if not before or not after or newer_by <= width:
        return None
    # The two sides lie `width` windows apart, which hides that much of the difference in age.
    return (per_row(before) - per_row(after)) * newer_by / (newer_by - width)


def _added(history: list[EpisodeTotals], windows: list[Window]) -> list[EpisodeTotals]:
    indexes = [window.index for window in windows]
    edges = [*(bisect_left(indexes, totals.start) for totals in history), len(windows)]
    added = []
    for totals, first, last in zip(history, edges, edges[1:], strict=False):
        span = [window for window in windows[first:last] if window.served != totals.previous]
        compared = [window for window in span if totals.previous in window.losses]
        added.append(
            replace(
                totals,
                saved=totals.saved + fsum(w.losses[totals.previous] - w.loss for w in compared),
                compared_rows=totals.compared_rows + fsum(w.rows for w in compared),
                rows=totals.rows + fsum(w.rows for w in span),
                windows=totals.windows + len(span),
            )
            if span
            else totals
        )
    return added
