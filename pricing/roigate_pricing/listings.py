"""From listed prices, which may be repeated, outdated, zero or contradictory, to one price a pool."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import NamedTuple

from roigate_pricing.prices import ON_DEMAND, SPOT, Pool

LINUX = ("Linux/UNIX", "Linux/UNIX (Amazon VPC)")


class Listing(NamedTuple):
    pool: Pool
    usd_per_hour: float | None
    dated: datetime
    where: str


@dataclass(frozen=True, slots=True)
class ResolvedPrices:
    prices: list[tuple[Pool, float]]
    problems: list[tuple[Pool, str]]

    @property
    def on_demand(self) -> Mapping[str, float]:
        return {pool.instance_type: usd for pool, usd in self.prices if pool.market == ON_DEMAND}

    @property
    def spot(self) -> Mapping[str, Mapping[str, float]]:
        by_type: dict[str, dict[str, float]] = {}
        for (name, zone, market), usd in self.prices:
            if market == SPOT and zone:
                by_type.setdefault(name, {})[zone] = usd
        return by_type


def resolve_listings(listings: Iterable[Listing]) -> ResolvedPrices:
    """The latest listing of each pool stands. If it is unusable, no earlier one stands in for it."""
    latest: dict[Pool, list[Listing]] = {}
    for listing in listings:
        held = latest.get(listing.pool)
        if held is None or listing.dated > held[0].dated:
            latest[listing.pool] = [listing]
        elif listing.dated == held[0].dated:
            held.append(listing)
    resolved = ResolvedPrices([], [])
    for pool, (first, *others) in latest.items():
        usd = first.usd_per_hour
        conflicting = next((other for other in others if other.usd_per_hour != usd), None)
        if conflicting:
            both = " and ".join(f"{one.usd_per_hour or 'none'} ({one.where})" for one in (first, conflicting))
            resolved.problems.append((pool, f"its price is ambiguous: {both}"))
        elif usd is None:
            resolved.problems.append((pool, f"{first.where} gives no hourly price in USD"))
        elif not 0 < usd < inf:
            resolved.problems.append((pool, f"{first.where} gives {usd:g}, and a price must be above zero"))
        else:
            resolved.prices.append((pool, usd))
    return resolved


def architecture_of(names: Iterable[str]) -> str | None:
    """The 64-bit architecture among those listed, as AWS spells it."""
    spellings = {
        "x86_64": "x86_64",
        "x86-64": "x86_64",
        "amd64": "x86_64",
        "arm64": "arm64",
        "aarch64": "arm64",
    }
    return next((spellings[name] for name in names if name in spellings), None)
