"""Load a large file beside a running daemon: the loader's peak memory, and whether ticks stay on time."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from tests.daemon.server import Server, bodies

# A child's peak memory starts from its parent's, so the files are made in a process of their own.
WRITE = """
import duckdb, sys
rows, suffix = sys.argv[1:]
duckdb.connect().execute(f'''SET threads=1; SET enable_progress_bar=false;
CREATE VIEW log AS SELECT md5(i::VARCHAR)::UUID AS id, 'v' || i * 12 // {rows} AS version,
  TIMESTAMP '2024-01-01' + to_seconds(i * 31536000 // {rows}) AS time, i % 4000 / 4 AS prediction
  FROM range({rows}) t(i);
COPY log TO 'predictions.{suffix}';
COPY (SELECT id, prediction + 2.5 AS label FROM log ORDER BY hash(id)) TO 'labels.{suffix}';''')
"""
CONFIG = 'tick = "1s"\n[models.large]\nloss_value = 0.4\n[models.m]\nloss_value = 0.4\n'


def load(server, kind, suffix):
    """Meanwhile another model takes records, so that every tick has a decision to write."""
    command = [sys.executable, "-m", "roigate", "ingest", "large", f"--{kind}", f"{kind}.{suffix}"]
    start, ticks, posts = time.monotonic(), {}, []
    loader = subprocess.Popen(command, cwd=server.folder, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(loader.pid, os.WNOHANG))[0]:
        sent = time.monotonic()
        assert server.send("/v1/models/m/predictions", bodies(10)["predictions"])[0] == 200
        posts.append(time.monotonic() - sent)
        for _ in range(3):
            _, health = server.send("/healthz", method="GET")
            if health["last_good_tick"]:
                ticks[datetime.fromisoformat(health["last_good_tick"])] = health["tick_seconds"]
            time.sleep(0.2)
    assert ended[1] == 0
    gaps = [(later - earlier).total_seconds() for earlier, later in itertools.pairwise(ticks)]
    return {
        "file": f"{kind}.{suffix}",
        "seconds": round(time.monotonic() - start),
        "cpu_seconds": round(ended[2].ru_utime + ended[2].ru_stime),
        "peak_mb": round(ended[2].ru_maxrss * 1024 / 1e6),
        "ticks": len(ticks),
        "longest_tick_seconds": round(max(ticks.values()), 2),
        "longest_gap_seconds": round(max(gaps, default=0), 2),
        "longest_post_seconds": round(max(posts), 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--suffix", choices=["csv", "csv.gz", "jsonl", "parquet"], default="csv")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), CONFIG) as server:
        subprocess.run(
            [sys.executable, "-c", WRITE, str(arguments.rows), arguments.suffix], cwd=folder, check=True
        )
        for kind in ("predictions", "labels"):
            print(json.dumps(load(server, kind, arguments.suffix)), flush=True)
        totals = [sum(column) for column in zip(*server.totals("large").values(), strict=True)]
        assert totals == [arguments.rows, arguments.rows, 2.5 * arguments.rows]
        print(f"ledger: {Path(folder, 'roigate.db').stat().st_size / 1e6:,.0f} MB")
