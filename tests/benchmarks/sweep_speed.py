"""The 2 x 240 sweep against refitting scikit-learn's PLS for its nonincremental half alone.

Run as `python -m tests.benchmarks.sweep_speed`. Both sides start from the same arrays and use one thread.
scikit-learn is given the number of latent variables that roigate chose for each buffer, free of charge.
"""

import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from threadpoolctl import threadpool_limits

from roigate.simulation.data.stream import read_stream
from roigate.simulation.strategies import paper
from roigate.simulation.strategies.costs import Tariff
from roigate.simulation.strategies.schedules import Trigger
from roigate.simulation.strategies.sweep_report import sweep_rows
from roigate.tables.read import read_columns
from roigate_policies.costs import Rates

CATALYST = Path(__file__).parents[3] / "shared" / "streams" / "catalyst.csv.gz"
PARTS = 5
TARIFF = Tariff(rates=Rates(usd_per_ram_hour=0.012), row_hours=1 / 3_600)


def command_seconds(*arguments):
    """The CPU time of one run of the real command, start-up included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "roigate", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def refit(trainer, interval):
    """The mean error of PLS rebuilt at this interval, and the CPU time of that."""
    x, y, first = trainer.stream.x, trainer.stream.y, trainer.first_rows
    buffers = [
        slice(0, first),
        *(slice(end - interval, end) for end in range(first + interval, len(x), interval)),
    ]
    latent = [len(trainer.learner.fit(x[rows], y[rows]).directions) for rows in buffers]
    started, error = time.process_time(), 0.0
    for rows, components in zip(buffers, latent, strict=True):
        tested = slice(rows.stop, rows.stop + interval)
        if components:
            said = PLSRegression(components, scale=False).fit(x[rows], y[rows]).predict(x[tested])
        else:
            said = y[rows].mean()
        error += abs(said - y[tested]).sum()
    return error / (len(x) - first), time.process_time() - started


def main():
    if not CATALYST.exists():
        sys.exit("skipped: the recorded data is not in ../shared")
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    trainers = paper.paper_trainers(read_stream(read_columns(CATALYST), "target"))
    sweep = ["sweep", "--data", CATALYST, "--target", "target", "--rows", paper.ROWS, "--learner", "pls"]
    sweep += ["--max-interval", 240, "--strategy", "summary-batch", "--strategy", "nonincremental", "--json"]
    ours, whole, theirs = [], [], {}
    for part in range(PARTS):
        started = time.process_time()
        rows = sweep_rows(trainers, [Trigger(interval) for interval in paper.INTERVALS], TARIFF, None)
        ours.append(time.process_time() - started)
        whole.append(command_seconds(*sweep))
        theirs |= {interval: refit(trainers[1], interval) for interval in paper.INTERVALS[part::PARTS]}
    errors, seconds = np.array([theirs[interval] for interval in paper.INTERVALS]).T
    print(f"scikit-learn, 240 intervals        {seconds.sum():6.2f} s")
    for name, times in (
        ("roigate, 2 x 240 with metering", ours),
        ("the whole command, from the file", whole),
    ):
        print(f"{name:34} {np.median(times):6.2f} s  {seconds.sum() / np.median(times):5.1f} times faster")
    gap = abs([row.mean_loss for row in rows[len(errors) :]] / errors - 1).max()
    print(f"largest relative difference in mean error: {gap:.1e}")


if __name__ == "__main__":
    main()
