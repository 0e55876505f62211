"""Telling which models have changed, in two queries however many there are."""

from collections import defaultdict
from collections.abc import Hashable
from datetime import datetime

from sqlalchemy import Connection, select

from roigate.ledger.schema.control import jobs, models


def change_marks(connection: Connection, now: datetime) -> dict[str, Hashable]:
    """For each model, a value that changes with its records, decisions, requests and running jobs."""
    running: dict[str, set[str]] = defaultdict(set)
    for model, job in connection.execute(select(jobs.c.model, jobs.c.id).where(jobs.c.ended_at.is_(None))):
        running[model].add(job)
    own = models.c
    query = select(
        own.name, own.revision, own.last_outcome, own.requested_at, own.pause_reason, own.paused_until > now
    )
    return {name: (*rest, frozenset(running.get(name, ()))) for name, *rest in connection.execute(query)}
