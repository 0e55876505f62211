"""Matching a cloud bill to jobs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import fsum

from roigate.domain.jobs import Job

LAG = timedelta(days=1)
"""While a period is open, its last day's charges may not all be there yet."""
LISTED_STRAYS = 50


@dataclass(frozen=True, slots=True, kw_only=True)
class Charge:
    """Usage of one resource, under one set of tags, summed over a billing period."""

    resource: str
    job: str
    controller: str
    model: str
    usd: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Statement:
    """One account's billing period, or the part of it that one file holds."""

    account: str
    start: datetime
    end: datetime
    charged_from: datetime
    charged_until: datetime
    total_usd: float
    charges: Sequence[Charge]


@dataclass(frozen=True, slots=True, kw_only=True)
class BillingPeriod:
    account: str
    start: datetime
    end: datetime
    complete_from: datetime
    complete_until: datetime
    """A job that ran outside these two may have charges that the export lacks."""
    total_usd: float
    """The whole bill, whoever caused it."""
    matched_usd: float
    unattributed_usd: float
    """Usage that carries this controller's tags, and belongs to no job in the ledger."""
    other_usd: float
    """Everything else on the bill."""
    unattributed: Sequence[Charge] = field(default_factory=tuple)
    """The largest parts of `unattributed_usd`."""


def resource_id(name: str) -> str:
    """A bill may give an ARN where a job has the bare id, and in another case."""
    return name.rpartition("/")[2].lower()


def match(
    parts: Sequence[Statement], jobs: Iterable[Job], controller: str | None
) -> tuple[BillingPeriod, dict[str, float]]:
    """`parts` are one period's. Returns its summary, and what it charges by job."""
    ids = {job.id: job for job in jobs}
    owners = {
        resource_id(name): job.id for job in ids.values() if job.outcome for name in job.outcome.resources
    }
    charges = [charge for part in parts for charge in part.charges]
    # Tags reach a bill only once they are activated, so a resource may have them on some rows alone.
    owners |= {resource_id(each.resource): each.job for each in charges if each.resource and each.job in ids}
    by_job, strays = defaultdict(list), []
    for charge in charges:
        if job_id := charge.job if charge.job in ids else owners.get(resource_id(charge.resource)):
            by_job[job_id].append(charge.usd)
        elif charge.controller == controller if charge.controller and controller else _is_tagged(charge):
            strays.append(charge)
    by_job_usd = {job_id: fsum(amounts) for job_id, amounts in by_job.items()}
    total_usd, matched_usd = fsum(part.total_usd for part in parts), fsum(by_job_usd.values())
    unattributed_usd = fsum(charge.usd for charge in strays)
    first, until = parts[0], max(part.charged_until for part in parts)
    period = BillingPeriod(
        account=first.account,
        start=first.start,
        end=first.end,
        complete_from=max(min(part.charged_from for part in parts), first.start),
        complete_until=first.end if until >= first.end else until - LAG,
        total_usd=total_usd,
        matched_usd=matched_usd,
        unattributed_usd=unattributed_usd,
        other_usd=round(total_usd - matched_usd - unattributed_usd, 9),
        unattributed=sorted(strays, key=lambda charge: -charge.usd)[:LISTED_STRAYS],
    )
    return period, by_job_usd


def billed_usd(
    job: Job, by_job_usd: Mapping[str, float], periods: Sequence[BillingPeriod], now: datetime
) -> float | None:
    """None while the bill may be partial and below the estimate, which would free budget that is spent."""
    usd = by_job_usd.get(job.id)
    if usd is None or usd < 0 or job.ended_at is None:
        return None
    # An export by the month gives the month's end as every row's, even while the month runs.
    covered = all(
        any(period.complete_from <= time <= min(period.complete_until, now - LAG) for period in periods)
        for time in (job.created_at, job.ended_at)
    )
    return usd if covered or usd >= job.estimated_usd else None


def _is_tagged(charge: Charge) -> bool:
    return bool(charge.job or charge.model or charge.controller)
