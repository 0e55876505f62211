"""Write further loss traces with one recipe, on which the savings benchmark checks its ranges.

    python -m tests.benchmarks.held_out_traces FOLDER

Each stream gets the referee's three set-ups. There are three real series that river ships, six new
targets on the recorded streams, and three of river's drift generators.
"""

import sys
from pathlib import Path

import numpy as np
from river import datasets
from river.datasets import synth
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from roigate.tables.read import read_columns
from tests.benchmarks.default_policy.river_traces import from_river

STREAMS = Path(__file__).parents[3] / "shared" / "streams"
WINDOWS = 160
MAX_ROWS = 60
SET_UPS = {"linear": (8, 0), "trees": (8, 0), "trees-late": (20, 2)}
"""Windows of training data, and of label delay."""
TARGETS = {
    "air_quality_co": "RH",
    "beijing_pm25": "DEWP",
    "bike_sharing": "windspeed",
    "gas_turbine_nox": "AFDP",
    "nyc_flights_delay": "humid",
    "occupancy": "Humidity",
}


def streams():
    flow = np.array([target for _, target in datasets.WaterFlow()])
    yield "real_water_flow", np.c_[flow[23:-1], flow[22:-2], flow[:-24]], flow[24:]
    yield "real_approval", *from_river(datasets.TrumpApproval())
    yield "real_sp500", *from_river(datasets.SP500Stocks())
    for name, target in TARGETS.items():
        table = read_columns(STREAMS / f"{name}.csv.gz")
        features = [table.numbers(column) for column in table.names if column not in (target, "timestamp")]
        yield f"target_{name}_{target}", np.column_stack(features), table.numbers(target)
    generators = {
        "hyperplane": synth.Hyperplane(seed=3, n_drift_features=5, mag_change=0.002),
        "moving_clusters": synth.RandomRBFDrift(
            3, 4, change_speed=0.0003, n_centroids=12, n_drift_centroids=8
        ),
        "friedman_recurring": synth.FriedmanDrift("gra", position=(4_500, 8_000), seed=3),
    }
    for name, generator in generators.items():
        yield f"generated_{name}", *from_river(generator, 11_000)


def learner(set_up, classes):
    if set_up == "linear":
        return make_pipeline(StandardScaler(), LogisticRegression() if classes else Ridge())
    trees = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    return trees(max_iter=15, learning_rate=0.3, max_leaf_nodes=8, min_samples_leaf=5, max_bins=32)


def trace(x, y, set_up):
    """Absolute loss, which for two classes is the count of errors."""
    training, delay = SET_UPS[set_up]
    count = WINDOWS + training + delay
    rows = np.arange(len(y) // count * count).reshape(count, -1)
    rows = rows[:, np.linspace(0, rows.shape[1] - 1, min(rows.shape[1], MAX_ROWS)).astype(int)]
    loss = np.full((WINDOWS, WINDOWS), np.nan)
    for version in range(WINDOWS):
        past, future = rows[version : version + training].ravel(), rows[version + training + delay :]
        model = learner(set_up, classes=len(np.unique(y)) == 2).fit(x[past], y[past])
        errors = model.predict(x[future.ravel()]).reshape(future.shape) - y[future]
        loss[version, version:] = np.abs(errors).sum(axis=1)
    return {"loss": loss, "rows": rows.shape[1], "label_delay": delay}


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, x, y in streams():
        for set_up in SET_UPS:
            np.savez(folder / f"{name}.{set_up}.npz", **trace(x, y, set_up))
        print(name, flush=True)


if __name__ == "__main__":
    main()
