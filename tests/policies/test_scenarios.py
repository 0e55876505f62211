"""The default policy on drift of each kind, with labels two windows late, in each of its set-ups."""

from random import Random

import pytest

from roigate.simulation.policies.replay import Scenario, replay
from roigate_policies.default import Default
from roigate_policies.registry import built_in

DELAY = 2
TRAINING_DATA = 4
SET_UPS = {"full": Default(), "newest only": Default(reuse=False), "no scoring": Default(scoring=False)}
each_set_up = pytest.mark.parametrize("policy", SET_UPS.values(), ids=SET_UPS)


class World:
    """A fresh version loses about $100 a window, and more by how far the concept has left its data."""

    def __init__(self, concept, windows=200, seed=7):
        random = Random(seed)
        self.concept, self.windows = concept, windows
        self.difficulty = [random.gauss(2, 0.15) for _ in range(windows)]
        self.quality = [random.gauss(0, 0.01) for _ in range(windows)]

    def rows(self, window):
        return 200.0

    def loss(self, trained_at, window):
        seen = [self.concept(trained_at - DELAY - back) for back in range(1, TRAINING_DATA + 1)]
        moved = abs(self.concept(window) - sum(seen) / TRAINING_DATA)
        return 200 * (self.difficulty[window] + self.quality[trained_at] + moved)

    def run(self, policy, retrain_usd=100.0):
        prices = Scenario(loss_value=0.25, retrain_usd=retrain_usd, scoring_usd=0.1, label_delay=DELAY)
        return replay(self, policy.propose, prices)

    def best_period_usd(self, retrain_usd=100.0):
        periods = (3, 5, 7, 10, 14, 20, 30, 50)
        return min(self.run(built_in(f"periodic:every={k}"), retrain_usd).total_usd for k in periods)


@each_set_up
@pytest.mark.parametrize("seed", [7, 8, 9])
def test_on_a_stable_stream_it_nearly_stops_spending(policy, seed):
    run = World(lambda window: 0.0, windows=300, seed=seed).run(policy)
    assert len([window for window in run.retrains if window >= 100]) <= 2
    assert run.retrain_usd + run.scoring_usd < 0.02 * run.loss_usd


@each_set_up
def test_after_a_long_calm_it_reacts_to_a_break(policy):
    world = World(lambda window: 3.0 * (window >= 400), windows=440)
    run = world.run(policy)
    reaction = [window for window in run.retrains if window >= 400]
    assert 400 + DELAY < reaction[0] <= 400 + DELAY + 4
    assert run.served[425] >= 400 + DELAY + TRAINING_DATA
    assert len(reaction) <= 8


@pytest.mark.parametrize("policy", [Default(), Default(reuse=False)], ids=["full", "newest only"])
def test_when_the_task_gets_harder_for_every_version_it_soon_stops_paying(policy):
    world = World(lambda window: 0.0)
    world.difficulty = [each * 1.012**window for window, each in enumerate(world.difficulty)]
    assert len(world.run(policy, retrain_usd=1_000.0).retrains) <= 3


@each_set_up
def test_abrupt_drift_costs_less_than_on_the_best_period(policy):
    world = World(lambda window: 2.0 * ((window >= 50) + (window >= 133)))
    assert world.run(policy).total_usd < world.best_period_usd()


@each_set_up
def test_gradual_drift_costs_little_more_than_on_the_best_period(policy):
    world = World(lambda window: 0.04 * window)
    assert world.run(policy).total_usd < 1.06 * world.best_period_usd()


@each_set_up
def test_a_dearer_retrain_is_made_less_often(policy):
    world = World(lambda window: 0.04 * window)
    cheap, middling, dear = (len(world.run(policy, usd).retrains) for usd in (20.0, 200.0, 2_000.0))
    assert cheap > middling > dear > 0


def test_a_recurring_context_is_met_with_a_kept_version():
    world = World(lambda window: 2.0 * (window // 25 % 2))
    full, newest_only = world.run(SET_UPS["full"]), world.run(SET_UPS["newest only"])
    assert full.served[180] < 150
    assert full.total_usd < 0.92 * newest_only.total_usd
    assert newest_only.total_usd < 1.02 * world.best_period_usd()


@each_set_up
def test_it_stops_paying_soon_after_drift_has_ended(policy):
    run = World(lambda window: 0.1 * min(window, 60), windows=160).run(policy)
    assert len([window for window in run.retrains if window < 60]) >= 5
    assert len([window for window in run.retrains if window > 85]) <= 2


@each_set_up
def test_a_lasting_break_is_mended_even_when_a_retrain_costs_many_windows_of_loss(policy):
    # $15,000 against $150 a window: the evidence of the calm has left the snapshot by the time it pays.
    run = World(lambda window: 3.0 * (window >= 30), windows=300).run(policy, 15_000.0)
    assert len(run.retrains) == 1
    assert run.retrains[0] > 130


@each_set_up
def test_a_retrain_that_came_too_early_is_followed_up(policy):
    run = World(lambda window: 6.0 * (window >= 150), windows=220).run(policy, 500.0)
    assert run.served[-1] >= 150 + DELAY + TRAINING_DATA
