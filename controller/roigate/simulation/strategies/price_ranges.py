"""Which row of a sweep nets the most at each price of an update, for a user who has named none."""

from collections.abc import Sequence
from dataclasses import dataclass

from roigate.simulation.strategies.sweep import Row


@dataclass(frozen=True, slots=True)
class PriceRange:
    """Prices are in dollars, or in units of loss where those have no dollar value."""

    low: float
    high: float | None
    """None for the last range."""
    row: Row | None
    """None where never updating is best."""


def price_ranges(rows: Sequence[Row]) -> list[PriceRange]:
    """From a price of 0 upwards: the upper envelope of the rows' nets, each a line that falls with price."""

    def worth(row: Row | None) -> float:
        return 0.0 if row is None else row.gain if row.net_usd is None else row.net_usd

    def updates(row: Row | None) -> int:
        return 0 if row is None else row.updates

    # Of rows that tie, the first is kept: it updates least, or else computes least.
    lines = [None, *sorted((row for row in rows if row.updates), key=lambda row: (row.updates, row.cost_usd))]
    best, low, found = max(lines, key=worth), 0.0, []
    while best is not None:
        crossings = [
            ((worth(best) - worth(row)) / (best.updates - updates(row)), row)
            for row in lines
            if updates(row) < best.updates
        ]
        high, following = min(crossings, key=lambda crossing: crossing[0])
        found.append(PriceRange(low, high, best))
        best, low = following, high
    return [*found, PriceRange(low, None, None)]
