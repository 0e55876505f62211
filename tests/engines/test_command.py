"""`roigate sync`, as users run it."""

import json

import boto3
import psycopg
import pytest

from roigate.domain.errors import InputError
from roigate.engines import registry
from tests.engines import postgres_tables
from tests.engines.test_sync import (
    FileTables,
    PostgresTables,
    add_days,
    config,
    labels,
    losses,
    predictions,
    sync,
)
from tests.engines.worlds import write_csv
from tests.postgres import free_port
from tests.site import DAY, START

pytest_plugins = ["tests.moto_server"]


def test_names_are_quoted_and_the_query_is_shown(roigate, tmp_path, postgres_url):
    table = 'Odd; "name" --'
    rows = [{"Order No": 17.0, "at": "2026-03-02 23:30", "version": 3, "100% sure": 2.5}]
    types = {"Order No": "float8", "at": "timestamp", "version": "int", "100% sure": "real"}
    postgres_tables.insert(postgres_url, table, list(types), rows, **types)
    (tmp_path / "roigate.toml").write_text(f"""
        [models.demand]
        records.columns.predictions = {{ id = "order no", time = "at", prediction = "100% sure" }}
        records.format.timezone = "America/New_York"
        tables.predictions = '{table}'
        tables.labels = "select 17.00 as id, 6 as label -- all"
        tables.partition_by = "at"
    """)
    env = {"ROIGATE_MODELS__DEMAND__TABLES__ENGINE": postgres_url.replace("@", ":hunter2hunter2@")}
    assert "1 of them labelled" in roigate("sync", env=env).stdout
    (model,) = json.loads(roigate("status", "--json", env=env).stdout)["models"]
    assert [(each["version"], each["loss"]) for each in model["versions"]] == [("3", 3.5)]

    query = roigate("sync", "--show-query", env=env).stdout
    assert "\"at\" >= '2026-02-22'" in query
    postgres_tables.run(postgres_url, query)
    assert "hunter2" not in query
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize("password", ["hunter2", "hunter2@hunter2", "hunter2/hunter2", "hunter2%zz"])
def test_a_password_shows_in_no_error(site, password):
    made = site(config(PostgresTables(f"postgresql://me:{password}@127.0.0.1:{free_port()}/logs")))
    made.app.tables.sync_quietly("demand", START)
    assert "PostgreSQL" in (alert := made.alerts()["demand", "tables"])
    assert "hunter2" not in alert + repr(made.app.config) + made.app.config.models["demand"].model_dump_json()


def test_a_select_cannot_write(site, postgres_url):
    add_days(tables := PostgresTables(postgres_url), [0])
    postgres_tables.run(postgres_url, "CREATE SEQUENCE counter")
    tables.keys["labels"] = "SELECT id, nextval('counter') AS label FROM labels"
    (made := site(config(tables))).app.tables.sync_quietly("demand", START)
    assert "read-only" in made.alerts()["demand", "tables"]


def test_a_missing_client_names_its_extra(site, monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r'pip install "\.\[spark\]"'):
        site('[models.demand.tables]\npredictions = "a"\nlabels = "b"\nengine = "spark"').app.verify()


def test_objects_of_s3_are_fetched_once(site, tmp_path, aws, monkeypatch):
    from roigate.sources.files.s3 import Prefix
    from tests.moto_server import SETUP_KEY

    s3 = boto3.client("s3", aws_access_key_id=SETUP_KEY, aws_secret_access_key="testing")
    s3.create_bucket(Bucket="logs")

    def upload(day):
        for kind, rows in (("predictions", predictions(day)), ("labels", labels(day))):
            s3.upload_file(write_csv(tmp_path / "part.csv", kind, rows), "logs", f"{kind}/day={day}/part.csv")

    fetched, fetch = [], Prefix.fetch
    monkeypatch.setattr(Prefix, "fetch", lambda *each: fetched.append(each[1].name) or fetch(*each))
    made = site(
        '[models.demand.tables]\npredictions = "s3://logs/predictions/"\nlabels = "s3://logs/labels/"'
    )
    for day in range(2):
        upload(day)
        sync(made, day + 1)
    assert losses(made) == [15, 15]
    assert fetched == ["day=0/part.csv"] * 2 + ["day=1/part.csv"] * 2


def test_a_later_read_leaves_old_partitions_alone(site, postgres_url):
    add_days(tables := PostgresTables(postgres_url), range(20))
    postgres_tables.run(
        postgres_url,
        "CREATE TABLE logs (LIKE predictions) PARTITION BY RANGE (time);"
        "CREATE TABLE closed PARTITION OF logs FOR VALUES FROM (MINVALUE) TO ('2026-03-10');"
        "CREATE TABLE recent PARTITION OF logs DEFAULT; INSERT INTO logs SELECT * FROM predictions",
    )
    tables.keys["predictions"] = "logs"
    sync(made := site(config(tables)), 20)
    with psycopg.connect(postgres_url) as connection:
        plan = str(
            connection.execute(f"EXPLAIN {made.app.tables.statement('demand', START + 21 * DAY)}").fetchall()
        )
    assert "on recent" in plan
    assert "on closed" not in plan


def test_the_registry_is_read_too(roigate, tmp_path):
    address = f'{{ mlflow = "http://127.0.0.1:{free_port()}", name = "demand" }}'
    add_days(tables := FileTables(tmp_path), [0])
    (tmp_path / "roigate.toml").write_text(config(tables, f"registry = {address}"))
    (report,) = json.loads(roigate("sync", "demand", "--json", status=1).stdout)["models"]
    assert "MLflow" in report["error"]
    assert report["labelled"] == 5
