"""Matching a cloud bill to jobs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from math import fsum
from typing import NamedTuple

from roigate.domain.jobs import Job

LAG = timedelta(days=1)
"""While a period is open, its last day's charges may not all be there yet."""
MAX_UNATTRIBUTED = 50

_SAGEMAKER_JOB = re.compile(r":sagemaker:|-job/|^pipelines-")


@dataclass(frozen=True, slots=True, kw_only=True)
class Charge:
    """Usage of one resource, under one set of tags, summed over a billing period."""

    resource: str
    job: str
    controller: str
    model: str
    usd: float
    network: bool = False
    """It is for traffic or a public address."""


class JobCharges(NamedTuple):
    usd: float
    network_usd: float
    """The part of `usd` that is traffic or a public address."""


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
) -> tuple[BillingPeriod, dict[str, JobCharges]]:
    """`parts` are one period's. Returns its summary, and what it charges by job."""
    ids = {job.id: job for job in jobs}
    owners = {
        resource_id(name): job.id for job in ids.values() if job.outcome for name in job.outcome.resources
    }
    charges = [charge for part in parts for charge in part.charges]
    # Tags reach a bill only once they are activated, so a resource may have them on some rows alone.
    owners |= {resource_id(each.resource): each.job for each in charges if each.resource and each.job in ids}
    executions = {
        resource_id(name): job.id
        for job in ids.values()
        if job.outcome
        for name in job.outcome.resources
        if "/execution/" in name
    }
    matched, unattributed = defaultdict(list), []
    for charge in charges:
        job_id = charge.job if charge.job in ids else owners.get(resource_id(charge.resource))
        if job_id := job_id or _pipeline_job(charge.resource, executions):
            matched[job_id].append(charge)
        elif charge.controller == controller if charge.controller and controller else _is_tagged(charge):
            unattributed.append(charge)
    by_job = {
        job_id: JobCharges(fsum(each.usd for each in own), fsum(each.usd for each in own if each.network))
        for job_id, own in matched.items()
    }
    total_usd, matched_usd = fsum(part.total_usd for part in parts), fsum(c.usd for c in by_job.values())
    unattributed_usd = fsum(charge.usd for charge in unattributed)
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
        unattributed=sorted(unattributed, key=lambda charge: -charge.usd)[:MAX_UNATTRIBUTED],
    )
    return period, by_job


def with_bill(job: Job, charges: JobCharges | None, periods: Sequence[BillingPeriod], now: datetime) -> Job:
    """The job keeps its estimate while the bill may be partial and lower, which would free spent budget."""
    estimated = replace(job, billed_usd=None, billed_network_usd=0.0)
    if charges is None or charges.usd < 0 or job.ended_at is None:
        return estimated
    billed = replace(job, billed_usd=charges.usd, billed_network_usd=min(charges.network_usd, charges.usd))
    # An export by the month gives the month's end as every row's, even while the month runs.
    covered = all(
        any(period.complete_from <= time <= min(period.complete_until, now - LAG) for period in periods)
        for time in (job.created_at, job.ended_at)
    )
    # An address alone says nothing of what the machine cost.
    whole = covered and (charges.usd > charges.network_usd or not charges.network_usd)
    return billed if whole or billed.cost_usd >= estimated.cost_usd else estimated


def _pipeline_job(resource: str, executions: Mapping[str, str]) -> str | None:
    """A pipeline is billed through its steps' jobs, named such as `pipelines-<execution id>-<step>-...`."""
    words = resource_id(resource).split("-") if _SAGEMAKER_JOB.search(resource) else ()
    return next((executions[word] for word in words if word in executions), None)


def _is_tagged(charge: Charge) -> bool:
    return bool(charge.job or charge.model or charge.controller)
