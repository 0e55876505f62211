"""Tables as people save them."""

import gzip
from datetime import UTC, datetime

import duckdb
import numpy as np
import pytest

from roigate.domain.errors import InputError
from roigate.domain.settings.file_format import FileFormat
from roigate.tables.read import read_columns, read_rows

EXPECTED = [
    {"time": datetime(2025, 3, 29, 23, 30, tzinfo=UTC), "price": 1234.5, "shop": "café"},
    {"time": datetime(2025, 3, 30, 14, 0, tzinfo=UTC), "price": -2.25, "shop": None},
]
CLEAN = "time,price,shop\n2025-03-29T23:30:00Z,1234.5,café\n2025-03-30T14:00:00Z,-2.25,\n"


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (CLEAN, {}),
        (gzip.compress(CLEAN.encode(), mtime=0), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.encode("latin-1"), {"encoding": "latin-1"}),
        ('Sales "report,,\nBy,me,\n\n' + CLEAN + ",,\n# checked\n\nTotal,1232.25,\n", {}),
        (CLEAN.replace("café\n", "café\ntime,price,shop\n"), {}),
        (" TIME ; Price;Shop;;\n29.03.2025 23.30.00;1.234,5; café ;;\n30.03.2025 14:00;(2,25);NA;;\n", {}),
        ('time\tprice\tshop\n3/29/2025 11:30 PM\t$1,234.50\tcafé\n"Mar 30, 2025 2:00 pm"\t-2.25\t\n', {}),
        ("time,price,shop\n2025-03-30 00:30+01:00,1234.5,café\n2025-03-30 16:00:00 +0200,-2.25,\n", {}),
        (
            "time,price,shop\n2025/3/30 00:30,1234.5,café\n2025-03-30 16:00,-2.25,-200\n",
            {"timezone": "Europe/Paris", "missing": [-200]},
        ),
        (
            '{"time":1743291000,"price":1234.5,"shop":"café"}\n\n{"Price":-2.25,"time":"2025-03-30T14:00Z"}',
            None,
        ),
    ],
)
def test_each_way_of_saving_gives_the_clean_result(save, content, settings):
    path = save(content)
    table = (
        read_columns(path, FileFormat(**settings))
        if settings is not None
        else read_rows(path, numbers=["price"], times=["time"])
    )
    assert table.rows("time", "price", "shop") == EXPECTED


