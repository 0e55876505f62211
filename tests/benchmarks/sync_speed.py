"""`roigate sync` against a pandas join, on unordered ids and shuffled labels: time and peak memory.

pandas is not a dependency. Install it in an environment of its own, and name that environment's Python:

    python -m tests.benchmarks.sync_speed /path/to/pandas-env/bin/python
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.ingest_file import WRITE
from tests.benchmarks.ingest_speed import PANDAS, ROIGATE, timed

CONFIG = '[models.m.tables]\npredictions = "predictions.csv"\nlabels = "labels.csv"\n'


def generated(cache, rows):
    """The files are made once, and kept."""
    folder = cache / str(rows)
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, "-c", WRITE, str(rows), "csv"], cwd=folder, check=True)
        (folder / "done").touch()
    return folder


def first_sync(data, rows):
    """With no ledger and nothing cached."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "roigate.toml").write_text(CONFIG)
        for file in data.glob("*.csv"):
            Path(folder, file.name).symlink_to(file)
        timing = timed([*ROIGATE, "sync"], folder)
        status = json.loads(subprocess.check_output([*ROIGATE, "status", "--json"], cwd=folder))
    assert sum(each["loss"] for each in status["models"][0]["versions"]) == 2.5 * rows
    return timing


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has pandas")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "roigate-benchmark-pairs"))
    arguments = parser.parse_args()
    data, runs = generated(arguments.cache.absolute(), arguments.rows), {"roigate": [], "pandas": []}
    for _ in range(arguments.rounds):
        runs["roigate"].append(first_sync(data, arguments.rows))
        runs["pandas"].append(timed([arguments.python, "-c", PANDAS], data))
    medians = {name: [*map(statistics.median, zip(*each, strict=True))] for name, each in runs.items()}
    for name, (seconds, cpu_seconds, peak_mb) in medians.items():
        print(f"{name:8} {seconds:6.1f} s  {cpu_seconds:6.1f} s CPU  {peak_mb:5.0f} MB")
    for at, unit in enumerate(("elapsed", "CPU")):
        print(f"roigate / pandas, {unit}: {medians['roigate'][at] / medians['pandas'][at]:.2f}")
