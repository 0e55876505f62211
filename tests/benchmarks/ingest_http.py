"""Durable HTTP ingest against MLflow's log_batch, both on SQLite, in batches of 1,000, turn about.

MLflow is not a dependency. Install it in an environment of its own, and name that environment's Python:

    python -m tests.benchmarks.ingest_http /path/to/mlflow-env/bin/python
"""

import argparse
import json
import os
import random
import signal
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from tests.daemon.server import Server, await_port, bodies, call, connect, free_port

BATCH = 1_000
ROUNDS, BATCHES_A_ROUND = 4, 12
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
# Times log_batch for each line that it reads: through MLflow's server, and straight into its database.
CLIENT = """
import random, sys, time
from mlflow import MlflowClient
from mlflow.entities import Metric
clients, run = {"server": MlflowClient(sys.argv[1]), "library": MlflowClient(sys.argv[2])}, sys.argv[3]
for line in sys.stdin:
    way, step = line.split()
    metrics = [Metric("loss", random.random(), int(step) + n, int(step) + n) for n in range(1000)]
    start = time.perf_counter()
    clients[way].log_batch(run, metrics)
    print(time.perf_counter() - start, flush=True)
"""


def post(connection, path, body):
    start = time.perf_counter()
    status, reply = call(connection, "POST", path, body)
    assert status == 200, reply
    return time.perf_counter() - start


def metrics(first, count):
    return [
        {"key": "loss", "value": random.random(), "timestamp": n, "step": n}
        for n in range(first, first + count)
    ]


@contextmanager
def mlflow(python, folder, stored):
    """Yields a function that logs one batch in a given way, and returns the seconds that it took."""
    port, store, environment = free_port(), f"sqlite:///{folder}/mlflow.db", os.environ | QUIET
    command = [python, "-m", "mlflow", "server", "--backend-store-uri", store, "--workers", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    options = {"cwd": folder, "env": environment, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        await_port(server, port)
        with closing(connect(port)) as connection:
            _, reply = call(connection, "POST", "/api/2.0/mlflow/runs/create", '{"experiment_id": "0"}')
        run = json.loads(reply)["run"]["info"]["run_id"]
        with closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
            database.executemany(
                "INSERT INTO metrics (key, value, timestamp, step, is_nan, run_uuid) "
                "VALUES ('loss', ?, ?, ?, 0, ?)",
                ((random.random(), n, n, run) for n in range(stored)),
            )
        steps = iter(range(stored, 2**40, BATCH))
        command = [python, "-c", CLIENT, f"http://127.0.0.1:{port}", store, run]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
        ) as client:

            def log_batch(way):
                if way == "http":
                    body = json.dumps({"run_id": run, "metrics": metrics(next(steps), BATCH)})
                    with closing(connect(port)) as connection:
                        return post(connection, "/api/2.0/mlflow/runs/log-batch", body)
                print(way, next(steps), file=client.stdin, flush=True)
                return float(client.stdout.readline())

            yield log_batch
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def measure(python, folder, stored):
    ways, seconds = ("server", "http", "library"), Counter()
    with Server(folder) as server, mlflow(python, folder, stored) as log_batch:
        for _ in range(stored // 10_000):
            assert server.send("/v1/models/m/predictions", bodies(10_000)["predictions"])[0] == 200
        for way in ways:
            log_batch(way)
        for _ in range(ROUNDS):
            batches = [bodies(BATCH) for _ in range(BATCHES_A_ROUND)]
            with closing(connect(server.port)) as connection:
                for kind in ("predictions", "labels"):
                    seconds[kind] += sum(
                        post(connection, f"/v1/models/m/{kind}", each[kind]) for each in batches
                    )
            for way in ways:
                seconds[way] += sum(log_batch(way) for _ in batches)
        rows = ROUNDS * BATCHES_A_ROUND * BATCH
        assert server.totals() == {"v1": (stored + rows, rows, 2.5 * rows)}
    print(f"{stored:,} rows stored")
    names = {"server": "client to server", "http": "bare POST to server", "library": "in process, no HTTP"}
    for kind in ("predictions", "labels"):
        print(f"  roigate {kind:26} {rows / seconds[kind]:9,.0f} rows/s")
    for way, name in names.items():
        ratios = ", ".join(
            f"{kind} {seconds[way] / seconds[kind]:.1f}x" for kind in ("predictions", "labels")
        )
        print(f"  MLflow {name:27} {rows / seconds[way]:9,.0f} rows/s   {ratios}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has MLflow")
    parser.add_argument("--stored", type=int, nargs="+", default=[100_000, 3_000_000])
    arguments = parser.parse_args()
    for stored in arguments.stored:
        with tempfile.TemporaryDirectory() as folder:
            measure(arguments.python, Path(folder), stored)
