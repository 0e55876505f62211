"""Holding retrains while the latest ones have brought nothing.

Each wasted retrain in a row adds to a score. Once that is high enough, roigate stops paying for a while, and
for twice as long after each further one. A retrain that works clears the score.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import fsum
from statistics import fmean, median

from roigate.domain.calendar import window_of
from roigate.domain.formatting import counted
from roigate.domain.serving import Futility
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import VersionEntry
from roigate_policies import Window
from roigate_policies.money import usd

STOP_AT = 5
"""Two rejected versions, three that never served, or five that gained nothing."""
FIRST_HOLD_WINDOWS, MAX_HOLD = 14, timedelta(days=180)
AFTER_REJECTION_WINDOWS = 3
"""Time to mend the pipeline, or for the data that spoilt a version to pass."""
GRACE_WINDOWS = 2
"""A version may take this long to show in the evidence."""
_FEW = 3
_NO_GAIN = 0.01
"""A fall in loss of less than this share is no gain."""
_HIGH = 1.5


@dataclass(frozen=True, slots=True)
class _Waste:
    points: int
    words: str


REJECTED = _Waste(3, "were rejected or rolled back")
NEVER_SERVED = _Waste(2, "never reached service")
NO_GAIN = _Waste(1, "gained nothing")
_USEFUL = _Waste(0, "")


def find_futility(
    versions: Sequence[VersionEntry],
    windows: Sequence[Window],
    serving: str,
    settings: ModelSettings,
    now: datetime,
    challengers: Collection[str] = (),
) -> Futility | None:
    """From the versions that roigate paid for, newest first, up to the last that was of use.

    `challengers` were made to serve only once their scores say so.
    """
    wasted: list[tuple[VersionEntry, _Waste]] = []
    trained_at = {version.name: version.trained_at for version in versions}
    for version in reversed(versions):
        challenger = version.name in challengers
        waste = _judge(version, challenger, windows, trained_at, settings, now) if version.job_id else _USEFUL
        if waste is _USEFUL:
            break
        wasted += [(version, waste)] if waste else []
    if not wasted:
        return None
    (last, cause), points = wasted[0], [waste.points for _, waste in wasted]
    beyond = sum(sum(points[first:]) >= STOP_AT for first in range(len(points)))
    if beyond:
        hold = min(
            FIRST_HOLD_WINDOWS * 2 ** min(beyond - 1, 16) * settings.window, max(MAX_HOLD, settings.window)
        )
        causes = " or ".join(dict.fromkeys(waste.words for _, waste in wasted))
        cost_usd = fsum(version.cost_usd or 0.0 for version, _ in wasted)
        why = f"the last {counted(len(wasted), 'retrain')} cost {usd(cost_usd)} and {causes}"
    elif cause is REJECTED and last.name != serving:
        hold, why = (AFTER_REJECTION_WINDOWS + 1) * settings.window, f"version {last.name} was rejected"
    else:
        return None
    until = last.trained_at + hold
    harmless = all(waste is NO_GAIN for _, waste in wasted)
    return Futility(why=why, until=until, stopped=bool(beyond), harmless=harmless) if now < until else None


def _judge(
    version: VersionEntry,
    challenger: bool,
    windows: Sequence[Window],
    trained_at: dict[str, datetime],
    settings: ModelSettings,
    now: datetime,
) -> _Waste | None:
    """None while it is too early to tell."""
    if version.rejection:
        return REJECTED
    made = window_of(version.trained_at, settings.window)
    first = next((place for place, window in enumerate(windows) if version.name in window.losses), None)
    if first is not None:
        gained = settings.follows_schedule or _gained(version.name, windows, first)
        return _USEFUL if gained else NO_GAIN
    if windows and made < windows[0].index:
        return _USEFUL
    if version.first_served_at is None:
        # A challenger can have no score before the labels of its first window are due.
        grace = GRACE_WINDOWS * settings.window + challenger * settings.label_delay
        superseded = not challenger and any(time > version.trained_at for time in trained_at.values())
        return NEVER_SERVED if superseded or now - version.trained_at > grace else None
    # It was deployed, by all accounts. If the records go on naming an older version, that is not so.
    deployed = window_of(version.first_served_at, settings.window)
    later = [window for window in windows if window.index >= deployed + GRACE_WINDOWS][:1]
    stale = any(trained_at.get(window.served, now) < version.trained_at for window in later)
    return NEVER_SERVED if stale else None


def _gained(name: str, windows: Sequence[Window], first: int) -> bool:
    """Whether the version beat the one that served before it, or beside it.

    One window is enough, since a policy that keeps a pool serves each version where it leads. Where no gain
    could be seen, it is taken to have made one.
    """
    before, own = windows[:first], [window for window in windows[first:] if name in window.losses]
    if not before:
        return True
    previous = before[-1].served
    paired = [
        (window.losses[other], window.losses[name])
        for window in own
        for other in window.losses.keys() & {previous, window.served} - {name}
    ]
    if paired:
        return any(old - new > _NO_GAIN * abs(old) for old, new in paired)
    theirs = [window.loss / window.rows for window in before[-_FEW:] if window.served == previous]
    level = fmean(window.losses[name] / window.rows for window in own[:_FEW])
    # Versions that follow each other closely are all fresh, so a level loss says nothing unless it is high.
    usual = median(window.loss / window.rows for window in before)
    if len(theirs) < _FEW and level <= usual + (_HIGH - 1) * abs(usual):
        return True
    return fmean(theirs) - level > _NO_GAIN * abs(fmean(theirs))
