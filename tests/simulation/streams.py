"""Small streams and trainers for the simulation tests."""

import numpy as np

from roigate.simulation.data.stream import Stream
from roigate.simulation.data.target import read_target
from roigate.simulation.generators import Phase, generate
from roigate.simulation.learners.ridge import Ridge
from roigate.simulation.strategies.strategies import STRATEGIES, Trainer


def drifting(rows=600, drift="incremental", size=2.0, **options):
    made = generate([Phase(drift, rows, size)], **{"features": 3, "seed": 4, **options})
    return Stream(made.x, read_target(made.y, "y", None))


def trainer(stream, strategy, learner=None, **options):
    options = {"first_rows": 50, **options}
    return Trainer(stream=stream, learner=learner or Ridge(), strategy=STRATEGIES[strategy], **options)


def write(path, stream):
    names = ",".join([*(f"x{at}" for at in range(stream.x.shape[1])), "y"])
    np.savetxt(path, np.c_[stream.x, stream.y[:, -1]], "%.17g", ",", header=names, comments="")
    return path
