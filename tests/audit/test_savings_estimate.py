"""The estimated loss of a weekly schedule, on generated drift whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from roigate.audit.savings.compare import compare
from tests.audit.histories import START, World, history_of

DAYS = 182


def estimate_and_truth(drift, logs, every, seed, difficulty=0.08):
    rng, days = np.random.default_rng(seed), np.arange(DAYS)
    rates = 1 + World(drift=drift, best=28, days=DAYS)._staleness(rng, days) + rng.normal(0, 0.01, (DAYS, 1))
    losses = 2_000 * (rates * rng.lognormal(0, difficulty, DAYS) + rng.normal(0, 0.02, rates.shape))
    starts = list(range(0, DAYS, every))
    history = history_of(losses[starts], starts, np.full(DAYS, 2_000), logs, 100.0, schedule="0 0 * * 1")
    truth_usd = (losses[days // 7 * 7, days] - losses[days // every * every, days]).sum()
    return compare(history, START), truth_usd


@pytest.mark.parametrize("logs", ["previous", "served"])
def test_the_range_holds_the_truth_under_every_kind_of_drift(logs):
    held = []
    for seed, drift in enumerate(["linear", "quadratic", "levelling", "wandering", "shocks", "none"] * 6):
        found, truth_usd = estimate_and_truth(drift, logs, (3, 21, 45)[seed // 12], seed)
        held.append(found.low_usd <= found.cash_usd + truth_usd <= found.high_usd)
    assert sum(held) >= 29


def test_a_version_that_is_never_retrained_pays_for_its_steady_decay():
    found, truth_usd = estimate_and_truth("linear", "served", DAYS, seed=4, difficulty=0.02)
    assert found.loss_usd == pytest.approx(truth_usd, rel=0.1)
    assert (found.retrains, found.cash_usd) == (0, 2_600) and found.high_usd < 0


@pytest.mark.parametrize("logs", ["previous", "served"])
@pytest.mark.parametrize("change", [-0.15, 0.15])
def test_another_recipe_counts_although_it_ran_in_the_same_slots(logs, change):
    rng, starts = np.random.default_rng(1), list(range(0, DAYS, 7))
    tuned = np.arange(len(starts)) % 3 == 2
    losses = 2_000 * (1 + change * tuned[:, None] + rng.normal(0, 0.02, (len(starts), DAYS)))
    settings = {"schedule": "0 0 * * 1", "train": {"extra_usd": 100}, "recipes": {"tuned": {"extra_usd": 90}}}
    history = history_of(losses, starts, np.full(DAYS, 2_000), logs, 100.0, **settings)
    versions = [
        replace(v, recipe="tuned") if on else v for v, on in zip(history.versions, tuned, strict=True)
    ]
    found = compare(replace(history, versions=versions), START)
    truth_usd = -change * 2_000 * 7 * tuned.sum()
    assert found.loss_usd == pytest.approx(truth_usd, rel=0.25)
    assert found.low_usd <= found.cash_usd + truth_usd <= found.high_usd
