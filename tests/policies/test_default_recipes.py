"""The default policy choosing between ways to retrain."""

from collections import Counter
from dataclasses import replace

import pytest

from roigate_policies import Recipe
from roigate_policies.default import Default
from roigate_policies.money import usd
from roigate_policies.rehearsal import Script, rehearse

DRIFTING = Script(windows=100, concept=lambda window: 0.05 * window, label_delay=1)
SET_UPS = {"full": {}, "newest only": {"can_switch": False}, "no scoring": {"scoring_usd": None}}
each_set_up = pytest.mark.parametrize("host", SET_UPS.values(), ids=SET_UPS)


def play(prices_usd, losses, **changes):
    recipes = tuple(Recipe(name, price_usd) for name, price_usd in prices_usd.items())
    script = replace(DRIFTING, **{"recipes": lambda window: recipes, "recipe_loss": losses, **changes})
    return rehearse(Default().propose, script).calls


def picks(calls):
    return [call.proposal.recipe for call in calls if call.proposal.retrain]


@each_set_up
def test_it_finds_a_dearer_recipe_that_is_worth_its_price(host):
    made = picks(play({"plain": 12.0, "thorough": 16.0}, {"thorough": -0.5}, **host))
    assert made[-5:] == ["thorough"] * 5


@each_set_up
def test_it_gives_up_a_cheaper_recipe_that_is_poor(host):
    made = Counter(picks(play({"plain": 25.0, "hasty": 15.0}, {"hasty": 1.2}, **host)))
    assert 1 <= made["hasty"] <= 2 and made["plain"] >= 8


@each_set_up
def test_of_two_equal_recipes_it_takes_the_cheaper(host):
    made = picks(play({"plain": 25.0, "small": 10.0}, {}, **host))
    assert made.count("small") >= 0.8 * len(made)


def test_it_does_not_try_a_recipe_that_cannot_pay_back():
    assert set(picks(play({"plain": 25.0, "vast": 25_000.0}, {"vast": -0.5}))) == {"plain"}


def test_of_two_equal_recipes_it_takes_the_quicker():
    recipes = (Recipe("slow", 25.0, training_windows=6), Recipe("quick", 25.0))
    assert picks(play({}, {}, recipes=lambda window: recipes))[-4:] == ["quick"] * 4


def test_names_mean_nothing():
    named = picks(play({"usual": 12.0, "long": 16.0, "short": 8.0}, {"long": -0.5, "short": 0.7}))
    swapped = picks(play({"usual": 12.0, "short": 16.0, "long": 8.0}, {"short": -0.5, "long": 0.7}))
    assert len(set(named)) > 1
    assert [{"long": "short", "short": "long"}.get(name, name) for name in named] == swapped


def test_the_reason_and_the_net_are_of_the_recipe_picked():
    calls = play({"plain": 12.0, "thorough": 16.0}, {"thorough": -0.5})
    proposal = [call.proposal for call in calls if call.proposal.retrain][-1]
    assert "by recipe thorough" in proposal.reason and f"cost {usd(16)}" in proposal.reason


def test_a_recipe_that_is_no_longer_offered_does_not_pass_for_the_default():
    before = (Recipe("plain", 25.0), Recipe("hasty", 5.0))
    after = (Recipe("plain", 25.0), Recipe("other", 40.0))
    calls = play({}, {"hasty": 0.3}, recipes=lambda window: before if window < 50 else after)
    assert "hasty" in picks(calls[:50])
    assert Counter(picks(calls[50:])).most_common(1)[0][0] == "plain"
