"""Which pools a job may run in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from roigate_pricing.errors import NoPriceError
from roigate_pricing.families import has_nvidia_gpu, is_unusual, needs_special_driver
from roigate_pricing.prices import (
    NO_SPOT,
    ON_DEMAND,
    SPOT,
    Hardware,
    Market,
    Pool,
    PriceList,
    require_amounts,
)

_STARTS_LIKE_A_GPU_TYPE = re.compile(r"(\[\w*)?[gp]")
_UNKNOWN = Hardware(None, None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Needs:
    memory_gib: float = 0
    vcpus: float = 0
    gpus: int = 0
    gpu_memory_gib: float = 0
    """Of one GPU, as cards are sold: 48 fits the L40S."""
    architecture: str | None = None
    """x86_64 or arm64. None means x86_64, or that of the types named."""
    instance_types: tuple[str, ...] = ()
    """Names or patterns such as `g5.*`. Empty allows every ordinary type."""
    zones: tuple[str, ...] = ()
    markets: tuple[Market, ...] = (SPOT, ON_DEMAND)
    special_drivers: bool = True
    """False leaves out types whose accelerator NVIDIA's open-source driver cannot run, even if named."""

    def __post_init__(self) -> None:
        require_amounts(
            memory_gib=self.memory_gib, vcpus=self.vcpus, gpus=self.gpus, gpu_memory_gib=self.gpu_memory_gib
        )

    @property
    def allows_gpus(self) -> bool:
        """Whether a type with a GPU may be chosen."""
        named = any(map(_STARTS_LIKE_A_GPU_TYPE.match, self.instance_types))
        return bool(self.gpus or self.gpu_memory_gib or named)

    def met_by(self, name: str, hardware: Hardware) -> bool:
        if not any(self._admits(pattern, name, hardware) for pattern in self.instance_types or "*"):
            return False
        if not self.special_drivers and needs_special_driver(name):
            return False
        # The user vouches for a type named in full, so what the price list does not know is let pass.
        named_in_full = name in self.instance_types
        architecture = self.architecture or (None if named_in_full else "x86_64")
        if (
            architecture
            and hardware.architecture != architecture
            and (hardware.architecture or not named_in_full)
        ):
            return False
        return all(
            not need or (named_in_full if has is None else has >= need)
            for need, has in (
                (self.memory_gib, hardware.memory_gib),
                (self.vcpus, hardware.vcpus),
                (self.gpus, hardware.gpus),
                (self.gpu_memory_gib, hardware.marketed_gpu_memory_gb),
            )
        )

    def _admits(self, pattern: str, name: str, hardware: Hardware) -> bool:
        """A wildcard stands for ordinary types. Any other kind must be spelt out, as in `t3.*`."""
        if not fnmatchcase(name, pattern) or (".metal" in name and "metal" not in pattern):
            return False
        if is_unusual(name):
            return is_unusual(pattern)
        if hardware.gpus or has_nvidia_gpu(name):
            asked = self.gpus or self.gpu_memory_gib or _STARTS_LIKE_A_GPU_TYPE.match(pattern)
            return bool(asked or name == pattern)
        return True

    def __str__(self) -> str:
        sizes = {
            "GiB": self.memory_gib,
            "vCPUs": self.vcpus,
            "GPUs": self.gpus,
            "GiB a GPU": self.gpu_memory_gib,
        }
        parts = [f"{amount:g} {unit}" for unit, amount in sizes.items() if amount]
        parts.append(self.architecture or ("" if self.instance_types else "x86_64"))
        parts += (" or ".join(names) for names in (self.instance_types, self.zones, self.markets))
        return ", ".join(filter(None, parts))


def hardware_of(prices: PriceList, instance_type: str) -> Hardware:
    return prices.hardware.get(instance_type, _UNKNOWN)


def fitting_pools(prices: PriceList, needs: Needs) -> dict[Pool, float]:
    """The pools that meet the needs, with their prices. There is at least one."""
    prices.require_zones(needs.zones)
    pools = dict(_fitting(prices, needs))
    if pools:
        return pools
    if not needs.special_drivers and (
        pool := next(_fitting(prices, replace(needs, special_drivers=True)), None)
    ):
        raise NoPriceError(
            f"the default image has no driver for the accelerator of {pool[0].instance_type}: "
            "set ami to an image that has one, or use a type such as g4dn, g5 or g6"
        )
    for name in needs.instance_types:
        if not set(name) & set("*?["):
            prices.usd_per_hour(Pool(name, None, ON_DEMAND))
    if ON_DEMAND not in needs.markets and not prices.spot:
        raise NoPriceError(f"no spot prices from {prices.source}: {NO_SPOT}")
    raise NoPriceError(
        f"no type with an on-demand price in {prices.region} from {prices.source} is known to meet the needs "
        f"({needs}): ask for less, name a type, or use prices that list more types and their hardware"
    )


def _fitting(prices: PriceList, needs: Needs) -> Iterator[tuple[Pool, float]]:
    # A type with only a spot price is left out: nothing bounds its bill, so nothing can be reserved.
    for name, usd_per_hour in prices.on_demand.items():
        if not needs.met_by(name, hardware_of(prices, name)):
            continue
        offered = prices.zones.get(name)
        zones = (
            needs.zones if offered is None else [z for z in offered if not needs.zones or z in needs.zones]
        )
        anywhere = offered is None and not needs.zones
        if ON_DEMAND in needs.markets:
            for zone in [None] if anywhere else zones:
                yield Pool(name, zone, ON_DEMAND), usd_per_hour
        if SPOT in needs.markets:
            for zone, spot_usd_per_hour in prices.spot.get(name, {}).items():
                if anywhere or zone in zones:
                    yield Pool(name, zone, SPOT), spot_usd_per_hour
