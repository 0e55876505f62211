"""What is remembered from one read of a model's tables to the next, and which windows can still change."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import msgspec

from roigate.domain.calendar import last_due_window, window_start
from roigate.domain.errors import InputError
from roigate.domain.formatting import when
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import Deployment
from roigate.evidence.join import micros

LIST_EVERY = timedelta(minutes=10)
"""Files are listed this often between windows, since a listing is nearly free."""
MAX_RETRY_PAUSE = timedelta(hours=1)
_KEPT_SHARE = 0.9
"""A window with less than this share of the rows that it had was read in part."""


class SyncAttempt(msgspec.Struct, frozen=True):
    """The last try at a read, whether or not it worked."""

    at: datetime
    inputs: str
    """A hash of the settings and of the deployments that it went by."""
    failing_since: datetime | None = None


class SyncState(msgspec.Struct, frozen=True):
    attempt: SyncAttempt | None = None
    definition: str = ""
    """A hash of the settings that the stored sums depend on. Empty until a read has worked."""
    settled_window: int | None = None
    """The last window that was due and had a label, at the last read."""
    reach_windows: int = 0
    """How many windows before that one were seen to go on changing."""
    deployments: tuple[tuple[int, str], ...] | None = None
    """Those that gave predictions their version. None if every prediction names its own."""
    memo: str = ""
    """The engine's."""


def is_behind(state: SyncState, settings: ModelSettings, inputs: str, now: datetime) -> bool:
    """Whether no read has been tried since a window came due, or since the inputs changed."""
    if (attempt := state.attempt) is None or attempt.inputs != inputs:
        return True
    then, due = (last_due_window(time, settings.window, settings.label_delay) for time in (attempt.at, now))
    return then != due


def wants_another_try(state: SyncState, is_files: bool, now: datetime) -> bool:
    """The pause after a failure grows with its length, since a warehouse bills for each try."""
    if (attempt := state.attempt) is None:
        return True
    if attempt.failing_since is not None:
        return now - attempt.at >= min((attempt.at - attempt.failing_since) / 2, MAX_RETRY_PAUSE)
    return is_files and now - attempt.at >= LIST_EVERY


def lookback_windows(state: SyncState, settings: ModelSettings) -> int:
    lookback = settings.tables.lookback if settings.tables else timedelta(0)
    return max(-(-lookback // settings.window), state.reach_windows)


def first_open_window(state: SyncState, settings: ModelSettings, now: datetime) -> int | None:
    """None if any window may still change."""
    if state.settled_window is None:
        return None
    due = last_due_window(now, settings.window, settings.label_delay)
    return min(state.settled_window, due) + 1 - lookback_windows(state, settings)


def as_stored(deployments: Sequence[Deployment]) -> tuple[tuple[int, str], ...]:
    return tuple((micros(each.serving_from), each.version) for each in deployments)


def first_redeployed_us(state: SyncState, deployments: Sequence[Deployment]) -> int | None:
    """From when predictions that name no version may have another one now."""
    if state.deployments is None:
        return None
    return min((us for us, _ in set(state.deployments) ^ set(as_stored(deployments))), default=None)


def first_whole_window(
    before: Mapping[int, tuple[float, float]], after: Mapping[int, tuple[float, float]], length: timedelta
) -> int | None:
    """The oldest rows of a table may expire, and their windows keep their sums. Others may not vanish.

    Both give each window's predictions and labels. Returns the window after those that have expired, if any.
    """
    numbers = sorted(number for number, counts in before.items() if counts[0])

    def lost(number: int) -> int | None:
        counts = zip(before[number], after.get(number, (0, 0)), strict=True)
        return next(
            (at for at, (was, now) in enumerate(counts) if was and (not now or now < _KEPT_SHARE * was - 1)),
            None,
        )

    whole = [number for number in numbers if lost(number) is None and before[number][1]]
    expired = [number for number in numbers if whole and number < whole[0] and lost(number) is not None]
    for number in numbers:
        if (at := lost(number)) is not None and number not in expired:
            was, now = before[number][at], after.get(number, (0, 0))[at]
            raise InputError(
                f"the window of {when(window_start(number, length))} UTC had {was:,.0f} "
                f"{('predictions', 'labelled predictions')[at]} and now has {now:,.0f}, so a table seems "
                "to be incomplete. If the rows were removed on purpose, run `roigate sync --full`"
            )
    return expired[-1] + 1 if expired else None
