"""A large file is read in one pass and handed over as a table. It must give what a small file gives."""

from datetime import timedelta

import duckdb
import pytest

from roigate.domain.errors import InputError
from roigate.domain.settings.records import RecordSettings
from roigate.engines.file_parts import FilePart, PartCache, TableListing
from roigate.evidence.join import EvidenceRules
from roigate.evidence.losses import make_loss
from roigate.ledger.evidence.rows.workspace import workspace
from roigate.sources.files import record_file
from roigate.tables import open as opening

HEADER = "ID,time,version,prediction,weight,shadow,label_id,note\n"
PLAIN = (
    "a-1,2026-03-02T10:00:00Z,v1.5,0.25,,,,\n"
    '007,2026-03-02 23:30:00,2,1e-1,7.5,Yes,x,"a, b"\n'
    "b,2026-07-02T10:00:00.25+02:00,,1,0,false,,\n"
)
UNTIDY = [
    "17.0,2026-03-02,v,0.5,,,,",
    "c ,2026-03-02,v,0.5,,,,",
    "nan,2026-03-02,v,0.5,,,,",
    "1.2E+17,2026-03-02,v,0.5,,,,",
    "c,31/03/2026,v,0.5,,,,",
    "c,2026-03-02T10:00Z,v,0.5,,,,",
    "c,2026-03-02T10:00+02,v,0.5,,,,",
    "c,2026-02-30 10:00:00,v,0.5,,,,",
    "c,,v,0.5,,,,",
    "c,2026-03-02,v,1.5,,,,",
    "c,2026-03-02,v,,,,,",
    "c,2026-03-02,v,0.5,1_0,,,",
    "c,2026-03-02,v,0.5,NA,,,",
    "c,2026-03-02,,0.5,,true,,",
    "c,2026-03-02,v,0.5",
    "c,2026-03-02,v,0.5,,,,,",
    "c,2026-03-02,v,0.5,,,,,extra",
    'c,2026-03-02,v,0.5,,,,"open\nd,2026-03-02,v,0.5,,,,',
    'c,2026-03-02,v,0.5,,,,"two\nlines"\nd,2026-03-02,v,7,,,,',
    "\nc,2026-03-02,v,7,,,,",
    ",,,,,,,",
    "# a comment,,,,,,,",
    "Total,,,0.5,,,,",
    HEADER.strip(),
]
TYPED = "SELECT 17 AS id, {} AS time, 3 AS version, 0.5::DOUBLE AS prediction"


@pytest.fixture(params=["UTC", "Europe/Paris"])
def read(request, tmp_path, monkeypatch):
    def run(name, large, kind="predictions"):
        """The rows or the refusal, and whether the file had to be loaded."""
        loads.clear()
        monkeypatch.setattr(opening, "ONE_PASS_BYTES", 0 if large else 2**40)
        monkeypatch.setattr(record_file, "MAX_RECORDS", 0 if large else 100)
        (folder := tmp_path / f"{name}-{large}").mkdir()
        settings = RecordSettings(format={"timezone": request.param})
        cache = PartCache(folder, work, settings, EvidenceRules(make_loss("log"), timedelta(days=1)))
        listing = TableListing(name, tmp_path, "us-east-1")
        try:
            rows = work.rows(f"{cache.scan(FilePart(kind, listing.fingerprints), listing)} ORDER BY id")
        except InputError as error:
            return str(error), bool(loads)
        return rows, bool(loads)

    loads, load = [], opening._load
    monkeypatch.setattr(opening, "_load", lambda *arguments: loads.append(1) or load(*arguments))
    with workspace() as work:
        yield run


def test_plain_files_take_one_pass(read, tmp_path):
    (tmp_path / "p.csv").write_text(HEADER + PLAIN)
    (tmp_path / "l.csv").write_text("id,label,time\r\na,1,\r\nb,,\r\nc,0.0,2026-03-02\r\n")
    duckdb.sql(TYPED.format("TIMESTAMP '2026-03-02 10:00'")).write_parquet(str(tmp_path / "p.parquet"))
    for name, kind, rows in (
        ("p.csv", "predictions", 3),
        ("l.csv", "labels", 2),
        ("p.parquet", "predictions", 1),
    ):
        expected = read(name, False, kind)[0]
        assert len(expected) == rows
        assert read(name, True, kind) == (expected, False)


@pytest.mark.parametrize("line", UNTIDY)
def test_any_other_line_gives_the_same_rows_or_the_same_refusal(read, tmp_path, line):
    (tmp_path / "p.csv").write_text(f"{HEADER}{PLAIN}{line}\n")
    assert read("p.csv", True)[0] == read("p.csv", False)[0]


def test_a_parquet_file_that_needs_a_second_pass(read, tmp_path):
    duckdb.sql(TYPED.format("'31/03/2026'")).write_parquet(str(tmp_path / "p.parquet"))
    rows, loaded = read("p.parquet", True)
    assert [row[0] for row in rows] == ["17"] and loaded
    assert rows == read("p.parquet", False)[0]
