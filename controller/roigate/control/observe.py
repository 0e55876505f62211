"""From the ledger to one model's situation, in a time that does not grow with its history."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from roigate.control.ports import Transaction
from roigate.domain.calendar import last_due_window, window_of, window_start
from roigate.domain.decisions import DecisionContext
from roigate.domain.jobs import Job, Quote
from roigate.domain.labels import LateLabels
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import ModelState, VersionEntry
from roigate_policies import HISTORY_WINDOWS, Snapshot, Version, Window
from roigate_policies.api import RECENT_VERSIONS

RECENT_JOBS = 12
REQUEST_LIFE = timedelta(days=1)
"""A request that the guards hold back for longer is dropped, rather than spent when nobody expects it."""

UNNAMED = "initial"
"""Stands for the deployed version until a record or a job names one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    """What the ledger says about one model now."""

    state: ModelState
    windows: Sequence[Window]
    labels: LateLabels
    strays: frozenset[str]
    """Names in the records that are left out of `versions`."""
    versions: Sequence[VersionEntry]
    """Oldest first, and never empty."""
    serving: str
    trainings: Sequence[Job]
    """The latest training jobs, newest first."""

    @property
    def serving_version(self) -> VersionEntry:
        return next(version for version in self.versions if version.name == self.serving)


def observe(
    tx: Transaction, name: str, settings: ModelSettings, now: datetime, history: int = HISTORY_WINDOWS
) -> Observation:
    """`history` is how many of the latest windows to read. One is enough to tell what serves."""
    state = tx.models.get(name)
    trusted = tx.trusted.windows(name, settings, now, limit=history)
    windows, newest = trusted.windows, trusted.newest
    deployment = tx.versions.last_deployment(name, now)
    named = set().union(*(window.losses for window in windows), [deployment.version] if deployment else [])
    named.update([newest.served] if newest else [])
    versions = tx.versions.recent(name, RECENT_VERSIONS + len(trusted.strays), also=named)
    versions = [version for version in versions if version.name not in trusted.strays]

    # The latest sign wins: a version's first rows, a window's main version, or a deployment.
    signs = [
        (v.first_served_at, 0, v.name) for v in versions if v.first_served_at and v.first_served_at <= now
    ]
    if newest:
        signs.append((window_start(newest.index, settings.window), 1, newest.served))
    if deployment:
        signs.append((deployment.serving_from, 2, deployment.version))
    if not signs:
        since = min([state.created_at, *(version.trained_at for version in versions)])
        versions.insert(0, VersionEntry(name=UNNAMED, trained_at=since, first_served_at=since))
    return Observation(
        state=state,
        windows=windows,
        labels=trusted.labels,
        strays=trusted.strays,
        versions=versions,
        serving=max(signs)[2] if signs else UNNAMED,
        trainings=tx.jobs.latest(name, "train", RECENT_JOBS),
    )


def decision_context(
    seen: Observation,
    settings: ModelSettings,
    now: datetime,
    *,
    quote: Quote | None,
    quote_error: str = "",
    scoring_usd: float | None = None,
) -> DecisionContext:
    length, slots, state = settings.window, settings.slots, seen.state
    window = window_of(now, length)
    withdrawn = tuple(version.name for version in seen.versions if version.withdrawn)
    # A run that the gate allowed counts as a retrain even before any record names its version.
    allowed = [job.created_at for job in seen.trainings if job.status == "succeeded"]
    trained_at = max([seen.versions[-1].trained_at, *allowed])
    failed = failures(seen.trainings)
    pinned = state.rolled_back_at is not None and state.rolled_back_at >= seen.versions[-1].trained_at
    snapshot = Snapshot(
        model=state.name,
        now=now,
        window=window,
        window_length=length,
        loss_value=settings.loss_value or 1.0,
        retrain_usd=quote.usd if quote else 0.0,
        serving=seen.serving,
        versions=tuple(in_windows(version, length) for version in seen.versions),
        windows=tuple(_without(known, withdrawn) for known in seen.windows),
        label_delay=window - 1 - last_due_window(now, length, settings.label_delay) + seen.labels.delay,
        training_windows=int(quote.seconds // length.total_seconds()) if quote else 0,
        training=any(job.status == "running" for job in seen.trainings),
        scoring_usd=scoring_usd,
        can_switch=settings.promote is not None and not pinned,
        schedule_windows=slots.usual_gap / length if slots else None,
        schedule_due=slots is not None and slots.after(trained_at) <= now,
    )
    return DecisionContext(
        snapshot=snapshot,
        state=state.policy_state if state.policy == settings.policy else {},
        quote=quote,
        quote_error=quote_error,
        valued=settings.loss_value is not None,
        trained_at=trained_at,
        min_interval=settings.min_interval,
        max_age=settings.max_age,
        monthly_usd=settings.monthly_usd,
        paused=state.paused(now),
        requested=is_requested(state, settings, now),
        failures=len(failed),
        failed_at=failed[0].ended_at if failed else None,
        withdrawn=withdrawn,
    )


def is_requested(state: ModelState, settings: ModelSettings, now: datetime) -> bool:
    """A request for the team's own pipeline lives until a day after that pipeline's next slot."""
    since = state.requested_at
    if since is not None and settings.slots is not None and settings.train.external:
        since = settings.slots.after(since)
    return since is not None and now - since < REQUEST_LIFE


def failures(latest: Sequence[Job]) -> list[Job]:
    """The jobs that have failed since the last success, newest first."""
    failed = []
    for job in latest:
        if job.status == "succeeded":
            break
        if job.status == "failed":
            failed.append(job)
    return failed


def in_windows(version: VersionEntry, length: timedelta) -> Version:
    """A version as policies and the ROI arithmetic see it."""
    served = version.first_served_at
    first_served = None if served is None else window_of(served, length)
    return Version(version.name, window_of(version.trained_at, length), first_served, version.cost_usd)


def _without(window: Window, withdrawn: Collection[str]) -> Window:
    """Hide a rolled-back version's shadow losses, lest the policy count on serving it."""
    if not withdrawn:
        return window
    kept = {
        name: loss for name, loss in window.losses.items() if name == window.served or name not in withdrawn
    }
    return replace(window, losses=kept)
