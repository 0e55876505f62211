"""The default policy on evidence as it comes live."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from math import isfinite

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roigate_policies import Recipe, Snapshot, Version, Window
from roigate_policies.default import Default
from roigate_policies.money import usd
from roigate_policies.rehearsal import Script, rehearse
from roigate_policies.vetting import vetted

NOW = 20_000
DRIFTING = Script(windows=90, label_delay=1)
ONE = (Version("spring", NOW - 40, NOW - 40),)
TWO = (*ONE, Version("summer", NOW - 10, NOW - 10))


def windows(rates, served="spring", end=NOW, rows=300.0, **shadows):
    """One window for each loss per row, the last just before `end`. Shadows are offsets from it."""
    return tuple(
        Window(
            index,
            served,
            {served: rows * rate, **{name: rows * (rate + more) for name, more in shadows.items()}},
            rows,
            rows,
        )
        for index, rate in enumerate(rates, end - len(rates))
    )


def calm(count):
    return [2.0 + 0.1 * (-1) ** position for position in range(count)]


def snapshot(evidence=(), versions=ONE, **changes):
    plain = Snapshot(
        model="demand",
        now=datetime(2024, 10, 4, tzinfo=UTC),
        window=NOW,
        window_length=timedelta(days=1),
        loss_value=0.4,
        retrain_usd=150.0,
        serving=versions[-1].name,
        versions=versions,
        windows=evidence,
    )
    return replace(plain, **changes)


def ask(*arguments, policy=None, **changes):
    seen = snapshot(*arguments, **changes)
    return vetted((policy or Default()).propose(seen, {}), seen)


def play(script, policy=None):
    return rehearse((policy or Default()).propose, script)


def after_a_bad_retrain():
    return windows(calm(30), end=NOW - 10) + windows([3.0] * 10, "summer", spring=-1.0)


BROKEN = windows([*calm(36), 5.0, 5.0, 5.0, 5.0])


def test_a_retrain_is_explained_in_dollars():
    proposal = ask(BROKEN)
    low, high = proposal.net_range_usd
    assert proposal.retrain and not proposal.on_schedule
    assert low < proposal.net_usd < high
    # The loss is up by 3 a row on 300 rows at $0.40, and a retrain cannot be sure to remove it all.
    assert 50 < proposal.staleness_usd < 360
    assert proposal.next_retrain == NOW
    for amount in (proposal.staleness_usd, 150, proposal.net_usd, low, high):
        assert usd(amount) in proposal.reason


def test_a_wait_says_what_will_change():
    proposal = ask(windows(calm(30)))
    assert proposal.reason.startswith("Retraining does not pay yet: a fresh version would now save")
    assert proposal.reason.endswith(
        f"ages, a retrain should come due in about {proposal.next_retrain - NOW:,} windows."
    )


def test_a_higher_price_puts_off_the_retrain_and_leaves_the_saving():
    cheap, dear = ask(BROKEN), ask(BROKEN, retrain_usd=2_150.0)
    assert dear.net_usd < 0 < cheap.net_usd
    assert dear.staleness_usd == pytest.approx(cheap.staleness_usd, rel=0.05)
    assert not dear.retrain and dear.next_retrain > NOW


def test_the_expected_retrain_is_near_the_real_one_under_steady_drift():
    done = play(replace(DRIFTING, noise=0.0, retrain_usd=60.0))
    last = done.retrains[-1]
    assert abs(done.calls[last - 4].proposal.next_retrain - last) <= 3


def weekly_history(gains):
    """A retrain a week, with the version before in shadow, losing so much more a row."""
    versions = tuple(
        Version(f"w{n}", NOW - 7 * (len(gains) - n), NOW - 7 * (len(gains) - n))
        for n in range(-1, len(gains))
    )
    weeks = (
        windows(calm(7), f"w{n}", end=NOW - 7 * (len(gains) - n - 1), **{f"w{n - 1}": gain})
        for n, gain in enumerate(gains)
    )
    return tuple(window for week in weeks for window in week), versions


def test_a_history_of_steady_small_gains_gives_nearly_the_best_interval():
    # A week of age costs 0.04 a row, or $4.80 a window, so the best interval is 21 windows.
    proposal = ask(*weekly_history([0.04] * 12))
    interval = proposal.next_retrain - (NOW - 7)
    assert 150 / interval + 4.8 / 7 * interval / 2 < 1.05 * (150 / 21 + 4.8 / 7 * 21 / 2)


def test_a_retrain_that_gained_nothing_outweighs_old_drift():
    drifting, settled = (ask(*weekly_history([0.9] * 6 + [last])) for last in (0.9, 0.0))
    assert settled.staleness_usd < drifting.staleness_usd / 10


def test_the_unit_of_the_loss_does_not_matter():
    tiny = replace(DRIFTING, floor=2e-12, noise=0.5e-12, concept=lambda w: 0.02e-12 * w, loss_value=0.4e12)
    assert play(tiny).retrains == play(DRIFTING).retrains != []


def test_a_loss_that_is_a_profit_is_handled():
    profit = replace(DRIFTING, floor=-9.0, concept=lambda window: 3.0 * (window >= 60))
    assert any(61 < window < 67 for window in play(profit).retrains)


def test_a_rush_of_traffic_is_not_drift():
    rush = windows(calm(36), end=NOW - 4) + windows(calm(4), rows=3_000.0)
    assert ask(rush).staleness_usd < ask(windows(calm(40), rows=3_000.0)).staleness_usd
    assert not ask(rush, retrain_usd=1_500.0).retrain


def test_more_traffic_makes_staleness_dearer():
    busy = windows([*calm(36), 5.0, 5.0, 5.0, 5.0], rows=900.0)
    assert ask(busy).staleness_usd == pytest.approx(3 * ask(BROKEN, retrain_usd=50.0).staleness_usd)


def test_a_trickle_of_labels_neither_raises_an_alarm_nor_ends_one():
    def trickle(evidence):
        return tuple(replace(window, labelled=2.0) for window in evidence)

    alarm = windows([9.0, 9.0])
    assert ask(windows(calm(38), end=NOW - 2) + alarm).retrain
    assert not ask(windows(calm(38), end=NOW - 2) + trickle(alarm)).retrain
    broken = windows([*calm(30), 5.0, 5.0, 5.0, 5.0], end=NOW - 6)
    assert ask(broken + trickle(windows([0.0] * 6))).retrain


@pytest.mark.parametrize("due", [True, False])
@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ((), "No window has labels"),
        (windows([2.0, 9.0]), "Only 2 of the 4 windows"),
        (windows(calm(6), rows=3.0), "Only 18 of the 30 labels"),
        (windows(calm(30), end=NOW - 9), "no usable labels for the last 9 windows"),
    ],
)
def test_with_too_little_evidence_it_follows_the_schedule_and_says_so(evidence, cause, due):
    proposal = ask(evidence, schedule_windows=7.0, schedule_due=due)
    assert (proposal.retrain, proposal.on_schedule, proposal.net_usd) == (due, True, None)
    assert cause in proposal.reason and "follows the schedule" in proposal.reason


def test_a_gap_that_comes_every_week_is_no_outage():
    weekdays = tuple(window for window in windows(calm(35)) if (NOW - 1 - window.index) % 7 >= 3)
    assert not ask(weekdays, schedule_windows=7.0, schedule_due=True).on_schedule


def test_an_outage_with_no_schedule_does_not_skip_for_ever():
    done = play(Script(windows=150, concept=lambda window: 0.0, coverage=lambda window: float(window < 20)))
    assert len([window for window in done.retrains if window > 25]) >= 3
    assert done.served[-1] == f"v{done.retrains[-1]}"


def test_an_old_version_with_no_evidence_is_not_retrained_on_the_first_day():
    proposal = ask((), (Version("ancient", NOW - 900, NOW - 900),))
    assert (proposal.retrain, proposal.next_retrain) == (False, NOW + 30)


def test_it_asks_for_nothing_while_training_or_twice_in_a_window():
    assert not ask(BROKEN, training=True).retrain
    assert not ask((), training=True, schedule_windows=7.0, schedule_due=True).retrain
    just_trained = (*ONE, Version("today", NOW, NOW))
    assert not ask(BROKEN, just_trained, retrain_usd=0.0, wait_windows=7.0).retrain


def test_a_retrain_that_is_held_back_counts_for_as_long_again():
    first = ask(BROKEN)
    later = snapshot(BROKEN + windows([5.0] * 2, end=NOW + 2), window=NOW + 2)
    held = Default().propose(later, first.state | {"due": ["spring", NOW - 28]})
    assert first.state["due"] == ["spring", NOW] and "for 30.0 windows" in held.reason
    assert held.net_usd > 2 * Default().propose(later, first.state).net_usd


def test_a_rise_is_not_diluted_by_the_calm_before_it():
    # $120 a window for 20 windows, at a price that only a long horizon repays.
    assert ask(windows(calm(100) + [1 + each for each in calm(20)]), retrain_usd=1_200.0).retrain


def test_a_gate_with_a_long_wait_retrains_sooner():
    slipping = windows([*calm(36), 2.6, 2.6, 2.6, 2.6])
    assert not ask(slipping, retrain_usd=400.0).retrain
    assert ask(slipping, retrain_usd=400.0, wait_windows=30.0).retrain


def test_a_worse_new_version_is_rolled_back():
    proposal = ask(after_a_bad_retrain(), TWO, can_switch=True, scoring_usd=0.05, retrain_usd=9_000.0)
    assert proposal.serve == "spring"
    assert "takes over" in proposal.reason


def test_without_a_promote_command_the_choice_is_advice():
    proposal = ask(after_a_bad_retrain(), TWO, retrain_usd=9_000.0)
    assert proposal.serve == "spring"
    assert "consider serving it" in proposal.reason


def test_a_version_that_is_barely_better_does_not_take_over():
    evidence = windows(calm(30), end=NOW - 10) + windows(calm(10), "summer", spring=-0.02)
    assert ask(evidence, TWO, can_switch=True, scoring_usd=0.05).serve is None


def with_lead(leads):
    """The older version is in shadow, and loses so much less a row on each window."""
    first = NOW - len(leads)
    evidence = (windows([2.0], "summer", first + n + 1, spring=-lead)[0] for n, lead in enumerate(leads))
    versions = tuple(Version(name, first - age, first - age) for name, age in (("spring", 2), ("summer", 1)))
    return ask(tuple(evidence), versions, can_switch=True, scoring_usd=0.05, retrain_usd=9_000.0)


def test_a_lead_is_followed_on_a_model_whose_leads_last():
    assert with_lead(([0.4] * 10 + [-0.4] * 10) * 5 + [0.4] * 2).serve == "spring"


def test_a_lead_is_not_followed_on_a_model_whose_leads_turn_at_once():
    assert with_lead([-0.4, 0.4] * 50).serve is None
    assert with_lead([0.4, -0.4] * 50).serve == "spring"


@pytest.mark.parametrize("day", range(7))
def test_a_version_that_wins_one_day_a_week_serves_on_that_day(day):
    week = [0.9] + [-0.3] * 6
    assert with_lead(week * 16 + week[:day]).serve == ("spring" if day == 0 else None)


def test_after_a_bad_retrain_the_next_is_a_challenger():
    evidence = windows(calm(30), end=NOW - 10) + windows(calm(10), summer=1.0)
    proposal = ask(evidence, TWO, serving="spring", can_switch=True, scoring_usd=0.05, retrain_usd=2.0)
    assert proposal.retrain and proposal.challenger


@pytest.mark.parametrize(("offset", "serve"), [(-0.5, "summer"), (0.5, None)])
def test_a_challenger_serves_only_if_it_wins(offset, serve):
    versions = (*ONE, Version("summer", NOW - 10))
    evidence = windows(calm(30), end=NOW - 10) + windows(calm(10), summer=offset)
    live = {"serving": "spring", "can_switch": True, "scoring_usd": 0.05, "retrain_usd": 9_000.0}
    assert ask(evidence, versions, **live).serve == serve


def test_a_challenger_whose_scores_never_come_does_not_wait_for_ever():
    versions = (*ONE, Version("summer", NOW - 10))
    assert (
        ask(windows(calm(40)), versions, serving="spring", can_switch=True, scoring_usd=0.05).serve
        == "summer"
    )


@pytest.mark.parametrize(
    ("policy", "host"),
    [
        (Default(reuse=False), {"can_switch": False}),
        (Default(scoring=False), {"scoring_usd": None}),
        (Default(reuse=False, scoring=False), {"can_switch": False, "scoring_usd": None}),
    ],
)
def test_a_parameter_acts_as_the_narrower_host_does(policy, host):
    script = replace(DRIFTING, concept=lambda window: 1.5 * (window // 15 % 2))
    asked, forced = play(script, policy), play(replace(script, **host))
    assert (asked.retrains, asked.served) == (forced.retrains, forced.served)
    assert asked.served[-1] == f"v{asked.retrains[-1]}"
    assert asked.served != play(script).served


def test_fewer_versions_are_scored_as_scoring_gets_dearer():
    def scored(price_usd):
        return len(play(replace(DRIFTING, retrain_usd=5.0, scoring_usd=price_usd)).calls[-1].proposal.score)

    assert 12 == scored(0.0) > scored(1.0) > scored(30.0) == 1


def test_the_replaced_version_is_scored_for_roi_while_that_is_cheap():
    assert "spring" in ask(after_a_bad_retrain(), TWO, scoring_usd=0.5).score
    assert "spring" not in ask(after_a_bad_retrain(), TWO, scoring_usd=20.0).score


def test_a_rollback_keeps_the_pool():
    last = play(replace(DRIFTING, retrain_usd=5.0, scoring_usd=0.001)).calls[-1]
    pinned = Default().propose(replace(last.snapshot, can_switch=False), last.state)
    assert len(pinned.score) < len(last.proposal.score)
    assert Default().propose(last.snapshot, pinned.state).score == last.proposal.score


def test_state_stored_by_the_first_release_is_used():
    # The calm that the version began in has left the snapshot, and only the state remembers it.
    stored = {
        "watched_from": NOW - 300,
        "dropped": ["winter"],
        "fresh": {"version": "spring", "since": NOW - 300, "loss": 1.0},
    }
    ages = {"winter": 500, "thaw": 400, "spring": 300}
    versions = tuple(Version(name, NOW - age, NOW - age) for name, age in ages.items())
    seen = snapshot(windows(calm(128)), versions, retrain_usd=9_000.0, can_switch=True, scoring_usd=0.05)
    proposal = Default().propose(seen, stored)
    assert proposal.retrain and not Default().propose(seen, {}).retrain
    assert stored.items() <= proposal.state.items()


def test_the_range_can_show_that_a_retrain_pays():
    done = play(
        replace(DRIFTING, concept=lambda window: 0.1 * window, allowed=lambda window: window % 30 == 0)
    )
    assert done.calls[-1].proposal.net_range_usd[0] > 0


def promised_over_saved(script):
    """Summed over the retrains in the second half. A version truly saves how far the concept has moved."""
    done = play(script, Default(reuse=False))
    late = [(before, at) for before, at in pairwise(done.retrains) if at > script.windows // 2]
    promised = {call.snapshot.window: call.proposal.staleness_usd for call in done.calls}
    saved = sum(script.concept(at) - script.concept(before) for before, at in late) * 100 * script.loss_value
    return sum(promised[at] for _, at in late) / saved


@pytest.mark.parametrize("drift", [0.005, 0.02, 0.1])
def test_what_is_promised_comes_true(drift):
    script = Script(windows=200, concept=lambda window: drift * window, retrain_usd=10.0)
    assert 0.8 < promised_over_saved(script) < 1.25


def test_retrains_that_saved_nothing_lower_the_next_promise():
    evidence, versions = weekly_history([0.9] * 6 + [0.0])
    before = snapshot(evidence[:-7], versions[:-1], window=NOW - 7, wait_windows=7)
    after = snapshot(evidence, versions, wait_windows=7)
    state = Default().propose(before, {}).state
    on_record, afresh = (Default().propose(after, each) for each in (state, {}))
    assert on_record.staleness_usd < afresh.staleness_usd / 2
    assert Default().propose(after, on_record.state) == on_record


def test_guesses_that_came_to_nothing_do_not_hold_back_a_proven_retrain():
    risen = snapshot(windows(calm(100) + [1 + each for each in calm(20)]), retrain_usd=1_200.0)

    def retrains(settled):
        record = {"window": NOW, "settled": settled, "open": [], "next": None}
        return Default().propose(risen, {"record": record}).retrain

    assert retrains([0.0, 5_000.0, 0.0, 0.0]) and not retrains([0.0, 5_000.0, 0.0, 5_000.0])


def test_a_rise_counts_for_a_version_that_began_in_a_hard_spell():
    rates = [4.0] * 8 + calm(90) + [1.5 + each for each in calm(20)]
    assert ask(windows(rates), (Version("spring", NOW - 118, NOW - 118),), retrain_usd=900.0).retrain


def test_a_retrain_that_is_made_to_learn_does_not_claim_to_pay():
    proposal = ask(windows(calm(30)), retrain_usd=40.0)
    assert proposal.retrain and proposal.net_usd < 0
    assert proposal.reason.startswith("Retraining is worth a try")


def test_scores_that_come_late_are_used_when_they_come():
    evidence, live = after_a_bad_retrain(), {"can_switch": True, "scoring_usd": 0.05, "retrain_usd": 9_000.0}
    unscored = tuple(replace(window, losses={window.served: window.loss}) for window in evidence)
    before = Default().propose(snapshot(unscored, TWO, **live), {})
    after = Default().propose(snapshot(evidence, TWO, **live), before.state)
    assert (before.serve, after.serve) == (None, "spring")


def test_its_state_does_not_grow_with_the_history():
    done = play(replace(DRIFTING, windows=60, retrain_usd=2.0))
    last = done.calls[-1]
    fewer = replace(last.snapshot, versions=last.snapshot.versions[-1:], windows=())
    assert last.proposal.state["dropped"]
    assert len(last.proposal.state["record"]["open"]) < 10 < len(done.retrains)
    assert Default().propose(replace(fewer, serving=fewer.newest.name), last.state).state["dropped"] == []


@st.composite
def snapshots(draw):
    ages = sorted(draw(st.lists(st.integers(0, 3_000), min_size=1, max_size=5)), reverse=True)
    made_by = st.sampled_from([None, "plain", "slow", "withdrawn"])
    versions = tuple(
        Version(f"v{n}", NOW - age, draw(st.sampled_from([None, NOW - age])), recipe=draw(made_by))
        for n, age in enumerate(ages)
    )
    names = st.sampled_from([version.name for version in versions])
    evidence = []
    for back in sorted(draw(st.sets(st.integers(1, 30), max_size=20)), reverse=True):
        losses = draw(st.dictionaries(names, st.just(0.0) | st.floats(-1e9, 1e9), min_size=1))
        rows = draw(st.floats(1, 1e6))
        evidence.append(
            Window(NOW - back, next(iter(losses)), losses, rows, rows * draw(st.floats(0.001, 1)))
        )
    return snapshot(
        tuple(evidence),
        versions,
        serving=draw(names),
        retrain_usd=draw(st.sampled_from([0.0, 150.0])),
        scoring_usd=draw(st.sampled_from([None, 0.0, 0.05])),
        can_switch=draw(st.booleans()),
        recipes=draw(st.sampled_from([(), (Recipe("plain", 150.0), Recipe("slow", 0.0, 9))])),
        label_delay=draw(st.integers(0, 40)),
        training_windows=draw(st.integers(0, 3)),
        wait_windows=draw(st.sampled_from([0.25, 1.0, 7.0])),
    )


@pytest.mark.filterwarnings("error")
@given(snapshots())
def test_any_snapshot_gets_a_sound_proposal(seen):
    proposal = vetted(Default().propose(seen, {}), seen)
    if not proposal.on_schedule:
        assert isfinite(proposal.net_usd) and proposal.staleness_usd >= 0
        pays, explores = proposal.net_usd > 0 and seen.age > 0, "worth a try" in proposal.reason
        assert proposal.retrain == (pays or explores)
        assert seen.recipes or not explores
