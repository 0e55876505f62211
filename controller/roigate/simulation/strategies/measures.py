"""Mean loss, accuracy, Cohen's kappa and MAE, from totals that can be added up and faded."""

from dataclasses import dataclass

import numpy as np

from roigate.simulation.data.target import Target
from roigate.simulation.learners.base import Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class Measures:
    mean_loss: float
    mae: float | None = None
    accuracy: float | None = None
    kappa: float | None = None


def totals(target: Target, outputs: Floats, start: int, weights: Floats | None = None) -> Floats:
    """The weight and the loss; then the absolute error, or the hits and the true and predicted counts."""
    y = target.y[start : start + len(outputs)]
    weights = np.ones(len(y)) if weights is None else weights
    common = [weights.sum(), weights @ target.losses(outputs, start)]
    if not target.classes:
        return np.array([*common, weights @ abs(outputs - y)[:, 0]])
    true, said = y.argmax(axis=1), outputs.argmax(axis=1)
    counts = (np.bincount(each, weights, len(target.classes)) for each in (true, said))
    return np.concatenate([common, [weights @ (true == said)], *counts])


def measures(sums: Floats) -> Measures:
    mean_loss, third, *shares = (sums[1:] / sums[0]).tolist()
    if not shares:
        return Measures(mean_loss=mean_loss, mae=third)
    true, said = np.reshape(shares, (2, -1))
    chance = float(true @ said)
    # Kappa is undefined where only one class was seen and said.
    kappa = (third - chance) / (1 - chance) if chance < 1 - 1e-12 else None
    return Measures(mean_loss=mean_loss, accuracy=third, kappa=kappa)
