"""The recorded streams, cut into windows, with a linear model to run on them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[3] / "shared" / "streams"


@dataclass
class RealStream:
    name: str
    classes: bool
    names: list
    x: np.ndarray
    y: np.ndarray

    def fit(self, rows):
        """A ridge regression on those rows, as a function of others."""
        x, y = self.x[rows], self.y[rows]
        centre, scale = x.mean(axis=0), self.x.std(axis=0) + 1e-12
        z = (x - centre) / scale
        slopes = np.linalg.solve(z.T @ z + 0.01 * len(z) * np.eye(z.shape[1]), z.T @ (y - y.mean()))

        def predict(others):
            scores = (self.x[others] - centre) / scale @ slopes + y.mean()
            return (scores >= 0.5).astype(float) if self.classes else scores

        return predict


def real_streams():
    if not FOLDER.is_dir():
        raise SystemExit(f"the recorded streams are not in {FOLDER}")
    for name, about in json.loads((FOLDER / "index.json").read_text()).items():
        cells = np.loadtxt(FOLDER / f"{name}.csv.gz", dtype=str, delimiter=",")
        kept = cells[0] != "timestamp"
        # The last rows of catalyst are not evenly spaced.
        table = cells[1 : 5_809 if name == "catalyst" else None, kept].astype(float)
        names = cells[0, kept][:-1].tolist()
        yield RealStream(name, about["task"] == "classification", names, table[:, :-1], table[:, -1])
