"""Times, aligned columns and nested fields, as logs hold them."""

import json
from datetime import UTC, datetime

import duckdb
import pytest

from roigate.domain.errors import InputError
from roigate.domain.settings.file_format import FileFormat
from roigate.evidence.json_batches import decode_batch
from roigate.tables.read import read_columns, read_rows

TIMES = {
    "2026-11-03 05:15:00.000 America/New_York": "2026-11-03 10:15",
    "2026-11-03 10:15:00": "2026-11-03 10:15",
    "2026-07-03T05:15 America/Argentina/Buenos_Aires": "2026-07-03 08:15",
    "2026-11-01 01:30:00 America/New_York": "2026-11-01 06:30",
    "2026-11-01T01:30:00-04:00[America/New_York]": "2026-11-01 05:30",
    "2026-11-01T01:30:00Z[UTC]": "2026-11-01 01:30",
    "2026-07-03 05:15:00 PST": "2026-07-03 13:15",
    "2026-07-03 05:15:00 CEST": "2026-07-03 03:15",
    "2026-07-03 05:15:00 UTC": "2026-07-03 05:15",
    "2026-07-03 05:15:00+0100 BST": "2026-07-03 04:15",
    "20261103": "2026-11-03 00:00",
    "20261103101500": "2026-11-03 10:15",
    "20261103101500250": "2026-11-03 10:15:00.25",
    "20261103T1015": "2026-11-03 10:15",
    "20261103T101500+0100": "2026-11-03 09:15",
    "1801101030": "2027-01-28 01:50:30",
    "1793700900000": "2026-11-03 10:15",
    "1793700900000000000": "2026-11-03 10:15",
    "850000000": "1996-12-07 23:06:40",
}


def by_file(folder, texts, **format):
    (folder / "t.csv").write_text("id,time\n" + "".join(f"a,{text}\n" for text in texts))
    return [row["time"] for row in read_rows(folder / "t.csv", FileFormat(**format), times=["time"]).rows()]


def by_http(values):
    body = json.dumps([{"id": "a", "label": 2, "time": value} for value in values])
    return [label.time for label in decode_batch("labels", body.encode(), {})]


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def test_files_and_http_read_times_alike(tmp_path):
    expected = [utc(text) for text in TIMES.values()]
    assert by_file(tmp_path, TIMES) == expected
    assert by_http(TIMES) == expected
    assert by_http([int(text) if text.isdigit() else text for text in TIMES]) == expected


@pytest.mark.parametrize(
    ("digits", "pattern"),
    [
        ("2026110310", "%Y%m%d%H"),
        ("2026110310.0", "%Y%m%d%H"),
        ("202611031000", "%Y%m%d%H%M"),
        ("2611031000", "%y%m%d%H%M"),
        ("261103100000", "%y%m%d%H%M%S"),
        ("110320261000", "%m%d%Y%H%M"),
        ("0311202610", "%d%m%Y%H"),
        ("202630710", "%Y%j%H"),
    ],
)
def test_a_compact_date_is_never_taken_for_a_count_since_1970(tmp_path, digits, pattern):
    with pytest.raises(InputError, match=r"line 2: .*--date-format"):
        by_file(tmp_path, [digits])
    with pytest.raises(InputError, match=r"record 1: time: .* write it as 2025"):
        by_http([digits if digits[0] == "0" else json.loads(digits)])
    assert by_file(tmp_path, [digits], date_format=pattern) == [utc("2026-11-03 10:00")]


def test_a_count_that_looks_like_a_date_is_read_on_request(tmp_path):
    assert by_file(tmp_path, ["2026110310"], date_format="epoch") == [utc("2034-03-16 08:25:10")]


@pytest.mark.parametrize("zone", ["IST", "CST", "Europe/Pariss"])
def test_a_zone_that_is_not_sure_is_refused(tmp_path, zone):
    with pytest.raises(InputError, match=r"line 3: .* ends in a zone"):
        by_file(tmp_path, ["2026-11-03 05:15 Europe/Paris", f"2026-11-03 05:15 {zone}"])
    with pytest.raises(InputError, match="record 1: time"):
        by_http([f"2026-11-03 05:15 {zone}"])


@pytest.mark.parametrize(
    "content",
    [
        "time                 shop name   sold\n-------------------  ---------  -----\n"
        "2026-11-03 10:15:00  New York     2.5\n2026-11-04 09:00:00  Oslo       -17.25\n",
        '               time shop_name   sold\n2026-11-03 10:15:00 "New York"   2.5\n\n'
        "2026-11-04 09:00:00      Oslo -17.25\n",
    ],
)
def test_columns_lined_up_with_spaces(tmp_path, content):
    (tmp_path / "t.txt").write_text(content)
    assert read_columns(tmp_path / "t.txt").rows("time", "shop name", "sold") == [
        {"time": utc("2026-11-03 10:15"), "shop name": "New York", "sold": 2.5},
        {"time": utc("2026-11-04 09:00"), "shop name": "Oslo", "sold": -17.25},
    ]


def test_a_gap_in_aligned_columns_shifts_nothing(tmp_path):
    (tmp_path / "t.txt").write_text("a    b    c\n" + "2.5  3.5  4.5\n" * 5 + "2.5       4.5\n")
    with pytest.raises(InputError, match="line 7: fewer fields"):
        read_columns(tmp_path / "t.txt")


@pytest.mark.parametrize(
    ("type", "expected"),
    [
        ("TIMESTAMP_NS", "09:15"),
        ("TIMESTAMP_MS", "09:15"),
        ("TIMESTAMPTZ", "10:15"),
        ("DATE", "2026-11-02 23:00"),
    ],
)
def test_parquet_times_without_a_zone_are_in_the_files_zone(tmp_path, type, expected):
    query = f"SELECT '2026-11-03 10:15:00+00'::{type} AS time"
    duckdb.connect().execute(f"COPY ({query}) TO '{tmp_path}/t.parquet'")
    table = read_rows(tmp_path / "t.parquet", FileFormat(timezone="Europe/Paris"), times=["time"])
    assert table.rows() == [{"time": utc(expected if " " in expected else f"2026-11-03 {expected}")}]
