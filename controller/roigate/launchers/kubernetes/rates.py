"""What an hour of a pod's requests costs."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from roigate.domain.errors import InputError
from roigate.launchers.kubernetes.settings import ZONE_LABEL, KubernetesSettings
from roigate.launchers.prices import pricing_errors
from roigate_pricing import ON_DEMAND, SPOT, Pool, PriceList


@dataclass(frozen=True, slots=True, kw_only=True)
class PodRate:
    usd_per_hour: float
    ceiling_usd_per_hour: float
    source: str
    as_of: datetime | None = None
    placement: str = "Kubernetes"


def pod_rate(settings: KubernetesSettings, prices: Callable[[], PriceList]) -> PodRate:
    if settings.node_type is not None:
        with pricing_errors():
            return _share_of_node(settings, settings.node_type, prices())
    usd_per_hour = (
        settings.vcpus * (settings.usd_per_vcpu_hour or 0.0)
        + (settings.memory_gib or 0.0) * (settings.usd_per_gib_hour or 0.0)
        + settings.gpus * (settings.usd_per_gpu_hour or 0.0)
    )
    return PodRate(usd_per_hour=usd_per_hour, ceiling_usd_per_hour=usd_per_hour, source="the job's settings")


def _share_of_node(settings: KubernetesSettings, name: str, prices: PriceList) -> PodRate:
    market, zone = SPOT if settings.on_spot else ON_DEMAND, settings.node_selector.get(ZONE_LABEL)
    if market == SPOT and zone is None:
        # The scheduler picks the zone, so the dearest is assumed.
        by_zone = prices.spot.get(name, {})
        zone = max(by_zone, key=by_zone.__getitem__, default=None)
    pool = Pool(name, zone, market)
    usd_per_hour, share = prices.usd_per_hour(pool), _dominant_share(settings, name, prices)
    return PodRate(
        usd_per_hour=share * usd_per_hour,
        ceiling_usd_per_hour=share * prices.ceiling_usd_per_hour(pool),
        source=prices.source,
        as_of=prices.dated(market),
        placement=f"{share:.0%} of a {market} {name} node".replace("a on-", "an on-"),
    )


def _dominant_share(settings: KubernetesSettings, name: str, prices: PriceList) -> float:
    """The largest of its shares of the node's processors, memory and GPUs, which no other pod can use."""
    node, shares = prices.hardware.get(name), []
    for key in ("vcpus", "memory_gib", "gpus"):
        wanted, there = getattr(settings, key), getattr(node, key, None)
        if not wanted:
            continue
        if there is None:
            raise InputError(
                f"{prices.source} does not give the {key} of {name}: set the usd_per_ rates, not node_type"
            )
        if wanted > there:
            raise InputError(f"{key} is {wanted:g}, and {name} has {there:g}: choose another node_type")
        shares.append(wanted / there)
    return float(max(shares))
