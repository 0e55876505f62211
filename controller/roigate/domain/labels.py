"""The windows that can be judged now, and what became of the others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from roigate.domain.calendar import window_start
from roigate.domain.formatting import number, when
from roigate.domain.identifiers import is_placeholder
from roigate_policies import Window


@dataclass(frozen=True, slots=True, kw_only=True)
class LateLabels:
    """What is being done about windows that are due and still lack labels."""

    corrected: int = 0
    """The newest windows in use, whose loss is an estimate that allows for the labels still to come."""
    waiting: int = 0
    """Windows that have labels, and are not in use yet."""
    delay: int = 0
    """The windows that this wait adds to `label_delay`. Zero if labels are later than ever before."""
    unfair: int = 0
    """Older windows that are left out, since their labels are no fair sample of their rows."""
    note: str = ""
    """All this in words. Empty where every window is used as it is."""


@dataclass(frozen=True, slots=True)
class StrayDate:
    """Of the first rows that a real version served."""

    time: datetime
    first_real_window: int


@dataclass(frozen=True, slots=True, kw_only=True)
class LoggedNames:
    """The names in a model's logs that are no versions of their own, or were none yet."""

    strays: frozenset[str] = frozenset()
    """Those that only a few stray rows carry, and placeholders such as `None`."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Those that stand for a version which a job or a record names otherwise, each with that name."""
    early: Mapping[str, StrayDate] = field(default_factory=dict)
    """Real versions, whose first rows have a stray date."""

    def is_stray(self, window: Window) -> bool:
        """Whether it was served by a stray name, or by a version before its time."""
        early = self.early.get(window.served)
        return window.served in self.strays or (early is not None and window.index < early.first_real_window)

    @property
    def all(self) -> frozenset[str]:
        return self.strays.union(self.aliases)


@dataclass(frozen=True, slots=True)
class Outlier:
    """The row for whose sake a window is left out."""

    loss: float
    usual_loss: float
    """Of the worst row in a window nearby."""
    id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TrustedWindows:
    windows: Sequence[Window] = ()
    """Oldest first."""
    labels: LateLabels = LateLabels()
    newest: Window | None = None
    """The newest due window with real traffic, trusted or not. It tells what serves."""
    names: LoggedNames = field(default_factory=LoggedNames)
    outliers: Mapping[int, Outlier] = field(default_factory=dict)
    """By index, the windows that are left out because their loss is due to a few absurd labels."""


def describe_strays(names: Collection[str]) -> str:
    if blank := min(filter(is_placeholder, names), default=None):
        return (
            f"Rows whose version is {blank} name none, and are left out. Send their real version, or none "
            "at all beside `versions` records."
        )
    listed = ", ".join(sorted(names)[:5]) + " and more" * (len(names) > 5)
    return f"Too few rows to count as a version: {listed}. Send a `versions` record if it is one."


def describe_early(early: Mapping[str, StrayDate]) -> str:
    first = sorted((each.time, name) for name, each in early.items())
    listed = ", ".join(f"{name} on {time:%Y-%m-%d}" for time, name in first[:5])
    return (
        "A few rows are dated long before the rest of their version, and do not count towards its age: "
        f"{listed}{' and more' * (len(first) > 5)}. Send a `versions` record if it did serve then."
    )


def describe_aliases(aliases: Mapping[str, str]) -> str:
    logged, known = next(reversed(list(aliases.items())))
    return (
        f"The logs have other names for the versions, such as {logged} for {known}, so they are matched by "
        "their times. Use the same names in both."
    )


def describe_outliers(outliers: Mapping[int, Outlier], length: timedelta) -> str:
    latest = sorted(outliers)[-5:]
    row, listed = outliers[latest[-1]], ", ".join(when(window_start(index, length)) for index in latest)
    more = f" and {len(outliers) - len(latest):,} earlier" * (len(outliers) > len(latest))
    windows = f"windows of {listed} UTC{more} are" if len(outliers) > 1 else f"window of {listed} UTC is"
    return (
        f"The {windows} left out for an absurd label: {'a row' if row.id is None else f'the row {row.id}'} "
        f"has a loss of {number(row.loss)}, where a window's worst row usually has {number(row.usual_loss)}. "
        "Correct the label, and its window counts again."
    )
