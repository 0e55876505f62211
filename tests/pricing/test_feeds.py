import json
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.stub import ANY, Stubber
from moto import mock_aws
from pytest import approx

from roigate_pricing import (
    Discounts,
    FeedError,
    Hardware,
    Needs,
    NoPriceError,
    Pool,
    StalePricesError,
    Work,
    place,
)
from roigate_pricing.aws import MAX_PAGES, AwsFeed
from roigate_pricing.cache import CachedPrices

NOW = datetime(2026, 3, 2, tzinfo=UTC)
HOUR = timedelta(hours=1)
LINUX = {
    "regionCode": "us-east-1",
    "locationType": "AWS Region",
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
    "operation": "RunInstances",
    "licenseModel": "No License required",
}


def product(usd, unit="Hrs", **attributes):
    dimensions = {"d": {"unit": unit, "pricePerUnit": {"USD": str(usd)}}}
    return {
        "product": {"sku": f"SKU{usd}", "attributes": LINUX | attributes},
        "terms": {"OnDemand": {"t": {"priceDimensions": dimensions}}},
    }


def record(usd, zone="us-east-1a", hours_ago=3, description="Linux/UNIX"):
    return {
        "InstanceType": "m5.large",
        "AvailabilityZone": zone,
        "SpotPrice": str(usd),
        "Timestamp": NOW - hours_ago * HOUR,
        "ProductDescription": description,
    }


@pytest.fixture(scope="module")
def clients():
    session = boto3.Session()
    return {name: session.client(name, region_name="us-east-1") for name in ("pricing", "ec2")}


class Stubs:
    def __init__(self, clients, folder):
        self.clients, self.folder = clients, folder
        self.pricing, self.ec2 = Stubber(clients["pricing"]), Stubber(clients["ec2"])
        self.feed = AwsFeed("us-east-1", clients)

    def source(self):
        return CachedPrices(self.feed, self.folder, max_age=6 * HOUR, discounts=Discounts(spot=0.25))

    def products(self, products, expected=None, **reply):
        self.pricing.add_response(
            "get_products", {"PriceList": list(map(json.dumps, products)), **reply}, expected
        )

    def spot(self, records, **reply):
        self.ec2.add_response("describe_spot_price_history", {"SpotPriceHistory": records, **reply})

    def everything(self):
        self.products(
            [
                product(0.096, instanceType="m5.large"),
                product(0, instanceType="c5.large"),
                product(0.05, instanceType="m6a.large"),
            ]
        )
        self.products(
            [
                product(0.08, "GB-Mo", usagetype="EBS:VolumeUsage.gp3"),
                product(0.005, "IOPS-Mo", usagetype="EBS:VolumeP-IOPS.gp3"),
                product(40.96, "GiBps-mo", usagetype="EBS:VolumeP-Throughput.gp3"),
            ]
        )
        self.products([product(0.005, usagetype="USE1-PublicIPv4:InUseAddress")])
        size = {
            "VCpuInfo": {"DefaultVCpus": 2},
            "MemoryInfo": {"SizeInMiB": 8192},
            "ProcessorInfo": {"SupportedArchitectures": ["x86_64"]},
        }
        self.ec2.add_response(
            "describe_instance_types",
            {"InstanceTypes": [{"InstanceType": name, **size} for name in ("m5.large", "m6a.large")]},
        )
        offering = {"InstanceType": "m5.large", "Location": "us-east-1a"}
        self.ec2.add_response("describe_instance_type_offerings", {"InstanceTypeOfferings": [offering]})
        self.spot([record(0.04)])


@pytest.fixture
def aws(clients, tmp_path):
    stubs = Stubs(clients, tmp_path / "cache")
    with stubs.pricing, stubs.ec2:
        yield stubs
        stubs.pricing.assert_no_pending_responses()
        stubs.ec2.assert_no_pending_responses()


