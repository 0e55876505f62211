"""What the checks on versions have found."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from roigate.domain.formatting import counted


@dataclass(frozen=True, slots=True, kw_only=True)
class Regression:
    """A version that has served is clearly worse than the one that it replaced."""

    version: str
    previous: str
    loss_per_row: float
    previous_loss_per_row: float
    windows: int
    paired: bool
    """Both were measured on the same rows. If not, `previous` was measured before the change."""
    action: Literal["alert", "reject", "roll back"] = "alert"

    def describe(self) -> str:
        where = "on the same rows" if self.paired else "before it"
        return (
            f"Version {self.version} is clearly worse than {self.previous}: its loss is "
            f"{self.loss_per_row:.3g} a row over {counted(self.windows, 'window')}, and that of "
            f"{self.previous} was {self.previous_loss_per_row:.3g} {where}."
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Futility:
    """The latest retrains brought nothing, so the next must wait."""

    why: str
    until: datetime
    stopped: bool
    """There were so many that a person should look. If not, this is a short wait after one."""
    harmless: bool
    """Their versions were sound and only no better, so a retrain that `max_age` asks for goes ahead."""
