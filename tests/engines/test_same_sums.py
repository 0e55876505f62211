"""The same rows give the same evidence as JSON, as files, on DuckDB and on PostgreSQL."""

import pytest

from tests.engines import postgres_tables
from tests.engines.worlds import (
    FIELDS,
    LOSSES,
    NOW,
    assert_alike,
    declare_versions,
    evidence_of,
    ingest_files,
    make_world,
    model_text,
    send_as_json,
    write_csv,
)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_way_in_gives_the_same_evidence(site, tmp_path, postgres_url, loss):
    world = make_world(loss, seed=7)
    for kind, fields in FIELDS.items():
        rows = getattr(world, kind)
        write_csv(tmp_path / f"{kind}.csv", kind, rows)
        typed = {kind[:-1]: "float8"} if isinstance(rows[0][kind[:-1]], float) else {}
        postgres_tables.insert(postgres_url, kind, fields, rows, **typed)
    app = site(
        model_text("json", world)
        + model_text("file", world)
        + model_text("duckdb", world, predictions="predictions.csv", labels="labels.csv")
        + model_text("postgres", world, predictions="predictions", labels="labels", engine=postgres_url),
        now=NOW,
    ).app
    for model in app.config.models:
        declare_versions(app, model)

    send_as_json(app, "json", world)
    ingest_files(app, "file", tmp_path)
    app.tables.sync("duckdb", NOW)
    app.tables.sync("postgres", NOW)

    expected = evidence_of(app, "json")
    for model in ("file", "duckdb", "postgres"):
        assert_alike(evidence_of(app, model), expected)
    windows = [window.index for window in expected["windows"]][1:4]
    with app.ledger.read() as tx:
        drawn = tx.scoring_rows.sample("json", app.evidence_rules["json"], windows, 3)
    for model in ("duckdb", "postgres"):
        assert app.tables.scoring_rows(model, windows, 3, NOW) == drawn
