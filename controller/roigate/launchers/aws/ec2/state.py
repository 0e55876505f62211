"""The state of an EC2 job in the ledger: the terms of its quote, and each attempt."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from roigate.domain.jobs import Job
from roigate.launchers.aws.ec2.result import WorkerResult
from roigate.launchers.failures import FailureStreak
from roigate_pricing import Attachments, Bill, Extras, Market, Pool, bill, charged_tiers, total_bill


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    region: str
    bucket: str
    allowance_usd: float
    """The most that all attempts together may cost."""
    fallback_usd: float
    """The part that spot attempts leave alone, so that the job can always finish on demand."""
    limit_seconds: float
    """What one attempt is reserved for."""
    deadline_seconds: float
    runs: tuple[tuple[str, float], ...]
    """The type and hours of the model's earlier runs, oldest first."""
    disk_gb: int
    transfer_usd: float

    @staticmethod
    def of(job: Job) -> "Terms":
        return msgspec.convert(job.quote.terms, Terms)

    def attachments(self, public_ipv4: bool) -> Attachments:
        # The job's traffic is priced already, so it goes in as one unit.
        tiers = charged_tiers(self.transfer_usd)
        return Attachments(disk_gb=self.disk_gb, public_ipv4=public_ipv4, transfer_gb=1, transfer_tiers=tiers)


@dataclass(frozen=True, slots=True, kw_only=True)
class LaunchAttempt:
    """One request for an instance, from before it is sent until the instance has gone."""

    number: int
    token: str
    request: Mapping[str, Any]
    """The exact arguments, kept for as long as they may have to be sent again."""
    pool: Pool
    usd_per_hour: float
    ceiling_usd_per_hour: float
    price_changes: tuple[tuple[float, float], ...] = ()
    extras: Extras
    public_ipv4: bool
    first_sent_at: datetime
    last_sent_at: datetime
    sends: int = 1
    refusal: str = ""
    """The answer to a repeat. It says nothing of the earlier sends, so the instance is still looked for."""
    instance_id: str | None = None
    volume_ids: tuple[str, ...] = ()
    interface_ids: tuple[str, ...] = ()
    """A public address is billed to these."""
    launched_at: datetime | None = None
    missing_since: datetime | None = None
    ended_at: datetime | None = None
    reclaimed: bool = False
    """AWS is known to have taken it back."""
    report: WorkerResult | None = None
    error: str = ""
    again: bool = False
    """It ended through no fault of the job, which may go on."""

    def seconds(self, now: datetime) -> float:
        return max(((self.ended_at or now) - (self.launched_at or self.first_sent_at)).total_seconds(), 0.0)

    def bill(self, terms: Terms, now: datetime) -> Bill:
        return bill(
            seconds=self.seconds(now),
            market=self.pool.market,
            usd_per_hour=self.usd_per_hour,
            interrupted=self.reclaimed,
            price_changes=self.price_changes,
            attachments=terms.attachments(self.public_ipv4),
            extras=self.extras,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    uploaded: bool = False
    """The job's files are in S3."""
    tokens: int = 0
    """How many have been used. None is used for two different requests."""
    current: LaunchAttempt | None = None
    ended: tuple[LaunchAttempt, ...] = ()
    refused: tuple[Pool, ...] = ()
    """Pools without capacity in this round of asking. A round that is cut short goes on from there."""
    barred: tuple[Market, ...] = ()
    """Markets that are over their quota."""
    quota: str = ""
    queued: bool = False
    """It waits for our own workers to free a quota."""
    last_queued_at: datetime | None = None
    waiting_since: datetime | None = None
    failing: FailureStreak | None = None
    warning: str | None = None

    @staticmethod
    def of(job: Job) -> "Progress":
        return msgspec.convert(job.progress, Progress)

    def queued_until(self, now: datetime) -> datetime | None:
        return now if self.queued else self.last_queued_at

    def bill(self, terms: Terms, now: datetime) -> Bill:
        return total_bill(attempt.bill(terms, now) for attempt in self.ended)

    @property
    def saved_seconds(self) -> float:
        """The work that checkpoints have kept."""
        return sum(min(a.report.saved_seconds, a.seconds(a.last_sent_at)) for a in self.ended if a.report)
