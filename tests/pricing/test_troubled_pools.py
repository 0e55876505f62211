from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from roigate_pricing import (
    Attempt,
    BadPricesError,
    Needs,
    Pool,
    Work,
    builtin_prices,
    learn,
    place,
    usual_deadline,
)
from roigate_pricing.rates import EventCount, posterior

NOW = datetime(2026, 3, 2, tzinfo=UTC)
HOUR = timedelta(hours=1)
DEAR, CHEAP = (Pool("m5.large", zone, "spot") for zone in ("us-east-1a", "us-east-1b"))
PRICES = replace(
    builtin_prices("us-east-1"), spot={"m5.large": {DEAR.zone: 0.045, CHEAP.zone: 0.036}}, spot_as_of=NOW
)


def history(pool, outcome, hours, count):
    return [Attempt(pool, NOW - (n + 1) * 8 * HOUR, outcome, hours) for n in range(count)]


def placed(hours, attempts, now=NOW, **more):
    work = Work(run_hours=hours, limit_hours=2 * hours, deadline=usual_deadline(now, hours), **more)
    return place(PRICES, Needs(instance_types=("m5.large",)), work, now=now, experience=learn(attempts))


@pytest.mark.parametrize("count", [3, 12])
@pytest.mark.parametrize("minutes", [30, 82])
@pytest.mark.parametrize("hours", [1, 3])
def test_a_pool_that_keeps_interrupting_is_left_for_an_untried_zone(hours, minutes, count):
    assert placed(hours, history(CHEAP, "interrupted", minutes / 60, count)).launch[0].pool == DEAR


def test_it_is_kept_for_jobs_that_end_before_its_interruptions():
    assert placed(0.5, history(CHEAP, "interrupted", 82 / 60, 12)).launch[0].pool == CHEAP


@pytest.mark.parametrize("clean", [0, 20])
def test_one_interruption_does_not_condemn_a_pool(clean):
    seen = history(CHEAP, "ended", 3, clean) + history(CHEAP, "interrupted", 82 / 60, 1)
    assert placed(3, seen).launch[0].pool == CHEAP


def test_a_pool_that_was_left_is_tried_again_once_its_record_has_faded():
    seen = history(CHEAP, "interrupted", 82 / 60, 12)
    assert placed(3, seen, NOW + 7 * 24 * HOUR).launch[0].pool == DEAR
    assert placed(3, seen, NOW + 60 * 24 * HOUR).launch[0].pool == CHEAP


def test_when_every_zone_loses_paid_work_the_job_goes_on_demand():
    seen = history(CHEAP, "interrupted", 2.5, 12) + history(DEAR, "interrupted", 2.5, 12)
    assert placed(5, seen).launch[0].pool.market == "on-demand"


def test_an_untried_zone_takes_part_of_its_neighbours_risk():
    found = placed(3, history(CHEAP, "interrupted", 82 / 60, 12))
    chance = {option.pool: option.interruption_chance for option in found.options}
    assert chance[CHEAP] > 0.95
    assert 0.2 < chance[DEAR] < 0.5
    assert placed(3, []).options[0].interruption_chance < 0.1


def test_free_interruptions_are_not_risked_when_attempts_run_short():
    seen = history(CHEAP, "interrupted", 0.5, 12)
    assert placed(24, seen).launch[0].pool == CHEAP
    assert placed(24, seen, spot_attempts=3).launch[0].pool == DEAR


def test_the_quote_allows_for_on_demand_after_the_last_spot_attempt():
    seen = history(CHEAP, "interrupted", 0.5, 40) + history(DEAR, "interrupted", 0.5, 40)
    one, three, many = (placed(6, seen, spot_attempts=n).options[0] for n in (1, 3, None))
    on_demand_usd = 0.096 * (6 + 5 / 60)
    assert one.expected_usd > one.interruption_chance * on_demand_usd > 0.8 * on_demand_usd
    assert on_demand_usd > one.expected_usd > three.expected_usd > many.expected_usd
    with pytest.raises(BadPricesError, match="spot_attempts is 0"):
        placed(6, seen, spot_attempts=0)


def test_evidence_weighs_the_guesses_by_bayes_rule():
    # Two events in 3 hours fit a rate of 0.1 as 10 / 13^3, and a rate of 0.5 as 2 / 5^3.
    calm, troubled = 0.8 * 10 / 13**3, 0.2 * 2 / 5**3
    belief = posterior(EventCount(2, 3), (0.8, 0.1), (0.2, 0.5))
    assert belief.mean == approx((calm * 3 / 13 + troubled * 3 / 5) / (calm + troubled))


@given(st.integers(0, 300), st.floats(0, 3), st.floats(0, 1e5), st.floats(0.01, 500))
def test_any_record_gives_a_finite_quote(lost, lost_at, clean_hours, hours):
    seen = history(CHEAP, "interrupted", lost_at, lost) + history(DEAR, "ended", clean_hours, 1)
    found = placed(hours, seen, spot_attempts=5, checkpoint_hours=0.5)
    assert 0 < found.expected_usd <= 0.096 * (hours + 5 / 60) * 1.001
    assert all(0 <= option.interruption_chance <= 1 for option in found.options)
