"""What `decide()` is given and what it returns. Both are stored, so that any decision can be replayed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from roigate.domain.approvals import Approval
from roigate.domain.jobs import Quote
from roigate.domain.serving import Futility, Regression
from roigate_policies import Proposal, Snapshot, State

Proposer = Callable[[Snapshot, State], Proposal]
"""A policy's `propose`, in this process or another."""

Guard = Literal[
    "pause",
    "no-loss-value",
    "policy-error",
    "training",
    "no-price",
    "back-off",
    "min-interval",
    "model-budget",
    "budget",
    "pace",
    "worker-limit",
    "max-age",
    "request",
    "rollback",
    "wasted-retrains",
    "approval",
    "ledger",
]
WAITING_FOR_FUNDS: tuple[Guard, ...] = ("model-budget", "budget", "pace", "worker-limit")


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionContext:
    """One model at one moment: the policy's view of it, and the facts that the guards need."""

    snapshot: Snapshot
    state: Mapping[str, Any] = field(default_factory=dict)
    quote: Quote | None
    """None when no price can be had, and `quote_error` says why."""
    quote_error: str = ""
    valued: bool = True
    """Whether the user has set `loss_value`. If not, the snapshot's is a placeholder that no policy sees."""
    trained_at: datetime
    """When the newest version's training began."""
    min_interval: timedelta | None = None
    max_age: timedelta | None = None
    monthly_usd: float | None = None
    paused: bool = False
    requested: bool = False
    failures: int = 0
    """Training jobs that have failed in a row."""
    failed_at: datetime | None = None
    withdrawn: tuple[str, ...] = ()
    sound_at: datetime | None = None
    """As `trained_at`, of the newest version that was not rejected, where that is an earlier one."""
    quotes: Mapping[str, Quote] = field(default_factory=dict)
    """By recipe, where there are several."""
    requested_recipe: str | None = None
    regression: Regression | None = None
    futility: Futility | None = None
    promoting: str | None = None
    """A version that is waiting to be promoted."""
    live: bool = False
    """This is no dry run."""
    needs_approval: bool = False
    approval: Approval | None = None
    """The last retrain that was put to an operator."""

    @property
    def aged_from(self) -> datetime:
        """When the age that `max_age` limits began."""
        return self.sound_at or self.trained_at

    def quote_for(self, recipe: str | None) -> Quote | None:
        return self.quotes.get(recipe or "", self.quote)

    @property
    def overdue(self) -> bool:
        return self.max_age is not None and self.snapshot.now - self.aged_from >= self.max_age


@dataclass(frozen=True, slots=True, kw_only=True)
class Funds:
    """The fleet's money and workers. Committed money is spent this month, or reserved for running jobs."""

    monthly_usd: float | None = None
    max_workers: int | None = None
    committed_usd: float = 0.0
    model_committed_usd: float = 0.0
    last_month_usd: float = 0.0
    workers: int = 0

    def after(self, quote: Quote) -> Self:
        """What is left once a job with this quote has been booked."""
        return replace(
            self,
            committed_usd=self.committed_usd + quote.worst_usd,
            model_committed_usd=self.model_committed_usd + quote.worst_usd,
            workers=self.workers + 1,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyResult:
    """What the policy said, or why it said nothing."""

    proposal: Proposal | None = None
    error: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    retrain: bool
    reason: str
    guard: Guard | None = None
    """What overruled the policy, or kept it from being asked."""
    blocked: bool = False
    """A retrain was wanted, and `guard` held it back."""
    until: datetime | None = None
    """When that guard lifts, if time alone lifts it."""
    serve: str | None = None
    """The version to put in service, if that is a change."""
    recipe: str | None = None
    """The one that the retrain is, or would be, made by. None where there is only one way."""
    challenger: bool = False
    score: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionInputs:
    """All that a decision rested on."""

    situation: DecisionContext
    """Its name is part of the stored format."""
    funds: Funds


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionEntry:
    """A decision as the ledger keeps it. Its `DecisionInputs` are stored beside it, and read on request."""

    id: int = 0
    model: str
    time: datetime
    window: int
    policy: str
    config_hash: str
    serving: str
    quote: Quote | None
    advice: PolicyResult
    decision: Decision
    job_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class GateResult:
    model: str
    slot: datetime
    next_slot: datetime
    train: bool
    reason: str
    advised: bool
    """What the policy and the guards said. It differs from `train` only where the gate is not binding."""
    binding: bool
    guard: Guard | None = None
    recipe: str | None = None
    """The one that the pipeline should train by, where the model has several."""
    job_id: str | None = None
    booked_usd: float | None = None
    repeated: bool = False
    """This slot had been answered before."""
    in_place_of: datetime | None = None
    """The slot that the call named, in UTC, if that had passed and the call got a slot of its own."""
