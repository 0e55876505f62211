"""What the ledger keeps of a job on Kubernetes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import msgspec

from roigate.domain.jobs import Job
from roigate.launchers.failures import FailureStreak


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterAddress:
    """Kept from the launch, since the kubeconfig's current context may change while the job runs."""

    context: str
    server: str
    namespace: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PodAttempt:
    uid: str
    """Of the one Job that may run. It is saved before that Job is resumed."""
    idle_at: datetime
    """The last time at which it was known to hold no node."""
    resumed_at: datetime | None = None
    """When it was first known to have been resumed."""
    scheduled_at: datetime | None = None
    """By the cluster's clock, unlike the others."""
    began: bool = False
    stopping: "EndedAttempt | None" = None
    """How it ends once its Job, which roigate is about to delete, is gone."""

    @property
    def waited_seconds(self) -> float:
        """How long its pod is known to have had no node."""
        return max((self.idle_at - self.resumed_at).total_seconds(), 0.0) if self.resumed_at else 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class EndedAttempt:
    seconds: float
    """For which it held its requests."""
    began: bool
    """The command ran, or may have."""
    error: str = ""
    evicted: bool = False
    result: str = ""
    log: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class PodProgress:
    address: ClusterAddress | None = None
    folder: str | None = None
    ended: tuple[EndedAttempt, ...] = ()
    current: PodAttempt | None = None
    failing: FailureStreak | None = None
    warning: str | None = None

    @classmethod
    def of(cls, job: Job) -> Self:
        return msgspec.convert(job.progress, cls)

    @property
    def number(self) -> int:
        """Of the attempt that is running or is next."""
        return len(self.ended) + 1
