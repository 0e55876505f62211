"""Records over HTTP, and the protections round them, on the real daemon."""

import base64
import gzip
import json
import socket
import sqlite3
from contextlib import ExitStack, closing

import pytest
from fastapi import FastAPI

from roigate.config.schema import Config
from roigate.daemon.http.auth import protect
from roigate.daemon.http.records import MAX_BODY, MAX_WAITING
from roigate.domain.errors import InputError
from tests.daemon.server import JSON, Server, bodies, connect, kill_under_load

CONFIG = """
allowed_hosts = ["roigate.internal"]
[models.m]
[models.refusing]
[models."shop/eu".records.columns]
labels = { id = "order", label = "sold" }
"""
LABELS = "/v1/models/refusing/labels"
GOOD = b'[{"id": "a", "label": 2}]'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("daemon"), CONFIG) as running:
        yield running
    assert "Traceback" not in (running.folder / "daemon.log").read_text()


def test_success_means_committed_and_a_retry_changes_nothing(server):
    for kind, body in bodies(40).items():
        assert server.send(f"/v1/models/m/{kind}", body)[1]["stored"] == 40
        again = server.send(f"/v1/models/m/{kind}", gzip.compress(body), JSON | {"Content-Encoding": "gzip"})
        assert again == (200, {"received": 40, "stored": 0, "unchanged": 40, "expired": 0})
    assert server.totals() == {"v1": (40, 40, 100)}


def test_own_names_whole_number_ids_and_other_forms_of_time(server):
    batches = {
        "predictions": [{"id": 7, "time": 1743291000, "version": 3, "prediction": "12", "weight": None}],
        "labels": [{"order": "7", "sold": 9.5, "time": "2025-04-01"}],
        "losses": [{"time": "2025-04-05", "version": "3", "rows": 10, "loss": 4}],
        "versions": [{"version": "3", "serving_from": "2025-03-01T00:00:00+01:00"}],
    }
    for kind, records in batches.items():
        assert server.send(f"/v1/models/shop/eu/{kind}", json.dumps(records))[0] == 200
    assert server.totals("shop/eu") == {"3": (11, 11, 6.5)}


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        (b'[{"id":"a","label":2},{"id":"b","label":"x"}]', {}, 422, "record 2: label 'x' is not a number"),
        (b'[{"id":"a","label":NaN}]', {}, 422, "NaN"),
        (b'[{"id":"a","label":1e999}]', {}, 422, "record 1"),
        (b'[{"id":"a\\u0000","label":2}]', {}, 422, "NUL"),
        (b'[{"id":"a","label":2,"command":"train.sh"}]', {}, 422, "unknown field `command`"),
        (b'[{"id":"a","label":2,"time":"0001-01-01T00:00:00+09:00"}]', {}, 422, "outside the years"),
        (b'[{"id":"\xff","label":2}]', {}, 422, "not a JSON array"),
        (b'[{"id":"a","label":' + b"[" * 200_000, {}, 422, "record 1"),
        (b"[" + b",".join([GOOD[1:-1]] * 10_001) + b"]", {}, 413, "at most 10,000"),
        (b"", {"Content-Length": str(MAX_BODY + 1)}, 413, "8 MiB"),
        (gzip.compress(b" " * 2 * MAX_BODY, mtime=0), {"Content-Encoding": "gzip"}, 413, "8 MiB"),
        (GOOD, {"Content-Encoding": "gzip"}, 400, "gzip"),
        (GOOD, {"Content-Type": "text/plain"}, 415, "application/json"),
        (GOOD, {"Origin": "http://localhost:3000"}, 403, "another origin"),
        (GOOD, {"Origin": "null"}, 403, "another origin"),
        (GOOD, {"Host": "rebound.example", "Origin": "http://rebound.example"}, 403, "allowed_hosts"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_their_cause_and_store_nothing(server, body, headers, status, message):
    reply = server.send(LABELS, body, JSON | headers)
    assert reply[0] == status
    assert message in reply[1]["detail"]
    with closing(sqlite3.connect(server.folder / "roigate.db")) as database:
        assert not database.execute(
            """SELECT 1 FROM segment_bodies WHERE instr(body, '"id":["a"')"""
        ).fetchall()


def test_the_default_type_of_curl_is_taken_from_anything_but_a_browser(server):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.send(LABELS, b"[]", form)[0] == 200
    assert server.send(LABELS, b"[]", {})[0] == 200
    assert server.send(LABELS, b"[]", form | {"Origin": f"http://127.0.0.1:{server.port}"})[0] == 415
    assert server.send(LABELS, b"[]", form | {"Origin": "http://shop.example"})[0] == 403


def test_a_body_of_undeclared_length_is_cut_off(server):
    assert server.send(LABELS, iter([b" " * (1 << 20)] * 9))[0] == 413


def test_unknown_models_and_allowed_hosts(server):
    assert server.send("/v1/models/other/labels", GOOD)[0] == 404
    assert server.send(LABELS, b"[]", JSON | {"Host": "roigate.internal:8750"})[0] == 200


def test_overload_is_429_and_passes(server):
    start = f"POST {LABELS} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            for _ in range(MAX_WAITING)
        ]
        for each in stalled:
            each.sendall(f"{start}Expect: 100-continue\r\nContent-Length: 2\r\n\r\n".encode())
            assert b"100 Continue" in each.recv(100)
        with closing(connect(server.port)) as connection:
            connection.request("POST", LABELS, b"[]", JSON)
            reply = connection.getresponse()
            assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
        stalled[0].sendall(b"[]")
        assert b"200 OK" in stalled[0].recv(100)
        assert server.send(LABELS, b"[]")[0] == 200


def test_openapi_describes_each_kind(server):
    paths = server.send("/openapi.json", method="GET")[1]["paths"]
    body = paths["/v1/models/{model}/losses"]["post"]["requestBody"]["content"]["application/json"]
    assert body["schema"]["items"]["required"] == ["time", "version", "rows", "loss"]


def test_the_token_guards_everything_but_health(tmp_path):
    token = "correct horse"
    with Server(tmp_path, f'token = "{token}"\n[models.refusing]\n') as server:
        assert server.send(LABELS, GOOD)[0] == 401
        assert server.send(LABELS, GOOD, JSON | {"Authorization": "Bearer wrong hörse"})[0] == 401
        assert server.send(LABELS, GOOD, JSON | {"Authorization": f"Bearer {token}"})[0] == 200
        assert server.send("/openapi.json", method="GET")[0] == 401
        basic = {"Authorization": "Basic " + base64.b64encode(f"me:{token}".encode()).decode()}
        assert server.send("/openapi.json", headers=basic, method="GET")[0] == 200
        assert server.send("/healthz", method="GET")[0] in (200, 503)
    assert token not in (tmp_path / "daemon.log").read_text()


def test_no_token_no_listening_off_loopback():
    with pytest.raises(InputError, match="needs a token"):
        protect(FastAPI(), Config(listen="0.0.0.0:8750"))


def test_kill_9_loses_no_acknowledged_record_and_doubles_none(tmp_path):
    outcome = kill_under_load(tmp_path, kills=2)
    assert outcome.pop("acknowledged") >= 1000
    assert outcome == {"lost": 0, "doubled": 0, "kills": 2}
