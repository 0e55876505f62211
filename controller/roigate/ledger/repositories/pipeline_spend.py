"""What the team's own pipelines spent, by their versions records, beyond what the gate booked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Connection, func, select

from roigate.control.external_runs import RUN_KEY, unbooked_usd, versions_of_runs
from roigate.domain.jobs import Job
from roigate.domain.state import VersionEntry
from roigate.ledger.evidence.logged_names import RECENT_NAMES, logged_names
from roigate.ledger.evidence.streams import stream_of
from roigate.ledger.schema.control import jobs, models, versions

_EARLIER = timedelta(days=35)
"""How far back to look for the run that made a version."""
_DECODER = msgspec.json.Decoder(Job)


class PipelineSpend(msgspec.Struct, frozen=True):
    """Of a month, for the versions from before `until`."""

    until: datetime
    by_model_usd: dict[str, float]


def recorded_spend(connection: Connection, since: datetime, until: datetime) -> PipelineSpend | None:
    """Up to the period's last version that has a recorded cost, if one has."""
    priced = select(func.max(versions.c.trained_at)).where(
        versions.c.model.in_(select(models.c.name)),
        versions.c.trained_at >= since,
        versions.c.trained_at < until,
        versions.c.job_id.is_(None),
        versions.c.cost_usd.is_not(None),
    )
    if (last := connection.scalar(priced)) is None:
        return None
    return PipelineSpend(last + timedelta.resolution, pipeline_spend_usd(connection, since, until))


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
    for model in made.keys() & runs.keys():
        if _has_spare_versions(runs[model], made[model]):
            left_out = _logged_names(connection, model, until)
            made[model] = [version for version in made[model] if version.name not in left_out]
    return {model: unbooked_usd(runs[model], made[model], since, until) for model in made}


def _has_spare_versions(runs: Sequence[Job], made: Sequence[VersionEntry]) -> bool:
    """Whether the runs have left more versions than one each. Only then are the logs' names looked into."""
    first, claimed = min(run.created_at for run in runs), set(versions_of_runs(runs, made).values())
    return any(version.trained_at >= first and version.name not in claimed for version in made)


def _logged_names(connection: Connection, model: str, now: datetime) -> frozenset[str]:
    if (stream := stream_of(connection, model)) is None:
        return frozenset()
    return logged_names(connection, model, timedelta(microseconds=stream.window_us), now, RECENT_NAMES).all
