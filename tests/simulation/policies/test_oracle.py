from itertools import combinations, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roigate.simulation.policies.oracle import best_schedule, horizons, is_exact


def total(loss, retrains, by_gap, training):
    served = [max((r for r in retrains if r + training <= now), default=0) for now in range(len(loss))]
    return 2.5 * loss[served, range(len(loss))].sum() + by_gap[np.diff([0, *retrains])].sum()


def search(loss, horizon, by_gap, training=0):
    def losses(version, count):
        return loss[version, version : version + count]

    return best_schedule(
        [losses], horizon, loss_value=2.5, retrain_usd=by_gap[None], training_windows=training
    )


@given(st.integers(1, 8), st.integers(0, 3), st.integers(0, 10**6))
def test_no_schedule_is_cheaper(windows, training, seed):
    random = np.random.default_rng(seed)
    loss, by_gap = random.exponential(3, (windows, windows)), random.exponential(2, windows + 1)
    everything = [each for n in range(windows) for each in combinations(range(1, windows), n)]
    allowed = [each for each in everything if all(b - a >= training for a, b in pairwise(each))]
    found = search(loss, horizons(windows, max_cells=100, max_versions=100), by_gap, training)
    assert tuple(found) in allowed
    cheapest = min(total(loss, each, by_gap, training) for each in allowed)
    assert total(loss, found, by_gap, training) == pytest.approx(cheapest)


@pytest.mark.parametrize("cost", [0.5, 40, 3_000])
def test_on_a_budget_it_stays_close_for_short_and_long_intervals(cost):
    windows = np.arange(600)
    loss, by_gap = 5 + 0.1 * (windows - windows[:, None]), np.full(601, float(cost))
    exact, grid = (horizons(600, max_cells=cells, max_versions=600) for cells in (600**2, 25_000))
    assert is_exact(exact) and not is_exact(grid)
    assert sum(grid.values()) <= 25_600
    best, near = (total(loss, search(loss, horizon, by_gap), by_gap, 0) for horizon in (exact, grid))
    assert near == pytest.approx(best, rel=0.005)


@given(st.integers(1, 6), st.integers(0, 2), st.integers(0, 10**6))
def test_no_choice_of_recipes_is_cheaper(windows, training, seed):
    random = np.random.default_rng(seed)
    loss, by_gap = random.exponential(3, (3, windows, windows)), random.exponential(2, (3, windows + 1))

    def cost(retrains):
        served = [max((r for r in retrains if r + training <= now), default=0) for now in range(windows)]
        lost = sum(loss[retrains.get(version, 0), version, now] for now, version in enumerate(served))
        return 2.5 * lost + sum(by_gap[retrains[b], b - a] for a, b in pairwise([0, *retrains]))

    everything = [
        {window: recipe for window, recipe in enumerate(picks, 1) if recipe is not None}
        for picks in product([None, 0, 1, 2], repeat=windows - 1)
    ]
    allowed = [each for each in everything if all(b - a >= training for a, b in pairwise(each))]
    found = best_schedule(
        [lambda version, count, own=own: own[version, version : version + count] for own in loss],
        horizons(windows, max_cells=100, max_versions=100),
        loss_value=2.5,
        retrain_usd=by_gap,
        training_windows=training,
    )
    assert found in allowed
    assert cost(found) == pytest.approx(min(map(cost, allowed)))
