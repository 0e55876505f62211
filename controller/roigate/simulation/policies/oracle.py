"""The hindsight oracle: the cheapest schedule for one who knows every loss and serves the newest version."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from roigate.simulation.learners.base import Floats

# However tight the budget, a version is followed for at least this many candidates after it.
MIN_HORIZON = 8


def horizons(windows: int, *, max_cells: int, max_versions: int) -> dict[int, int]:
    """The versions that the oracle considers, and for how many windows each may serve.

    That is all of them to the end, if the budget allows. Otherwise it is a grid, on which a version reaches
    twice as far for each time that 2 divides its position. An episode of any length then has a candidate
    start within a small share of that length, and the work grows as n log n.
    """
    stride = -(-windows // max_versions)
    versions = np.arange(stride, windows, stride)
    positions = versions // stride
    base = windows
    while True:
        horizon = np.minimum(base * stride * (positions & -positions), windows - versions)
        if horizon.sum() <= max_cells or base // 2 < MIN_HORIZON:
            return {0: windows, **dict(zip(versions.tolist(), horizon.tolist(), strict=True))}
        base //= 2


def is_exact(horizon: Mapping[int, int]) -> bool:
    return len(horizon) == horizon[0] and all(
        version + span == horizon[0] for version, span in horizon.items()
    )


def best_schedule(
    losses: Sequence[Callable[[int, int], Floats]],
    horizon: Mapping[int, int],
    *,
    loss_value: float,
    retrain_usd: Floats,
    training_windows: int,
) -> dict[int, int]:
    """The windows to retrain in, each with the number of its recipe. Version 0 is of the first recipe.

    `losses[recipe](version, count)` gives a version's losses from its own window on, and
    `retrain_usd[recipe, gap]` the price of a version trained `gap` windows after the one before.
    """
    windows, recipes = horizon[0], len(losses)
    # The least that everything costs until the version of this recipe and window serves, itself included.
    least = np.full((recipes, windows), np.inf)
    least[0, 0] = 0.0
    # The version before it on that path, as window * recipes + recipe.
    before = np.zeros((recipes, windows), dtype=np.intp)
    best_total, last = np.inf, 0
    for version, span in horizon.items():
        wait = training_windows if version else 0
        stop = min(version + span + wait, windows)
        # One job at a time: the next can start once this version serves.
        first = version + max(wait, 1)
        count = max(min(stop + 1, windows) - training_windows - first, 0)
        successors = np.s_[:, first : first + count]
        prices = retrain_usd[:, first - version : first - version + count]
        for recipe in range(recipes if version else 1):
            served = losses[recipe](version, stop - version)[wait:]
            totals = least[recipe, version] + loss_value * np.cumsum(served)
            if stop == windows and len(totals) and totals[-1] < best_total:
                best_total, last = totals[-1], version * recipes + recipe
            offers = totals[first + training_windows - version - wait - 1 :][:count] + prices
            better = offers < least[successors]
            np.copyto(least[successors], offers, where=better)
            np.copyto(before[successors], version * recipes + recipe, where=better)
    schedule = []
    while last:
        schedule.append(divmod(last, recipes))
        last = int(before[last % recipes, last // recipes])
    return dict(schedule[::-1])
