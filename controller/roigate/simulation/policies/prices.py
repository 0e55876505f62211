"""What a version costs in a replay: a price that was given, or what metering finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roigate.simulation.learners.base import Floats
from roigate.simulation.policies.versions import FittedVersions
from roigate.simulation.strategies.metering import SECONDS_PER_HOUR, meter
from roigate_policies.costs import Rates, adaptation_cost


@dataclass(frozen=True, slots=True)
class Price:
    fixed_usd: float | None
    """None for a metered price."""
    by_gap_usd: Floats
    """The price of a version, by its recipe's number and the number of windows since the version before."""

    @classmethod
    def fixed(cls, usd: float, windows: int, factors: Sequence[float] = (1.0,)) -> "Price":
        """Each recipe costs its factor times `usd`."""
        return cls(usd, np.outer(usd * np.array(factors), np.ones(windows + 1)))


@dataclass(frozen=True, slots=True)
class Pricing:
    """Prices recipes at each of `retrain_usd`, or by metering where none is given."""

    retrain_usd: Sequence[float]
    row_seconds: float
    usd_per_ram_hour: float

    def of(self, recipes: Sequence[FittedVersions], factors: Sequence[float]) -> tuple[list[Price], float]:
        """The prices to replay at, and that of scoring a version on a window."""
        if self.retrain_usd:
            return [Price.fixed(usd, recipes[0].windows, factors) for usd in self.retrain_usd], 0.0
        metered = [_metered(each, self.row_seconds, self.usd_per_ram_hour) for each in recipes]
        by_gap = [factor * each for factor, (each, _) in zip(factors, metered, strict=True)]
        return [Price(None, np.array(by_gap))], metered[0][1]


def _metered(versions: FittedVersions, row_seconds: float, usd_per_ram_hour: float) -> tuple[Floats, float]:
    """The price of a version by gap (equations 2 and 4), and of scoring one on a window (equation 10)."""
    rows, row_hours = versions.window_rows, row_seconds / SECONDS_PER_HOUR
    metered = meter(versions.trainer, rows, len(versions.trainer.stream))
    rates = Rates(usd_per_ram_hour=usd_per_ram_hour)
    by_gap = [
        adaptation_cost([metered.step(gap * rows, row_hours)], rates).total_usd
        for gap in range(versions.windows + 1)
    ]
    return np.array(by_gap), metered.evaluation_ram_hours(rows, row_hours) * usd_per_ram_hour
