"""Jobs, and the money that they have spent or reserved."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from roigate.domain.errors import SupersededError
from roigate.domain.jobs import Job, JobKind
from roigate.ledger.schema.control import jobs

_DECODER = msgspec.json.Decoder(Job)
_BODIES = select(jobs.c.body)
_RUNNING = _BODIES.where(jobs.c.ended_at.is_(None)).order_by(jobs.c.number)
_BUSY = select(jobs.c.model, jobs.c.kind).where(jobs.c.ended_at.is_(None))
_LATEST = (
    _BODIES.where(jobs.c.model == bindparam("model"), jobs.c.kind == bindparam("kind"))
    .order_by(jobs.c.number.desc())
    .limit(bindparam("limit"))
)
_UPDATE = update(jobs).where(jobs.c.id == bindparam("job"), jobs.c.revision == bindparam("seen"))


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, job: Job) -> None:
        fixed = {"id": job.id, "model": job.model, "kind": job.kind, "created_at": job.created_at}
        self._connection.execute(insert(jobs), fixed | _changing(job))

    def update(self, job: Job) -> Job:
        """Store the job, unless it has changed since it was read."""
        stored = replace(job, revision=job.revision + 1)
        parameters = {"job": job.id, "seen": job.revision, **_changing(stored)}
        if self._connection.execute(_UPDATE, parameters).rowcount != 1:
            raise SupersededError(f"another controller has changed job {job.id}")
        return stored

    def get(self, job_id: str) -> Job | None:
        return next(iter(self._decode(_BODIES.where(jobs.c.id == job_id))), None)

    def running(self) -> list[Job]:
        return self._decode(_RUNNING)

    def busy(self) -> set[tuple[str, JobKind]]:
        """The model and kind of each running job."""
        return {(model, kind) for model, kind in self._connection.execute(_BUSY)}

    def latest(self, model: str, kind: JobKind, limit: int) -> list[Job]:
        """Newest first."""
        return self._decode(_LATEST, model=model, kind=kind, limit=limit)

    def all(self, model: str | None = None, since: datetime | None = None) -> list[Job]:
        """Oldest first."""
        query = _BODIES.order_by(jobs.c.number)
        query = query if model is None else query.where(jobs.c.model == model)
        return self._decode(query if since is None else query.where(jobs.c.created_at >= since))

    def committed_usd(self, since: datetime) -> dict[str, float]:
        """By model: the cost of the jobs that have ended since then, and what running jobs have reserved."""
        totals: dict[str, float] = {}
        # Two queries, because each can use the index, and their disjunction cannot.
        for which in (jobs.c.ended_at >= since, jobs.c.ended_at.is_(None)):
            costs = select(jobs.c.model, jobs.c.cost_usd).where(which)
            for model, cost_usd in self._connection.execute(costs).all():
                totals[model] = totals.get(model, 0.0) + cost_usd
        return totals

    def spent_usd(self, since: datetime, until: datetime) -> float:
        query = select(func.sum(jobs.c.cost_usd)).where(jobs.c.ended_at >= since, jobs.c.ended_at < until)
        return float(self._connection.scalar(query) or 0.0)

    def drop_before(self, time: datetime) -> list[Job]:
        """Returns them. Their versions keep what they cost."""
        dropped = self._decode(select(jobs.c.body).where(jobs.c.ended_at < time))
        self._connection.execute(delete(jobs).where(jobs.c.ended_at < time))
        return dropped

    def _decode(self, query: Any, **parameters: object) -> list[Job]:
        return [_DECODER.decode(body) for body in self._connection.scalars(query, parameters)]


def _changing(job: Job) -> dict[str, Any]:
    body = msgspec.json.encode(job).decode()
    return {"ended_at": job.ended_at, "cost_usd": job.cost_usd, "revision": job.revision, "body": body}
