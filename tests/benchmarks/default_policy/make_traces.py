"""Write loss traces, each with three recipes, for fitting and scoring the default policy.

    python -m tests.benchmarks.default_policy.make_traces bundled FOLDER
    python -m tests.benchmarks.default_policy.make_traces derived FOLDER

`bundled` needs only river: three real series and five drift generators. They are kept out of every fit.
`derived` predicts other columns of the recorded streams, and widens the fit.
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
from river import datasets
from river.datasets import synth
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from roigate.tables.read import read_columns

STREAMS = Path(__file__).parents[4] / "shared" / "streams"
WINDOWS = 160
MAX_ROWS = 60
HISTORIES = (8, 2, 32)
"""Windows of training data, by recipe."""
SET_UPS = {"linear": 0, "tree": 0, "tree-late": 2}
"""Windows of label delay."""
TARGETS = {
    "air_quality_co": ("RH", "T"),
    "beijing_pm25": ("DEWP", "PRES"),
    "bike_sharing": ("hum", "temp"),
    "catalyst": ("x03", "x08"),
    "elec2": ("nswdemand", "nswprice"),
    "gas_turbine_nox": ("AFDP", "TEY"),
    "noaa_weather": ("visibility", "dew_point"),
    "nyc_flights_delay": ("humid", "wind_speed"),
    "occupancy": ("CO2", "Light"),
}
"""One column to predict, and one of which to predict whether it is in its top quarter."""


def from_river(dataset, count=None):
    rows = list(islice(dataset, count))
    x = [[value for value in features.values() if isinstance(value, int | float)] for features, _ in rows]
    return np.array(x, dtype=float), np.array([target for _, target in rows], dtype=float)


def bundled():
    flow = np.array([target for _, target in datasets.WaterFlow()])
    yield "water_flow", np.c_[flow[23:-1], flow[22:-2], flow[:-24]], flow[24:]
    yield "approval", *from_river(datasets.TrumpApproval())
    yield "sp500", *from_river(datasets.SP500Stocks())
    generators = {
        "hyperplane": synth.Hyperplane(seed=3, n_drift_features=5, mag_change=0.002),
        "moving_clusters": synth.RandomRBFDrift(
            3, 4, change_speed=0.0003, n_centroids=12, n_drift_centroids=8
        ),
        "friedman_recurring": synth.FriedmanDrift("gra", position=(6_000, 9_000), seed=3),
        "friedman_local": synth.FriedmanDrift("lea", position=(5_000, 7_500, 10_000), seed=3),
        "sea_stable": synth.SEA(noise=0.1, seed=3),
    }
    for name, generator in generators.items():
        yield name, *from_river(generator, 12_000)


def derived():
    for name, targets in TARGETS.items():
        table = read_columns(STREAMS / f"{name}.csv.gz")
        for target, classify in zip(targets, (False, True), strict=True):
            columns = [column for column in table.names if column not in (target, "timestamp")]
            y = table.numbers(target)
            x = np.column_stack([table.numbers(column) for column in columns])
            yield f"{name}.{target}", x, 1.0 * (y > np.quantile(y, 0.75)) if classify else y


def trace(x, y, set_up):
    """Absolute loss, which for two classes is the count of errors."""
    delay, classify = SET_UPS[set_up], len(np.unique(y)) == 2
    lead = max(HISTORIES)
    count = WINDOWS + lead + delay
    rows = np.arange(len(y) // count * count).reshape(count, -1)
    rows = rows[:, np.linspace(0, rows.shape[1] - 1, min(rows.shape[1], MAX_ROWS)).astype(int)]
    x, y = ((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12))[rows], y[rows]
    learner = Ridge()
    if set_up != "linear":
        learner = DecisionTreeRegressor(max_leaf_nodes=24, min_samples_leaf=5, random_state=0)
    loss = np.full((len(HISTORIES), WINDOWS, WINDOWS), np.nan)
    for recipe, history in enumerate(HISTORIES):
        for version in range(WINDOWS):
            past, future = (
                slice(version + lead - history, version + lead),
                slice(version + lead + delay, None),
            )
            learner.fit(x[past].reshape(-1, x.shape[2]), y[past].ravel())
            predicted = learner.predict(x[future].reshape(-1, x.shape[2])).reshape(y[future].shape)
            errors = (predicted > 0.5 if classify else predicted) - y[future]
            loss[recipe, version, version:] = np.abs(errors).sum(axis=1)
    return {"loss": loss, "rows": rows.shape[1], "label_delay": delay}


def main():
    streams, folder = {"bundled": bundled, "derived": derived}[sys.argv[1]], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        for name, x, y in streams():
            for set_up in SET_UPS:
                np.savez(folder / f"{name}.{set_up}.npz", **trace(x, y, set_up))
            print(name, flush=True)


if __name__ == "__main__":
    main()
