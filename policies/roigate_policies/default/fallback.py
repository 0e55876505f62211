"""What to do when the evidence cannot be judged."""

from itertools import pairwise
from math import ceil
from statistics import median

from roigate_policies.api import Proposal, Snapshot

_MIN_WINDOWS = 4
_MIN_LABELS = 30
_GRACE_WINDOWS = 2
_UNSCHEDULED_WINDOWS = 30


def why_blind(snapshot: Snapshot) -> str | None:
    """Why the evidence is too thin or too old to act on, or None if it will do."""
    windows = snapshot.windows
    if not windows:
        return "No window has labels yet"
    if (missing := snapshot.missing_windows) > _GRACE_WINDOWS:
        # Nights and weekends without traffic come back, and are no outage.
        gaps = sorted(later.index - earlier.index - 1 for earlier, later in pairwise(windows))
        if len(gaps) < 2 or missing > gaps[-2]:
            return f"There are no usable labels for the last {missing:,} windows"
    # With no schedule to lean on, thin evidence is better than none.
    if snapshot.schedule_windows is not None:
        if len(windows) < _MIN_WINDOWS:
            return f"Only {len(windows)} of the {_MIN_WINDOWS} windows needed have labels"
        if (labels := sum(window.labelled for window in windows)) < _MIN_LABELS:
            return f"Only {labels:.0f} of the {_MIN_LABELS} labels needed have arrived"
    return None


def follow_schedule(snapshot: Snapshot, why: str, watched_from: int) -> Proposal:
    """The team's schedule, or without one the pace at which the model has been retrained so far."""
    if snapshot.schedule_windows is not None:
        due = snapshot.schedule_due
        expected = max(snapshot.newest.trained_at + ceil(snapshot.schedule_windows), snapshot.window + 1)
        plan = "this follows the schedule"
    else:
        gaps = [later.trained_at - earlier.trained_at for earlier, later in pairwise(snapshot.versions[-6:])]
        pace = max(ceil(median(gaps)), snapshot.label_delay + 1) if len(gaps) > 1 else _UNSCHEDULED_WINDOWS
        # An old version is no reason to spend on the day that roigate is installed.
        expected = max(snapshot.newest.trained_at, watched_from) + pace
        due = snapshot.window >= expected
        plan = f"with no schedule set this retrains every {pace:,} window{'s' * (pace > 1)}"
    retrain = due and not snapshot.training
    status = "a version is being trained" if snapshot.training else f"a retrain is {'' if due else 'not '}due"
    return Proposal(
        retrain=retrain,
        reason=f"{why}. That is too little evidence to judge, so {plan}: {status}.",
        next_retrain=None if snapshot.training else snapshot.window if due else expected,
        on_schedule=True,
    )
