"""Every HTTP route and dashboard page, and the Python client, on the real daemon in a process of its own."""

import json
import os
import subprocess
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

import psutil
from fastapi.routing import iter_route_contexts

from roigate.client import Client
from roigate.daemon.http.app import create_app
from roigate.daemon.loop import Loop
from roigate.wiring.app import App
from tests.benchmarks.product.sites import DAY, MAIN, SIZES, TODAY, version_of
from tests.benchmarks.product.timing import ROIGATE, Timing, best, timed
from tests.daemon.server import JSON, call, connect, free_port

BATCHES = {"small": 100, "usual": 1_000, "large": 10_000}
PAGES = ("/healthz", "/openapi.json", "/metrics", "/", f"/model?name={MAIN}", "/static/plotly.js")
KINDS = ("predictions", "labels", "losses", "versions")
REQUESTS = [*(("GET", page) for page in PAGES), *(("POST", f"/v1/models/{MAIN}/{kind}") for kind in KINDS)]
REQUESTS.append(("POST", "/actions/resume"))
OPERATOR_TOKEN = "for-the-benchmark"
STARTING = "run (until /healthz is 200)"
CLIENT = "Client: five batches of predictions and labels"


def untimed_routes(sites):
    with closing(Loop(App.from_file(sites.copy("small", "daemon") / "roigate.toml"))) as loop:
        routes = list(iter_route_contexts(create_app(loop).routes))
    return [
        f"{method} {route.path}"
        for route in routes
        for method in route.methods - {"HEAD"}
        if not any(verb == method and route.path_regex.match(path.split("?")[0]) for verb, path in REQUESTS)
    ]


def time_routes(sites, size, wanted):
    requests = [request for request in REQUESTS if wanted(" ".join(request))]
    if not (requests or wanted(STARTING) or wanted(CLIENT)):
        return
    with Served(sites.copy(size, "daemon")) as daemon:
        yield STARTING, daemon.timed(daemon.await_health)
        batches = [_batches(size) for _ in range(4)]
        for method, path in requests:
            bodies = [each.get(path.rpartition("/")[2]) for each in batches]
            first, *later = (daemon.timed(daemon.ask, method, path, body) for body in bodies)
            if method == "GET":
                yield f"{method} {path} (first)", first
            yield f"{method} {path}", best(later)
        if wanted(CLIENT):
            with Client(f"http://127.0.0.1:{daemon.port}", max_queued=1_000_000) as client:
                yield f"{CLIENT}, queued", timed(_log, client, 5 * BATCHES[size])
                yield f"{CLIENT}, then flushed", daemon.timed(_flush, client)


def _log(client, rows):
    for id in (uuid.uuid4().hex for _ in range(rows)):
        client.prediction(MAIN, id=id, version=version_of(1), prediction=51.25)
        client.label(MAIN, id=id, label=48.5)
    client.loss(MAIN, time=TODAY, version=version_of(1), rows=40, loss=93.5)
    client.version(MAIN, version=version_of(1), serving_from=TODAY)


def _flush(client):
    if not client.flush(600) or client.counts.dropped:
        raise RuntimeError(f"the client did not deliver everything: {client.counts}")


class Served:
    def __init__(self, folder):
        self.port = free_port()
        # One tick at the start, and none while requests are timed.
        settings = {"ROIGATE_LISTEN": f"127.0.0.1:{self.port}", "ROIGATE_TICK": "1h"}
        settings["ROIGATE_OPERATOR_TOKEN"] = OPERATOR_TOKEN
        with (folder / "daemon.log").open("a") as log:
            self._process = subprocess.Popen(
                [*ROIGATE, "run"], cwd=folder, env=os.environ | settings, stderr=log
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def timed(self, call, *arguments):
        """The CPU time is the daemon's and the caller's together."""
        daemon = psutil.Process(self._process.pid)
        before, own = sum(daemon.cpu_times()[:2]), timed(call, *arguments)
        return Timing(own.seconds, own.cpu_seconds + sum(daemon.cpu_times()[:2]) - before)

    def await_health(self):
        while self._process.poll() is None:
            try:
                return self.ask("GET", "/healthz")
            except (OSError, RuntimeError):
                time.sleep(0.05)
        raise RuntimeError(f"the daemon ended with status {self._process.returncode}")

    def ask(self, method, path, body=None):
        with closing(connect(self.port)) as connection:
            status, reply = call(
                connection, method, path, body, JSON | {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
            )
        if status != 200:
            raise RuntimeError(f"{method} {path}: HTTP {status}: {reply[:300]}")


def _batches(size):
    """New records of each kind. Deployments are few, so their batch is a hundredth of the others."""
    ids, now = [str(uuid.uuid4()) for _ in range(BATCHES[size])], datetime.now(UTC)
    served = {"version": version_of(1)}
    earlier = TODAY - (SIZES[size].main_days + 30) * DAY
    times = [now - at * DAY / len(ids) for at in range(len(ids))]
    records = {
        "predictions": [{"id": id, "time": now, "prediction": 51.25, **served} for id in ids],
        "labels": [{"id": id, "label": 48.5} for id in ids],
        "losses": [{"time": time, "rows": 40, "loss": 93.5, **served} for time in times],
        "versions": [
            {"version": id, "serving_from": earlier - (now - time)}
            for id, time in zip(ids[::100], times, strict=False)
        ],
    }
    records["resume"] = {"by": "benchmark", "model": MAIN}
    return {kind: json.dumps(batch, default=datetime.isoformat).encode() for kind, batch in records.items()}
