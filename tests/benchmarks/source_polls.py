"""A poll of a folder full of files that are already taken, beside a bare walk of the same folder."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from roigate.ledger.repositories.processed_inputs import ProcessedInput
from roigate.operations.ingest.backlog import Backlog
from roigate.operations.ingest.poll import poll_sources
from roigate.operations.ingest.source_poll import SourcePoll
from tests.site import Site

CONFIG = '[models.m]\n[sources.logs]\npath = "logs/"\nmodel = "m"\nkind = "labels"\nsettle = "0s"\n'
NEW_FILES = 50


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def write(folder, numbers):
    for number in numbers:
        (day := folder / f"day={number // 1440}").mkdir(parents=True, exist_ok=True)
        (day / f"part-{number:08}.csv").write_text(f"id,label\n{number},2.5\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    files = parser.parse_args().files
    with tempfile.TemporaryDirectory() as name:
        site, logs = Site(Path(name), CONFIG), Path(name, "logs")

        def poll():
            poll_sources("files", site.app, site.now)

        def walk():
            for folder, _, names in os.walk(logs):
                for each in names:
                    os.lstat(f"{folder}/{each}")

        write(logs, [0])
        poll()
        write(logs, range(1, 1 + NEW_FILES))
        print(f"taking a small file: {cpu_seconds(poll) / NEW_FILES * 1000:.0f} ms of CPU")
        # Noted as taken without being read, which would take hours.
        write(logs, range(1 + NEW_FILES, files))
        source = SourcePoll(site.app, "logs", site.now, Backlog(site.app, site.now))
        with site.app.ledger.write() as tx:
            for entry in source._source.store.entries():
                tx.taken(source._key).put(
                    entry.name, ProcessedInput(time=site.now, fingerprint=entry.fingerprint)
                )
        walks, polls = zip(*[(cpu_seconds(walk), cpu_seconds(poll)) for _ in range(5)], strict=True)
        print(f"{files:,} old files: a poll {min(polls):.2f} s of CPU, a bare walk {min(walks):.2f} s")
        site.close()


if __name__ == "__main__":
    main()
