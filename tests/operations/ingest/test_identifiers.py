"""One spelling for ids and versions, from every type of number and by every way in."""

import json
from decimal import Decimal

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roigate.client.encoding import encode, plain
from roigate.domain.errors import InputError
from roigate.domain.identifiers import identifier, version_names
from roigate.evidence.json_batches import decode_batch
from roigate.tables.identifiers import id_sql
from tests.operations.ingest.watching import MODELS, labelled, poll

WATCHED = f'[sources.logs]\npath = "logs/{{kind}}/"\nmodel = "demand"\nsettle = "0s"\n{MODELS}'
DAY = "2026-03-02"


def post(s, kind, body):
    s.app.ingestor.put("demand", kind, decode_batch(kind, body, {}), s.now)


def versions(s):
    with s.app.ledger.read() as tx:
        return [each.name for each in tx.versions.all("demand")]


def as_parquet(type):
    row = f"170::{type} AS id, '{DAY}' AS time, 20::{type} AS version, 10 AS prediction"
    return lambda s, path: duckdb.connect().execute(f"COPY (SELECT {row}) TO '{path}' (FORMAT parquet)")


def by_client(type):
    record = {"id": plain(type("170.0")), "time": DAY, "version": plain(type("20.00")), "prediction": 10}
    return lambda s, _: post(s, "predictions", b"[%s]" % encode(record | {"weight": float("nan")}))


FLOATS = json.dumps([{"id": 170.0, "time": DAY, "version": 20.0, "prediction": 10}])
WAYS = {
    **{type: as_parquet(type) for type in ("DOUBLE", "FLOAT", "DECIMAL(9, 2)", "DECIMAL(9, 0)", "UINT64")},
    "csv": lambda _, path: path.write_text(f"id,time,version,prediction\n170.0,{DAY},20.0,10\n"),
    "json": lambda _, path: path.write_text(FLOATS),
    "http": lambda s, _: post(s, "predictions", FLOATS.encode()),
    "http text": lambda s, _: post(s, "predictions", FLOATS.replace("170.0", '"170.0"').encode()),
    "numpy": by_client(np.float32),
    "decimal": by_client(Decimal),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_whole_number_is_one_id_and_one_version(site, tmp_path, way):
    s = site(WATCHED)
    (folder := tmp_path / "logs/predictions").mkdir(parents=True)
    post(s, "versions", b'[{"version": "20", "serving_from": "2026-03-01"}]')
    post(s, "labels", b'[{"id": "170", "label": 13}]')
    WAYS[way](s, folder / "a")
    poll(s)
    assert (labelled(s), versions(s), s.alerts()) == ((1, 3), ["20"], {})


def test_text_keeps_its_spelling_and_a_version_the_name_that_it_first_had(site, tmp_path):
    s = site(WATCHED)
    (folder := tmp_path / "logs/predictions").mkdir(parents=True)
    rows = [("007", "1.0"), ("1.10", "1.1"), ("07.0", "1.10")]
    lines = [f"{id},2026-03-0{day},{version},10\n" for day, (id, version) in enumerate(rows, 1)]
    (folder / "a.csv").write_text("id,time,version,prediction\n" + "".join(lines))
    poll(s)
    post(s, "versions", b'[{"version": 1, "serving_from": "2026-02-01"}]')
    post(s, "labels", json.dumps([{"id": id, "label": 13} for id in (7, 1.10, "07", "1.10")]).encode())
    assert (labelled(s), versions(s)) == ((1, 3), ["1.0", "1.1", "1.10"])


def test_two_spellings_that_a_ledger_already_holds_are_left_apart():
    assert version_names(["2", "2.0", "2.00", "3.0", "3"], known=["2.0", "2"]) == {"2.00": "2", "3.0": "3"}


def test_a_float_that_cannot_be_exact_is_refused(site, tmp_path):
    s = site(WATCHED)
    (folder := tmp_path / "logs/labels").mkdir(parents=True)
    (folder / "a.csv").write_text("id,label\n1.2345678901234568e+18,3\n")
    (folder / "b.jsonl").write_text('{"id": 1e17, "label": 3}\n')
    duckdb.connect().execute(f"COPY (SELECT 16777217::FLOAT AS id, 3 AS label) TO '{folder}/c.parquet'")
    poll(s)
    assert s.alerts()["demand", "files-refused:logs"].count("was rounded") == 3
    with pytest.raises(InputError, match=r"record 1: id: 1e\+17 was rounded"):
        post(s, "labels", b"[%s]" % encode({"id": 1e17, "label": 3}))


@pytest.fixture(scope="module")
def database():
    return duckdb.connect()


@given(texts=st.lists(st.text("0017.-e", max_size=6), min_size=1, max_size=50))
def test_sql_and_python_agree(database, texts):
    found = database.execute(f"SELECT {id_sql('text')} FROM unnest(?) t(text)", [texts]).fetchall()
    assert [each for (each,) in found] == [identifier(text) for text in texts]
