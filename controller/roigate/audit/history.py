"""All that an audit reads about one model, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import fmean, median, pstdev
from typing import TypeVar

from roigate.domain.decisions import DecisionEntry, GateResult
from roigate.domain.jobs import Job, Quote
from roigate.domain.labels import LateLabels, LoggedNames, Outlier
from roigate.domain.settings.model import DEFAULT_RECIPE, ModelSettings
from roigate.domain.state import Deployment, Incident, VersionEntry
from roigate.evidence.sums import Part
from roigate_policies import Window

DAY, WEEK = timedelta(days=1), timedelta(days=7)
MONTH = timedelta(days=365.25 / 12)
RECENT_TRAFFIC = timedelta(weeks=13)
RECENT_RETRAINS = 12
RECENT_COSTS = 5
MIN_RETRAINS = 3
"""With fewer, a version that is better or worse by chance cannot be told from the effect of age."""
_IRREGULAR = 0.25

Made = TypeVar("Made", Job, VersionEntry)


@dataclass(frozen=True, slots=True, kw_only=True)
class History:
    model: str
    settings: ModelSettings
    now: datetime
    windows: Sequence[Window]
    parts: Mapping[int, Sequence[Part]] = field(default_factory=dict)
    """By index, windows as each version served them. One that is not here is one part."""
    versions: Sequence[VersionEntry]
    """Oldest first."""
    deployments: Sequence[Deployment] = ()
    """Of a version that none dates, only the first sign is known."""
    jobs: Sequence[Job] = ()
    """Oldest first."""
    quote: Quote | None = None
    """Today's price of a retrain."""
    last_decision: DecisionEntry | None = None
    incidents: Sequence[Incident] = ()
    unmatched_labels: int = 0
    late_labels: LateLabels = field(default_factory=LateLabels)
    coverage: float | None = None
    """The share of the due windows' rows that has a label, counting windows that are not in `windows`."""
    names: LoggedNames = field(default_factory=LoggedNames)
    """They are left out of `versions`."""
    outliers: Mapping[int, Outlier] = field(default_factory=dict)
    """Windows that are left out of `windows`, by index."""
    gate_answers: Sequence[GateResult] = ()
    in_charge_since: datetime | None = None
    """When roigate first launched or gated its retrains, outside a dry run."""
    withheld: str = ""
    """Why the stored evidence cannot be used now, in which case `windows` is empty."""

    @property
    def default_recipe(self) -> str:
        """That of the `train` table. What names no recipe was made by it."""
        return next(iter(self.settings.all_recipes), DEFAULT_RECIPE)

    def by_default_recipe(self, made: Sequence[Made]) -> list[Made]:
        """All of them, where the config has only one way to retrain."""
        default = (None, self.default_recipe)
        return [each for each in made if each.recipe in default or not self.settings.recipes]

    @property
    def first_sign(self) -> datetime | None:
        """The earliest time at which the model is known to have existed."""
        times = [version.trained_at for version in self.versions[:1]]
        return min([*times, *filter(None, [self.in_charge_since])], default=None)

    @property
    def dated(self) -> list[VersionEntry]:
        """Without those that were already there when the logs began, whose age nobody knows."""
        if not self.versions:
            return []
        start = self.versions[0].trained_at + self.settings.window
        deployed = {deployment.version for deployment in self.deployments}
        return [v for v in self.versions if v.name in deployed or v.job_id or v.trained_at >= start]

    @property
    def retrain_gaps(self) -> list[float]:
        """Windows between one new version and the next, oldest first."""
        times = [version.trained_at for version in self.dated if version.first_served_at]
        return [(b - a) / self.settings.window for a, b in pairwise(times) if b > a]

    @property
    def irregular(self) -> bool:
        """Whether retrains keep no timetable, so that something may have set them off."""
        gaps = self.retrain_gaps
        return len(gaps) > 1 and pstdev(gaps) > _IRREGULAR * fmean(gaps)

    @property
    def cadence(self) -> float | None:
        """The recent mean of `retrain_gaps`."""
        gaps = self.retrain_gaps[-RECENT_RETRAINS:]
        return fmean(gaps) if gaps else None

    @property
    def rows_per_window(self) -> float:
        """Recent traffic. A time of the week that never has any is quiet. Other gaps are missing logs."""
        length = self.settings.window
        since = self.windows[-1].index - max(RECENT_TRAFFIC // length, 8)
        recent = [window for window in self.windows if window.index > since]
        rows = fmean(window.rows for window in recent)
        if len(recent) < 2:
            return rows
        # Losses summed by the week, say, fill one daily window in seven.
        step = median(b.index - a.index for a, b in pairwise(recent))
        week = WEEK // length
        if step > 1 or week < 2 or WEEK % length or recent[-1].index - recent[0].index < 2 * week:
            return rows / step
        return rows * len({window.index % week for window in recent}) / week
