"""A price list from the rows of a user's table."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import astuple, fields, replace
from datetime import datetime
from math import inf
from typing import Any

from roigate_pricing.builtin import builtin_extras, builtin_hardware
from roigate_pricing.errors import BadPricesError
from roigate_pricing.listings import LINUX, Listing, architecture_of, resolve_listings
from roigate_pricing.prices import ON_DEMAND, SPOT, Extras, Hardware, Market, Pool, PriceList

Row = Mapping[str, Any]
Headings = dict[str, tuple[str, ...]]

_EXTRAS = tuple(field.name for field in fields(Extras))
# Each field, and the other headings it goes by. They include those of AWS's spot price history.
TEXT_FIELDS: Headings = {
    "instance_type": (),
    "region": (),
    "zone": ("availability_zone",),
    "market": (),
    "arch": ("architecture",),
    "product_description": (),
}
NUMBER_FIELDS: Headings = {
    "usd_per_hour": (),
    "spot_price": (),
    "vcpu": ("vcpus",),
    "memory_gib": (),
    "gpu_count": ("gpus",),
    "gpu_memory_mib": (),
    **dict.fromkeys(_EXTRAS, ()),
}
TIME_FIELDS: Headings = {"as_of": ("timestamp", "time", "date")}
_MARKETS: dict[str, Market] = {"ondemand": ON_DEMAND, "spot": SPOT}
_ZONE = re.compile(r"([a-z]{2,4}(?:-[a-z]+)+-\d+)[a-z]")
_TYPE = re.compile(r"[a-z0-9-]{1,30}\.[a-z0-9.-]{1,30}")


def prices_from_rows(
    rows: Iterable[tuple[str, Row]], *, region: str, source: str, saved: datetime
) -> PriceList:
    """`rows` are (where it stands, its fields), with None for an empty cell. `saved` dates undated rows.

    A row that cannot be understood stops the reading. An unusable price costs only that pool its price.
    """
    listings, regions = [], set()
    hardware: dict[str, Hardware] = {}
    zones: dict[str, set[str | None]] = {}
    extras: dict[str, float] = {}
    dates: dict[Pool, datetime] = {}
    undated = False
    for where, row in rows:
        if (row.get("product_description") or LINUX[0]).strip().lower() not in map(str.lower, LINUX):
            continue
        regions.add(own_region := _region(where, row) or region)
        if own_region != region:
            continue
        pool = _pool(where, row)
        name = pool.instance_type
        if pool.market == ON_DEMAND:
            zones.setdefault(name, set()).add(pool.zone)
            pool = pool._replace(zone=None)
        dated = row.get("as_of") or saved
        undated |= not row.get("as_of")
        dates[pool] = max(dated, dates.get(pool, dated))
        listings.append(Listing(pool, row.get("usd_per_hour", row.get("spot_price")), dated, where))
        hardware[name] = _filled(hardware.get(name), _hardware(where, row))
        for key in _EXTRAS:
            if (usd := _amount(where, row, key)) is not None and extras.setdefault(key, usd) != usd:
                raise BadPricesError(f"{where}: {key} is {usd:g} here and {extras[key]:g} above; keep one")
    if not listings:
        held = (
            f"it holds {', '.join(sorted(regions)[:20])}" if regions else "it has no rows for Linux instances"
        )
        raise BadPricesError(f"{source} has no prices for region {region}: {held}")
    resolved = resolve_listings(listings)
    if not resolved.prices:
        raise BadPricesError(f"{source} has no usable price for region {region}: {resolved.problems[0][1]}")
    oldest = {
        market: min((dates[pool] for pool, _ in resolved.prices if pool.market == market), default=None)
        for market in (ON_DEMAND, SPOT)
    }
    return PriceList(
        region=region,
        source=f"{source} (dated by when it was saved)" if undated else source,
        as_of=oldest[ON_DEMAND] or oldest[SPOT] or saved,
        spot_as_of=oldest[SPOT],
        on_demand=resolved.on_demand,
        spot=resolved.spot,
        hardware={name: _filled(given, builtin_hardware(name)) for name, given in hardware.items()},
        zones={name: tuple(sorted(filter(None, held))) for name, held in zones.items() if None not in held},
        extras=replace(builtin_extras(region), **extras),
        problems=dict(resolved.problems),
    )


def _text(row: Row, key: str) -> str:
    return str(row.get(key) or "").strip().lower()


def _region(where: str, row: Row) -> str | None:
    region, zone = _text(row, "region"), _text(row, "zone")
    if zone:
        match = _ZONE.fullmatch(zone)
        if not match or region not in ("", match[1]):
            raise BadPricesError(
                f"{where}: {zone[:40]!r} is not a zone of {region[:40] or 'a region'}; write it as us-east-1a"
            )
        return match[1]
    if "region" in row and not region:
        raise BadPricesError(f"{where}: the region is empty; fill it in, as us-east-1")
    return region


def _pool(where: str, row: Row) -> Pool:
    name, zone, written = _text(row, "instance_type"), _text(row, "zone"), _text(row, "market")
    if not _TYPE.fullmatch(name):
        raise BadPricesError(f"{where}: {name[:40]!r} is not an instance type; write it as m5.large")
    market = _MARKETS.get(re.sub(r"[ _-]", "", written))
    if not written and "spot_price" in row:
        market = SPOT
    elif not written and not zone:
        market = ON_DEMAND
    if market is None:
        cause = (
            f"the market is {written[:40]!r}" if written else "a price in a zone could be for either market"
        )
        raise BadPricesError(f"{where}: {cause}; write on-demand or spot in a market column")
    if market == SPOT and not zone:
        raise BadPricesError(f"{where}: a spot price needs its zone; write it in a zone column")
    return Pool(name, zone or None, market)


def _amount(where: str, row: Row, key: str) -> float | None:
    amount: float | None = row.get(key)
    if amount is not None and not (0 < amount < inf or (amount == 0 and key.startswith("gpu"))):
        raise BadPricesError(f"{where}: {key} is {amount:g}; give a figure above zero, or leave it empty")
    return amount


def _hardware(where: str, row: Row) -> Hardware:
    vcpus, memory_gib, gpus, gpu_mib = (
        _amount(where, row, key) for key in ("vcpu", "memory_gib", "gpu_count", "gpu_memory_mib")
    )
    return Hardware(
        None if vcpus is None else int(vcpus),
        memory_gib,
        architecture_of(re.split(r"[|,; ]+", _text(row, "arch"))),
        None if gpus is None else int(gpus),
        gpu_mib / 1024 if gpu_mib else None,
    )


def _filled(first: Hardware | None, second: Hardware | None) -> Hardware:
    """The first, with what it does not know taken from the second."""
    if first is None or second is None or first == second:
        return first or second or Hardware(None, None)
    return Hardware(*(b if a is None else a for a, b in zip(astuple(first), astuple(second), strict=True)))
