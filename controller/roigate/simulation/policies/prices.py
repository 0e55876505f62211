"""What a version costs in a replay: a price that was given, or what metering finds."""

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
    """The price of a version, by the number of windows since the one before."""

    @classmethod
    def fixed(cls, usd: float, windows: int) -> "Price":
        return cls(usd, np.full(windows + 1, usd))


def metered_prices(
    versions: FittedVersions, row_seconds: float, usd_per_ram_hour: float
) -> tuple[Price, float]:
    """The price of a version (equations 2 and 4), and of scoring one on a window (equation 10)."""
    rows, row_hours = versions.window_rows, row_seconds / SECONDS_PER_HOUR
    metered = meter(versions.trainer, rows, len(versions.trainer.stream))
    rates = Rates(usd_per_ram_hour=usd_per_ram_hour)
    by_gap = [
        adaptation_cost([metered.step(gap * rows, row_hours)], rates).total_usd
        for gap in range(versions.windows + 1)
    ]
    return Price(None, np.array(by_gap)), metered.evaluation_ram_hours(rows, row_hours) * usd_per_ram_hour
