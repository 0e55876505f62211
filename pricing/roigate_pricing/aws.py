"""Prices and hardware from AWS. Every call is read-only."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from roigate_pricing.errors import FeedError
from roigate_pricing.listings import LINUX, Listing, ResolvedPrices, architecture_of, resolve_listings
from roigate_pricing.prices import ON_DEMAND, SPOT, Extras, Hardware, Pool

# GetProducts is served from few regions, whichever region its prices are for.
PRICING_REGION = "us-east-1"
# A region's products fill about 12 pages. Listings without end have been reported.
MAX_PAGES = 300
# Without all of these a type has several products, some of them at $0.
_LINUX_ON_DEMAND = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
    "operation": "RunInstances",
    "licenseModel": "No License required",
}
# The end of the usage type (its start varies by region), the unit, and units per one of ours.
_EXTRAS = {
    "disk_usd_per_gb_month": ("EBS:VolumeUsage.gp3", "GB-Mo", 1),
    "disk_usd_per_iops_month": ("EBS:VolumeP-IOPS.gp3", "IOPS-Mo", 1),
    "disk_usd_per_mibps_month": ("EBS:VolumeP-Throughput.gp3", "GiBps-mo", 1024),
    "ipv4_usd_per_hour": ("PublicIPv4:InUseAddress", "Hrs", 1),
}


@dataclass(frozen=True, slots=True)
class Catalog:
    hardware: dict[str, Hardware]
    zones: dict[str, tuple[str, ...]]


class AwsFeed:
    """Clients are made when needed, so that a run served from the cache does not load boto3."""

    def __init__(self, region: str, clients: Mapping[str, Any] | None = None) -> None:
        self.region = region
        self._clients = dict(clients or {})

    def on_demand(self, now: datetime) -> ResolvedPrices:
        listings = [
            Listing(
                Pool(name, None, ON_DEMAND),
                _usd(product, "Hrs"),
                now,
                f"product {product['product'].get('sku')}",
            )
            for attributes, product in self._products("AmazonEC2", _LINUX_ON_DEMAND)
            if (name := attributes.get("instanceType"))
        ]
        return self._usable(resolve_listings(listings), "on-demand")

    def spot(self, now: datetime) -> ResolvedPrices:
        """The price in force in each pool: AWS also returns the last change before the start time."""
        records = self._items(
            "ec2",
            "describe_spot_price_history",
            "SpotPriceHistory",
            StartTime=now,
            ProductDescriptions=list(LINUX),
        )
        listings = [
            Listing(
                Pool(record["InstanceType"], record["AvailabilityZone"], SPOT),
                _number(record.get("SpotPrice")),
                record["Timestamp"],
                "the spot price history",
            )
            for record in records
            if record.get("ProductDescription") in LINUX and self._is_zone(record.get("AvailabilityZone", ""))
        ]
        return self._usable(resolve_listings(listings), "spot")

    def extras(self, now: datetime) -> Extras:
        products = [
            *self._products("AmazonEC2", {"volumeApiName": "gp3"}),
            *self._products("AmazonVPC", {"group": "VPCPublicIPv4Address"}),
        ]
        found = {}
        for name, (ending, unit, per) in _EXTRAS.items():
            prices = {
                _usd(product, unit) for of, product in products if of.get("usagetype", "").endswith(ending)
            }
            if len(prices) != 1 or not (usd := prices.pop()) or not 0 < usd < float("inf"):
                raise FeedError(
                    f"AWS does not list exactly one price above zero for {ending} in {self.region}"
                )
            found[name] = usd / per
        return Extras(**found)

    def catalog(self, now: datetime) -> Catalog:
        hardware = {
            described["InstanceType"]: _hardware(described)
            for described in self._items("ec2", "describe_instance_types", "InstanceTypes", MaxResults=100)
        }
        zones: dict[str, set[str]] = {}
        for offering in self._items(
            "ec2",
            "describe_instance_type_offerings",
            "InstanceTypeOfferings",
            LocationType="availability-zone",
        ):
            if self._is_zone(offering["Location"]):
                zones.setdefault(offering["InstanceType"], set()).add(offering["Location"])
        if not hardware or not zones:
            raise FeedError(f"AWS lists no instance types in {self.region}")
        return Catalog(hardware, {name: tuple(sorted(held)) for name, held in zones.items()})

    def _is_zone(self, name: str) -> bool:
        # Local and Wavelength zones have prices of their own.
        return bool(re.fullmatch(re.escape(self.region) + "[a-z]", name))

    def _usable(self, resolved: ResolvedPrices, market: str) -> ResolvedPrices:
        if not resolved.prices:
            raise FeedError(f"AWS lists no usable Linux {market} price in {self.region}: check the region")
        return resolved

    def _products(self, service: str, wanted: Mapping[str, str]) -> Iterator[tuple[dict[str, str], Any]]:
        wanted = {"regionCode": self.region, "locationType": "AWS Region", **wanted}
        filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
        for text in self._items("pricing", "get_products", "PriceList", ServiceCode=service, Filters=filters):
            try:
                product = json.loads(text)
                attributes = product["product"]["attributes"]
            except (ValueError, KeyError, TypeError) as error:
                raise FeedError(f"GetProducts sent a product that cannot be read ({error!r})") from error
            if all(attributes.get(field, value) == value for field, value in wanted.items()):
                yield attributes, product

    def _items(self, service: str, call: str, key: str, **arguments: Any) -> Iterator[Any]:
        from botocore.exceptions import BotoCoreError, ClientError

        action = f"{service}:{call.title().replace('_', '')}"
        try:
            for number, page in enumerate(self._client(service).get_paginator(call).paginate(**arguments)):
                if number == MAX_PAGES:
                    raise FeedError(f"{action} sent more than {MAX_PAGES} pages")
                yield from page.get(key, ())
        except (BotoCoreError, ClientError) as error:
            raise FeedError(
                f"{action} failed ({error}): check the AWS credentials and that permission, "
                "or use builtin prices or a price file"
            ) from error

    def _client(self, service: str) -> Any:
        from botocore.config import Config

        # Not kept, since a client that was made while there were no credentials never looks for them again.
        return self._clients.get(service) or self._session.client(
            service,
            region_name=PRICING_REGION if service == "pricing" else self.region,
            config=Config(
                connect_timeout=5, read_timeout=30, retries={"mode": "standard", "total_max_attempts": 3}
            ),
        )

    @cached_property
    def _session(self) -> Any:
        import boto3

        return boto3.Session()


def _number(text: str | None) -> float | None:
    try:
        return float(text or "")
    except ValueError:
        return None


def _usd(product: Any, unit: str) -> float | None:
    """The product's one on-demand price in that unit, if it has exactly one."""
    dimensions = [
        dimension
        for term in product.get("terms", {}).get("OnDemand", {}).values()
        for dimension in term.get("priceDimensions", {}).values()
    ]
    if len(dimensions) != 1 or dimensions[0].get("unit") != unit:
        return None
    return _number(dimensions[0].get("pricePerUnit", {}).get("USD"))


def _hardware(described: Mapping[str, Any]) -> Hardware:
    gpus = described.get("GpuInfo", {}).get("Gpus", ())
    memory_mib = described.get("MemoryInfo", {}).get("SizeInMiB")
    gpu_mib = min((gpu.get("MemoryInfo", {}).get("SizeInMiB", 0) for gpu in gpus), default=0)
    return Hardware(
        described.get("VCpuInfo", {}).get("DefaultVCpus"),
        memory_mib / 1024 if memory_mib else None,
        architecture_of(described.get("ProcessorInfo", {}).get("SupportedArchitectures", ())),
        sum(gpu.get("Count", 0) for gpu in gpus),
        gpu_mib / 1024 or None,
    )
