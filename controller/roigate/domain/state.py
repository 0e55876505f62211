"""What the ledger holds about a model, apart from its evidence, jobs and decisions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

UNTIL_RESUMED = datetime(9000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Pause:
    until: datetime
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelState:
    name: str
    created_at: datetime
    revision: int = 0
    """Rises with every event that could change a decision: evidence, a job's end, a request."""
    policy_state: Mapping[str, Any] = field(default_factory=dict)
    policy: str = ""
    """The policy that `policy_state` belongs to."""
    last_outcome: str = ""
    """A digest of the last decision, so that confirming it is not stored as another."""
    paused_until: datetime | None = None
    pause_reason: str = ""
    requested_at: datetime | None = None
    """When an operator asked for a retrain that has not started yet."""
    requested_recipe: str | None = None
    wanted: str | None = None
    """A version that is waiting for its promote job."""
    rolled_back_at: datetime | None = None
    """When an operator chose the serving version. No policy changes it until a new one is trained."""
    to_score: tuple[str, ...] = ()
    """The versions that the policy last asked to have scored."""
    staleness_usd_per_hour: float = 0.0
    """The policy's last estimate of what waiting for a new version loses."""

    def paused(self, now: datetime) -> bool:
        return self.paused_until is not None and now < self.paused_until


@dataclass(frozen=True, slots=True)
class VersionEntry:
    name: str
    trained_at: datetime
    """For a version that roigate did not make, the first sign of it."""
    first_served_at: datetime | None = None
    cost_usd: float | None = None
    artifact: str | None = None
    job_id: str | None = None
    withdrawn: bool = False
    """It was rolled back or rejected, so no policy may serve it again."""
    recipe: str | None = None
    rejection: str | None = None
    """Why it failed a check, or was refused its first promotion."""
    tried: bool = False
    """It has passed its trial on recent rows."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Deployment:
    version: str
    serving_from: datetime


@dataclass(frozen=True, slots=True)
class ScoringRow:
    """A served row that has its label."""

    id: str
    time: datetime
    answered: tuple[str, ...]
    """The versions that have a prediction for it already."""
    prediction: float | str
    """The one that served."""
    label: float | str
    weight: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """Something that needs a person. It is alerted once when it opens, and once when it closes."""

    id: int
    subject: str
    """A model's name, or the empty string for the fleet."""
    kind: str
    message: str
    opened_at: datetime
    closed_at: datetime | None = None
