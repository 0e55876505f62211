"""Files of records, and `roigate ingest`."""

import json
from datetime import UTC, datetime

import duckdb
import pytest

from roigate.domain.errors import InputError
from roigate.domain.records import Label, Prediction
from roigate.domain.settings.records import RecordSettings
from roigate.evidence.losses import make_loss
from roigate.sources.files.record_file import RecordFile

NOON = datetime(2025, 3, 30, 12, tzinfo=UTC)
HEADER = "id,time,version,prediction,weight\n"


def read(tmp_path, kind, content, loss="absolute", skip=False, **settings):
    (tmp_path / "log").write_text(content)
    file = RecordFile(tmp_path / "log", kind, RecordSettings(**settings), make_loss(loss), skip)
    return [record for _, batch in file.batches() for record in batch]


def test_users_own_columns(tmp_path):
    names = {"id": "Order No", "time": "Date + Clock", "version": "model", "prediction": "forecast"}
    content = "order_no;date;clock;model;forecast;Shadow;temp\n007;30/03/2025;12.00.00;1.10;7,5;yes;NaN\n"
    assert read(tmp_path, "predictions", content, columns={"predictions": names}, features=["temp"]) == [
        Prediction("007", NOON, "1.10", 7.5, shadow=True, features={"temp": None})
    ]


def test_ids_that_parquet_holds_as_floats_are_whole_numbers_unless_rounded(tmp_path):
    rows = "(17::DOUBLE, 2.5), (9007199254740993, 3.5), ('nan', 4.5)"
    duckdb.connect().execute(f"COPY (FROM (VALUES {rows}) t(id, label)) TO '{tmp_path}/a.parquet'")
    file = RecordFile(tmp_path / "a.parquet", "labels", RecordSettings(), make_loss("absolute"), True)
    assert [batch for _, batch in file.batches()] == [[Label("17", 2.5)]]
    rounded, gap = file.first_faults
    assert "is not a usable id" in rounded and "id 'nan' stands for a missing value" in gap


def test_nested_json_and_the_order_of_one_ids_labels(tmp_path):
    content = "".join(
        f'{{"request":{{"id":{id}}},"label":"{label}"}}\n' for id, label in [(9, "NA"), (8, 1), (9, "EU")]
    )
    assert read(tmp_path, "labels", content, "zero-one", columns={"labels": {"id": "request.id"}}) == [
        Label("9", "NA"),
        Label("8", 1.0),
        Label("9", "EU"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,2025-03-30,v1,NaN,2", "prediction 'NaN' stands for a missing value"),
        ("b,2025-03-30,v1,-inf,2", "prediction '-inf' is not a finite number"),
        ("b,2025-03-30,v1,,2", "prediction is empty"),
        ("b,2025-03-30,v1,3,inf", "weight 'inf' is not a finite number"),
        ("b,2025-03-30,v1,3,-2", "weight: Expected `float` >= 0"),
        ("b,2025-02-30,v1,3,2", "time '2025-02-30' is not a time"),
        ("b,0025-03-30,v1,3,2", "the time 0025-03-30T00:00:00 is outside"),
        ("1.2E+11,2025-03-30,v1,3,2", "id '1.2E+11' was rounded by a spreadsheet"),
    ],
)
def test_a_bad_row_names_its_line_or_is_skipped_on_request(tmp_path, row, message):
    content = f"{HEADER}a,2025-03-30 12:00,v1,7.5,\n\n{row}\n"
    with pytest.raises(InputError) as refusal:
        read(tmp_path, "predictions", content)
    assert f"line 4: {message}" in str(refusal.value)
    assert read(tmp_path, "predictions", content, skip=True) == [Prediction("a", NOON, "v1", 7.5)]


def test_an_ambiguous_date_is_not_skipped_as_bad(tmp_path):
    with pytest.raises(InputError, match="--date-order"):
        read(tmp_path, "predictions", f"{HEADER}a,2025-03-30,v1,3,2\nb,01/02/2025,v1,3,2\n", skip=True)


@pytest.mark.parametrize("clocks", [("18.00.00", "10.03.04", "19.30.00"), ("9:15", "6:40:02 pm")])
def test_a_clock_time_is_told_from_a_date(tmp_path, clocks):
    content = "id,label,time\n" + "".join(f"r{at},3,{clock}\n" for at, clock in enumerate(clocks))
    with pytest.raises(InputError, match=r"line 2: .* clock time .* --column 'time=Date \+ Time'"):
        read(tmp_path, "labels", content, skip=True)
    with pytest.raises(InputError, match="--date-order"):
        read(tmp_path, "labels", "id,label,time\na,3,10.03.04\nb,4,18.03.04\n")


def test_ingest_takes_all_its_files_or_none(roigate, tmp_path):
    (tmp_path / "roigate.toml").write_text('[models.demand]\nloss = "squared"\n')
    (tmp_path / "p.csv").write_text(f"{HEADER}a,2025-03-30,v1,12,2\nb,2025-03-30,v1,3,2\n")
    (tmp_path / "l.csv").write_text("id,actual\na,9\nb,many\nc,4\n")
    (tmp_path / "v.csv").write_text("version,serving_from,cost_usd\nv1,2025-03-01,12.5\n")
    files = ["--predictions", "p.csv", "--labels", "l.csv", "--versions", "v.csv", "--column", "label=actual"]
    assert (
        "l.csv, line 3: actual 'many' is not a number" in roigate("ingest", "demand", *files, status=2).stderr
    )
    report = json.loads(roigate("ingest", "demand", *files, "--skip-bad-rows", "--json").stdout)
    assert report["records"]["predictions"] == {"received": 2, "stored": 2, "unchanged": 0, "expired": 0}
    assert (report["unmatched_labels"], report["thin_windows"], report["files"][2]["skipped"]) == (1, 1, 1)
    (version,) = json.loads(roigate("status", "--json").stdout)["models"][0]["versions"]
    assert (version["predictions"], version["labelled"], version["loss"]) == (2, 1, 18)
