"""What an audit finds. A figure that cannot be known is None, and every range is a 90% interval."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from roigate.audit.savings.results import ModelSavings

Verdict = Literal["keep", "slow-down", "speed-up", "cannot-tell"]
Basis = Literal["measured", "estimated"]
Method = Literal["paired", "anchored", "sawtooth", "locked-sawtooth"]
FindingKind = Literal[
    "slow-down", "speed-up", "cannot-tell", "labels", "blocked", "failed", "orphaned", "mismatch"
]
IntervalSource = Literal["roigate", "schedule", "history"]
Range = tuple[float, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class StalenessPoint:
    age_days: float
    loss_per_day: float
    """How much more loss a day brings at this age than with a fresh version, at recent traffic."""
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Staleness:
    method: Method
    """`paired` compares versions on the same rows. The others read the served version's loss over time."""
    retrains: int
    """How many retrains the estimate rests on."""
    oldest_days: float
    """The greatest age in the evidence. Past it the curve is extrapolated."""
    points: tuple[StalenessPoint, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class CostPoint:
    """USD a month when retraining at this interval."""

    interval_days: float
    retraining_usd: float
    staleness_usd: float
    total_usd: float
    low_usd: float
    high_usd: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Saving:
    """USD a month from moving to the best interval. All of it is estimated."""

    net_usd: float
    net_range_usd: Range
    cash_usd: float
    """Retrains not paid for. Negative when speeding up."""
    loss_avoided_usd: float
    """Modelled, at `loss_value`. Negative when slowing down."""


@dataclass(frozen=True, slots=True, kw_only=True)
class EpisodeReturn:
    version: str
    recipe: str | None
    previous: str
    start: datetime
    """When the version first served."""
    rows: float
    gain: float | None
    """Equation 1, in units of loss. None unless the previous version was scored on the same rows."""
    gain_usd: float | None
    gain_basis: Basis | None
    """Measured only if every row of the episode has a label and both versions' losses."""
    cost_usd: float | None
    cost_basis: Basis | None
    evaluation_usd: float
    """Equation 10: the score jobs that roigate ran during the episode."""
    roi: float | None
    roi_trend: float | None
    """A robust straight line through ROI_T, at this episode."""

    @property
    def estimated(self) -> bool:
        return "estimated" in (self.gain_basis, self.cost_basis)


@dataclass(frozen=True, slots=True, kw_only=True)
class RecipeReturn:
    recipe: str
    since: datetime | None
    retrains: int
    """All that were paid for, also those that failed."""
    served: int
    counted: int
    """Those that served and whose gain is known. The others that served are in `spent_usd` alone."""
    spent_usd: float
    gain_usd: float | None
    net_usd: float | None
    pooled_roi: float | None
    estimated: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Returns:
    episodes: tuple[EpisodeReturn, ...]
    recipes: tuple[RecipeReturn, ...]
    mean_roi: float | None
    pooled_roi: float | None
    baseline_roi: float | None
    baseline_basis: Basis | None
    net_usd: float | None
    unserved_usd: float
    """Paid for retrains that failed or never served. All but `mean_roi` count it as a cost."""
    break_even_loss_value: float | None
    """The `loss_value` at which the measured gains would just have paid for their retrains."""

    @property
    def counted(self) -> list[EpisodeReturn]:
        """Those whose gain and cost are both known. Only they are in the sums."""
        return [each for each in self.episodes if each.gain_usd is not None and each.cost_usd is not None]

    @property
    def estimated(self) -> bool:
        return any(each.estimated for each in self.counted)


@dataclass(frozen=True, slots=True, kw_only=True)
class Spend:
    """Every job that the ledger keeps, and every version that was made outside roigate."""

    since: datetime | None
    total_usd: float
    by_component: Mapping[str, float]
    """compute, opportunity, network, labels, extra, and `pipeline` for a version's undivided cost."""
    by_market: Mapping[str, float]
    adaptation_usd: float
    """The total, less scoring and the making of the first version."""
    scoring_usd: float
    measured_usd: float
    """From bills and from `cost_usd` in versions records."""
    estimated_usd: float
    """From price lists and from the config."""
    unpriced_versions: int
    """Versions whose cost nothing tells. They are in none of the sums."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelHealth:
    windows: int
    first: datetime | None
    until: datetime | None
    """The end of the last window with labels."""
    coverage: float | None
    """The share of the due windows' traffic that has a label, counting windows with none."""
    empty_windows: int
    """Between `first` and `until`, with no labelled row."""
    compared_windows: int
    """With more than the served version's loss."""
    unmatched_labels: int


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditFinding:
    kind: FindingKind
    message: str
    brief: str = ""
    """The problem in a few words, for the model's row. Empty for advice."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelAudit:
    model: str
    savings: ModelSavings
    """What roigate has saved so far. `saving` is what a change of interval would save."""
    verdict: Verdict
    summary: str
    """The verdict in a sentence or two, with its figures."""
    best_interval_days: float | None
    best_interval_range_days: Range | None
    current_interval_days: float | None
    current_interval_from: IntervalSource | None
    saving: Saving | None
    retrain_usd: float | None
    retrain_basis: Basis | None
    retraining_usd_per_month: float | None
    """At the current interval."""
    loss_value: float | None
    loss_value_range: tuple[float | None, float | None] | None
    """The values over which the verdict holds. An end is None where there is none."""
    break_even_loss_value: float | None
    """Below it, a retrain at the current interval costs more than it gains."""
    balanced_loss_value: float | None
    """The value at which the current interval is the best one."""
    staleness: Staleness | None
    costs: tuple[CostPoint, ...]
    returns: Returns
    spend: Spend
    labels: LabelHealth
    findings: tuple[AuditFinding, ...]
    notes: tuple[str, ...]
    """What the figures assume, what cannot be known, and how to get it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Verification:
    """Recorded decisions, made again from their stored inputs."""

    replayed: int
    skipped: int
    """Those on which the policy had failed, since a timeout or a crash need not happen twice."""
    differing: int
    differences: tuple[AuditFinding, ...]
    """The first few of each model."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Audit:
    time: datetime
    models: tuple[ModelAudit, ...]
    findings: tuple[AuditFinding, ...]
    """Those that concern no one model."""
    verify: Verification | None = None
