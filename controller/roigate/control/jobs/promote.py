"""Putting a version in service: its trial, its approval, and the job that promotes it."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial

from roigate.control.controller import Controller
from roigate.control.guards import backing_off
from roigate.control.jobs.score import ScoreRequest, open_score_jobs
from roigate.control.observe import RECENT_JOBS, Observation, failures, observe
from roigate.control.ports import Transaction
from roigate.control.serving import approval, trial
from roigate.control.serving.rejection import reject_version
from roigate.domain.approvals import Approval
from roigate.domain.jobs import Job
from roigate.domain.settings.job import JobSettings
from roigate.domain.state import ModelState, VersionEntry
from roigate_policies.money import usd

TRIAL_HELD = "trial-held"

_Step = Callable[[], Job | ScoreRequest | None]
"""A change to the ledger. Finding the steps only reads, so a promotion that waits takes no write lock."""


def open_promotions(controller: Controller, now: datetime) -> list[Job]:
    """Record the next job, a trial or a promotion, for each model whose wanted version is not in service."""
    with controller.ledger.read() as tx:
        if not any(_steps(controller, tx, now)):
            return []
    with controller.ledger.write() as tx:
        steps = [take() for take in _steps(controller, tx, now)]
    trials = [step for step in steps if isinstance(step, ScoreRequest)]
    # The version is paid for, so its trial may use the part of the budget that routine scoring leaves.
    opened, held = open_score_jobs(controller, trials, now, share=1.0)
    if trials:
        with controller.ledger.write() as tx:
            for request in trials:
                block = held.get(request.model)
                # A worker will soon be free, and needs no alert.
                why = block.why if block and block.guard != "worker-limit" else None
                _report_held(tx, request.model, request.trial_of, why, now)
    return [step for step in steps if isinstance(step, Job)] + opened


def _steps(controller: Controller, tx: Transaction, now: datetime) -> Iterator[_Step]:
    """A model that has left the config keeps its wish, for when it is back."""
    for state in tx.models.awaiting_promotion():
        if state.name in controller.models:
            yield from _steps_of_model(controller, tx, state, now)


def _steps_of_model(
    controller: Controller, tx: Transaction, state: ModelState, now: datetime
) -> Iterator[_Step]:
    name, settings = state.name, controller.models[state.name]
    version, run = tx.versions.get(name, state.wanted or ""), controller.promote_job(settings)
    if run is None or version is None:
        yield partial(tx.models.set, name, wanted=None)
        return
    withdraw = partial(approval.withdraw, tx, name, "promote", now)
    if (asked := tx.approvals.latest(name, "promote")) and asked.is_open and asked.subject != version.name:
        yield withdraw
    past = tx.jobs.latest(name, "promote", RECENT_JOBS)
    failed = [job for job in failures(past) if job.version == version.name]
    if any(job.status == "running" for job in past) or backing_off(failed, now):
        return
    # A rehearsal would use up the wish, and a version that was paid for would never serve.
    if controller.dry_run and version.job_id and version.first_served_at is None:
        return
    seen = observe(tx, name, settings, now, history=1)
    serving = seen.serving_version
    promote = partial(_open_job, controller, tx, name, run, serving, now)
    # A rollback waits for nothing, not even the end of a pause.
    if back := _rollback_target(seen, version, failures(past)):
        yield withdraw
        yield partial(promote, back)
    elif state.paused(now):
        return
    elif windows := trial.trial_windows(tx, name, settings, version, now):
        yield from _trial_steps(controller, tx, name, version.name, windows, now)
    elif (
        "promote" not in settings.approve
        or controller.dry_run
        or (asked and asked.holds("approved", now) and asked.subject == version.name)
    ):
        yield partial(promote, version)
    elif not approval.is_waiting(tx, proposal := _proposal(name, version, serving, now)):
        yield partial(approval.ask, tx, proposal)


def _open_job(
    controller: Controller,
    tx: Transaction,
    name: str,
    run: JobSettings,
    serving: VersionEntry,
    now: datetime,
    version: VersionEntry,
) -> Job:
    _report_held(tx, name, version.name, None, now)
    job = Job(
        id=controller.new_job_id(),
        model=name,
        kind="promote",
        version=version.name,
        created_at=now,
        quote=controller.launcher(run.launcher).quote(run, (), 0.0, now),
        settings=run.frozen(),
        environment={
            "ROIGATE_MODEL": name,
            "ROIGATE_VERSION": version.name,
            "ROIGATE_OUTPUT": version.artifact or "",
            "ROIGATE_PREVIOUS": serving.artifact or "",
            "ROIGATE_PREVIOUS_VERSION": serving.name,
        },
    )
    tx.jobs.add(job)
    return job


def _rollback_target(seen: Observation, wanted: VersionEntry, failed: Sequence[Job]) -> VersionEntry | None:
    """What takes over at once from a withdrawn version.

    A version that was trained while a rollback waited has its checks still to pass, so it is not that one.
    """
    if not seen.serving_version.withdrawn:
        return None
    if wanted.first_served_at or seen.state.rolled_back_at:
        return wanted
    sound = [version for version in seen.versions if version.first_served_at and not version.withdrawn]
    return sound[-1] if sound and all(job.version != sound[-1].name for job in failed) else None


def _trial_steps(
    controller: Controller, tx: Transaction, name: str, version: str, windows: list[int], now: datetime
) -> Iterator[_Step]:
    failed = failures(trial.trials_of(tx, name, version))
    if len(failed) >= trial.MAX_FAILURES and failed[0].outcome:
        why = f"Version {version} was not promoted, because it cannot be scored: {failed[0].outcome.error}."
        yield partial(reject_version, tx, name, version, why, now)
    elif (name, "score") not in tx.jobs.busy() and not backing_off(failed, now):
        if request := trial.trial_request(controller, tx, name, version, windows, now):
            yield lambda: request
        else:
            yield partial(_report_held, tx, name, version, "a score job has no price", now)


def _proposal(name: str, version: VersionEntry, serving: VersionEntry, now: datetime) -> Approval:
    how = "The policy expects it to do better." if version.first_served_at else "It is newly trained."
    how += " It passed its trial on recent rows." * version.tried
    cost = "" if version.cost_usd is None else f" Making it cost {usd(version.cost_usd)}."
    reason = f"It would replace {serving.name}. {how}{cost}"
    return Approval(model=name, step="promote", subject=version.name, reason=reason, asked_at=now)


def _report_held(tx: Transaction, name: str, version: str, why: str | None, now: datetime) -> None:
    message = f"Version {version} cannot be tried, and so is not promoted, because {why}."
    tx.incidents.report(name, {TRIAL_HELD: why and message}, now)
