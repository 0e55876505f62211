"""Many models under one monthly budget, on generated streams."""

from statistics import fmean

import pytest

from roigate_policies.default import Default
from tests.benchmarks.fleet.members import generated_fleet
from tests.benchmarks.fleet.sharing import RULES, share


@pytest.fixture(scope="module")
def fleet():
    """Returns the mean excess over no cap, given a share of that spending and a rule."""
    fleets, propose = [generated_fleet(seed) for seed in (7, 8)], Default().propose
    uncapped = [share(members, propose, None, RULES["both"]) for members in fleets]

    def excess(members, free, budget, rule):
        cap_usd = budget * fmean(free.months_usd)
        result = share(members, propose, cap_usd, RULES[rule])
        assert max(result.months_usd) <= cap_usd
        return result.total_usd / free.total_usd - 1

    def capped(budget, rule):
        return fmean(excess(*each, budget, rule) for each in zip(fleets, uncapped, strict=True))

    return capped


def test_under_a_tight_budget_ranking_and_pacing_lose_less_than_first_come(fleet):
    assert fleet(0.6, "both") < 0.75 * fleet(0.6, "first come")


def test_pacing_costs_next_to_nothing_when_money_is_not_short(fleet):
    assert abs(fleet(1.5, "both")) < 0.005
