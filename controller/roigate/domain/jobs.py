"""Jobs, and what they are expected to cost and did cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import fsum
from typing import Any, Literal

from roigate_policies.money import dollars, usd

DRY_RUN = "rehearsal"
"""The launcher of a dry run, which starts nothing."""

LOG_TAIL_BYTES = 4_000
"""How much of the end of a job's output the ledger keeps."""

JobKind = Literal["train", "score", "promote"]
JobStatus = Literal["running", "succeeded", "failed", "rehearsed"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Cost:
    """Dollars by component (equation 4). RAM-hours used stand apart from dollars billed."""

    compute_usd: float = 0.0
    opportunity_usd: float = 0.0
    network_usd: float = 0.0
    labels_usd: float = 0.0
    extra_usd: float = 0.0
    ram_hours: float = 0.0

    @property
    def total_usd(self) -> float:
        return fsum(
            (self.compute_usd, self.opportunity_usd, self.network_usd, self.labels_usd, self.extra_usd)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Quote:
    """What a job should cost, what it can cost at worst, and where the prices came from."""

    launcher: str | None
    """Who would run it. None where the team's pipeline does."""
    expected: Cost
    worst_usd: float
    """Reserved before the job starts. A launcher never lets a job cost more."""
    seconds: float
    """The expected time until it is done."""
    source: str
    as_of: datetime | None
    placement: str = ""
    """Where it would run, for people."""
    terms: Mapping[str, Any] = field(default_factory=dict)
    """What the launcher needs to honour this quote later, such as its rates."""

    @property
    def usd(self) -> float:
        return self.expected.total_usd

    def describe(self) -> str:
        where = f" on {self.placement}" if self.placement else ""
        date = f", {self.as_of:%Y-%m-%d}" if self.as_of else ""
        return f"{dollars(self.usd)}{where}, and {usd(self.worst_usd)} at worst ({self.source}{date})"

    @property
    def launches(self) -> bool:
        """Whether acting on it makes roigate run anything."""
        return self.launcher not in (None, DRY_RUN)


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialResult:
    """The loss per row of a new version and of what served, on each of several groups of the same rows."""

    rows: int
    losses: tuple[float, ...]
    served_losses: tuple[float, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """How a job ended."""

    status: Literal["succeeded", "failed", "rehearsed"]
    cost: Cost = Cost()
    started: bool = True
    """False if the user's command never ran, so that its labels and extras were not spent."""
    error: str = ""
    seconds: float | None = None
    peak_gib: float | None = None
    artifact: str | None = None
    """Where the job's output folder is."""
    empty: bool = False
    """The job is known to have left nothing in that folder."""
    result: str = ""
    """What a train command wrote to `ROIGATE_RESULT`."""
    trial: TrialResult | None = None
    log: str = ""
    """The end of its output."""
    log_place: str = ""
    """Where the rest is, such as an S3 address. A local job's is in its folder."""
    market: str = ""
    """`local`, `spot`, `on-demand`, `sagemaker` or `external`."""
    resources: tuple[str, ...] = ()
    """The ids under which it appears on a bill."""
    address_usd: float = 0.0
    """The part of `cost.compute_usd` that is a public address, which a bill may not tie to the job."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One run of a user's command. It is in the ledger before anything is launched."""

    id: str
    model: str
    kind: JobKind
    version: str
    """The version that it makes, or puts in service. Empty for a score job that is not its trial."""
    created_at: datetime
    quote: Quote
    settings: Mapping[str, Any]
    """Its `JobSettings` as they were, so that a change of config cannot alter a running job."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """The `ROIGATE_*` variables of the command. The launcher adds `ROIGATE_OUTPUT`."""
    input_folder: str | None = None
    """A local folder of files that the command gets as `ROIGATE_INPUT`."""
    scored: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    """For a score job: the versions that it runs on each window."""
    recipe: str | None = None
    challenger: bool = False
    needs_promotion: bool = False
    """The model had a promote command at the launch, so this train command does not deploy."""
    staleness_usd_per_hour: float = 0.0
    """What each hour of waiting for this job loses."""
    progress: Mapping[str, Any] = field(default_factory=dict)
    """The launcher's own record of what it has done and is about to do."""
    revision: int = 0
    outcome: Outcome | None = None
    ended_at: datetime | None = None
    billed_usd: float | None = None
    """All that the cloud's bill charges for it."""
    billed_network_usd: float = 0.0
    """The part of that which is traffic or a public address."""

    @property
    def status(self) -> JobStatus:
        return self.outcome.status if self.outcome else "running"

    @property
    def is_trial(self) -> bool:
        return self.kind == "score" and bool(self.version)

    @property
    def scored_pairs(self) -> int:
        return sum(map(len, self.scored.values()))

    @property
    def estimated_usd(self) -> float:
        """The part of its cost that a cloud bills, as roigate worked it out."""
        return self.outcome.cost.compute_usd + self.outcome.cost.network_usd if self.outcome else 0.0

    @property
    def cost_usd(self) -> float:
        """What it counts for in a budget: its reservation while it runs, then its cost, then its bill."""
        return self.cost.total_usd if self.outcome else self.quote.worst_usd

    @property
    def cost(self) -> Cost:
        """What it cost once it ended. A bill replaces only the parts that it can cover."""
        if self.outcome is None:
            return Cost()
        cost, address_usd = self.outcome.cost, self.outcome.address_usd
        if self.billed_usd is None:
            return cost
        return replace(
            cost,
            compute_usd=self.billed_usd - self.billed_network_usd + address_usd,
            # Traffic through a NAT gateway is billed to the gateway, so a bill can only raise this part.
            network_usd=max(cost.network_usd, self.billed_network_usd - address_usd),
            # Where the machines had no estimate, `extra_usd` stood for them.
            extra_usd=cost.extra_usd if cost.compute_usd else max(cost.extra_usd - self.billed_usd, 0.0),
        )
