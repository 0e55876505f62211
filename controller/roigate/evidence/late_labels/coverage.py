"""How complete windows are, from the share of their rows that has a label, by age."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, median, pvariance

from roigate_policies import Window

COMPLETE = 0.999
NEARLY = 0.95
"""A window with this share of the labels that it will get may be used as it is."""
NEARLY_IF_SAMPLED = 0.85
"""Where most rows never get a label, the share that does wanders by itself."""
_RUN = 3
_PLATEAU = 60
_SAMPLE = 9
_FLAT = 0.25
_SAME_LOSS = 0.15


@dataclass(frozen=True, slots=True)
class Plateau:
    """The coverage that windows reach in the end: 1, unless labels are only ever a sample."""

    level: float
    spread: float

    @staticmethod
    def of(windows: Sequence[Window], since: int) -> "Plateau":
        """Found where coverage peaks among the windows from `since` on, which may still be filling."""
        shares = [min(window.coverage, 1.0) for window in windows]
        first = next(place for place, window in enumerate(windows) if window.index >= since)
        steady = [_steady(shares, place) for place in range(first, len(shares))]
        if (top := max(steady)) >= NEARLY:
            return Plateau(top, 0.0)
        # A window that a newer one has overtaken is not filling, so it shows how far coverage wanders.
        level = top
        for _ in range(2):
            last = first + max(place for place, share in enumerate(steady) if share >= NEARLY * level)
            reached = sorted(shares[max(last - _PLATEAU + 1, 0) : last + 1])
            # Older windows that have far fewer labels are of a time when fewer were made.
            reached = [share for share in reached if share >= top / 10]
            level = min(median(reached), top)
        return Plateau(level, (level - reached[len(reached) // 10]) / 1.28)

    @property
    def sampled(self) -> bool:
        return self.level < NEARLY

    def reached(self, window: Window, share: float) -> bool:
        """Whether the window has that share of its labels, give or take the luck of a sample."""
        if not self.sampled:
            return window.coverage >= share * self.level
        chance = max(self.spread, sqrt(self.level * (1 - self.level) / window.rows))
        least = NEARLY_IF_SAMPLED * self.level - 2 * chance
        return window.coverage >= max(least, self.level / 4)

    def settled(self, windows: Sequence[Window], share: float, since: int) -> int:
        """How many windows, from the oldest, come before the newest run of those that lack labels."""
        for place in reversed(range(len(windows))):
            run = windows[max(place - _RUN + 1, 0) : place + 1]
            reached = [self.reached(window, share) for window in run]
            # One quiet window that happens to be fully labelled does not vouch for all before it.
            usual = windows[place].labelled >= median(window.labelled for window in run)
            if windows[place].index < since or (reached[-1] and (usual or 2 * sum(reached) > len(run))):
                return self._before_slope(windows, place + 1, since)
        return 0

    def _before_slope(self, windows: Sequence[Window], count: int, since: int) -> int:
        """Next to windows that plainly lack labels, a small shortfall is no longer put down to luck."""
        while self.sampled and _RUN < count < len(windows) and windows[count - 1].index >= since:
            if windows[count - 1].coverage >= NEARLY * self.level - self.spread:
                break
            count -= 1
        return count


def is_smaller_sample(run: Sequence[Window], before: Sequence[Window], least_span: int) -> bool:
    """Whether fewer rows are labelled now than before, rather than later.

    Coverage has then stayed flat for a while, and the loss per row did not jump when it fell.
    """
    level = median(window.coverage for window in run[-_SAMPLE:])
    if len(run) < _SAMPLE - 1 or not before or run[-1].index - run[0].index < least_span:
        return False
    # Coverage may have been falling for a long time, as when a fixed number of rows is labelled.
    recent = [window for window in run if window.index >= run[-1].index - least_span]
    recent = list(run[-max(len(recent), _SAMPLE - 1) :])
    third = len(recent) // 3
    older, newer = (fmean(window.coverage for window in part) for part in (recent[:third], recent[-third:]))
    if abs(older - newer) > _FLAT * level:
        return False
    after, then = ([w.loss / w.rows for w in part] for part in (run[:_SAMPLE], before[-_SAMPLE:]))
    error = sqrt(pvariance(after) / len(after) + pvariance(then) / len(then))
    return abs(fmean(after) - fmean(then)) <= _SAME_LOSS * abs(fmean(then)) + 2 * error


def _steady(shares: Sequence[float], place: int) -> float:
    return median(shares[max(place - _RUN + 1, 0) : place + 1])
