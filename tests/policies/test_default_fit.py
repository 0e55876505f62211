"""The fitter and the benchmark of the default policy."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from roigate_policies.default import Default
from roigate_policies.default.constants import FITTED
from tests.benchmarks.default_policy import fit, forecasts
from tests.benchmarks.default_policy.traces import SET_UPS, LossTrace

NEWEST_ONLY = next(each for each in SET_UPS if each.name == "newest only")


def ageing_trace(slope, noise=0.0):
    ages = np.arange(160.0) - np.arange(160.0)[:, None]
    loss = (50 + slope * np.maximum(ages, 0)) * np.random.default_rng(3).lognormal(0, noise, (1, 160, 160))
    return LossTrace("ageing", loss, label_delay=0, unit=50.0)


def test_the_oracle_retrains_at_the_best_interval():
    # At $100 a retrain and $2 a window of age, that is 10 windows: 11 retrains, and 12 times $90 of loss.
    assert ageing_trace(2.0).cut(NEWEST_ONLY).oracle_usd(2.0) == pytest.approx(120 * 50 + 1_100 + 12 * 90)


def test_the_truth_of_a_forecast_is_what_a_fresh_version_saves():
    trace = ageing_trace(2.0).cut(NEWEST_ONLY)
    run, calls = trace.play(Default().propose, NEWEST_ONLY, 2.0)
    truths = forecasts.savings(trace, run, calls[:30])[:, -1]
    assert truths == pytest.approx([2.0 * snapshot.age / 50 for snapshot, _ in calls[:30]])


def test_the_search_mends_a_constant_that_wastes_money():
    eager = replace(FITTED, drift=6.0)
    fitted = fit.search([ageing_trace(0.0, noise=0.1)], eager, steps=2, runs=8)
    assert fitted.drift < 6
    assert 0 < fitted.slow_forgetting < 1


def test_calibration_widens_a_range_that_is_too_narrow():
    trace = ageing_trace(0.5, noise=0.2)
    narrow = replace(FITTED, error_by_sd=0.1, error_above=0.1)

    def covered(constants):
        cut = trace.cut(NEWEST_ONLY)
        run, calls = cut.play(partial(Default().propose, constants=constants), NEWEST_ONLY, 1.0)
        _, _, low, high, truth = forecasts.savings(cut, run, calls).T
        return np.mean((low <= truth) & (truth <= high))

    assert covered(narrow) < 0.5 < 0.75 < covered(fit.calibrate_range([trace], narrow, runs=4))


def test_calibration_lowers_a_promise_that_does_not_come_true():
    hopeful = replace(FITTED, realised_by_ageing=5.0, realised_by_rise=5.0)
    fitted = fit.calibrate_promise([ageing_trace(0.2, noise=0.1)], hopeful, runs=6)
    assert fitted.realised_by_ageing < 4