@pytest.fixture
def recorded(shared):
    return lambda name: json.loads((shared / "aws/data" / name).read_text())


def test_recorded_products_over_pages_among_decoys(aws, recorded):
    products = recorded("get_products/linux_100_types_2022.json")
    decoys = []
    for key, value in (
        ("marketoption", "CapacityBlock"),
        ("capacitystatus", "UnusedCapacityReservation"),
        ("operatingSystem", "Windows"),
        ("regionCode", "eu-west-1"),
    ):
        decoys.append(product(0, instanceType="r5n.xlarge", **{key: value}))
    asked = {
        "ServiceCode": "AmazonEC2",
        "Filters": [{"Type": "TERM_MATCH", "Field": k, "Value": v} for k, v in LINUX.items()],
    }
    aws.products(decoys + products[:60], asked, NextToken="two")
    aws.products([], asked | {"NextToken": "two"}, NextToken="three")
    aws.products(
        [
            *products[59:],
            recorded("get_products/m5_large_2021.json"),
            *recorded("get_products/t3_medium_2026.json"),
        ]
    )
    found = aws.feed.on_demand(NOW)
    assert found.problems == []
    assert {one["product"]["attributes"]["instanceType"] for one in products} <= set(found.on_demand)
    assert [found.on_demand[name] for name in ("r5n.xlarge", "m5.large", "t3.medium")] == [
        0.298,
        0.096,
        0.0416,
    ]


def test_a_zero_missing_or_ambiguous_price_costs_only_its_own_type(aws):
    aws.products(
        [
            product(0.17, instanceType="c5.xlarge"),
            product("0.0000", instanceType="p5.48xlarge"),
            product(0.2, instanceType="m5.xlarge"),
            product(0.3, instanceType="m5.xlarge"),
            product(70, "Quantity", instanceType="r5.large"),
            product("NaN", instanceType="r5.xlarge"),
            product(0.4, instanceType="r5.2xlarge") | {"terms": {}},
        ]
    )
    found = aws.feed.on_demand(NOW)
    assert found.on_demand == {"c5.xlarge": 0.17}
    problems = {pool.instance_type: why for pool, why in found.problems}
    assert len(problems) == 5
    assert "ambiguous" in problems["m5.xlarge"]


@pytest.mark.parametrize(
    ("region", "expected"), [("us-east-1", (0.08, 0.005, 0.04)), ("eu-west-1", (0.088, 0.0055, 0.044))]
)
def test_recorded_disk_and_address_prices(aws, recorded, region, expected):
    products = recorded("get_products/ebs_ipv4_2026.json")
    for service in ("AmazonEC2", "AmazonVPC"):
        aws.products([one for one in products if one["product"]["attributes"]["servicecode"] == service])
    extras = AwsFeed(region, aws.clients).extras(NOW)
    assert (
        extras.disk_usd_per_gb_month,
        extras.disk_usd_per_iops_month,
        extras.disk_usd_per_mibps_month,
    ) == approx(expected)
    assert extras.ipv4_usd_per_hour == 0.005


def test_recorded_spot_history_gives_the_latest_price_in_any_order(aws, recorded):
    reply = recorded("spot_history/p2.xlarge.json")
    records = reply["SpotPriceHistory"]
    for one in records:
        one["Timestamp"] = datetime.fromisoformat(one["Timestamp"])
    latest = {one["AvailabilityZone"]: float(one["SpotPrice"]) for one in reversed(records)}
    aws.spot(records[500:], NextToken=reply["NextToken"])
    aws.spot([], NextToken="short")
    aws.spot(records[:600], NextToken="")
    assert aws.feed.spot(NOW).spot == {"p2.xlarge": latest}
    assert latest["us-east-1d"] == 0.3405


