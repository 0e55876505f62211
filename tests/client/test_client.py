import subprocess
import sys
import threading
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest

from roigate.client import Client, sender
from tests.client.scripted import Scripted
from tests.daemon.server import Server
from tests.launchers.test_local import until


@pytest.fixture
def daemon(monkeypatch):
    monkeypatch.setattr(sender, "MAX_PAUSE_SECONDS", 0.002)
    with Scripted() as scripted:
        yield scripted


def labels(client, ids, label=2.5):
    for id in ids:
        client.label("m", id=id, label=label)


def ids(daemon):
    return [int(record["id"]) for record in daemon.stored]


def script(code, *arguments):
    command = [sys.executable, "-c", f"import os, sys\nfrom roigate.client import Client\n{code}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done


def test_records_reach_a_real_daemon_across_a_restart_and_bad_ones_go_alone(tmp_path):
    token, when = "a-long-enough-token", datetime(2026, 3, 2, tzinfo=UTC)
    config = f'token = "{token}"\n[models."eu/tea & café"]\nrecords.columns.labels.id = "order"\n'
    server, model = Server(tmp_path, config), "eu/tea & café"
    with Client(f"http://127.0.0.1:{server.port}/", token=token) as client:
        with server:
            for id in np.arange(40):
                features = {"size": np.float32(1.5), "gap": np.nan}
                client.prediction(model, id=id, version=3, prediction=np.float32(4.5), features=features)
            client.prediction("other", id=7, version=3, prediction=2)
            assert client.flush(30)
        for id in range(40):
            client.label(model, id=str(id), label="cat" if id == 17 else Decimal("9"))
            client.label(model, id=float(id), label=np.array([7]) if id != 17 else np.inf)
        client.version(model, version="4", serving_from=np.datetime64("2026-03-02T00:00", "ns"), cost_usd=12)
        client.loss(model, time=when, version=uuid.UUID(int=5), rows=np.int8(20), loss=3, shadow=np.False_)
        assert not client.flush(0.2)
        with server:
            assert client.flush(30)
    assert (client.counts.sent, client.counts.refused, client.counts.waiting) == (120, 3, 0)
    assert server.totals(model) == {"3": (40, 39, 39 * 2.5), str(uuid.UUID(int=5)): (20, 20, 3)}


def test_a_batch_is_sent_until_it_is_stored_and_nothing_overtakes_it(daemon):
    troubles = iter([429, 503, 502, 500, 401, 404, 200, 302, "lost"])
    daemon.answer = lambda _: next(troubles, None)
    with Client(daemon.url, batch_size=3) as client:
        labels(client, range(3))
        until(lambda: daemon.requests)
        labels(client, range(3, 7))
        assert client.flush()
    assert ids(daemon) == [0, 1, 2, 0, 1, 2, 3, 4, 5, 6]
    assert (client.counts.sent, client.counts.dropped) == (7, 0)


@pytest.mark.parametrize("status", [422, 413, 500])
def test_a_bad_record_costs_only_itself(daemon, status, caplog):
    daemon.answer = lambda records: status if any(each["id"] in ("5", "40") for each in records) else None
    with Client(daemon.url) as client:
        labels(client, range(64))
    assert ids(daemon) == [id for id in range(64) if id not in (5, 40)]
    assert (client.counts.sent, client.counts.refused) == (62, 2)
    assert f"status {status}" in caplog.text and "2 refused" in caplog.text


def test_while_the_daemon_hangs_calls_return_and_the_excess_is_counted(daemon):
    release = threading.Event()
    daemon.answer = lambda _: release.wait() and None
    with Client(daemon.url, max_queued=50, batch_size=20) as client:
        labels(client, range(80))
        assert not client.flush(0.05)
        assert (client.counts.waiting, client.counts.overflowed) == (50, 30)
        release.set()
    assert ids(daemon) == [*range(50)]
    labels(client, [99])
    assert client.counts.dropped == 31


def test_no_value_raises_into_the_caller(daemon):
    loop = []
    loop.append(loop)
    with Client(daemon.url) as client:
        for value in (np.zeros(3), object(), float("nan"), b"7", loop, {3}, 10**5000, "x" * 2**20):
            client.label("m", id=4, label=value)
        client.prediction("m", id=4, version="v", prediction=2, features=7)
        client.prediction("m", id=4, version="v", prediction=2, features={"colour": "red"})
        labels(client, [6])
    assert (ids(daemon), client.counts.refused) == ([6], 10)


def test_corrections_in_one_batch_are_sent_in_turn_and_reused_ids_are_not_halved(daemon):
    def answer(records):
        if len({each["id"] for each in records}) < len(records):
            return 422, "the id '4' appears more than once"
        return (422, "the id '7' is reused, and so are 2 more") if "prediction" in records[0] else None

    daemon.answer = answer
    with Client(daemon.url) as client:
        for id, label in [(4, 2.5), (4, 3.5), (5, 2.5), (5, 4.5), (4, 6.5)]:
            client.label("m", id=id, label=label)
        assert client.flush()
        for id in (7, 8, 9):
            client.prediction("m", id=id, prediction=np.array([0.25, 0.75]))
    assert [(each["id"], each["label"]) for each in daemon.stored] == [
        ("4", 2.5), ("5", 2.5), ("4", 3.5), ("5", 4.5), ("4", 6.5)
    ]  # fmt: skip
    assert (len(daemon.requests), client.counts.refused) == (5, 3)


def test_values_are_taken_as_they_were_at_the_call(daemon):
    output, features = np.array([2.5]), {"size": 3}
    with Client(daemon.url) as client:
        client.prediction("m", id="007", version="v", prediction=output, features=features)
        output[0] = features["size"] = 9
    (record,) = daemon.stored
    assert (record["id"], record["prediction"], record["features"]) == ("007", 2.5, {"size": 3})
    assert abs(datetime.fromisoformat(record["time"]) - datetime.now(UTC)).total_seconds() < 60


def test_threads_share_a_client_and_records_go_in_batches(daemon):
    with Client(daemon.url, batch_size=500, interval_seconds=60) as client:
        threads = [threading.Thread(target=labels, args=[client, range(n, 4000, 4)]) for n in range(4)]
        for thread in threads:
            thread.start()
        until(lambda: client.counts.sent >= 3501)
        for thread in threads:
            thread.join()
    assert sorted(ids(daemon)) == [*range(4000)]
    assert len(daemon.requests) <= 16


def test_a_client_that_is_let_go_sends_what_it_has_and_ends_its_thread(daemon):
    before = set(threading.enumerate())
    labels(Client(daemon.url, interval_seconds=0.05), [3, 4])
    until(lambda: not [each for each in set(threading.enumerate()) - before if each.name == "roigate-client"])
    assert ids(daemon) == [3, 4]


def test_forked_workers_send_their_own_records_and_all_flush_at_exit(daemon):
    code = """
import multiprocessing
client = Client(sys.argv[1], interval_seconds=600)
client.label("m", id=10, label=2)
for id in (11, 12):
    if not os.fork():
        client.label("m", id=id, label=2)
        sys.exit()
    os.wait()
child = multiprocessing.get_context("fork").Process(target=lambda: client.label("m", id=13, label=2))
child.start()
child.join()
"""
    script(code, daemon.url)
    assert ids(daemon) == [11, 12, 13, 10]


@pytest.mark.parametrize("earlier", [[], [4]])
def test_records_given_by_an_exit_handler_are_sent(daemon, earlier):
    code = f"""
import atexit
client = Client(sys.argv[1], interval_seconds=600)
atexit.register(lambda: [client.label("m", id=id, label=2) for id in (5, 6)])
for id in {earlier}:
    client.label("m", id=id, label=2)
"""
    assert script(code, daemon.url).stderr == ""
    assert ids(daemon) == [*earlier, 5, 6]


def test_a_record_given_after_close_is_not_dropped_in_silence(daemon, caplog):
    with Client(daemon.url) as client:
        labels(client, [3])
    labels(client, [4, 5])
    assert caplog.text.count("after the client was closed") == 1


def test_an_id_from_a_numeric_column_keeps_every_digit(daemon):
    with Client(daemon.url) as client:
        labels(client, [Decimal("12345678901234567891"), Decimal("7.0")])
    assert [record["id"] for record in daemon.stored] == ["12345678901234567891", "7"]


def test_exit_is_not_held_up_by_a_daemon_that_is_down_and_says_what_is_lost(daemon):
    daemon.answer = lambda _: 503
    code = 'Client(sys.argv[1], token="s3cret-token", exit_seconds=0.5).label("m", id=3, label=2)'
    said = script(code, daemon.url).stderr
    assert "1 record(s) left unsent" in said and "s3cret" not in said
    assert daemon.requests[0] == ("/v1/models/m/labels", "Bearer s3cret-token", 1)


def test_it_imports_only_the_standard_library():
    code = "print(*{name.split('.')[0] for name in sys.modules} - sys.stdlib_module_names)"
    assert [name for name in script(code).stdout.split() if not name.startswith(("_", "site"))] == ["roigate"]


@pytest.mark.parametrize(
    ("url", "options"),
    [("127.0.0.1:1", {}), ("http://me:pw@127.0.0.1:1", {}), ("http://127.0.0.1:1", {"batch_size": 0})],
)
def test_a_wrong_setting_is_refused_at_the_start(url, options):
    with pytest.raises(ValueError, match="must"):
        Client(url, **options)
