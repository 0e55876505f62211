"""Surviving a clock that is set far ahead or back, and then put right.

A leap of the clock is doubted until ticks have run on a few more dates. Meanwhile budgets and expiry go by
the last trusted time. If the clock comes back, what was done in the future is dated afresh.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import delete, select, update

from roigate.domain.state import Deployment
from roigate.ledger.database import SqlLedger
from roigate.ledger.schema.control import decisions, deployments, incidents, jobs, models
from roigate.ledger.schema.gate_and_bills import gate_answers
from roigate.ledger.transaction import SqlTransaction

MAX_STEP = timedelta(days=8)
"""A weekly tick is no leap."""
MAX_GAP = timedelta(days=35)
SLACK = timedelta(days=1)
DOUBTED_DATES = 3


def keep_time(ledger: SqlLedger, now: datetime) -> None:
    """Call it before each tick. It does nothing until the date changes."""
    today = now.date().isoformat()
    with ledger.read() as tx:
        if tx.metadata.get("clock_date") == today:
            return
    with ledger.write() as tx:
        trusted, seen, left = (
            datetime.fromisoformat(tx.metadata.get(name) or now.isoformat())
            for name in ("trusted_time", "clock_seen", "clock_left")
        )
        doubts = int(tx.metadata.get("clock_doubts") or 0)
        # Back from a leap ahead: from one still in doubt, or from one that lasted and was believed.
        origin = trusted if doubts else left if tx.metadata.get("clock_left") else seen
        if back := origin - SLACK <= now < min(seen - SLACK, origin + MAX_GAP):
            _date_afresh(tx, now + SLACK, now)
        # Only dates that follow on from each other confirm a leap.
        confirmations = doubts if -SLACK <= now - seen <= MAX_GAP else 0
        steady = -SLACK <= now - trusted <= MAX_STEP
        # Still trusting the time that it came back from would book new jobs in the future.
        believed = steady or confirmations >= DOUBTED_DATES or (back and now < trusted)
        if believed and not steady and now > trusted:
            tx.metadata.set("clock_left", trusted.isoformat())
        tx.metadata.set("clock_date", today)
        tx.metadata.set("clock_seen", now.isoformat())
        tx.metadata.set("clock_doubts", "0" if believed else str(confirmations + 1))
        tx.metadata.set("trusted_time", (now if believed else trusted).isoformat())


def _date_afresh(tx: SqlTransaction, limit: datetime, now: datetime) -> None:
    execute = tx.connection.execute
    late = (
        select(jobs.c.id)
        .where((jobs.c.created_at > limit) | (jobs.c.ended_at > limit))
        .order_by(jobs.c.number)
    )
    found = [job for job in map(tx.jobs.get, execute(late).scalars().all()) if job is not None]
    for position, job in enumerate(found):
        # A microsecond apart, which keeps their order.
        moment = now - timedelta(microseconds=len(found) - position)
        created_at = min(job.created_at, moment)
        tx.jobs.update(replace(job, created_at=created_at, ended_at=job.ended_at and moment))
        execute(update(jobs).where(jobs.c.id == job.id).values(created_at=created_at))
        if job.kind == "train":
            tx.versions.set(job.model, job.version, trained_at=created_at)
        made = (deployments.c.model == job.model, deployments.c.serving_from == job.ended_at)
        if execute(delete(deployments).where(*made, deployments.c.version == job.version)).rowcount:
            tx.versions.deploy(job.model, Deployment(version=job.version, serving_from=moment))
        tx.models.touch(job.model)
    # Or the gate would repeat them when those slots really come.
    execute(delete(gate_answers).where(gate_answers.c.time > limit))
    incident_times = (incidents.c.opened_at, incidents.c.closed_at)
    model_times = (models.c.created_at, models.c.requested_at, models.c.rolled_back_at)
    for column in (*model_times, decisions.c.time, *incident_times):
        execute(update(column.table).where(column > limit).values({column: now}))
