"""What the team's own pipelines spent, by their versions records, beyond what the gate booked."""

from collections import defaultdict
from dataclasses import fields
from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Connection, select

from roigate.control.external_runs import RUN_KEY, unbooked_usd
from roigate.domain.jobs import Job
from roigate.domain.state import VersionEntry
from roigate.ledger.schema.control import jobs, models, versions

_EARLIER = timedelta(days=35)
"""How far back to look for the run that made a version."""
_DECODER = msgspec.json.Decoder(Job)


def pipeline_spend_usd(connection: Connection, since: datetime, until: datetime) -> dict[str, float]:
    """By model. Negative where runs cost less than they were booked at."""
    runs: dict[str, list[Job]] = defaultdict(list)
    recent = select(jobs.c.body).where(jobs.c.ended_at >= since - _EARLIER, jobs.c.body.contains(RUN_KEY))
    for run in map(_DECODER.decode, connection.scalars(recent)):
        runs[run.model].append(run)
    outside = select(versions.c.model, *(versions.c[field.name] for field in fields(VersionEntry))).where(
        # Naming the models lets the index on model and time be used.
        versions.c.model.in_(select(models.c.name)),
        versions.c.trained_at >= (since - _EARLIER if runs else since),
        versions.c.job_id.is_(None),
    )
    made: dict[str, list[VersionEntry]] = defaultdict(list)
    priced = outside if runs else outside.where(versions.c.cost_usd.is_not(None))
    for model, *row in connection.execute(priced.order_by(versions.c.trained_at, versions.c.name)):
        made[model].append(VersionEntry(*row))
    return {model: unbooked_usd(runs[model], made[model], since, until) for model in made}
