"""Importing cost exports: estimated against billed, and correcting the jobs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import fsum
from pathlib import Path

from roigate.domain import bills
from roigate.domain.bills import BillingPeriod, JobCharges, Statement
from roigate.domain.errors import InputError
from roigate.domain.jobs import Job
from roigate.domain.settings.file_format import FileFormat
from roigate.launchers.registry import BUILT_INS
from roigate.ledger.database import SqlLedger
from roigate.ledger.repositories.bills import Bills
from roigate.ledger.transaction import SqlTransaction

CLOUD_LAUNCHERS = [name for name, launcher in BUILT_INS.items() if launcher.on_aws_bill]


@dataclass(frozen=True, slots=True, kw_only=True)
class JobBill:
    job: str
    model: str
    kind: str
    created_at: datetime
    estimated_usd: float
    billed_usd: float | None
    """None where the bill has no charge for it."""
    unbilled_usd: float
    """The part of the estimate that stands beside the bill: traffic and an address that it does not show."""
    applied: bool
    """Whether the bill has replaced the estimate. It has not while charges may be missing."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reconciliation:
    periods: Sequence[BillingPeriod]
    jobs: Sequence[JobBill]
    estimated_usd: float
    billed_usd: float
    """With `estimated_usd`, over the jobs whose bill has been applied."""
    unbilled_usd: float
    unattributed_usd: float


def import_bills(
    ledger: SqlLedger, paths: Sequence[Path], format: FileFormat, now: datetime
) -> Reconciliation:
    """Each period in the files replaces what was imported for it before. All of it happens, or none."""
    from roigate.sources.focus_bills import read_focus

    parts: dict[tuple[str, datetime], list[Statement]] = defaultdict(list)
    seen: dict[str, Path] = {}
    for path in paths:
        statements = read_focus(path, format)
        if (content := repr(statements)) in seen:
            raise InputError(f"{path} holds the same charges as {seen[content]}: name only one of them")
        seen[content] = path
        for statement in statements:
            parts[statement.account, statement.start].append(statement)
    with ledger.write() as tx:
        stored, jobs, periods = Bills(tx.connection), tx.jobs.all(), []
        for key in sorted(parts):
            period, by_job = bills.match(parts[key], jobs, tx.metadata.get("controller_id"))
            stored.replace(period, by_job)
            periods.append(period)
        by_job, known = stored.by_job(), stored.periods()
        jobs = [_correct(tx, job, bills.with_bill(job, by_job.get(job.id), known, now)) for job in jobs]
    return _compare(periods, jobs, by_job)


def imported_bills(ledger: SqlLedger) -> Reconciliation:
    with ledger.read() as tx:
        stored = Bills(tx.connection)
        return _compare(stored.periods(), tx.jobs.all(), stored.by_job())


def _correct(tx: SqlTransaction, job: Job, billed: Job) -> Job:
    if billed == job:
        return job
    corrected = tx.jobs.update(billed)
    version = tx.versions.get(job.model, _version_paid_for(tx, job)) if job.kind == "train" else None
    if version and version.cost_usd is not None:
        cost_usd = max(version.cost_usd + corrected.cost_usd - job.cost_usd, 0.0)
        tx.versions.set(job.model, version.name, cost_usd=cost_usd)
    tx.models.touch(job.model)
    return corrected


def _version_paid_for(tx: SqlTransaction, job: Job) -> str:
    """A failed job is part of the cost of the next version that was made."""
    later = [job] if job.status == "succeeded" else tx.jobs.all(job.model, since=job.created_at)
    return next((each.version for each in later if (each.kind, each.status) == ("train", "succeeded")), "")


def _compare(
    periods: Sequence[BillingPeriod], jobs: Iterable[Job], by_job: dict[str, JobCharges]
) -> Reconciliation:
    listed = [
        JobBill(
            job=job.id,
            model=job.model,
            kind=job.kind,
            created_at=job.created_at,
            estimated_usd=job.estimated_usd,
            billed_usd=by_job[job.id].usd if job.id in by_job else None,
            unbilled_usd=_unbilled_usd(job),
            applied=job.billed_usd is not None,
        )
        for job in jobs
        if job.id in by_job or (job.quote.launcher in CLOUD_LAUNCHERS and job.outcome and job.cost_usd)
        if any(job.created_at < each.end and each.start <= (job.ended_at or each.start) for each in periods)
    ]
    return Reconciliation(
        periods=periods,
        jobs=listed,
        estimated_usd=fsum(each.estimated_usd for each in listed if each.applied),
        billed_usd=fsum(each.billed_usd or 0.0 for each in listed if each.applied),
        unbilled_usd=fsum(each.unbilled_usd for each in listed),
        unattributed_usd=fsum(period.unattributed_usd for period in periods),
    )


def _unbilled_usd(job: Job) -> float:
    if job.billed_usd is None:
        return 0.0
    return round(job.cost.compute_usd + job.cost.network_usd - job.billed_usd, 9) + 0.0
