"""No proposal passes a guard, whatever it says."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roigate.control.decide import decide, decide_fleet
from roigate.domain.calendar import Schedule, last_due_window, window_of, window_start
from roigate.domain.decisions import DecisionContext, Funds, PolicyResult
from roigate.domain.durations import parse_duration
from roigate.domain.errors import InputError
from roigate.domain.jobs import Cost, Quote
from roigate_policies import Proposal, Snapshot, Version

DAY = timedelta(days=1)
NOW = datetime(2026, 4, 7, tzinfo=UTC)
"""A fifth of the way through its month."""


def case(name="m", cost_usd=10.0, worst_usd=None, net_usd=None, retrain=True, training=False, **facts):
    window = window_of(NOW, DAY)
    snapshot = Snapshot(
        model=name,
        now=NOW,
        window=window,
        window_length=DAY,
        loss_value=3.0,
        retrain_usd=cost_usd,
        serving="v",
        versions=(Version("v", window - 9, window - 9),),
        training=training,
    )
    worst_usd = cost_usd if worst_usd is None else worst_usd
    expected = Cost(compute_usd=cost_usd)
    quote = Quote(
        launcher="local", expected=expected, worst_usd=worst_usd, seconds=60, source="test", as_of=NOW
    )
    context = DecisionContext(snapshot=snapshot, quote=quote, trained_at=NOW - 9 * DAY, **facts)
    return context, PolicyResult(proposal=Proposal(retrain=retrain, reason="Because.", net_usd=net_usd))


money = st.floats(0, 200)
days = st.none() | st.integers(1, 20).map(lambda count: count * DAY)
cases = st.builds(
    case,
    cost_usd=money,
    worst_usd=money,
    net_usd=st.none() | st.floats(-500, 500),
    retrain=st.booleans(),
    training=st.booleans(),
    paused=st.booleans(),
    requested=st.booleans(),
    monthly_usd=st.none() | money,
    min_interval=days,
    max_age=days,
)


@settings(max_examples=200)
@given(st.lists(cases, max_size=12), st.floats(0, 600), money, st.integers(0, 5))
def test_what_is_launched_fits_every_limit(fleet, cap_usd, spent_usd, max_workers):
    funds = Funds(monthly_usd=cap_usd, max_workers=max_workers, committed_usd=spent_usd)
    launched = [
        context for context, *_, decision in decide_fleet(fleet, funds, lambda _: 17.0) if decision.retrain
    ]
    assert len(launched) <= max_workers
    assert not launched or spent_usd + sum(each.quote.worst_usd for each in launched) <= cap_usd + 1e-6
    for each in launched:
        assert not each.paused
        assert not each.snapshot.training
        assert each.monthly_usd is None or 17.0 + each.quote.worst_usd <= each.monthly_usd + 1e-6
        assert each.min_interval is None or each.min_interval <= 9 * DAY


def test_the_best_return_per_dollar_goes_first_after_what_is_owed():
    fleet = [
        case("large", cost_usd=40, net_usd=120),
        case("lean", cost_usd=5, net_usd=45),
        case("overdue", retrain=False, max_age=4 * DAY),
        case("asked", retrain=False, requested=True),
    ]
    outcomes = decide_fleet(fleet, Funds(max_workers=3), lambda _: 0.0)
    assert [(context.snapshot.model, decision.retrain) for context, *_, decision in outcomes] == [
        ("asked", True),
        ("overdue", True),
        ("lean", True),
        ("large", False),
    ]


def test_pace_asks_more_of_a_dollar_only_when_the_budget_is_tight_and_spending_is_ahead():
    # 60% spent at 20% of the month is a lead of 0.4, so a $10 retrain must net 20 x 0.4 x $10.
    ahead = Funds(monthly_usd=1000, committed_usd=600)
    assert decide(*case(net_usd=79), ahead).guard == "pace"
    assert decide(*case(net_usd=81), ahead).retrain
    assert decide(*case(net_usd=2, max_age=4 * DAY), ahead).retrain
    assert decide(*case(net_usd=2), replace(ahead, committed_usd=400)).retrain
    assert not decide(*case(net_usd=2), replace(ahead, committed_usd=400, last_month_usd=900)).retrain
    assert decide(*case(net_usd=2), replace(ahead, committed_usd=150, last_month_usd=900)).retrain


def test_a_window_is_due_once_its_last_label_is():
    def last_due(hour):
        return window_start(last_due_window(NOW.replace(hour=hour), DAY, timedelta(hours=30)), DAY).day

    assert (last_due(5), last_due(6)) == (4, 5)
    assert window_start(window_of(NOW, 7 * DAY), 7 * DAY).strftime("%A") == "Monday"


def test_cron_text_has_its_standard_meaning():
    assert Schedule("0 3 * * 1").after(NOW) == datetime(2026, 4, 13, 3, tzinfo=UTC)
    assert Schedule("0 3 9 * 0").after(NOW).day == 9, "a day and a weekday are joined by or"
    assert Schedule("@weekly").usual_gap == 7 * DAY
    assert Schedule("0 0 * * *").latest(NOW) == NOW
    autumn = Schedule("30 2 * * *", "Europe/Berlin")
    first = autumn.after(datetime(2026, 10, 24, 12, tzinfo=UTC))
    assert autumn.after(first) - first == timedelta(hours=25), "the repeated hour fires once"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), ("1.5d", 129_600), (" 2W ", 1_209_600), ("2 Hours 15Min", 8100)],
)
def test_durations(text, seconds):
    assert parse_duration(text).total_seconds() == seconds


@settings(max_examples=400)
@given(st.text() | st.text("0123456789.smhdwM -e", max_size=30))
def test_any_text_is_a_duration_or_a_clear_error(text):
    try:
        assert parse_duration(text) >= timedelta(0)
    except InputError as error:
        assert "duration" in str(error) or "limit" in str(error)