def test_spot_decoys(aws):
    records = [
        record(0.04, description="Linux/UNIX (Amazon VPC)"),
        record(0.13, hours_ago=2, description="Windows"),
        record(0.02, zone="us-east-1-bos-1a"),
        record(0.05, zone="us-east-1b"),
        record(0, zone="us-east-1b", hours_ago=2),
    ]
    asked = {"StartTime": NOW, "ProductDescriptions": ANY}
    aws.ec2.add_response("describe_spot_price_history", {"SpotPriceHistory": records}, asked)
    assert aws.feed.spot(NOW).spot == {"m5.large": {"us-east-1a": 0.04}}


def test_a_listing_without_end_is_given_up(aws):
    for page in range(MAX_PAGES + 1):
        aws.spot([record(0.04)], NextToken=str(page))
    with pytest.raises(FeedError, match="pages"):
        aws.feed.spot(NOW)


def test_hardware_and_zones_from_moto_which_has_no_prices():
    with mock_aws():
        feed = AwsFeed("eu-west-1")
        catalog = feed.catalog(NOW)
        with pytest.raises(FeedError, match="pricing:GetProducts"):
            feed.on_demand(NOW)
    assert catalog.hardware["g4dn.12xlarge"] == Hardware(48, 192, "x86_64", 4, 16)
    assert catalog.hardware["m7g.large"] == Hardware(2, 8, "arm64", 0)
    assert catalog.zones["m5.large"] == ("eu-west-1a", "eu-west-1b", "eu-west-1c")


def test_a_second_process_is_served_from_disk(aws):
    with pytest.raises(StalePricesError, match="not been fetched"):
        aws.source().read(NOW)
    aws.everything()
    aws.source().refresh(NOW)
    second, later = aws.source(), NOW + HOUR / 2
    second.refresh(later)
    prices = second.read(later)
    assert (prices.source, prices.as_of, prices.dated("spot")) == ("aws with discounts", NOW, NOW)
    with pytest.raises(NoPriceError, match="above zero"):
        prices.usd_per_hour(Pool("c5.large", None, "on-demand"))
    found = place(
        prices, Needs(memory_gib=8), Work(run_hours=2, limit_hours=3, deadline=NOW + 9 * HOUR), now=later
    )
    assert [(*option.pool, option.usd_per_hour) for option in found.options] == [
        ("m5.large", "us-east-1a", "spot", approx(0.03)),
        ("m5.large", "us-east-1a", "on-demand", 0.096),
    ]


def test_the_last_good_prices_serve_until_they_are_too_old(aws):
    source = aws.source()
    aws.everything()
    source.refresh(NOW)
    aws.ec2.add_client_error("describe_spot_price_history", "RequestLimitExceeded")
    for minutes in (120, 122):  # The second time it is too soon to ask AWS again.
        with pytest.raises(FeedError, match="RequestLimitExceeded"):
            source.refresh(NOW + timedelta(minutes=minutes))
    assert source.read(NOW + 6 * HOUR).spot["m5.large"] == {"us-east-1a": approx(0.03)}
    with pytest.raises(StalePricesError, match="older than 6h"):
        source.read(NOW + 7 * HOUR)
    aws.everything()
    source.refresh(NOW + 7 * HOUR)
    assert source.read(NOW + 7 * HOUR).as_of == NOW + 7 * HOUR


def test_an_empty_reply_does_not_replace_good_prices(aws):
    aws.everything()
    aws.source().refresh(NOW)
    aws.spot([])
    with pytest.raises(FeedError, match="no usable"):
        aws.source().refresh(NOW + 2 * HOUR)
    assert aws.source().read(NOW + 2 * HOUR).dated("spot") == NOW


def test_a_damaged_cache_file_is_fetched_again(aws):
    aws.everything()
    aws.source().refresh(NOW)
    (aws.folder / "us-east-1-spot.json").write_text('{"good": ["2026')
    aws.spot([record(0.08)])
    aws.source().refresh(NOW)
    assert aws.source().read(NOW).spot["m5.large"] == {"us-east-1a": approx(0.06)}
    assert not list(aws.folder.glob("*.tmp"))
