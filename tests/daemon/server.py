"""The real daemon in a process of its own, and a load of records that it is killed under."""

import http.client
import json
import random
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing

from roigate.wiring.app import App, utc_now
from tests.postgres import free_port

JSON = {"Content-Type": "application/json"}


def connect(port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=60)


def call(connection, method, path, body=None, headers=JSON):
    connection.request(method, path, body, headers)
    reply = connection.getresponse()
    return reply.status, reply.read()


def await_port(process, port):
    while process.poll() is None:
        try:
            with closing(connect(port)) as connection:
                return call(connection, "GET", "/health")
        except OSError:
            time.sleep(0.05)
    raise RuntimeError(f"{process.args} ended with status {process.returncode}")


class Server:
    def __init__(self, folder, config="[models.m]\n"):
        self.folder, self.port = folder, free_port()
        (folder / "roigate.toml").write_text(f'listen = "127.0.0.1:{self.port}"\n{config}')

    def __enter__(self):
        with (self.folder / "daemon.log").open("a") as log:
            command = [sys.executable, "-m", "roigate", "run"]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        await_port(self.process, self.port)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def send(self, path, body=None, headers=JSON, method="POST"):
        with closing(connect(self.port)) as connection:
            status, reply = call(connection, method, path, body, headers)
        return status, json.loads(reply)

    def totals(self, model="m"):
        """As `roigate status` has them."""
        with App.from_file(self.folder / "roigate.toml") as app:
            app.ingestor.recompute(model, utc_now())
            with app.ledger.read() as tx:
                found = tx.evidence.totals().get(model, [])
        return {each.version: (each.predictions, each.labelled, each.loss) for each in found}


def bodies(rows, version="v1"):
    """A batch of predictions with random ids, and its labels. Each row's absolute loss is 2.5."""
    ids = [str(uuid.uuid4()) for _ in range(rows)]
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    values = [random.randrange(4000) / 4 for _ in ids]
    pairs = list(zip(ids, values, strict=True))
    predictions = [{"id": id, "time": now, "version": version, "prediction": value} for id, value in pairs]
    labels = [{"id": id, "label": value + 2.5} for id, value in pairs]
    return {"predictions": json.dumps(predictions).encode(), "labels": json.dumps(labels).encode()}


def kill_under_load(folder, kills, rows=500, senders=3):
    """Returns the records acknowledged, lost and doubled, and the kills that cut a request short.

    Each batch has a version of its own, so that its totals show whether it is there, and there once.
    """
    server, acknowledged, doubtful = Server(folder), [], []
    lost = doubled = cut = 0

    def send(started):
        with closing(connect(server.port)) as connection:
            while True:
                version = uuid.uuid4().hex
                batch = bodies(rows, version)
                try:
                    for kind, body in batch.items():
                        status, _ = call(connection, "POST", f"/v1/models/m/{kind}", body)
                        assert status == 200
                        acknowledged.append((version, kind))
                        started.set()
                except (OSError, http.client.HTTPException):
                    return doubtful.append((version, batch))

    def resend():
        while doubtful:
            version, batch = doubtful.pop()
            for kind, body in batch.items():
                assert server.send(f"/v1/models/m/{kind}", body)[0] == 200
                acknowledged.append((version, kind))

    for round in range(kills + 1):
        with server:
            resend()
            started = threading.Event()
            threads = [
                threading.Thread(target=send, args=[started]) for _ in range(senders * (round < kills))
            ]
            for thread in threads:
                thread.start()
            if threads:
                started.wait(60)
                time.sleep(random.uniform(0.05, 0.4))
        for thread in threads:
            thread.join()
        cut += bool(doubtful)
        totals = server.totals()
        assert all(count in (0, rows) or count > rows for each in totals.values() for count in each[:2]), (
            totals
        )
        assert all((loss or 0) == 2.5 * labelled for _, labelled, loss in totals.values())
        for version, kind in set(acknowledged):
            count = totals.get(version, (0, 0))[kind == "labels"]
            lost, doubled = lost + max(rows - count, 0), doubled + max(count - rows, 0)
    return {"acknowledged": rows * len(set(acknowledged)), "lost": lost, "doubled": doubled, "kills": cut}
