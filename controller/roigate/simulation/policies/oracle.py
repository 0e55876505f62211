"""The hindsight oracle: the cheapest schedule for one who knows every loss and serves the newest version."""

from collections.abc import Callable, Mapping

import numpy as np

from roigate.simulation.learners.base import Floats

# However tight the budget, a version is followed for at least this many candidates after it.
MIN_REACH = 8


def reaches(windows: int, *, max_cells: int, max_versions: int) -> dict[int, int]:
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
        reach = np.minimum(base * stride * (positions & -positions), windows - versions)
        if reach.sum() <= max_cells or base // 2 < MIN_REACH:
            return {0: windows, **dict(zip(versions.tolist(), reach.tolist(), strict=True))}
        base //= 2


def is_exact(reach: Mapping[int, int]) -> bool:
    return len(reach) == reach[0] and all(version + span == reach[0] for version, span in reach.items())


def best_schedule(
    losses: Callable[[int, int], Floats],
    reach: Mapping[int, int],
    *,
    loss_value: float,
    retrain_usd: Floats,
    training_windows: int,
) -> list[int]:
    """The windows to retrain in.

    `losses(version, count)` gives a version's losses from its own window on, and `retrain_usd[gap]` the
    price of a version trained `gap` windows after the one before.
    """
    windows = reach[0]
    # The least that everything costs until the version trained in this window serves, itself included.
    least = np.full(windows, np.inf)
    least[0] = 0.0
    before = np.zeros(windows, dtype=np.intp)
    best_total, last = np.inf, 0
    for version, span in reach.items():
        wait = training_windows if version else 0
        stop = min(version + span + wait, windows)
        totals = least[version] + loss_value * np.cumsum(losses(version, stop - version)[wait:])
        if stop == windows and len(totals) and totals[-1] < best_total:
            best_total, last = totals[-1], version
        # One job at a time: the next can start once this version serves.
        successors = np.arange(version + max(wait, 1), min(stop + 1, windows) - training_windows)
        offers = (
            totals[successors + training_windows - version - wait - 1] + retrain_usd[successors - version]
        )
        better = offers < least[successors]
        least[successors[better]] = offers[better]
        before[successors[better]] = version
    schedule = []
    while last:
        schedule.append(last)
        last = int(before[last])
    return schedule[::-1]
