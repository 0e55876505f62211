"""What is known about a model: its versions, and their losses window by window."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Version:
    """One trained artifact of a model. Times are window indexes."""

    name: str
    trained_at: int
    """The window in which its training began. Its age counts from here."""
    first_served: int | None = None
    """None for a challenger that has not served yet."""
    cost_usd: float | None = None
    """What making it cost (equation 4), or None where that is not known."""
    recipe: str | None = None
    """The recipe that made it. None where that is not known, or there is one way to retrain."""


@dataclass(frozen=True, slots=True)
class Window:
    """The evidence of one window. A window with no labelled rows is left out, never shown as zero."""

    index: int
    """Consecutive windows have consecutive indexes."""
    served: str
    """The version that served most of it. Always a key of `losses`."""
    losses: Mapping[str, float]
    """Summed loss by version, compared on the same rows and scaled to all of `rows`."""
    rows: float
    """The traffic: every row served, with a label or without."""
    labelled: float
    """The rows that the served version's loss was measured on. For a loss that is corrected for labels still
    to come, the rows that the estimate is worth."""
    drift: Mapping[str, float] = field(default_factory=dict)
    """P-values of feature drift tests, by test. Empty unless the user supplies features."""
    labelled_aside: float = 0.0
    """Further labelled rows, which other versions served: before a deployment, say, or as a canary."""

    @property
    def loss(self) -> float:
        """The summed loss of what served."""
        return self.losses[self.served]

    @property
    def coverage(self) -> float:
        """The share of the traffic that has a label."""
        return (self.labelled + self.labelled_aside) / self.rows