def test_parquet_and_a_name_that_looks_like_a_glob(save, tmp_path):
    source = save(CLEAN)
    duckdb.connect().execute(f"COPY (FROM '{source}') TO '{tmp_path}/a.parquet'")
    path = save((tmp_path / "a.parquet").read_bytes(), "[a]*.parquet")
    assert read_columns(path).rows() == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "a,b\n01/02/2025,3\n",
            "line 2: a '01/02/2025' may have the day or the month first; set --date-order",
        ),
        ("a,b\n13/02/25,3\n", "--date-order"),
        ('a,b\n"1,234",3\n', "line 2: a '1,234' may hold a decimal mark or a thousands mark; set --decimal"),
        ("a;b\n1.234;3\n", "--decimal"),
        ('a,b\n2,"x\ny"\n\ninf,3\n', "line 5: a 'inf' is not a finite number"),
        (
            "a,b\n" + "".join(f"{n}.5,3\n" for n in range(20)) + "7 kg,3\n",
            "line 22: a '7 kg' is not a number",
        ),
        ("a,b\n2,3\n4\n", "line 3: fewer fields"),
        ("a,b\n2,3\n4,5,6\n2,3\n", "line 3: more fields"),
        ('a,b\n2,3\n4,"5\n6,7\n', "line 3: a quote is never closed"),
        ("a,a\n2,3\n", "2 columns are called 'a'"),
        ("2,3\n4,5\n", "Add a header"),
        ('{"a":2}\n{"a":\n', "line 2: not a JSON object"),
        ("a,b\n2,é\n".encode("latin-1"), "--encoding latin-1"),
        (gzip.compress(b"a,b\n2,3\n", mtime=0)[:-6], "unfinished gzip"),
        (gzip.compress(b"a" * 3_000_000, mtime=0), "longer than the limit"),
        ("", "is empty"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_cause(save, content, message):
    with pytest.raises(InputError) as refusal:
        read_columns(save(content))["a"]
    assert message in str(refusal.value)


@pytest.mark.parametrize("tail", ["", ",\n", "Total,750\n", "shop,sold\n", "# a,2\n", "\n\n"])
def test_untidy_rows_far_below_a_tidy_start(save, tail):
    table = read_columns(save("shop,sold\n" + "north,2.5\n" * 300 + tail))
    assert (table["sold"].sum(), len(table), table.lines[-1]) == (750, 300, 301)


@pytest.mark.parametrize(
    ("first", "last", "sold"),
    [
        ("2.5;1.250", "2.5;1.250", {1.25}),
        ("2.5;1.250", "2.5;7,5", {1250, 7.5}),
        ("2,5;1.250", "2,5;1.250", {1250}),
        ("2.500;1.250", "2.500;1.250", "--decimal"),
    ],
)
def test_points_between_semicolons_are_decimal_only_on_proof(save, first, last, sold):
    table = read_columns(save("price;sold\n" + f"{first}\n" * 300 + f"{last}\n"))
    if isinstance(sold, str):
        with pytest.raises(InputError, match=sold):
            table.numbers("sold")
    else:
        assert set(table["sold"]) == sold


def test_parquet_numbers_keep_their_values_and_faults(tmp_path):
    rows = "(7, 0.1::DOUBLE, 2.5::FLOAT, 1743291000), (NULL, 'nan', 'inf', 1743343200)"
    duckdb.connect().execute(f"COPY (FROM (VALUES {rows}) t(a, b, c, time)) TO '{tmp_path}/a.parquet'")
    table = read_columns(tmp_path / "a.parquet")
    assert table.rows("a", "b") == [{"a": 7, "b": 0.1}, {"a": None, "b": None}]
    assert table.times("time").tolist() == [each["time"].replace(tzinfo=None) for each in EXPECTED]
    with pytest.raises(InputError, match="row 2: c 'inf' is not a finite number"):
        table["c"]


def test_settings_settle_what_is_ambiguous(save):
    table = read_columns(save('a,b\n01/02/2025,"1,234"\n'), FileFormat(date_order="dmy", decimal=","))
    assert table.rows() == [{"a": datetime(2025, 2, 1, tzinfo=UTC), "b": 1.234}]


def test_categories_missing_values_and_unused_faults(save):
    table = read_columns(save("rooms,size,when\n1,NaN,01/02/2025\n2,,\n3+,40.5,\n"))
    assert table["rooms"].tolist() == ["1", "2", "3+"]
    np.testing.assert_equal(table["SIZE"], [np.nan, np.nan, 40.5])
    assert table.where(2).endswith("table.csv, line 4")


def test_real_files_as_saved_equal_their_clean_copies(shared):
    streams = shared / "streams"
    saved = read_columns(streams / "as_saved/AirQualityUCI.csv", FileFormat(missing=["-200"]))
    whole = ~np.isnan(saved["CO(GT)"] + saved["T"])
    clean = read_columns(streams / "air_quality_co.csv.gz")
    np.testing.assert_equal(saved["CO(GT)"][whole], clean["target"])
    np.testing.assert_equal(saved["Date"][whole], clean["timestamp"].astype("datetime64[D]"))
    saved = read_columns(streams / "as_saved/occupancy_datatest2.txt")
    clean = read_columns(streams / "occupancy.csv.gz")
    np.testing.assert_equal(saved["date"], clean["timestamp"][-len(saved) :])
    np.testing.assert_equal(saved["Occupancy"], clean["target"][-len(saved) :])
