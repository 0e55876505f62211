"""A region's prices, with where they came from and when."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from math import isclose, isfinite
from typing import Literal, NamedTuple

from roigate_pricing.errors import BadPricesError, NoPriceError

Market = Literal["on-demand", "spot"]
ON_DEMAND: Market = "on-demand"
SPOT: Market = "spot"
NO_SPOT = "it holds on-demand prices only; for spot use aws prices or a file with spot rows"


class Pool(NamedTuple):
    """Where a worker can run. The zone is None where the price list knows no zones."""

    instance_type: str
    zone: str | None
    market: Market


@dataclass(frozen=True, slots=True)
class Hardware:
    """What an instance type has. None means unknown, which never satisfies a need."""

    vcpus: int | None
    memory_gib: float | None
    architecture: str | None = None
    gpus: int | None = None
    gpu_memory_gib: float | None = None
    """Of one GPU, as AWS reports it."""

    @property
    def marketed_gpu_memory_gb(self) -> float | None:
        """Some cards are sold in decimal gigabytes: the "48 GB" L40S reports 44.7 GiB."""
        gib = self.gpu_memory_gib
        if gib is None or gib == round(gib):
            return gib
        gb = gib * 2**30 / 1e9
        return round(gb) if isclose(gb, round(gb), rel_tol=0.002) else gib


@dataclass(frozen=True, slots=True, kw_only=True)
class Extras:
    """What a worker is billed for beside the instance: its gp3 disk and address. None is unknown."""

    disk_usd_per_gb_month: float | None = None
    disk_usd_per_iops_month: float | None = None
    disk_usd_per_mibps_month: float | None = None
    ipv4_usd_per_hour: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class PriceList:
    """Linux prices in USD per hour. A type that could not be priced is in `problems`, never at zero."""

    region: str
    source: str
    as_of: datetime
    on_demand: Mapping[str, float]
    hardware: Mapping[str, Hardware] = field(default_factory=dict)
    spot: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By type, then zone."""
    spot_as_of: datetime | None = None
    """Set where spot prices have a date of their own."""
    zones: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Where each type is offered. A type that is absent is taken to be offered in every zone."""
    extras: Extras = Extras()
    spot_ceilings: Mapping[str, float] = field(default_factory=dict)
    """The most spot can cost, where a discount has moved `on_demand` away from the list price."""
    problems: Mapping[Pool, str] = field(default_factory=dict)
    """Why a pool has no price. On-demand pools are keyed without a zone."""

    def __post_init__(self) -> None:
        for by_name in (self.on_demand, *self.spot.values()):
            for name, price in by_name.items():
                if not (isfinite(price) and price > 0):
                    raise BadPricesError(f"{self.source}: the price for {name} is {price}, not above zero")

    def dated(self, market: Market) -> datetime:
        return (self.spot_as_of if market == SPOT else None) or self.as_of

    def usd_per_hour(self, pool: Pool) -> float:
        name, zone, market = pool
        if market == ON_DEMAND:
            price = self.on_demand.get(name)
            if zone is not None and zone not in self.zones.get(name, (zone,)):
                raise NoPriceError(
                    f"{name} is not offered in {zone}: use {', '.join(self.zones[name]) or 'another type'}"
                )
        else:
            price = self.spot.get(name, {}).get(zone or "")
        if price is None:
            raise NoPriceError(
                f"no {market} price for {name[:60]} in {zone or self.region} from {self.source}: "
                + self._why_unpriced(pool)
            )
        return price

    def ceiling_usd_per_hour(self, pool: Pool) -> float:
        """The most the pool can cost. Spot may rise to the on-demand list price while a job runs."""
        price = self.usd_per_hour(pool)
        if pool.market == ON_DEMAND:
            return price
        ceiling = self.spot_ceilings.get(pool.instance_type)
        return max(price, ceiling or self.usd_per_hour(Pool(pool.instance_type, None, ON_DEMAND)))

    def require_zones(self, zones: Iterable[str]) -> None:
        for zone in zones:
            if zone[:-1] != self.region:
                raise BadPricesError(f"{zone[:40]!r} is not a zone of {self.region}, as {self.region}a is")

    def _why_unpriced(self, pool: Pool) -> str:
        name, _, market = pool
        if problem := self.problems.get(pool) or self.problems.get(Pool(name, None, market)):
            return problem
        if market == SPOT and not self.spot:
            return NO_SPOT
        if market == SPOT and name in self.spot:
            return f"it has one in {', '.join(sorted(self.spot[name]))}"
        known = self.on_demand if market == ON_DEMAND else self.spot
        near = get_close_matches(name[:60], known, n=3)
        return f"the nearest types it has are {', '.join(near)}" if near else "it does not list that type"


def require_amounts(**amounts: float | None) -> None:
    """Refuse a negative, infinite or NaN amount before it turns into a dollar figure."""
    for name, amount in amounts.items():
        if amount is not None and not (isfinite(amount) and amount >= 0):
            raise BadPricesError(f"{name} is {amount}: it must be a finite number, zero or more")
