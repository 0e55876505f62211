"""Requests drawn from the running daemon's own OpenAPI file, whole and damaged."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roigate.ledger.repositories.version_dates import VersionDates
from roigate.ledger.schema.control import versions
from tests.daemon.server import Server, call, connect

CONFIG = """
tick = "300ms"
[defaults]
loss_value = 2.5
train = { launcher = "external", extra_usd = 4 }
[models.numbers]
loss = "squared"
[models.classes]
loss = "zero-one"
"""
MODELS = ("numbers", "classes")
MEMORY_BYTES = 2**30
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
TIMES = (st.integers(-9, 1) | st.floats(-50_000, 70_000)).map(lambda days: TODAY + timedelta(days=days))
ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=5)
    | st.just("\0"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def values_of(schema):
    """For the part of JSON Schema that the file uses. A few names recur, so that records meet."""
    if "anyOf" in schema:
        return st.one_of(*map(values_of, schema["anyOf"]))
    match schema["type"]:
        case "object" if "properties" in schema:
            fields = {name: values_of(each) for name, each in schema["properties"].items()}
            return st.fixed_dictionaries(
                {name: fields.pop(name) for name in schema["required"]}, optional=fields
            )
        case "object":
            return st.dictionaries(st.text(min_size=1, max_size=3), values_of(schema["additionalProperties"]))
        case "array":
            return st.lists(values_of(schema["items"]), min_size=1, max_size=4)
        case "string" if schema.get("format") == "date-time":
            return TIMES.map(datetime.isoformat)
        case "string":
            return st.sampled_from(["2", "3", "4"]) | st.text(min_size=1, max_size=schema["maxLength"])
        case "number":
            return st.floats(schema.get("minimum", schema.get("exclusiveMinimum")), schema["maximum"])
    return {"boolean": st.booleans(), "null": st.none()}[schema["type"]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("daemon"), CONFIG) as running:
        running.paths = running.send("/openapi.json", method="GET")[1]["paths"]
        yield running


def records_in(server):
    """What records say, without what the daemon derives from them in the background.

    That is their sums, the segments that their rows are in, and the dates of versions.
    """
    stated = ", ".join(each.name for each in versions.c if each.name not in VersionDates._fields)
    queries = (
        "SELECT stream, kind, sum(rows) FROM segments GROUP BY 1, 2",
        "SELECT * FROM loss_records",
        "SELECT * FROM deployments",
        f"SELECT {stated} FROM versions",
    )
    with closing(sqlite3.connect(server.folder / "roigate.db")) as database:
        return [set(database.execute(query)) for query in queries]


def get(server, path):
    with closing(connect(server.port)) as connection:
        return call(connection, "GET", path)[0]


@pytest.mark.parametrize("kind", ["predictions", "labels", "losses", "versions"])
def test_a_batch_is_stored_or_refused_whole_and_breaks_no_page(server, kind):
    path, statuses = f"/v1/models/{{model}}/{kind}", set()
    batches = values_of(server.paths[path]["post"]["requestBody"]["content"]["application/json"]["schema"])

    @settings(max_examples=settings().max_examples * 2)
    @given(st.sampled_from(MODELS), batches, st.sampled_from(["none", "none", "field", "bytes"]), st.data())
    def send(model, batch, damage, data):
        if damage == "field":
            batch[-1][data.draw(st.sampled_from([*batch[-1], "other"]))] = data.draw(ANY_JSON)
        body = json.dumps(batch).encode()
        if damage == "bytes":
            at = data.draw(st.integers(0, len(body)))
            body = body[:at] + data.draw(st.binary(max_size=3)) + body[at + 1 :]
        before = records_in(server)
        status, reply = server.send(path.format(model=model), body)
        statuses.add(status)
        assert status in (200, 422), reply
        if status == 200:
            assert reply["received"] == len(batch)
        else:
            assert records_in(server) == before

    send()
    assert statuses == {200, 422}
    for page in ("/", "/metrics", *(f"/model?name={model}&more=1" for model in MODELS)):
        assert get(server, page) == 200, page
    assert psutil.Process(server.process.pid).memory_info().rss < MEMORY_BYTES
    assert "Traceback" not in (server.folder / "daemon.log").read_text()


def test_any_query_gets_a_page(server):
    @given(
        st.sampled_from(["/", "/model"]),
        st.dictionaries(st.sampled_from(["find", "sort", "name"]), st.binary()),
    )
    def ask(path, query):
        assert get(server, f"{path}?{urlencode(query)}") in (200, 404)

    ask()


@pytest.mark.parametrize("loss", [0, 2.5, 1e100, -1e100])
def test_a_shadow_beside_next_to_no_served_rows_is_taken(server, loss):
    time = (TODAY - timedelta(days=12)).isoformat()
    served = {"time": time, "version": "few", "rows": 5e-324, "loss": loss}
    shadow = {"time": time, "version": "many", "rows": 1e15, "loss": 4.5, "shadow": True}
    assert server.send("/v1/models/numbers/losses", json.dumps([served, shadow]))[0] == 200
    assert [get(server, page) for page in ("/", "/metrics", "/model?name=numbers&more=1")] == [200] * 3
