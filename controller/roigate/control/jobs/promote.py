"""Putting a version in service, through the user's promote command."""

from datetime import datetime

from roigate.control.controller import Controller
from roigate.control.guards import backing_off
from roigate.control.observe import RECENT_JOBS, failures, observe
from roigate.control.ports import Transaction
from roigate.domain.jobs import Job
from roigate.domain.state import ModelState


def open_promotions(controller: Controller, now: datetime) -> list[Job]:
    """Record a promote job for each model whose wanted version is not in service yet."""
    with controller.ledger.read() as tx:
        if not _awaiting(controller, tx):
            return []
    with controller.ledger.write() as tx:
        jobs = [_open(controller, tx, state, now) for state in _awaiting(controller, tx)]
    return [job for job in jobs if job is not None]


def _awaiting(controller: Controller, tx: Transaction) -> list[ModelState]:
    """A model that has left the config keeps its wish, for when it is back."""
    return [state for state in tx.models.awaiting_promotion() if state.name in controller.models]


def _open(controller: Controller, tx: Transaction, state: ModelState, now: datetime) -> Job | None:
    settings = controller.models[state.name]
    version = tx.versions.get(state.name, state.wanted or "")
    run = controller.promote_job(settings)
    if run is None or version is None:
        tx.models.set(state.name, wanted=None)
        return None
    past = tx.jobs.latest(state.name, "promote", RECENT_JOBS)
    failed = [job for job in failures(past) if job.version == version.name]
    if any(job.status == "running" for job in past):
        return None
    if backing_off(failed, now):
        return None
    serving = observe(tx, state.name, settings, now, history=1).serving_version
    # A pause stops every change but a rollback, which is what an operator does next.
    if state.paused(now) and not serving.withdrawn:
        return None
    quote = controller.launcher(run.launcher).quote(run, (), 0.0, now)
    # A rehearsal would use up the wish, and a version that was paid for would never serve.
    if not quote.launches and version.job_id and version.first_served_at is None:
        return None
    job = Job(
        id=controller.new_job_id(),
        model=state.name,
        kind="promote",
        version=version.name,
        created_at=now,
        quote=quote,
        settings=run.frozen(),
        environment={
            "ROIGATE_MODEL": state.name,
            "ROIGATE_VERSION": version.name,
            "ROIGATE_OUTPUT": version.artifact or "",
            "ROIGATE_PREVIOUS": serving.artifact or "",
            "ROIGATE_PREVIOUS_VERSION": serving.name,
        },
    )
    tx.jobs.add(job)
    return job
