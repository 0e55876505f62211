"""Every retrain that was paid for, whoever ran it and whether or not it served."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from roigate.audit.history import History
from roigate.audit.prices import version_prices
from roigate.control.external_runs import is_run, versions_of_runs
from roigate.domain.calendar import window_of, window_start
from roigate.domain.jobs import Job
from roigate.domain.state import VersionEntry


@dataclass(frozen=True, slots=True, kw_only=True)
class PaidRetrain:
    began: datetime
    """For a run of the team's pipeline, its slot."""
    duration: timedelta
    """From then until its version could serve."""
    usd: float | None
    recipe: str
    version: VersionEntry | None
    """None if it failed, or if no record has named what it made."""
    failed: bool = False


def paid_retrains(history: History) -> list[PaidRetrain]:
    """Oldest first. A first version that roigate neither made nor allowed is not among them."""
    prices, runs = version_prices(history), versions_of_runs(history.jobs, history.versions)
    slots = {answer.job_id: answer.slot for answer in history.gate_answers}
    unclaimed = {version.name: version for version in history.versions}
    of_job = {version.job_id: version.name for version in history.versions} | runs
    jobs = [job for job in history.jobs if job.kind == "train" and job.status in ("succeeded", "failed")]
    made = {job.id: unclaimed.pop(of_job.get(job.id, ""), None) for job in jobs}
    if history.versions:
        unclaimed.pop(history.versions[0].name, None)
    outside = {name: nearest_slot(history, version.trained_at) for name, version in unclaimed.items()}
    by_slot = {slot: name for name, slot in reversed(outside.items())}

    found = []
    for job in jobs:
        began, version = slots.get(job.id, job.created_at), made[job.id]
        # A run that was booked long after its slot is told from its version's date alone.
        if version is None and is_run(job) and began in by_slot:
            version = unclaimed.pop(by_slot.pop(began))
        recorded_usd = version.cost_usd if version and is_run(job) else None
        found.append(
            PaidRetrain(
                began=began,
                duration=max(_ready_at(job, version) - began, timedelta(0)),
                usd=job.cost_usd if recorded_usd is None else recorded_usd,
                recipe=(version and version.recipe) or job.recipe or history.default_recipe,
                version=version,
                failed=job.status == "failed",
            )
        )
    for name, version in unclaimed.items():
        began, usd = outside[name], prices[name].usd if name in prices else None
        duration = max(version.trained_at - began, timedelta(0))
        recipe = version.recipe or history.default_recipe
        found.append(PaidRetrain(began=began, duration=duration, usd=usd, recipe=recipe, version=version))
    return sorted(found, key=lambda each: each.began)


def nearest_slot(history: History, time: datetime) -> datetime:
    """The slot of the schedule that a version of this date belongs to, or else the date itself."""
    slots, length = history.settings.slots, history.settings.window
    if slots is None:
        return time
    last = slots.latest(time)
    # Losses that are summed by the window date a version from the window's start.
    if last < time == window_start(window_of(time, length), length) and slots.after(time) < time + length:
        return slots.after(time)
    return last if time - last < length else time


def _ready_at(job: Job, version: VersionEntry | None) -> datetime:
    return version.trained_at if version and is_run(job) else job.ended_at or job.created_at
