"""Jobs, and the money that they have spent or reserved."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from math import fsum
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from roigate.domain.calendar import month_bounds
from roigate.domain.errors import SupersededError
from roigate.domain.jobs import DRY_RUN, Job, JobKind
from roigate.ledger.repositories.metadata import Metadata
from roigate.ledger.repositories.pipeline_spend import PipelineSpend, pipeline_spend_usd, recorded_spend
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
_CARRIED, _DROPPED = "carried_spend", "jobs_dropped_before"


class _Carried(msgspec.Struct):
    """Spent by jobs that a lost ledger held, and this one does not."""

    month: datetime
    by_model_usd: dict[str, float]
    recorded: PipelineSpend | None = None
    """What the versions records here held then. More that come for that time are among the lost."""


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._facts = connection, Metadata(connection)
        self.renamed = False
        self.written: list[Job] = []
        """Those that this transaction has added or changed, dry runs aside."""

    def add(self, job: Job) -> None:
        fixed = {"id": job.id, "model": job.model, "kind": job.kind, "created_at": job.created_at}
        self._connection.execute(insert(jobs), fixed | _changing(job))
        self._note(job)

    def update(self, job: Job) -> Job:
        """Store the job, unless it has changed since it was read."""
        stored = replace(job, revision=job.revision + 1)
        parameters = {"job": job.id, "seen": job.revision, **_changing(stored)}
        if self._connection.execute(_UPDATE, parameters).rowcount != 1:
            raise SupersededError(f"another controller has changed job {job.id}")
        self._note(stored)
        return stored

    def get(self, job_id: str) -> Job | None:
        return next(iter(self._decode(_BODIES.where(jobs.c.id == job_id))), None)

    def running(self) -> list[Job]:
        return self._decode(_RUNNING)

    def ended_since(self, time: datetime) -> list[Job]:
        return self._decode(_BODIES.where(jobs.c.ended_at >= time))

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
        """By model, for the month that begins then: what jobs and the team's own pipelines have cost."""
        totals = self.booked_usd(since)
        for model, usd in pipeline_spend_usd(self._connection, since, month_bounds(since)[1]).items():
            totals[model] = totals.get(model, 0.0) + usd
        return totals

    def booked_usd(self, since: datetime, only: str | None = None) -> dict[str, float]:
        """By model: the cost of the jobs that have ended since then, and what running jobs have reserved."""
        totals = {name: usd for name, usd in self._carried_usd(since).items() if only in (None, name)}
        # Two queries, because each can use the index, and their disjunction cannot.
        for which in (jobs.c.ended_at >= since, jobs.c.ended_at.is_(None)):
            costs = select(jobs.c.model, jobs.c.cost_usd).where(which)
            costs = costs if only is None else costs.where(jobs.c.model == only)
            for model, cost_usd in self._connection.execute(costs).all():
                totals[model] = totals.get(model, 0.0) + cost_usd
        return totals

    def spent_usd(self, since: datetime, until: datetime) -> float:
        query = select(func.sum(jobs.c.cost_usd)).where(jobs.c.ended_at >= since, jobs.c.ended_at < until)
        pipelines_usd = pipeline_spend_usd(self._connection, since, until).values()
        return fsum([self._connection.scalar(query) or 0.0, *pipelines_usd])

    def last_booking_time(self) -> datetime | None:
        """The latest time at which anything counts in a budget."""
        ended = self._connection.scalar(select(func.max(jobs.c.ended_at)))
        begun = self._connection.scalar(select(func.max(jobs.c.created_at)).where(jobs.c.ended_at.is_(None)))
        carried = self._carried()
        return max(filter(None, (ended, begun, carried.month if carried else None)), default=None)

    def last_paid(self) -> Job | None:
        paid = _BODIES.where(jobs.c.cost_usd > 0).order_by(jobs.c.number.desc()).limit(100)
        return next((job for job in self._decode(paid) if job.quote.launcher != DRY_RUN), None)

    def pipeline_spend(self, month: datetime) -> PipelineSpend | None:
        return recorded_spend(self._connection, *month_bounds(month))

    def carry_over(
        self, month: datetime, by_model_usd: Mapping[str, float], recorded_until: datetime | None
    ) -> None:
        """Count in that month's budgets what nothing here accounts for.

        `recorded_until` is the end of the lost versions records, which may yet be sent again.
        """
        totals = self._carried_usd(month)
        for model, usd in by_model_usd.items():
            totals[model] = totals.get(model, 0.0) + usd
        recorded = None
        if recorded_until:
            recorded = PipelineSpend(
                recorded_until, pipeline_spend_usd(self._connection, month, recorded_until)
            )
        if any(by_model_usd.values()):
            self._facts.set(_CARRIED, msgspec.json.encode(_Carried(month, totals, recorded)).decode())

    def note_rename(self, old: str, new: str) -> None:
        self.renamed = True
        if carried := self._carried():
            for sums in (carried.by_model_usd, carried.recorded.by_model_usd if carried.recorded else {}):
                if old in sums:
                    sums[new] = sums.get(new, 0.0) + sums.pop(old)
            self._facts.set(_CARRIED, msgspec.json.encode(carried).decode())

    def may_have_expired(self, created_at: datetime) -> bool:
        """Whether retention may have dropped a job of that age."""
        dropped = self._facts.get(_DROPPED)
        return dropped is not None and created_at < datetime.fromisoformat(dropped)

    def drop_before(self, time: datetime) -> list[Job]:
        """Returns them. Their versions keep what they cost."""
        dropped = self._decode(select(jobs.c.body).where(jobs.c.ended_at < time))
        self._connection.execute(delete(jobs).where(jobs.c.ended_at < time))
        if dropped and not self.may_have_expired(time):
            self._facts.set(_DROPPED, time.isoformat())
        return dropped

    def _note(self, job: Job) -> None:
        if job.quote.launcher != DRY_RUN:
            self.written.append(job)

    def _carried(self) -> _Carried | None:
        text = self._facts.get(_CARRIED)
        return None if text is None else msgspec.json.decode(text, type=_Carried)

    def _carried_usd(self, since: datetime) -> dict[str, float]:
        if (carried := self._carried()) is None or carried.month < since:
            return {}
        totals = carried.by_model_usd
        if then := carried.recorded:
            for model, usd in pipeline_spend_usd(self._connection, carried.month, then.until).items():
                sent_again_usd = max(usd - then.by_model_usd.get(model, 0.0), 0.0)
                totals[model] = max(totals.get(model, 0.0) - sent_again_usd, 0.0)
        return totals

    def _decode(self, query: Any, **parameters: object) -> list[Job]:
        return [_DECODER.decode(body) for body in self._connection.scalars(query, parameters)]


def _changing(job: Job) -> dict[str, Any]:
    body = msgspec.json.encode(job).decode()
    return {"ended_at": job.ended_at, "cost_usd": job.cost_usd, "revision": job.revision, "body": body}
