from datetime import UTC, datetime

import pytest

from roigate.domain.errors import InputError
from roigate.wiring.prices import price_source
from roigate_pricing import Hardware, NoPriceError, Pool

MUCH_LATER = datetime(2040, 2, 3, tzinfo=UTC)


def load(path, region="us-east-1"):
    source = price_source(path, region, cache_folder=path.parent)
    source.refresh(MUCH_LATER)
    return source.read(MUCH_LATER)


@pytest.fixture
def read(tmp_path):
    def read(text, region="us-east-1"):
        (tmp_path / "prices.csv").write_text(text)
        return load(tmp_path / "prices.csv", region)

    return read


def test_the_recorded_on_demand_table(shared):
    prices = load(shared / "aws/data/on_demand_2025-04.csv", "eu-central-1")
    assert (len(prices.on_demand), prices.on_demand["m5.large"]) == (801, 0.115)
    assert prices.hardware["g4dn.xlarge"] == Hardware(4, 16, "x86_64", 1, 16)
    assert prices.hardware["a1.large"] == Hardware(2, 4)
    assert "dated by when it was saved" in prices.source


def test_recorded_spot_history(shared):
    prices = load(shared / "aws/data/spot_gpu_2020.csv")
    assert prices.usd_per_hour(Pool("p3.2xlarge", "us-east-1c", "spot")) == 1.0201
    assert prices.dated("spot").year == 2020


def test_both_markets_as_a_spreadsheet_saves_them(read):
    prices = read(
        "Our prices\n\nInstance Type;Zone;Market;USD per hour;As of\n"
        "M5.large;;On Demand;0,09;2026-02-03\n"
        "m5.large;us-east-1b;Spot;0,04;2026-02-20\n"
        "m5.large;us-east-1b;Spot;0,07;2026-02-10\n"
        "m5.large;eu-west-1b;Spot;0,02;2026-02-10\n"
    )
    assert (prices.on_demand, prices.spot) == ({"m5.large": 0.09}, {"m5.large": {"us-east-1b": 0.04}})
    assert (prices.dated("on-demand").day, prices.dated("spot").day) == (3, 20)
    assert prices.hardware["m5.large"].memory_gib == 8


def test_an_unusable_price_names_its_line_and_spares_the_rest(read):
    prices = read(
        "instance_type,usd_per_hour\nm5.large,0.09\nc5.large,0\nr5.large,\ng5.xlarge,1.2\ng5.xlarge,1.3\nm5.large,0.09\n"
    )
    assert prices.on_demand == {"m5.large": 0.09}
    for name, why in (
        ("c5.large", "line 3 gives 0"),
        ("r5.large", "line 4 gives no"),
        ("g5.xlarge", "line 5.*line 6"),
    ):
        with pytest.raises(NoPriceError, match=why):
            prices.usd_per_hour(Pool(name, None, "on-demand"))


def test_disk_prices_come_from_the_file_where_the_table_has_none(read):
    extras = read(
        "instance_type,usd_per_hour,disk_usd_per_gb_month\nm5.large,0.101,0.0912\n", "ap-south-1"
    ).extras
    assert (extras.disk_usd_per_gb_month, extras.ipv4_usd_per_hour) == (0.0912, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instance_type,cost\nm5.large,0.2\n", "no column 'usd_per_hour'"),
        ("region,instance_type,usd_per_hour\neu-west-1,m5.large,0.2\n", "it holds eu-west-1"),
        (
            "region,instance_type,usd_per_hour\nus-east-1,c5.large,0.2\n,m5.large,0.2\n",
            "line 3: the region is empty",
        ),
        ("instance_type,usd_per_hour\nm5.large,0\n", "no usable price"),
        ("instance_type,usd_per_hour\nm5.large,0.2\nc5.large,cheap\n", "line 3"),
        ("instance_type,zone,usd_per_hour\nm5.large,us-east-1a,0.2\n", "line 2.*either market"),
        ("instance_type,market,usd_per_hour\nm5.large,spot,0.2\n", "needs its zone"),
        ("instance_type,market,usd_per_hour\nm5.large,reserved,0.2\n", "on-demand or spot"),
        ("instance_type,memory_gib,usd_per_hour\nm5.large,-8,0.2\n", "memory_gib is -8"),
    ],
)
def test_a_file_that_cannot_be_understood(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
