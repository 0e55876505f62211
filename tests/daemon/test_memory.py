import platform
import subprocess
import sys

import pytest

# Four threads that stay alive, as the server's do, each fill the writer's page cache in turn.
PROGRAM = """
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import psutil

from roigate.cli.main import make_cli
from roigate.daemon.server import Daemon

def instead_of_serving(daemon):
    other, kept, sizes = sqlite3.connect("roigate.db", isolation_level=None), [], []
    other.execute("CREATE TABLE filler (text)")
    other.executemany("INSERT INTO filler VALUES (?)", [["x" * 10**6]] * 30)

    def fill():
        with daemon.loop.app.ledger.write() as tx:
            tx.connection.exec_driver_sql("SELECT sum(unicode(text)) FROM filler").one()
        kept.extend(bytes(3_000) for _ in range(500))

    for thread in [ThreadPoolExecutor(1) for _ in range(4)]:
        other.execute("INSERT INTO filler VALUES ('another process wrote')")
        thread.submit(fill).result()
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    print(sizes[-1] - sizes[0])

Daemon.run = instead_of_serving
make_cli()(["run"])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc keeps a heap for each thread")
def test_the_page_cache_is_held_once_whichever_threads_refill_it(tmp_path):
    (tmp_path / "roigate.toml").write_text('listen = "127.0.0.1:0"\n[models.demand]\n')
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    assert float(done.stdout) < 20
