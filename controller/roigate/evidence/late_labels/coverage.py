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
_PLATEAU = 9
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
        peak = max(range(first, len(shares)), key=lambda place: (_steady(shares, place), place))
        # Older windows that have fewer labels are of a time when fewer were made.
        top = _steady(shares, peak)
        around = [share for share in shares[max(peak - _PLATEAU + 1, 0) : peak + 1] if share >= top / 2]
        level = top if top >= NEARLY else median(around)
        return Plateau(level, 0.0 if top >= NEARLY else 1.5 * median(abs(share - level) for share in around))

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
                return place + 1
        return 0


def is_smaller_sample(run: Sequence[Window], before: Sequence[Window], least_span: int) -> bool:
    """Whether fewer rows are labelled now than before, rather than later.

    Coverage has then stayed flat for a while, and the loss per row did not jump when it fell.
    """
    level = median(window.coverage for window in run[-_PLATEAU:])
    if len(run) < _PLATEAU - 1 or not before or run[-1].index - run[0].index < least_span:
        return False
    # Coverage may have been falling for a long time, as when a fixed number of rows is labelled.
    recent = [window for window in run if window.index >= run[-1].index - least_span]
    recent = list(run[-max(len(recent), _PLATEAU - 1) :])
    third = len(recent) // 3
    older, newer = (fmean(window.coverage for window in part) for part in (recent[:third], recent[-third:]))
    if abs(older - newer) > _FLAT * level:
        return False
    after, then = ([w.loss / w.rows for w in part] for part in (run[:_PLATEAU], before[-_PLATEAU:]))
    error = sqrt(pvariance(after) / len(after) + pvariance(then) / len(then))
    return abs(fmean(after) - fmean(then)) <= _SAME_LOSS * abs(fmean(then)) + 2 * error


def _steady(shares: Sequence[float], place: int) -> float:
    return median(shares[max(place - _RUN + 1, 0) : place + 1])
