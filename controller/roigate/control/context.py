"""From an observation and quotes to what the policy and the guards decide on."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

from roigate.control.observe import Observation, failures, in_windows, is_requested
from roigate.control.serving.futility import find_futility
from roigate.control.serving.regression import find_regression
from roigate.domain.calendar import last_due_window, window_of
from roigate.domain.decisions import DecisionContext
from roigate.domain.jobs import Quote
from roigate.domain.serving import Regression
from roigate.domain.settings.model import ModelSettings
from roigate_policies import Recipe, Snapshot, Window


def decision_context(
    seen: Observation,
    settings: ModelSettings,
    now: datetime,
    *,
    quote: Quote | None,
    quote_error: str = "",
    quotes: Mapping[str, Quote] | None = None,
    scoring_usd: float | None = None,
    live: bool = False,
) -> DecisionContext:
    """`quotes` are by recipe. Unless it is `live`, a bad version only raises an alert."""
    quotes = quotes or {}
    length, slots, state = settings.window, settings.slots, seen.state
    window = window_of(now, length)
    withdrawn = tuple(version.name for version in seen.versions if version.withdrawn)
    # A run that the gate allowed counts as a retrain even before any record names its version.
    allowed = [job.created_at for job in seen.trainings if job.status == "succeeded"]
    trained_at = max([seen.versions[-1].trained_at, *allowed])
    failed = failures(seen.trainings)
    challengers = {job.version for job in seen.trainings if job.challenger}
    pinned = state.rolled_back_at is not None and state.rolled_back_at >= seen.versions[-1].trained_at
    # A version that was rejected before it served made nothing fresher.
    shown = [v for v in seen.versions if not v.rejection or v.first_served_at or v.name == seen.serving]
    snapshot = Snapshot(
        model=state.name,
        now=now,
        window=window,
        window_length=length,
        loss_value=seen.loss_value or 1.0,
        retrain_usd=quote.usd if quote else 0.0,
        serving=seen.serving,
        versions=tuple(in_windows(version, length) for version in shown),
        windows=tuple(_without(known, withdrawn) for known in seen.windows),
        label_delay=window - 1 - last_due_window(now, length, settings.label_delay) + seen.labels.delay,
        training_windows=_training_windows(quote, length) if quote else 0,
        training=any(job.status == "running" for job in seen.trainings),
        scoring_usd=scoring_usd,
        can_switch=settings.can_promote and not pinned,
        schedule_windows=slots.usual_gap / length if slots else None,
        schedule_due=slots is not None and slots.after(trained_at) <= now,
        recipes=tuple(Recipe(name, q.usd, _training_windows(q, length)) for name, q in quotes.items()),
    )
    return DecisionContext(
        snapshot=snapshot,
        state=state.policy_state if state.policy == settings.policy else {},
        quote=quote,
        quote_error=quote_error,
        valued=(settings.loss_value or settings.point_value) is not None,
        trained_at=trained_at,
        min_interval=settings.min_interval,
        max_age=settings.max_age,
        monthly_usd=settings.monthly_usd,
        paused=state.paused(now),
        requested=is_requested(state, settings, now),
        failures=len(failed),
        failed_at=failed[0].ended_at if failed else None,
        withdrawn=withdrawn,
        sound_at=seen.newest_sound.trained_at if seen.versions[-1].rejection else None,
        quotes=quotes,
        requested_recipe=state.requested_recipe,
        regression=_regression(seen, settings, acts=live and not (pinned or state.paused(now))),
        futility=find_futility(seen.versions, seen.windows, seen.serving, settings, now, challengers),
        promoting=state.wanted,
        live=live,
        needs_approval=live and "train" in settings.approve and not settings.train.external,
        approval=seen.approval,
    )


def _training_windows(quote: Quote, length: timedelta) -> int:
    return int(quote.seconds // length.total_seconds())


def _regression(seen: Observation, settings: ModelSettings, *, acts: bool) -> Regression | None:
    """Of the version that served in the newest window, if that is its first spell and it replaced an older
    one.
    """
    places = {version.name: place for place, version in enumerate(seen.versions)}
    rejected = {version.name for version in seen.versions if version.rejection}
    windows = (
        [window for window in seen.windows if window.served not in rejected] if rejected else seen.windows
    )
    if (
        not windows
        or windows[-1] is not seen.windows[-1]
        or (place := places.get(windows[-1].served)) is None
    ):
        return None
    version, before = seen.versions[place], seen.versions[max(place - 1, 0)]
    found = find_regression(windows, version.name, retried=bool(before.rejection and before.first_served_at))
    if found is None or version.withdrawn or places.get(found.previous, place) >= place:
        return None
    if any(window.served == version.name for window in windows[: -found.windows]):
        return None
    action: Literal["alert", "reject", "roll back"] = "alert"
    can_roll_back = settings.can_promote and not seen.versions[places[found.previous]].withdrawn
    if acts and version.name == seen.serving and can_roll_back:
        action = "roll back"
    elif acts and version.job_id and not (version.name == seen.serving and settings.can_promote):
        action = "reject"
    return replace(found, action=action)


def _without(window: Window, withdrawn: Collection[str]) -> Window:
    """Hide a rolled-back version's shadow losses, lest the policy count on serving it."""
    if not withdrawn:
        return window
    kept = {
        name: loss for name, loss in window.losses.items() if name == window.served or name not in withdrawn
    }
    return replace(window, losses=kept)
