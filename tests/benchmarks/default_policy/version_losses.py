"""Train every version of a model on a stream, by each of three recipes, and save their losses as traces."""

import numpy as np
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

WINDOWS = 160
DELAY = 2
HISTORIES = (8, 2, 32)
"""Windows of training data, by recipe."""


def linear(x, y):
    return Ridge().fit(x, y).predict


def losses(x, y, learner, max_rows):
    """Absolute loss, which for two classes is the count of errors, by recipe, version and window."""
    classify, lead, versions = len(np.unique(y)) == 2, max(HISTORIES), WINDOWS + DELAY
    rows = np.arange(len(y) // (versions + lead) * (versions + lead)).reshape(versions + lead, -1)
    rows = rows[:, np.linspace(0, rows.shape[1] - 1, min(rows.shape[1], max_rows)).astype(int)]
    loss = np.full((len(HISTORIES), versions, versions), np.nan)
    for recipe, history in enumerate(HISTORIES):
        for version in range(versions):
            past, future = rows[version + lead - history : version + lead].ravel(), rows[version + lead :]
            predicted = learner(x[past], y[past])(x[future.ravel()]).reshape(future.shape)
            errors = (predicted > 0.5 if classify else predicted) - y[future]
            loss[recipe, version, version:] = np.abs(errors).sum(axis=1)
    return loss, rows.shape[1]


def save_traces(folder, stream, x, y, trees, max_rows):
    """Three: of a linear model, of `trees`, and of the same with labels two windows late."""
    folder.mkdir(parents=True, exist_ok=True)
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12)
    future = np.where(np.triu(np.ones((WINDOWS, WINDOWS))), 1.0, np.nan)
    for name, learner, delays in (("linear", linear, [0]), ("trees", trees, [0, DELAY])):
        with threadpool_limits(1):
            loss, rows = losses(x, y, learner, max_rows)
        for delay in delays:
            # With late labels, a version is the one that could have been made so many windows before.
            late = loss[:, DELAY - delay : WINDOWS + DELAY - delay, DELAY:] * future
            np.savez(
                folder / f"{stream}.{name}{'-late' * bool(delay)}.npz",
                loss=late,
                rows=rows,
                label_delay=delay,
            )
