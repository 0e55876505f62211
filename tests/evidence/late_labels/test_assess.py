"""Windows that still lack labels are corrected or wait. Those of a fair sample are used as they are."""

from datetime import timedelta

import numpy as np
import pytest

from tests.evidence.late_labels.worlds import HORIZONS, NEVER, chargebacks, classifier, forecaster

LAGS = {
    "positives first": lambda random, _, positive, __: np.where(
        positive, random.poisson(2, len(positive)), 20
    ),
    "positives last": lambda random, _, positive, __: np.where(positive, random.poisson(8, len(positive)), 0),
    "both spread out": lambda random, _, positive, __: random.exponential(np.where(positive, 2, 6)).astype(
        int
    ),
    "flagged rows reviewed first": lambda random, _, positive, flagged: np.where(
        flagged, 0, np.where(positive, random.poisson(3, len(positive)), 15)
    ),
}


def sampled(share):
    return lambda random, index, *rows: np.where(
        random.random(len(rows[0]) if rows else 1_400) < share(index), 0, NEVER
    )


@pytest.mark.parametrize("lags", LAGS.values(), ids=LAGS)
def test_timed_labels_give_the_loss_of_young_windows_while_the_classes_swing(lags):
    world = classifier(lags, positives=lambda index: 0.05 + 0.03 * np.sin(index / 3))
    used, labels = world.assess()
    young = used[-labels.corrected :]
    assert abs(world.error(world.windows[-len(young) - labels.waiting :])) > 0.2
    assert labels.corrected >= 4
    assert abs(world.error(young)) < 0.06
    assert max(abs(world.error([window])) for window in young) < 0.45
    assert labels.delay == labels.waiting == world.windows[-1].index - used[-1].index


@pytest.mark.parametrize("lags", LAGS.values(), ids=LAGS)
@pytest.mark.parametrize("seed", range(3))
def test_untimed_labels_of_a_stable_model_are_waited_for(lags, seed):
    world = classifier(lags, timed=False, seed=seed)
    used, labels = world.assess()
    assert (labels.corrected, labels.delay) == (0, labels.waiting)
    assert 30 < len(used) < 56
    assert abs(world.error(used[-5:])) < 0.06
    assert "Send each label's `time`" in labels.note


@pytest.mark.parametrize(
    "change",
    [{"missed": lambda i: 0.5 + 0.5 * (i >= 53)}, {"false_alarms": lambda i: 0.01 + 0.05 * (i >= 53)}],
)
def test_a_break_shows_before_any_negative_has_a_label(change):
    world = classifier(**change)
    broken = [window for window in world.assess()[0] if window.index >= 53]
    assert len(broken) >= 5
    assert abs(world.error(broken)) < 0.1


def test_untimed_labels_show_a_break_that_they_already_prove():
    def lags(random, index, positive, flagged):
        return np.where(positive, 0, 20)

    world = classifier(lags, timed=False, positives=lambda index: 0.05 + 0.1 * (index >= 55))
    used, labels = world.assess()
    assert (used[-1].index, labels.corrected, labels.delay) == (59, 5, 0)
    assert abs(world.error(used[-5:])) < 0.1


@pytest.mark.parametrize("spike", [{58}, {45, 46}])
def test_untimed_labels_do_not_make_a_spike_the_newest_evidence(spike):
    def lags(random, index, positive, flagged):
        return np.where(positive, 0, 20)

    world = classifier(lags, timed=False, positives=lambda index: 0.05 + 0.1 * (index in spike))
    assert world.assess()[0] == world.windows[:40]


def test_a_window_of_positives_alone_is_full_at_once_and_vouches_for_no_other():
    def lags(random, index, positive, flagged):
        return np.where(positive, 0, 20)

    world = classifier(lags, timed=False, rows=60, positives=lambda i: 1.0 if i in (55, 56) else 0.05)
    assert all(window.coverage == 1 or window.index >= 55 for window in world.assess()[0])


def test_a_shadow_that_flags_more_does_not_win_on_the_positives_alone():
    world = classifier(shadow=True)
    assert world.windows[-3].losses["eager"] < world.windows[-3].losses["v1"]
    used, labels = world.assess()
    assert labels.corrected > 15
    assert all(window.losses["eager"] > window.losses["v1"] for window in used)
    assert abs(world.error(used[-labels.corrected :], "eager")) < 0.05


def test_short_horizons_are_corrected_by_each_versions_own_growth():
    world = forecaster(shadow_from=0)
    assert world.windows[-5].losses["v1"] < world.windows[-5].losses["flat"]
    used, labels = world.assess()
    assert (labels.corrected, labels.waiting) == (10, 3)
    for version in ("v1", "flat"):
        assert max(abs(world.error([window], version)) for window in used) < 0.1


