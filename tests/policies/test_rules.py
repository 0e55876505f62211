"""The built-in rules other than the default, on scripted models."""

from dataclasses import replace

import pytest

from roigate_policies import Version
from roigate_policies.registry import built_in
from roigate_policies.rehearsal import Script, rehearse

ON_LOSS = ["threshold", "cumulative", "cusum", "drift-alarm"]
ADAPTIVE = [*ON_LOSS, "roi-trend"]
CALM = Script(concept=lambda window: 0.0, noise=0.1)
BREAK = replace(CALM, concept=lambda window: 2.0 * (window >= 40))


def play(spec, script, **changes):
    return rehearse(built_in(spec).propose, replace(script, **changes))


def test_never_never_retrains():
    assert play("never", BREAK, schedule_windows=7).retrains == []


def test_periodic_counts_from_the_retrain_that_really_happened():
    assert play("periodic:every=12", CALM, allowed=lambda w: w >= 15).retrains == [15, 27, 39, 51]


def test_periodic_without_an_interval_follows_the_schedule_or_says_there_is_none():
    assert play("periodic", CALM, schedule_windows=25).retrains == [25, 50]
    assert "no schedule" in play("periodic", CALM).calls[-1].proposal.reason


@pytest.mark.parametrize("spec", ON_LOSS)
def test_a_break_gets_one_retrain_with_a_reason_in_dollars(spec):
    run = play(spec, BREAK, label_delay=2)
    (retrain,) = run.retrains
    assert 43 <= retrain <= 44
    assert "$25.00" in run.calls[retrain].proposal.reason


@pytest.mark.parametrize("spec", ON_LOSS)
def test_a_calm_is_left_alone_under_uneven_traffic_and_weekends(spec):
    week = [4000, 3000, 2, 50, 900, 0, 0]
    run = play(spec, CALM, windows=140, rows=lambda w: week[w % 7], schedule_windows=20, retrain_usd=100)
    assert run.retrains == []


def test_one_unlucky_row_in_a_quiet_window_does_not_cross_the_threshold():
    quiet = range(30, 36)
    script = replace(CALM, rows=lambda w: 1 if w in quiet else 500, concept=lambda w: 9.0 * (w in quiet))
    assert play("threshold", script).retrains == []


@pytest.mark.parametrize("spec", ADAPTIVE)
def test_the_unit_of_loss_does_not_matter(spec):
    small = Script(concept=lambda window: 0.05 * window)
    large = replace(small, concept=lambda w: 51.2 * w, floor=2048, noise=512, loss_value=0.4 / 1024)
    assert play(spec, small).retrains == play(spec, large).retrains != []


@pytest.mark.parametrize("spec", [*ADAPTIVE, "periodic:every=3"])
def test_nothing_is_asked_for_during_training(spec):
    during = [call for call in play(spec, BREAK, training_windows=6).calls if call.snapshot.training]
    assert during
    assert not any(call.proposal.retrain for call in during)


@pytest.mark.parametrize("spec", ADAPTIVE)
def test_a_version_waiting_to_be_deployed_is_not_made_twice(spec):
    propose = built_in(spec).propose
    call = play(spec, BREAK, windows=47, allowed=lambda window: window < 40).calls[-1]
    assert call.proposal.retrain

    def with_a_version_from(window):
        versions = (*call.snapshot.versions, Version("waiting", window))
        return propose(replace(call.snapshot, versions=versions), call.state)

    assert not with_a_version_from(41).retrain
    assert with_a_version_from(37).retrain


@pytest.mark.parametrize("spec", ADAPTIVE)
def test_a_label_outage_falls_back_on_the_schedule(spec):
    run = play(spec, CALM, windows=100, coverage=lambda window: float(window < 45), schedule_windows=10)
    assert run.retrains[-4:] == [60, 70, 80, 90]
    assert run.calls[-1].proposal.on_schedule
    assert "no usable labels" in run.calls[-1].proposal.reason


@pytest.mark.parametrize("spec", ADAPTIVE)
def test_a_restated_window_takes_back_its_alarm(spec):
    # The interval of roi-trend is long, so that only the loss can make it ask.
    propose = built_in(f"{spec}:start=99" if spec == "roi-trend" else spec).propose
    broken = rehearse(propose, replace(BREAK, windows=45, allowed=lambda window: False)).calls[-1]
    corrected = rehearse(propose, replace(CALM, windows=45)).calls[-1].snapshot
    assert broken.proposal.retrain
    assert not propose(corrected, broken.proposal.state).retrain


def test_cumulative_adds_up_beyond_the_reach_of_a_snapshot():
    # From window 10, 0.25 a row on 100 rows at $0.40 is $10 a window: 200 windows make $2,000.
    script = replace(CALM, windows=220, noise=0, concept=lambda w: 0.25 * (w >= 10), retrain_usd=1995)
    run = play("cumulative", script)
    assert run.retrains == [210]
    assert "added up to $2,000.00" in run.calls[210].proposal.reason


def test_a_fixed_threshold_is_on_loss_per_row():
    script = Script(noise=0, concept=lambda window: 0.1 * window, windows=15)
    # The mean of windows 7 to 9 is 2.8, the first above 2.75.
    assert play("threshold:above=2.75", script).retrains == [10]


@pytest.mark.parametrize("detector", ["page-hinkley", "adwin", "ddm"])
def test_a_slow_rise_is_noticed_by_every_detector(detector):
    script = Script(windows=120, concept=lambda window: 0.003 * window)
    assert play(f"drift-alarm:detector={detector}", script).retrains


def test_an_alarm_that_came_too_early_is_followed_up():
    script = replace(CALM, windows=90, label_delay=4, concept=lambda w: min(max(w - 40, 0) / 2.5, 2.0))
    run = play("drift-alarm", script)
    first, second = run.retrains
    assert "came too early" in run.calls[second].proposal.reason
    assert run.calls[-1].snapshot.windows[-1].loss == pytest.approx(200, abs=5)
    alone = play("drift-alarm:follow_ups=0", script)
    assert alone.retrains == [first]
    assert alone.calls[-1].snapshot.windows[-1].loss > 300


def test_follow_ups_end_when_retraining_cannot_mend_the_loss():
    propose = built_in("drift-alarm").propose

    def with_a_harder_task(snapshot, state):
        windows = tuple(
            replace(w, losses={w.served: w.loss + 150 * (w.index >= 30)}) for w in snapshot.windows
        )
        return propose(replace(snapshot, windows=windows), state)

    assert len(rehearse(with_a_harder_task, replace(CALM, windows=90)).retrains) == 3


def test_feature_drift_spends_nothing_until_the_loss_rises_too():
    drift = {"drift": lambda window: {"ks": 1e-9 if window >= 20 else 0.6}, "windows": 45}
    assert play("drift-alarm:detector=ks", BREAK, **drift).retrains == [41]
    assert play("drift-alarm:detector=ks,features_alone=true", BREAK, **drift).retrains[0] == 21
    assert "needs the features" in play("drift-alarm:detector=ks", BREAK).calls[-1].proposal.reason
