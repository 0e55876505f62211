"""Runs of the team's own pipeline that the gate allowed, and the versions that they turn out to have made."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from math import fsum

from roigate.control.observe import Observation
from roigate.domain.calendar import window_of, window_start
from roigate.domain.jobs import Job, Outcome, Quote
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import VersionEntry

EXTERNAL = "external"
RUN_KEY = "versions_since"
"""In the `progress` of a run, and of no other job."""


def allowed_run(
    job_id: str, seen: Observation, settings: ModelSettings, quote: Quote, recipe: str | None, now: datetime
) -> Job:
    """Booked as ended at its quoted cost, which stands until a versions record gives the real one."""
    # Losses summed by the window date a version from the window's start, which is before its run began.
    start = window_start(window_of(now, settings.window), settings.window)
    since = max(start, min(seen.versions[-1].trained_at, now) + timedelta.resolution)
    return Job(
        id=job_id,
        model=seen.state.name,
        kind="train",
        version="",
        created_at=now,
        quote=quote,
        settings=settings.train_by(recipe).frozen(),
        recipe=recipe,
        progress={RUN_KEY: since.isoformat()},
        outcome=Outcome(status="succeeded", cost=quote.expected, market=EXTERNAL),
        ended_at=now,
    )


def is_run(job: Job) -> bool:
    return RUN_KEY in job.progress


def versions_of_runs(jobs: Sequence[Job], versions: Sequence[VersionEntry]) -> dict[str, str]:
    """By job id: the first version that appeared after the run began and before the next one did."""
    outside = [version for version in versions if version.job_id is None]
    times = [version.trained_at for version in outside]
    found: dict[int, Job] = {}
    for run in sorted(filter(is_run, jobs), key=lambda job: job.created_at):
        place = bisect_left(times, datetime.fromisoformat(run.progress[RUN_KEY]))
        # A version that is dated between two runs is the first one's, though its record came after both.
        while place in found and found[place].created_at <= times[place] < run.created_at:
            place += 1
        if place < len(outside):
            found[place] = run
    return {run.id: outside[place].name for place, run in found.items()}


def unbooked_usd(
    runs: Sequence[Job], versions: Sequence[VersionEntry], since: datetime, until: datetime
) -> float:
    """What to add to the runs booked in a period, so that each retrain counts once, at its real cost.

    A recorded cost counts when its version appeared, in place of its run's. A version that served with no
    cost and no run, as after a gate that failed, is taken to have cost what the run before it did.
    """
    made, costs = versions_of_runs(runs, versions), []
    run_of = {made[run.id]: run for run in runs if run.id in made}
    for version in versions:
        run, within = run_of.get(version.name), since <= version.trained_at < until
        if version.cost_usd is not None:
            costs += [version.cost_usd] if within else []
            costs += [-run.cost_usd] if run and run.ended_at and since <= run.ended_at < until else []
        elif within and run is None and version.first_served_at:
            earlier = [each for each in runs if each.created_at <= version.trained_at]
            costs += [max(earlier, key=lambda each: each.created_at).cost_usd] if earlier else []
    return fsum(costs)


def finish_time(run: Job, settings: ModelSettings) -> datetime:
    """By then a run has deployed its version, if it ever will."""
    return run.created_at + max(settings.train.timeout, settings.train.duration or timedelta(0))


def priced_by_runs(versions: Sequence[VersionEntry], jobs: Sequence[Job]) -> list[VersionEntry]:
    """A version with no cost or recipe of its own gets that of the run that made it."""
    made = versions_of_runs(jobs, versions)
    runs = {made[job.id]: job for job in jobs if job.id in made}
    return [
        replace(v, cost_usd=run.cost_usd if v.cost_usd is None else v.cost_usd, recipe=v.recipe or run.recipe)
        if (run := runs.get(v.name))
        else v
        for v in versions
    ]


def with_runs(seen: Observation, settings: ModelSettings) -> Observation:
    """The latest run stands in for the newest version, until a record names one or shows that none came.

    A run that deployed nothing is forgotten, or a failing pipeline would keep `max_age` quiet.
    """
    runs = [job for job in seen.trainings if is_run(job)]
    if not runs:
        return seen
    made, versions, run = versions_of_runs(runs, seen.versions), priced_by_runs(seen.versions, runs), runs[0]
    finished = finish_time(run, settings)
    disproved = bool(seen.windows) and window_start(seen.windows[-1].index, settings.window) >= finished
    awaited = run.id not in made and not disproved and versions[-1].trained_at <= run.created_at
    trainings = [
        job for job in seen.trainings if not is_run(job) or job.id in made or (awaited and job is run)
    ]
    if not awaited:
        return replace(seen, versions=versions, trainings=trainings)
    stand_in = VersionEntry(
        name=f"run-{run.id}",
        trained_at=run.created_at,
        first_served_at=run.created_at,
        cost_usd=run.cost_usd,
        recipe=run.recipe,
    )
    return replace(seen, versions=[*versions, stand_in], serving=stand_in.name, trainings=trainings)
