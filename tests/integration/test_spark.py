"""The same query on a real Spark, in local mode on loopback. It starts once, for all of these tests."""

import json
import os

import duckdb
import pytest

from roigate.domain.errors import InputError, RoigateError
from roigate.domain.records import Prediction
from roigate.engines import spark
from tests.engines.worlds import (
    FIELDS,
    LOSSES,
    NOW,
    assert_alike,
    declare_versions,
    evidence_of,
    make_world,
    model_text,
    send_as_json,
    write_csv,
)
from tests.site import DAY

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(autouse=True)
def _small_tables(monkeypatch):
    """Compiling each query to Java, and planning it again at each stage, pay only on large tables."""
    for name in ("codegen.wholeStage", "adaptive.enabled"):
        monkeypatch.setitem(spark._SETTINGS, f"spark.sql.{name}", "false")
    monkeypatch.setitem(spark._SETTINGS, "spark.sql.shuffle.partitions", "1")


def write_parquet(folder, kind, rows, name="all"):
    types = dict.fromkeys(FIELDS[kind], "VARCHAR") | {"time": "TIMESTAMPTZ"}
    types |= {"shadow": "BOOLEAN", "weight": "DOUBLE", "size": "DOUBLE"} if kind == "predictions" else {}
    types |= {kind[:-1]: "DOUBLE"} if isinstance(rows[0][kind[:-1]], float) else {}
    (folder / kind).mkdir(exist_ok=True)
    text = duckdb.read_csv(
        write_csv(folder / f"{kind}.csv", kind, rows), dtype=types, header=True, escapechar='"'
    )
    text.write_parquet(str(folder / kind / f"{name}.parquet"))


def on_both(site, folder, world):
    """The world's rows as JSON in the model `json`, and as Parquet in the model `spark`."""
    for kind in FIELDS:
        write_parquet(folder, kind, getattr(world, kind))
    tables = {
        "predictions": f"parquet.`{folder}/predictions`",
        "labels": f"SELECT * FROM parquet.`{folder}/labels`",
    }
    made = site(model_text("json", world) + model_text("spark", world, engine="local[1]", **tables), now=NOW)
    for model in made.app.config.models:
        declare_versions(made.app, model)
    send_as_json(made.app, "json", world)
    made.app.tables.sync("spark", NOW)
    return made


@pytest.mark.parametrize("loss", [name for name in LOSSES if name != "absolute"])
def test_spark_gives_the_same_evidence(site, tmp_path, loss):
    app = on_both(site, tmp_path, make_world(loss, seed=11)).app
    assert_alike(evidence_of(app, "spark"), evidence_of(app, "json"), exact=not loss.startswith("log"))


def test_later_reads_scores_and_failures(site, tmp_path):
    world = make_world("absolute", seed=11)
    made = on_both(site, tmp_path, world)
    app = made.app
    assert_alike(evidence_of(app, "spark"), expected := evidence_of(app, "json"))

    windows = [window.index for window in expected["windows"]][-2:]
    with app.ledger.read() as tx:
        drawn = tx.scoring_rows.sample("json", app.evidence_rules["json"], windows, 3)
    assert app.tables.scoring_rows("spark", windows, 3, NOW) == drawn

    scores = [Prediction(row.id, row.time, "it's ${x} \\", 12.5, shadow=True) for row in drawn[windows[0]]]
    world.predictions = [{"id": "new", "time": NOW - DAY, "version": "B", "prediction": 4.0, "size": 2.0}]
    world.labels = [{"id": "new", "label": 6.5, "time": NOW}]
    send_as_json(app, "json", world)
    for model in app.config.models:
        app.ingestor.put(model, "predictions", scores, NOW)
    for kind in FIELDS:
        write_parquet(tmp_path, kind, getattr(world, kind), "new")
    assert app.tables.sync("spark", NOW + DAY).since is not None
    assert_alike(evidence_of(app, "spark"), expected := evidence_of(app, "json"))

    (tmp_path / "labels" / "torn.parquet").write_text(json.dumps("PAR1"))
    with pytest.raises(RoigateError, match=r"^Spark: "):
        app.tables.sync("spark", NOW + DAY)
    assert evidence_of(app, "spark") == expected
    assert "Spark" in made.alerts()["spark", "tables"]


def test_a_missing_table_is_named(site):
    world = make_world("absolute", seed=11, rows=5)
    app = site(model_text("spark", world, engine="local[1]", predictions="no such", labels="x")).app
    with pytest.raises(InputError, match="`no such` cannot be found"):
        app.tables.sync("spark", NOW)
