"""Taking small watched files, together and one by one; and a poll of old files, beside a bare walk."""

import argparse
import os
import tempfile
import time
import uuid
from itertools import count, islice
from pathlib import Path
from unittest.mock import patch

import duckdb

from roigate.operations.ingest import deliveries
from roigate.operations.ingest.poll import poll_sources
from tests.site import Site

CONFIG = '[models.m]\n[sources.logs]\npath = "logs/"\nmodel = "m"\nkind = "labels"\nsettle = "0s"\n'
ONE_BY_ONE = 30


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def write(folder, numbers, format, rows):
    database = duckdb.connect()
    for number in numbers:
        (day := folder / f"day={number // 1440}").mkdir(parents=True, exist_ok=True)
        path, ids = day / f"part-{number:08}.{format}", [uuid.uuid4().hex for _ in range(rows)]
        if format == "parquet":
            database.execute(f"COPY (SELECT unnest(?) AS id, 2.5 AS label) TO '{path}'", [ids])
        elif format == "jsonl":
            path.write_text("".join(f'{{"id": "{id}", "label": 2.5}}\n' for id in ids))
        else:
            path.write_text("id,label\n" + "".join(f"{id},2.5\n" for id in ids))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--rows", type=int, default=5, help="in each file")
    parser.add_argument("--format", choices=["csv", "jsonl", "parquet"], default="csv")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        site, logs, numbers = Site(Path(name), CONFIG), Path(name, "logs"), count()

        def poll():
            poll_sources("files", site.app, site.now)

        def walk():
            for folder, _, names in os.walk(logs):
                for each in names:
                    os.lstat(f"{folder}/{each}")

        def ms_per_file(files):
            write(logs, islice(numbers, files), options.format, options.rows)
            return cpu_seconds(poll) / files * 1000

        ms_per_file(1)
        with patch.object(deliveries, "GROUP_FILES", 1):
            alone = ms_per_file(ONE_BY_ONE)
        together = ms_per_file(options.files)
        with site.app.ledger.read() as tx:
            assert tx.evidence.unmatched_labels("m") == next(numbers) * options.rows
        ratio = alone / together
        print(f"a small file: {together:.2f} ms of CPU; one by one {alone:.0f} ms ({ratio:.0f} times)")
        walks, polls = zip(*[(cpu_seconds(walk), cpu_seconds(poll)) for _ in range(3)], strict=True)
        print(
            f"{options.files:,} old files: a poll {min(polls):.2f} s of CPU, a bare walk {min(walks):.2f} s"
        )
        site.close()


if __name__ == "__main__":
    main()
