"""Folders, globs and S3 addresses, read as one table."""

import gzip
import json
import re
import tomllib
from pathlib import Path

import duckdb
import pytest

from roigate.domain.errors import InputError
from roigate.domain.settings.file_format import FileFormat
from roigate.sources.files.locate import local_files
from roigate.tables.column_names import named_cell
from roigate.tables.open import open_cells

pytest_plugins = ["tests.moto_server"]


def save(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet") and content.startswith("SELECT"):
            duckdb.connect().execute(f"COPY ({content}) TO '{path}'")
        else:
            path.write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())


def rows(folder, address, *columns):
    """Each row's place, and its cells."""
    with (
        local_files(address, folder, "us-east-1") as table,
        open_cells(table, address, FileFormat(), columns) as cells,
    ):
        chosen = ", ".join(named_cell(cells, column, set()) for column in columns)
        found = cells.database.execute(f"SELECT line, {chosen} FROM cells").fetchall()
        return [(cells.where(line), *values) for line, *values in found]


def test_csv_files_whose_columns_change_keep_their_lines_and_partitions(tmp_path):
    files = {
        "logs/v=007/a.csv": "# export\nid,sold\na,2\n\nb,3",
        "logs/v=007/b.csv": "# export\nid,sold\n",
        "logs/v=1.10/a.csv.gz": '# export\nid,sold\n"c\nd",4\n',
        "logs/v=1.10/b.csv": "# export\nid,sold\ne,5\nTotal,5\n",
        "logs/v=__HIVE_DEFAULT_PARTITION__/a.csv": "# export\nid,sold\nf,6\n",
        "logs/v=a%2Fb/a.csv": "Sold,shop,ID\n7,north,g\n",
        "logs/_SUCCESS": "done",
        "logs/_temporary/a.csv": "id,sold\nz,9\n",
    }
    save(tmp_path, files)
    assert rows(tmp_path, "logs", "id", "sold", "shop", "v") == [
        ("logs/v=007/a.csv, line 3", "a", "2", None, "007"),
        ("logs/v=007/a.csv, line 5", "b", "3", None, "007"),
        ("logs/v=1.10/a.csv.gz, line 3", "c\nd", "4", None, "1.10"),
        ("logs/v=1.10/b.csv, line 3", "e", "5", None, "1.10"),
        ("logs/v=__HIVE_DEFAULT_PARTITION__/a.csv, line 3", "f", "6", None, None),
        ("logs/v=a%2Fb/a.csv, line 2", "g", "7", "north", "a/b"),
    ]


def test_parquet_files_are_not_cast_to_the_types_of_the_first(tmp_path):
    queries = [
        "17.0::DOUBLE AS id",
        "2.5::DOUBLE AS id WHERE false",
        "18.0::DOUBLE AS id",
        "9007199254740993 AS id",
    ]
    save(tmp_path, {f"[logs]/day={at}/a.parquet": f"SELECT {each}" for at, each in enumerate(queries)})
    assert rows(tmp_path, "[logs]", "id", "day") == [
        ("[logs]/day=0/a.parquet, row 1", "17", "0"),
        ("[logs]/day=2/a.parquet, row 1", "18", "2"),
        ("[logs]/day=3/a.parquet, row 1", "9007199254740993", "3"),
    ]


def test_json_of_every_layout_and_text_that_holds_json(tmp_path):
    record = json.dumps({"out": {"data": json.dumps({"scores": [0.25, 0.75]})}})
    save(
        tmp_path,
        {"a.json": f"[{record}, {record}]", "b.json": f"[{record}]", "c.jsonl": record, "d.jsonl": record},
    )
    places = [
        "a.json, record 1",
        "a.json, record 2",
        "b.json, record 1",
        "c.jsonl, line 1",
        "d.jsonl, line 1",
    ]
    assert rows(tmp_path, "*.json*", "out.data.scores[1]") == [(place, "0.75") for place in places]


@pytest.mark.parametrize(
    ("address", "ids"),
    [
        ("logs/day=1*", "bc"),
        ("logs/day=?/*.csv", "a"),
        ("logs/**/[b-c].csv", "bc"),
        ("logs/day=10/b.csv", "b"),
    ],
)
def test_globs(tmp_path, address, ids):
    save(
        tmp_path,
        {f"logs/day={day}/{id}.csv": f"id,n\n{id},2\n" for day, id in zip((9, 10, 11), "abc", strict=True)},
    )
    assert "".join(id for _, id in rows(tmp_path, address, "id")) == ids


@pytest.mark.parametrize(
    ("files", "address", "cause"),
    [
        ({}, "logs", "logs: No such file"),
        ({"logs/_SUCCESS": "done"}, "logs", "holds no file"),
        ({"t/_delta_log/0.json": "{}", "t/day=1/a.csv": "id,n\na,2\n"}, "t/day=1", "in a Delta table"),
        ({"t/a.csv": "id,n\na,2\n", "t/b.parquet": "SELECT 2 AS id"}, "t", "t/b.parquet is Parquet"),
        ({"t/a.csv": "id,n\na,2\n", "t/b.csv": "id;n\na;2\n"}, "t", "different delimiters"),
        (
            {"t/a.csv": 'id,n\na,"2\nc,4\n', "t/b.csv": 'id,n\nb,3"\n'},
            "t",
            "t/a.csv, line 2: a quote is never",
        ),
        ({"t/a.parquet": "SELECT 2 AS id", "t/b.parquet": "PAR1 cut short"}, "t", "t/b.parquet"),
    ],
)
def test_what_is_not_one_table_is_refused(tmp_path, files, address, cause):
    save(tmp_path, files)
    with pytest.raises(InputError, match=cause):
        rows(tmp_path, address, "id")


def test_sagemaker_data_capture_from_s3_with_the_config_of_the_manual(roigate, tmp_path, aws):
    manual = (Path(__file__).parents[3] / "docs/sources.md").read_text()
    (config,) = [each for each in re.findall(r"```toml\n(.*?)```", manual, re.S) if "captureData" in each]
    (tmp_path / "roigate.toml").write_text(config)
    captured, truth = (each["path"] for each in tomllib.loads(config)["sources"].values())
    s3 = aws.client("s3")
    s3.create_bucket(Bucket=(bucket := captured.split("/")[2]))

    def put(address, lines):
        key = address.split("/", 3)[3]
        s3.put_object(Bucket=bucket, Key=key, Body="\n".join(map(json.dumps, lines)))

    for hour, ids in ((17, {"eventId": "e1", "inferenceId": "order-17"}), (18, {"eventId": "e2"})):
        output = {"mode": "OUTPUT", "encoding": "JSON", "data": '{"predictions": [39.5], "version": "v7"}'}
        event = ids | {"inferenceTime": f"2026-02-14T{hour}:25:49Z"}
        line = {"captureData": {"endpointOutput": output}, "eventMetadata": event, "eventVersion": "0"}
        put(f"{captured}2026/02/14/{hour}/a.jsonl", [line])
    labels = [
        {"groundTruthData": {"data": label, "encoding": "CSV"}, "eventMetadata": {"eventId": id}}
        for id, label in (("order-17", "42\n"), ("e2", "38"))
    ]
    put(f"{truth}2026/02/15/09/a.jsonl", labels)
    roigate("ingest", "demand", "--predictions", f"{captured}2026/*/14")
    roigate("tick")
    (version,) = json.loads(roigate("status", "--json").stdout)["models"][0]["versions"]
    assert (version["predictions"], version["labelled"], version["loss"]) == (2, 2, 4)
