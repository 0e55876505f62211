"""The serving version's loss beside a fresh version's usual loss, over more windows than a snapshot holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import fsum, sqrt
from statistics import fmean, median
from typing import NamedTuple

from roigate_policies.api import HISTORY_WINDOWS, Snapshot, State
from roigate_policies.drift import loss_noise
from roigate_policies.history import Window

FRESH_WINDOWS = 5
"""A version counts as fresh for its first windows with evidence."""
FRESH_VERSIONS = 3
OPEN_WINDOWS = HISTORY_WINDOWS // 2
"""The latest windows are read anew on every call, as late labels restate them. Older ones are final."""


class WindowLoss(NamedTuple):
    window: int
    per_row: float
    labelled: float

    @classmethod
    def of(cls, window: Window) -> "WindowLoss":
        return cls(window.index, window.loss / window.rows, window.labelled)


def per_row(points: Sequence[WindowLoss]) -> float:
    return fsum(r.per_row * r.labelled for r in points) / fsum(r.labelled for r in points)


def split_final(
    windows: Sequence[Window], through: int | None
) -> tuple[list[Window], list[Window], int | None]:
    """The windows after `through` to add to a stored total now, the open ones, and the next `through`."""
    later = [window for window in windows if through is None or window.index > through]
    final, still_open = later[:-OPEN_WINDOWS], later[-OPEN_WINDOWS:]
    return final, still_open, final[-1].index if final else through


def awaits_service(snapshot: Snapshot) -> bool:
    """A new version is ready but not deployed. Another would not help, unless this one is forgotten."""
    patience = snapshot.training_windows + snapshot.label_delay + max(snapshot.schedule_windows or 0, 7)
    newest = snapshot.newest
    return newest.first_served is None and newest.name != snapshot.serving and snapshot.age <= patience


def in_outage(snapshot: Snapshot) -> bool:
    """Labels have been missing for longer than nights, weekends or the schedule's own gap explain."""
    if snapshot.missing_windows <= max(2, snapshot.schedule_windows or 0):
        return False
    return all(b.index - a.index <= snapshot.missing_windows for a, b in pairwise(snapshot.windows))


@dataclass(frozen=True)
class Excess:
    """The run of windows since the loss was last at its usual level."""

    score: float = 0.0
    loss: float = 0.0


class LossMonitor:
    """What the rules on loss share. `state` is what to hand back next time."""

    def __init__(self, snapshot: Snapshot, state: State) -> None:
        self.snapshot = snapshot
        newest = snapshot.newest
        # After a rollback the newest version is out of service, and what serves is judged afresh.
        self.windows = [
            window
            for window in snapshot.windows
            if window.served == snapshot.serving and window.index >= newest.trained_at
        ]
        self.fresh = _fresh_losses(snapshot, state.get("fresh", []))
        self.reference = [point for points in self.fresh.values() for point in points]
        versions = [newest.name, snapshot.serving]
        self._stored = state.get("excess") if state.get("spell") == versions else None
        fresh = [[name, [list(point) for point in points]] for name, points in self.fresh.items()]
        self.state = {"spell": versions, "fresh": fresh, "excess": self._stored}

    @property
    def has_reference(self) -> bool:
        return len(self.reference) >= FRESH_WINDOWS

    @cached_property
    def usual(self) -> float:
        """A fresh version's loss per row."""
        return per_row(self.reference)

    @cached_property
    def noise(self) -> float:
        """The standard deviation of one row's loss."""
        windows = self.snapshot.windows
        return loss_noise([w.loss / w.rows for w in windows], [w.labelled for w in windows])

    @cached_property
    def usual_error(self) -> float:
        return self.error(self.reference)

    def error(self, points: Sequence[WindowLoss]) -> float:
        """The standard error of the loss per row of these points."""
        return self.noise / sqrt(fsum(point.labelled for point in points))

    def latest(self, count: int) -> list[WindowLoss]:
        """The last `count` windows, and more if they were quiet. Empty until there are that many."""
        wanted = count * median(window.labelled for window in self.snapshot.windows)
        points: list[WindowLoss] = []
        labelled = 0.0
        for window in reversed(self.windows):
            points.append(WindowLoss.of(window))
            labelled += window.labelled
            if len(points) >= count and labelled >= wanted / 2:
                return points
        return []

    def usd_per_window(self, loss_per_row: float) -> float:
        """At the usual traffic."""
        return loss_per_row * self._rows_per_window * self.snapshot.loss_value

    def excess(self, step: Callable[[Window], float]) -> Excess:
        """Add up `step` over this version's windows, never falling below zero. Call it once."""
        through, score, loss = self._stored or (None, 0.0, 0.0)
        final, still_open, through = split_final(self.windows, through)
        total = self._added(Excess(score, loss), final, step)
        self.state["excess"] = [through, total.score, total.loss]
        return self._added(total, still_open, step)

    def cusum(self, slack: float) -> Excess:
        """Page's CUSUM in standard deviations, against the top of the usual level's own error."""
        level, noise = self.usual + self.usual_error, self.noise or 1.0
        return self.excess(lambda w: (w.loss / w.rows - level) * sqrt(w.labelled) / noise - slack)

    @cached_property
    def _rows_per_window(self) -> float:
        return fmean(window.rows for window in self.snapshot.windows[-28:])

    def _added(self, start: Excess, windows: list[Window], step: Callable[[Window], float]) -> Excess:
        score, loss = start.score, start.loss
        for window in windows:
            score = max(score + step(window), 0.0)
            loss = loss + window.loss - self.usual * window.rows if score else 0.0
        return Excess(score, loss)


def _fresh_losses(
    snapshot: Snapshot, stored: list[tuple[str, list[tuple[int, float, float]]]]
) -> dict[str, list[WindowLoss]]:
    """The first windows of the latest versions. The snapshot has the last word on those it still holds."""
    oldest = snapshot.windows[0].index if snapshot.windows else snapshot.window
    fresh = {name: [WindowLoss(*row) for row in rows if row[0] < oldest] for name, rows in stored}
    for window in snapshot.windows:
        points = fresh.setdefault(window.served, [])
        if len(points) < FRESH_WINDOWS:
            points.append(WindowLoss.of(window))
    latest = sorted((points[0].window, name) for name, points in fresh.items() if points)
    # Versions that were replaced quickly have few windows each, so more of them are kept.
    kept: dict[str, list[WindowLoss]] = {}
    for _, name in reversed(latest):
        if len(kept) >= FRESH_VERSIONS and sum(map(len, kept.values())) >= 2 * FRESH_WINDOWS:
            break
        kept[name] = fresh[name]
    return kept
