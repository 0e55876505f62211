"""What a call to the client costs serving code, beside a line of JSON written to a log file."""

import json
import logging
import statistics
import tempfile
import time
import uuid
from pathlib import Path

from roigate.client import Client
from tests.daemon.server import Server

CALLS = 50_000


def measure(name, call, finish=lambda: None):
    ids, each = [str(uuid.uuid4()) for _ in range(CALLS)], []
    process, thread = time.process_time(), time.thread_time()
    for id in ids:
        start = time.perf_counter()
        call(id)
        each.append(time.perf_counter() - start)
    thread = time.thread_time() - thread
    finish()
    process, cuts = time.process_time() - process, statistics.quantiles(each, n=1000)
    print(
        f"{name:24} median {cuts[499] * 1e6:5.1f} us, 99.9% {cuts[998] * 1e6:6.1f} us, CPU a record: "
        f"{thread / CALLS * 1e6:5.1f} us in the caller, {process / CALLS * 1e6:5.1f} us in all"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        logger = logging.getLogger("predictions")
        logger.propagate = False
        logger.addHandler(logging.FileHandler(Path(folder, "predictions.log")))
        line = {"version": "v7", "prediction": 2.5}
        measure(
            "logging to a file", lambda id: logger.error(json.dumps({"id": id, "time": time.time(), **line}))
        )
        server = Server(Path(folder))
        client = Client(f"http://127.0.0.1:{server.port}", max_queued=CALLS, exit_seconds=0)

        def call(id):
            client.prediction("m", id=id, version="v7", prediction=2.5)

        with server:
            measure("client, daemon up", call, lambda: client.flush(120))
        assert server.totals()["v7"][0] == client.counts.sent == CALLS
        measure("client, daemon down", call)
        measure("client, queue full", call)
        assert client.counts.overflowed == CALLS


if __name__ == "__main__":
    main()
