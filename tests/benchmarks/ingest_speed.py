"""`roigate ingest` against a pandas join, on unordered ids and shuffled labels: time and peak memory.

pandas is not a dependency. Install it in an environment of its own, and name that environment's Python:

    python -m tests.benchmarks.ingest_speed /path/to/pandas-env/bin/python
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.ingest_file import WRITE

PANDAS = """
import pandas as pd
predictions = pd.read_csv("predictions.csv", parse_dates=["time"])
predictions = predictions.drop_duplicates(["id", "version"], keep="last")
rows = predictions.merge(pd.read_csv("labels.csv").drop_duplicates("id", keep="last"), on="id")
print((rows.prediction - rows.label).abs().groupby([rows.time.dt.floor("D"), rows.version]).sum().sum())
"""
ROIGATE = [sys.executable, "-m", "roigate"]
INGEST = [*ROIGATE, "ingest", "m", "--predictions", "predictions.csv", "--labels", "labels.csv"]


def timed(command, folder):
    """Seconds elapsed, seconds of CPU, and peak megabytes."""
    start = time.monotonic()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def measure(rows, python, rounds):
    """Medians, of rounds in which the two take turns. Each `ingest` begins with no ledger."""
    runs = {"roigate": [], "pandas": []}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", WRITE, str(rows), "csv"], cwd=folder, check=True)
        for number in range(rounds):
            config = f'state = "sqlite:///{number}.db"\n[models.m]\nloss_value = 0.4\n'
            Path(folder, "roigate.toml").write_text(config)
            runs["roigate"].append(timed(INGEST, folder))
            if python:
                runs["pandas"].append(timed([python, "-c", PANDAS], folder))
        status = json.loads(subprocess.check_output([*ROIGATE, "status", "--json"], cwd=folder))
        assert sum(each["loss"] for each in status["models"][0]["versions"]) == 2.5 * rows
        ledger_mb = Path(folder, "0.db").stat().st_size / 1e6
    medians = {
        name: [*map(statistics.median, zip(*each, strict=True))] for name, each in runs.items() if each
    }
    for name, (seconds, cpu_seconds, peak_mb) in medians.items():
        print(f"{rows:>11,} pairs  {name:8} {seconds:6.1f} s  {cpu_seconds:6.1f} s CPU  {peak_mb:5.0f} MB")
    print(f"{'':19}ledger {ledger_mb:,.0f} MB", flush=True)
    return medians


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has pandas")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--skip-large", action="store_true", help="leave out the run of ten times the rows")
    arguments = parser.parse_args()
    small = measure(arguments.rows, arguments.python, arguments.rounds)
    for at, unit in enumerate(("elapsed", "CPU")):
        print(f"roigate / pandas, {unit}: {small['roigate'][at] / small['pandas'][at]:.2f}")
    if not arguments.skip_large:
        large = measure(10 * arguments.rows, None, 1)
        for at, unit in enumerate(("elapsed", "CPU")):
            print(f"ten times the rows, {unit}: {large['roigate'][at] / small['roigate'][at]:.1f}")
