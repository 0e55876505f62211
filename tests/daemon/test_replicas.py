"""Real daemons on one PostgreSQL ledger."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from roigate.ledger.database import SqlLedger
from tests.daemon.server import Server, bodies
from tests.launchers.test_local import until

ROWS, BATCHES = 200, 5


def test_replicas_start_together_all_take_records_one_decides_and_another_takes_over(tmp_path, postgres_url):
    inbox = tmp_path / "inbox"
    inbox.mkdir()
    config = f"""
state = "{postgres_url}"
tick = "300ms"
[sources.inbox]
path = "{inbox}/{{model}}-{{kind}}-*.csv"
settle = "0s"
[models.m]
"""
    servers = []
    for name in "abc":
        (tmp_path / name).mkdir()
        servers.append(Server(tmp_path / name, config))

    def logged(server, event):
        lines = (server.folder / "daemon.log").read_text().split("\n")[:-1]
        return [line for line in map(json.loads, lines) if line["event"] == event]

    def role(server):
        return server.send("/healthz", method="GET")[1]["role"]

    def drop(name, day):
        (inbox / ".new").write_text(f"time,version,rows,loss\n2026-03-0{day},filed,40,12.5\n")
        (inbox / ".new").rename(inbox / name)

    def send_everywhere(among):
        """Each replica gets every batch, at the same time, and a batch's labels go beside its predictions."""
        posts = [
            pool.submit(server.send, f"/v1/models/m/{kind}", body)
            for batch in [bodies(ROWS) for _ in range(BATCHES)]
            for kind, body in batch.items()
            for server in among
        ]
        replies = [post.result() for post in posts]
        assert {status for status, _ in replies} == {200}
        assert sum(receipt["stored"] for _, receipt in replies) == 2 * ROWS * BATCHES

    with ExitStack() as running, ThreadPoolExecutor(6) as pool:
        # On an empty database, so that all three find it in need of its tables.
        list(pool.map(running.enter_context, servers))
        until(lambda: sorted(map(role, servers)) == ["leader", "standby", "standby"])
        (leader,) = [server for server in servers if role(server) == "leader"]
        rest = [server for server in servers if server is not leader]
        drop("m-losses-1.csv", 2)
        send_everywhere(servers)
        until(lambda: logged(leader, "file taken") and logged(leader, "decision"))
        assert not any(logged(server, "decision") for server in rest)

        leader.process.kill()
        drop("m-losses-2.csv", 3)
        send_everywhere(rest)
        until(lambda: any(logged(server, "file taken") for server in rest))
        until(lambda: any(logged(server, "decision") for server in rest))
        until(lambda: sorted(map(role, rest)) == ["leader", "standby"])
        assert sum(len(logged(server, "file taken")) for server in servers) == 2

        def totals():
            with SqlLedger(postgres_url) as ledger, ledger.read() as tx:
                return {each.version: (each.labelled, each.loss) for each in tx.evidence.totals()["m"]}

        # Rows are summed just after the reply.
        until(lambda: totals() == {"v1": (2 * ROWS * BATCHES, 5.0 * ROWS * BATCHES), "filed": (80, 25.0)})
