"""From the ledger to what is known of one model, in a time that does not grow with its history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from roigate.control.loss_value import loss_value_of
from roigate.control.ports import Transaction
from roigate.domain.approvals import Approval
from roigate.domain.calendar import window_of, window_start
from roigate.domain.jobs import Job
from roigate.domain.labels import LateLabels, LoggedNames, Outlier
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import ModelState, VersionEntry
from roigate_policies import HISTORY_WINDOWS, Version, Window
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
    names: LoggedNames
    """Names in the records that are left out of `versions`."""
    outliers: Mapping[int, Outlier] = field(default_factory=dict)
    """Windows that are left out of `windows`, by index."""
    versions: Sequence[VersionEntry]
    """Oldest first, and never empty."""
    serving: str
    trainings: Sequence[Job]
    """The latest training jobs, newest first."""
    approval: Approval | None = None
    """The last retrain that was put to an operator."""
    loss_value: float | None = None

    @property
    def newest_sound(self) -> VersionEntry:
        """The newest version that was not rejected."""
        return next(
            (version for version in reversed(self.versions) if not version.rejection), self.versions[0]
        )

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
    left_out = trusted.names.all
    versions = tx.versions.recent(name, RECENT_VERSIONS + len(left_out), also=named)
    versions = [version for version in versions if version.name not in left_out]
    if settings.registry:
        # One that someone else has only registered is no retrain, and not roigate's to put in service.
        versions = [v for v in versions if v.job_id or v.first_served_at or v.name in named]

    # The latest sign wins: a version's first rows, a window's main version, or a deployment.
    signs = [
        (v.first_served_at, 0, v.name) for v in versions if v.first_served_at and v.first_served_at <= now
    ]
    if newest and any(version.name == newest.served for version in versions):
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
        names=trusted.names,
        outliers=trusted.outliers,
        versions=versions,
        serving=max(signs)[2] if signs else UNNAMED,
        trainings=tx.jobs.latest(name, "train", RECENT_JOBS * (1 + min(len(settings.recipes), 3))),
        loss_value=loss_value_of(tx, name, settings, now),
        approval=tx.approvals.latest(name, "train") if "train" in settings.approve else None,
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
    trained_at = window_of(version.trained_at, length)
    return Version(version.name, trained_at, first_served, version.cost_usd, version.recipe)
