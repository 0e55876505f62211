"""Write loss traces of three real series and five drift generators that ship with river. None is in any fit.

python -m tests.benchmarks.default_policy.river_traces FOLDER
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
from river import datasets
from river.datasets import synth
from sklearn.tree import DecisionTreeRegressor

from tests.benchmarks.default_policy.version_losses import save_traces

MAX_ROWS = 60


def from_river(dataset, count=None):
    rows = list(islice(dataset, count))
    x = [[value for value in features.values() if isinstance(value, int | float)] for features, _ in rows]
    return np.array(x, dtype=float), np.array([target for _, target in rows], dtype=float)


def streams():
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


def tree(x, y):
    return DecisionTreeRegressor(max_leaf_nodes=24, min_samples_leaf=5, random_state=0).fit(x, y).predict


def write(folder, count=None):
    """The real series come first."""
    for name, x, y in islice(streams(), count):
        save_traces(Path(folder), name, x, y, tree, MAX_ROWS)


if __name__ == "__main__":
    write(sys.argv[1])
