"""The rules by which one model's records become evidence, and what became of a delivery."""

import hashlib
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from functools import cached_property

from roigate.domain.calendar import ORIGIN
from roigate.evidence.losses import Loss
from roigate.evidence.values import Value

MICROSECOND = timedelta(microseconds=1)
DAY_US = 86_400_000_000


def micros(time: datetime) -> int:
    """Microseconds since window 0 began, so that one division gives a window or a day."""
    return (time - ORIGIN) // MICROSECOND


@dataclass(frozen=True)
class EvidenceRules:
    """How one model's records become evidence."""

    loss: Loss
    window: timedelta
    sample_rate: float = 1.0
    retention: timedelta = timedelta(days=180)
    default_label: Value | None = None
    label_delay: timedelta = timedelta(0)
    in_tables: bool = False
    """Served rows and labels stay in the model's tables, and only a read of those makes sums."""

    @cached_property
    def window_us(self) -> int:
        return self.window // MICROSECOND

    @cached_property
    def definition_hash(self) -> str:
        """Sums under one definition mean nothing under another."""
        default = "" if self.default_label is None else f" {self.default_label!r}"
        return hashlib.sha256(f"{self.window_us} {self.loss.definition}{default}".encode()).hexdigest()[:16]


@dataclass(slots=True)
class Receipt:
    """What became of the records that were sent."""

    received: int = 0
    stored: int = 0
    """Records that were new, or corrected an earlier one."""
    unchanged: int = 0
    """Repeats, and records outdated by one with a greater time."""
    expired: int = 0
    """Predictions for days whose raw rows have expired. They cannot be told from repeats."""
    replaced: int = 0
    """Those of the stored records that corrected an earlier one."""
    unknown: int = 0
    """Labels that only say that the truth is not known."""

    def add(self, other: "Receipt") -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def counts(self) -> dict[str, int]:
        """As replies show it: the two rare counts only where there are any."""
        return {name: n for name, n in asdict(self).items() if n or name not in ("replaced", "unknown")}
