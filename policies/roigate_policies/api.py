"""The policy interface: a snapshot goes in, a proposal comes out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from roigate_policies.history import Version, Window

HISTORY_WINDOWS = 128
"""The most windows that a snapshot holds, so that a decision's time does not grow with the history."""

RECENT_VERSIONS = 32
"""How many of the latest versions a snapshot holds, beside the serving one and those in its windows."""

MAX_SCORED = 32
"""The most versions that one proposal may ask to have scored."""

State = Mapping[str, Any]
"""What a policy remembers between decisions. It must survive a round trip through JSON."""


@dataclass(frozen=True, slots=True)
class Recipe:
    """One way to retrain a model. Its name is a label, and says nothing about what it returns."""

    name: str
    price_usd: float
    """Today's quote for one version made this way."""
    training_windows: int = 0
    """Whole windows that pass between asking for such a version and its being able to serve."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """All that a policy knows about one model. Spans of time are counted in windows."""

    model: str
    now: datetime
    window: int
    """The index of the window that `now` falls in."""
    window_length: timedelta
    loss_value: float
    """USD per unit of loss."""
    retrain_usd: float
    """Today's quote for one new version, by the default recipe."""
    serving: str
    versions: tuple[Version, ...]
    """Oldest first, never empty: the latest versions, the serving one, and all that `windows` name."""
    windows: tuple[Window, ...] = ()
    """The latest windows whose labels are due, oldest first. There may be gaps, and they may be old."""
    label_delay: int = 0
    """The newest window that can be known is `window - 1 - label_delay`."""
    training_windows: int = 0
    """Whole windows that pass between asking for a version and its being able to serve."""
    wait_windows: float = 1.0
    """Windows until the next chance to retrain: 1 in the daemon, the next slot for a gate."""
    training: bool = False
    """A new version is being trained now."""
    scoring_usd: float | None = None
    """The price of scoring one version on one window, or None where roigate cannot order scores."""
    can_switch: bool = False
    """Whether roigate can choose what serves. If not, each new version serves as soon as it is made."""
    schedule_windows: float | None = None
    """The usual gap of the team's own schedule, if there is one."""
    schedule_due: bool = False
    """A slot of that schedule has passed since the newest version was trained."""
    recipes: tuple[Recipe, ...] = ()
    """The ways to retrain, or none where there is only one.

    The first is the default, which `retrain_usd` and `training_windows` describe.
    """

    @property
    def newest(self) -> Version:
        return self.versions[-1]

    @property
    def age(self) -> int:
        """Windows since the newest version was trained."""
        return self.window - self.newest.trained_at

    @property
    def missing_windows(self) -> int:
        """How many of the latest windows should be known by now and are not, as in a label outage."""
        known = self.windows[-1].index if self.windows else self.versions[0].trained_at - 1
        return max(self.window - 1 - self.label_delay - known, 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    """What a policy would like to happen. Guards have the last word."""

    retrain: bool
    reason: str
    """One or two sentences for the operator."""
    recipe: str | None = None
    """The name of the recipe to retrain by, from `Snapshot.recipes`. None is the default recipe."""
    serve: str | None = None
    """A version to put in service now. None leaves things as they are. Advice only without `can_switch`."""
    challenger: bool = False
    """Keep the new version out of service until `serve` names it. Needs `can_switch`."""
    score: tuple[str, ...] = ()
    """Versions to score on each window whose labels arrive from now until the next proposal."""
    net_usd: float | None = None
    """Expected gain of retraining now, less its cost. It ranks models when the budget is tight."""
    net_range_usd: tuple[float, float] | None = None
    """A 90% interval for `net_usd`."""
    learning_usd: float = 0.0
    """What retraining now is worth for what it teaches. A tight budget counts it with `net_usd`."""
    staleness_usd: float | None = None
    """Dollars lost per window by not having a fresh version. It prices waiting for a cheaper worker."""
    next_retrain: int | None = None
    """The window in which the policy expects to ask for the next version."""
    on_schedule: bool = False
    """The evidence is too thin to judge, so this proposal follows the team's schedule."""
    state: State = field(default_factory=dict)
    """Handed back with the next snapshot."""


class Policy(BaseModel, ABC):
    """A retraining rule. Subclass it, set `name`, and declare its parameters as pydantic fields.

    `propose` is a function of its arguments alone: no clock, no I/O, no randomness. It may be called
    several times in one window or miss windows, and a guard may overrule it, so it learns what really
    happened from the snapshot, never from its own earlier proposals.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]

    @abstractmethod
    def propose(self, snapshot: Snapshot, state: State) -> Proposal:
        """Say whether to retrain now. `state` is empty on the first call."""
