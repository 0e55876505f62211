"""Following a job to its end, and booking what it cost and made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from math import fsum
from typing import Any

from roigate.control.budget import booking_time
from roigate.control.controller import Controller
from roigate.control.jobs.new_version import add_version, name_version
from roigate.control.observe import RECENT_JOBS, failures
from roigate.control.ports import Transaction
from roigate.control.quotes import with_fixed
from roigate.control.serving import approval
from roigate.control.serving.trial import judge_trial
from roigate.domain.decisions import WAITING_FOR_FUNDS
from roigate.domain.errors import InputError, LedgerError, SupersededError
from roigate.domain.jobs import DRY_RUN, Job, Outcome
from roigate.domain.settings.job import JobSettings
from roigate.domain.state import Deployment


def reconcile_jobs(controller: Controller, jobs: Sequence[Job], now: datetime) -> list[Job]:
    advanced = [reconcile_job(controller, job, now) for job in jobs]
    if any(job.outcome for job in advanced):
        # An end frees a worker, and what is left of a reservation.
        with controller.ledger.write() as tx:
            tx.models.wake(WAITING_FOR_FUNDS)
    return advanced


def reconcile_job(controller: Controller, job: Job, now: datetime) -> Job:
    """Advance one job, and return it as it now stands. A launcher's error touches this job alone."""
    ledger = controller.ledger

    def save(progress: Mapping[str, Any]) -> None:
        nonlocal job
        with ledger.write() as tx:
            job = tx.jobs.update(replace(job, progress=progress))

    try:
        outcome = controller.launcher(job.quote.launcher or DRY_RUN).advance(job, now, save)
        if outcome is not None and outcome.status == "succeeded":
            outcome = _take_output(controller, job, outcome, now)
        trouble = job.progress.get("warning")
    except SupersededError:
        return job
    except LedgerError:
        raise
    except Exception as error:
        outcome, trouble = None, f"The {job.kind} job {job.id} cannot be followed: {error}"
    try:
        with ledger.write() as tx:
            tx.incidents.report(job.model, {f"{job.kind}-launcher": trouble}, now)
            job = job if outcome is None else _finish_job(controller, tx, job, outcome, now)
    except SupersededError:
        return job
    if job.kind == "score" and job.outcome is not None:
        controller.score_files.discard(job, job.outcome.artifact if job.status == "succeeded" else None)
    return job


def _take_output(controller: Controller, job: Job, outcome: Outcome, now: datetime) -> Outcome:
    """Before the job is closed, so that a crash between the two loses nothing."""
    try:
        if job.kind == "train":
            return controller.with_registered_version(controller.models.get(job.model), job, outcome)
        if job.kind == "promote":
            return outcome
        folder = controller.launcher(str(job.quote.launcher)).fetch_artifact(outcome.artifact or "")
        if job.is_trial:
            return replace(outcome, trial=controller.score_files.compare(job, folder))
        controller.score_files.take_output(job, folder, now)
    except InputError as error:
        return replace(outcome, status="failed", error=str(error))
    return outcome


def _finish_job(controller: Controller, tx: Transaction, job: Job, outcome: Outcome, now: datetime) -> Job:
    if outcome.started:
        outcome = replace(outcome, cost=with_fixed(outcome.cost, JobSettings.of(job)))
    if job.kind == "train" and outcome.status == "succeeded":
        job, outcome = name_version(tx, job, outcome)
    failed_before = failures(tx.jobs.latest(job.model, job.kind, RECENT_JOBS))
    job = tx.jobs.update(replace(job, outcome=outcome, ended_at=booking_time(tx, now)))
    tx.models.wake(["training"], job.model)
    if outcome.status == "failed":
        tx.models.touch(job.model)
        # One failed run may be bad luck. A second, a failed promotion or a refused launch needs a person.
        if failed_before or not outcome.started or job.kind == "promote" or job.is_trial:
            what = f"A {job.kind} job failed"
            if failed_before:
                what = f"{len(failed_before) + 1} {job.kind} jobs failed in a row. The last"
            message = f"{what}: {outcome.error}"
            tx.incidents.report(job.model, {f"{job.kind}-failing": message}, now)
        return job
    if job.kind == "promote" and tx.models.get(job.model).wanted == job.version:
        tx.models.set(job.model, wanted=None)
    if outcome.status == "succeeded":
        tx.incidents.report(job.model, {f"{job.kind}-failing": None}, now)
        if job.kind == "train":
            cost_usd = fsum(each.cost_usd for each in (job, *failed_before))
            add_version(tx, controller.models.get(job.model), job, outcome, cost_usd, now)
        elif outcome.trial is not None:
            judge_trial(tx, job, outcome.trial, now)
        elif job.kind == "promote":
            approval.use(tx, job.model, "promote", now)
            tx.versions.deploy(job.model, Deployment(version=job.version, serving_from=now))
    return job
