"""The one-pass reader gives what the reader of any file gives, or leaves the file to it."""

from datetime import timedelta

import duckdb
import pytest

from roigate.domain.errors import InputError
from roigate.domain.settings.records import RecordSettings
from roigate.engines import tidy_files
from roigate.engines.file_parts import FilePart, PartCache, TableListing
from roigate.evidence.join import EvidenceRules
from roigate.evidence.losses import make_loss
from roigate.ledger.evidence.rows.workspace import workspace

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
    "c,2026-02-30 10:00:00,v,0.5,,,,",
    "c,,v,0.5,,,,",
    "c,2026-03-02,v,1.5,,,,",
    "c,2026-03-02,v,,,,,",
    "c,2026-03-02,v,0.5,1_0,,,",
    "c,2026-03-02,v,0.5,NA,,,",
    "c,2026-03-02,,0.5,,true,,",
    "c,2026-03-02,v,0.5",
    'c,2026-03-02,v,0.5,,,,"open\nd,2026-03-02,v,0.5,,,,',
]


@pytest.fixture
def read(tmp_path, monkeypatch):
    def run(name, tidy, kind="predictions"):
        """Whether it took one pass, and the rows; or the refusal."""
        monkeypatch.setattr(tidy_files, "MIN_BYTES", 0 if tidy else 2**40)
        (folder := tmp_path / f"{name}-{tidy}").mkdir()
        settings = RecordSettings(format={"timezone": "Europe/Paris"})
        cache = PartCache(folder, work, settings, EvidenceRules(make_loss("log"), timedelta(days=1)))
        listing = TableListing(name, tmp_path, "us-east-1")
        try:
            rows = work.rows(f"{cache.scan(FilePart(kind, listing.fingerprints), listing)} ORDER BY id")
        except InputError as error:
            return False, str(error)
        return not list(folder.glob("*/records")), rows

    with workspace() as work:
        yield run


def test_plain_files_take_one_pass(read, tmp_path):
    (tmp_path / "p.csv").write_text(HEADER + PLAIN)
    (tmp_path / "l.csv").write_text("id,label,time\r\na,1,\r\nb,,\r\nc,0.0,2026-03-02\r\n")
    typed = "SELECT 17 AS id, TIMESTAMP '2026-03-02 10:00' AS time, 3 AS version, 0.5::DOUBLE AS prediction"
    duckdb.sql(typed).write_parquet(str(tmp_path / "p.parquet"))
    for name, kind, rows in (
        ("p.csv", "predictions", 3),
        ("l.csv", "labels", 2),
        ("p.parquet", "predictions", 1),
    ):
        expected = read(name, False, kind)[1]
        assert len(expected) == rows
        assert read(name, True, kind) == (True, expected)


@pytest.mark.parametrize("line", UNTIDY)
def test_any_other_cell_is_left_to_the_reader_of_any_file(read, tmp_path, line):
    (tmp_path / "p.csv").write_text(f"{HEADER}{PLAIN}{line}\n")
    assert not read("p.csv", True)[0]
