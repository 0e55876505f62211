"""`simulate --data` with ridge against river's progressive validation, on the same generated rows.

Run as `python -m tests.benchmarks.simulate_speed [ROWS]`. roigate replays the default policy, five fixed
intervals and the oracle; river runs one scaled linear model with the same label delay. Each is timed from
rows in memory, and from files, where roigate's time is that of the whole command with its start-up.
"""

import sys
from collections import defaultdict
from dataclasses import astuple
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from river import evaluate, linear_model, metrics, preprocessing, stream
from threadpoolctl import threadpool_limits

from roigate.simulation.data.stream import Stream
from roigate.simulation.data.target import read_target
from roigate.simulation.generators import Phase, generate
from roigate.simulation.learners.ridge import Ridge
from roigate.simulation.parallel import no_progress
from roigate.simulation.policies.comparison import compare
from roigate.simulation.policies.plan import plan_versions
from roigate.simulation.policies.prices import Price
from roigate.simulation.policies.replay import Scenario
from roigate_policies.default import Default
from tests.benchmarks.product.timing import ROIGATE, run, timed

NAMES = [f"x{at}" for at in range(10)]
SOURCES = ("from memory", "from the file", "with times")
WINDOWS = (365, 1_000, 5_000)
DELAY_ROWS = 2_000
RETRAIN_USD = 200.0
ROUNDS = 3


def with_river(made, path):
    if path is None:
        records = (dict(zip(NAMES, x.tolist(), strict=True)) for x in made.x)
        rows = zip(records, made.y.tolist(), strict=True)
    else:
        dropped = ["time"] if path.stem == "timed" else None
        rows = stream.iter_csv(path, "y", dict.fromkeys([*NAMES, "y"], float), drop=dropped)
    model = preprocessing.StandardScaler() | linear_model.LinearRegression()
    evaluate.progressive_val_score(rows, model, metrics.MAE(), delay=DELAY_ROWS)


def with_roigate(made, path, windows):
    size = len(made.y) // windows
    delay = max(round(DELAY_ROWS / size), 1)
    if path is not None:
        options = (
            f"--target y --window {size} --label-delay {delay} --loss-value 1 --retrain-cost {RETRAIN_USD}"
        )
        run([*ROIGATE, "simulate", "--data", path, *options.split()], path.parent)
        return
    rows = Stream(made.x, read_target(made.y, "y", None))
    versions = plan_versions(rows, Ridge(), "nonincremental", window_rows=size, label_delay=delay)
    prices = [Price.fixed(RETRAIN_USD, versions.windows)]
    scenario = Scenario(loss_value=1.0, retrain_usd=RETRAIN_USD, label_delay=delay)
    compare(versions, [("default", Default().propose)], prices, scenario, no_progress)


def write_files(made, folder):
    """The rows as plain numbers, and again behind a column of times."""
    plain, timed = folder / "rows.csv", folder / "timed.csv"
    np.savetxt(plain, np.c_[made.x, made.y], "%.6g", ",", header=",".join([*NAMES, "y"]), comments="")
    times = np.datetime64("2026-01-01T00:00:00") + 30 * np.arange(len(made.y))
    with plain.open() as lines, timed.open("w") as file:
        file.writelines(map("{},{}".format, ["time", *times.astype(str).tolist()], lines))
    return plain, timed


def main():
    threadpool_limits(1)
    rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    phases = [Phase(drift, rows // 4, 2.0) for drift in ("none", "incremental", "abrupt", "recurring")]
    made, times = generate(phases, features=len(NAMES), seed=8), defaultdict(list)
    with TemporaryDirectory() as folder:
        paths = dict(zip(SOURCES, (None, *write_files(made, Path(folder))), strict=True))
        for source, path in [*paths.items()] * ROUNDS:
            times[source, "river"].append(astuple(timed(with_river, made, path)))
            for windows in WINDOWS:
                times[source, windows].append(astuple(timed(with_roigate, made, path, windows)))
    print(f"{f'{rows:,} rows, medians of {ROUNDS}':44}{'seconds':>9}{'faster':>9}{'CPU':>9}{'faster':>9}")
    for (source, who), found in times.items():
        own, rivers = np.median(found, axis=0), np.median(times[source, "river"], axis=0)
        cells = "".join(f"{mine:9.2f}{other / mine:8.1f}x" for mine, other in zip(own, rivers, strict=True))
        print(f"{source:16}{who if who == 'river' else f'roigate, {who:,} windows':28}{cells}")


if __name__ == "__main__":
    main()