def test_a_shadow_forecast_with_no_complete_window_is_not_compared_on_short_horizons():
    used, _ = forecaster(shadow_from=50).assess()
    assert used[-1].index == 49


@pytest.mark.parametrize(("timed", "seen_from"), [(True, 55), (False, 50)])
def test_a_forecasts_break_shows_before_its_longest_horizon_is_labelled(timed, seen_from):
    world = forecaster(timed=timed, level=lambda index: 1 + 3 * (index >= 48))
    used, _ = world.assess()
    assert used[-1].index >= seen_from
    assert all(
        1.3 * world.truth[0]["v1"] < window.loss < 1.05 * world.truth[window.index]["v1"]
        for window in used
        if window.index >= 48
    )


@pytest.mark.parametrize(
    "share",
    [
        lambda _: 0.05,
        lambda i: 0.3 + 0.03 * np.sin(i),
        lambda i: 0.4 * 0.99**i,
        lambda i: 1 - 0.9 * (i >= 45),
    ],
    ids=["steady", "wandering", "dwindling", "cut"],
)
@pytest.mark.parametrize("make", [classifier, forecaster])
@pytest.mark.parametrize("timed", [True, False])
def test_a_fair_sample_is_used_as_it_is(make, share, timed):
    world = make(lags=sampled(share), timed=timed)
    used, labels = world.assess()
    assert used == world.windows
    assert labels.note == ""


def test_a_feed_that_stops_is_not_taken_for_a_flood_of_the_other_class():
    def lags(random, index, positive, flagged):
        return np.where(positive, random.poisson(3, len(positive)), np.where(index >= 40, NEVER, 0))

    used, labels = classifier(lags).assess()
    assert used[-1].index == 39
    assert (labels.waiting, labels.delay) == (20, 0), "overdue labels count as missing, so the schedule holds"


def test_old_windows_that_lost_one_classs_labels_are_left_out():
    world = classifier(lambda _, index, positive, __: np.where(~positive & (20 <= index < 24), NEVER, 0))
    used, labels = world.assess()
    assert [window.index for window in used] == [*range(20), *range(24, 60)]
    assert labels.note.startswith("4 windows are left out")


@pytest.mark.parametrize("now", [1, 5, 200])
def test_labels_of_one_class_alone_are_no_evidence(now):
    used, labels = classifier(lambda _, __, positive, ___: np.where(positive, 0, NEVER), now=now).assess()
    assert used == []
    assert "records.default_label" in labels.note


def test_a_sample_that_happens_to_hold_no_rare_positive_is_evidence():
    world = classifier(sampled(lambda _: 0.02), positives=lambda _: 1e-5)
    assert world.assess()[0] == world.windows


def test_nothing_is_used_while_even_the_oldest_window_is_filling():
    used, labels = forecaster(now=10).assess()
    assert (used, labels.waiting) == ([], 9)


def test_complete_windows_are_not_read_and_a_long_history_only_at_its_end():
    complete, late = forecaster(lags=sampled(lambda _: 1.0)), classifier(now=400, rows=400)
    assert complete.assess()[0] == complete.windows
    assert complete.read == set()
    assert late.assess()[1].corrected > 10
    assert len(late.read) < 60


def test_hourly_windows_wait_for_weeks_and_the_newest_are_corrected():
    def lags(random, index, positive, flagged):
        return np.where(positive, random.exponential(24, len(positive)).astype(int), 336)

    world = classifier(lags, now=500, rows=600)
    used, labels = world.assess(length=timedelta(hours=1))
    assert used[-1].index > 460
    assert labels.delay == world.windows[-1].index - used[-1].index
    assert abs(world.error(used[-128:])) < 0.05


def test_only_complete_windows_are_given_on_request():
    world = classifier()
    for rules in ({"correct": False}, {"additive": False}):
        used, labels = world.assess(**rules)
        assert (used, labels.waiting) == (world.windows[:40], 20)


@pytest.mark.parametrize("timed", [True, False])
def test_late_labels_are_noticed_where_only_a_sample_ever_gets_one(timed):
    def lags(random, index, positive, flagged):
        return np.where(
            random.random(len(positive)) < 0.4, chargebacks(random, index, positive, flagged), NEVER
        )

    world = classifier(lags, timed=timed, rows=4_000)
    used, labels = world.assess()
    assert labels.corrected + labels.waiting == 20
    assert abs(world.error(used[-18:])) < 0.1, "three standard errors of such a sample"
    horizons = forecaster(
        lags=lambda random, _: np.where(random.random(1_400) < 0.6, HORIZONS, NEVER), timed=timed
    )
    assert abs(horizons.error(horizons.assess()[0][-10:])) < 0.04
