from dataclasses import replace
from datetime import timedelta
from functools import partial

import numpy as np
import pytest

from roigate.audit.analysis import analyse
from roigate.audit.summary import roughly
from roigate.domain.state import VersionEntry
from roigate.reports.return_plots import interval_plot
from tests.audit.histories import MONTH_DAYS, Spells, World
from tests.benchmarks.audit_accuracy import drawn, score

CLEAN = {"noise": 0, "difficulty": 0, "quality": 0, "weekly": 0, "trend": 0}


def audit(world, **settings):
    return analyse(world.history(**settings), min_saving_usd=5.0)


def notes(found):
    return " ".join(found.notes)


def test_a_straight_line_gives_the_square_root_rule_and_its_dollars():
    # Loss grows by 0.28 / 28 * 2,000 = 20 a day each day, and a retrain costs 20 * 28² / 2 = 7,840.
    found = audit(World(every=7, best=28, strength=0.28, **CLEAN), schedule="0 0 * * 1")
    assert (found.verdict, found.current_interval_days, found.retrain_usd) == (
        "slow-down",
        7,
        pytest.approx(7_840),
    )
    assert found.best_interval_days == pytest.approx(28, rel=0.01)
    assert found.saving.cash_usd == pytest.approx(MONTH_DAYS * (1_120 - 280), rel=0.01)
    assert found.saving.loss_avoided_usd == pytest.approx(MONTH_DAYS * (70 - 280), rel=0.03)
    assert found.saving.net_usd == pytest.approx(MONTH_DAYS * 630, rel=0.01)
    assert found.returns.pooled_roi == pytest.approx(20 * 7 * 7 / 7_840, rel=0.03)
    assert found.balanced_loss_value == pytest.approx(16, rel=0.02)
    cheapest = min(found.costs, key=lambda point: point.total_usd)
    assert cheapest.total_usd == pytest.approx(MONTH_DAYS * 560, rel=0.02)
    last = found.staleness.points[-1]
    assert last.loss_per_day == pytest.approx(20 * last.age_days, rel=0.02)
    assert "extrapolated" in notes(found)


def test_the_answer_is_in_days_and_months_whatever_the_window():
    daily = World(every=7, best=21).history()
    hour = timedelta(hours=1)
    start, first = daily.versions[0].trained_at, daily.windows[0].index
    hourly = replace(
        daily,
        settings=daily.settings.model_copy(update={"window": hour}),
        windows=[replace(window, index=window.index + 23 * first) for window in daily.windows],
        versions=[
            replace(version, trained_at=(at := start + (version.trained_at - start) / 24), first_served_at=at)
            for version in daily.versions
        ],
    )
    by_day, by_hour = analyse(daily, 5.0), analyse(hourly, 5.0)
    assert by_hour.best_interval_days == pytest.approx(by_day.best_interval_days / 24, rel=0.02)
    assert by_hour.saving.net_usd == pytest.approx(by_day.saving.net_usd * 24, rel=0.02)


@pytest.mark.parametrize("logs", ["previous", "all", "served", "frozen"])
@pytest.mark.parametrize(
    ("every", "best", "verdict"), [(10, 30, "slow-down"), (30, 9, "speed-up"), (20, 21, "keep")]
)
def test_each_kind_of_log_finds_the_interval(logs, every, best, verdict):
    found = audit(World(logs=logs, every=every, best=best, days=730, strength=0.3, difficulty=0.04))
    assert found.verdict == verdict
    assert found.best_interval_days == pytest.approx(best, rel=0.25)


def test_a_curve_that_levels_off_is_not_extended_as_a_line():
    found = audit(World(drift="levelling", every=12, best=24, strength=0.4))
    assert found.best_interval_days == pytest.approx(24, rel=0.15)


def test_the_interval_covers_the_true_saving_nine_times_in_ten():
    rng = np.random.default_rng(11)
    drifts = ["linear", "levelling", "quadratic", "wandering", "shocks"] * 40
    marks = [score(drawn(rng, drift, "previous")) for drift in drifts]
    assert 170 <= sum(each["covered_best"] for each in marks) <= 190
    assert sum(each["within"] for each in marks) >= 190


@pytest.mark.parametrize("logs", ["previous", "all", "served"])
def test_the_range_is_honest_where_retrains_follow_spells_of_drift(logs):
    rng = np.random.default_rng(13)
    marks = [score(drawn(rng, "linear", logs, partial(Spells, watched=True))) for _ in range(30)]
    assert sum(each["covered_interval"] for each in marks) >= 25
    assert sum(each["wrong"] for each in marks) <= 2


def test_without_drift_it_does_not_say_speed_up():
    rng = np.random.default_rng(12)
    marks = [score(drawn(rng, "none", logs)) for logs in ["previous", "served", "triggered"] * 20]
    assert sum(each["speed_up"] for each in marks) <= 1


def test_a_week_that_grows_harder_is_not_taken_for_ageing():
    history = World(drift="none", logs="served", every=7, best=2.5, weekly=0).history()
    windows = [replace(w, losses={w.served: w.loss * (1 + 0.05 * (w.index % 7))}) for w in history.windows]
    found = analyse(replace(history, windows=windows), 5.0)
    assert found.verdict == "cannot-tell"
    assert "calendar" in found.summary


def test_served_logs_say_what_cannot_be_known():
    found = audit(World(logs="served", every=10))
    assert found.returns.mean_roi is found.returns.pooled_roi is found.returns.baseline_roi is None
    assert {episode.gain for episode in found.returns.episodes} == {None}
    assert "only the served version" in notes(found) and "shadow" in notes(found)


@pytest.mark.parametrize("logs", ["previous", "served", "all"])
@pytest.mark.parametrize("days", [1, 5, 20])
def test_a_short_history_cannot_tell(logs, days):
    found = audit(World(logs=logs, every=10, days=days))
    assert (found.verdict, found.best_interval_days, found.saving) == ("cannot-tell", None, None)


def test_the_verdict_holds_over_the_stated_loss_values_and_not_beyond():
    world = World(every=14, best=14)
    low, high = audit(world).loss_value_range
    verdicts = [audit(world, loss_value=value).verdict for value in (low / 1.3, low, high, high * 1.3)]
    assert verdicts == ["slow-down", "keep", "keep", "speed-up"]


@pytest.mark.parametrize("logs", ["previous", "served"])
def test_without_a_loss_value_it_gives_the_break_even_value(logs):
    found = audit(World(logs=logs, every=10, best=30, **CLEAN), loss_value=None)
    assert (found.verdict, found.best_interval_days, found.returns.pooled_roi) == ("cannot-tell", None, None)
    assert found.break_even_loss_value == pytest.approx(30**2 / 2 / 10**2, rel=0.05)


def test_a_cheap_retrain_keeps_the_cron():
    found = audit(World(drift="none"), train={"launcher": "external", "extra_usd": 0.25})
    assert found.verdict == "keep"
    assert found.summary.startswith("Keep the cron") and "$1.09 a month" in found.summary


def test_a_cheap_retrain_is_still_sped_up_where_staleness_is_dear():
    assert audit(World(), train={"launcher": "external", "extra_usd": 0.25}).verdict == "speed-up"


def test_advice_stays_within_the_guards():
    assert audit(World(best=40), max_age="20d").best_interval_days == pytest.approx(20)
    assert audit(World(every=30, best=5), min_interval="12d").best_interval_days == pytest.approx(12)


def test_a_keep_that_max_age_forces_says_so():
    found = audit(World(every=10, best=40), max_age="10d")
    assert found.verdict == "keep" and "`max_age` allows no longer interval" in found.summary


def test_with_no_price_nothing_counts_as_free():
    history = World().history()
    versions = [replace(version, cost_usd=None) for version in history.versions]
    found = analyse(replace(history, versions=versions, quote=None), 5.0)
    assert (found.verdict, found.retrain_usd, found.spend.unpriced_versions) == ("cannot-tell", None, 52)
    assert "extra_usd" in found.summary and found.staleness is not None


def test_missing_days_are_not_days_without_traffic_but_weekends_are():
    history = World(every=7, best=21).history()
    gappy = [window for window in history.windows if window.index % 5]
    weekdays = [window for window in history.windows if window.index % 7 < 5]
    assert replace(history, windows=gappy).rows_per_window == pytest.approx(2_000, rel=0.01)
    assert replace(history, windows=weekdays).rows_per_window == pytest.approx(2_000 * 5 / 7, rel=0.01)


def test_baseline_roi_needs_the_first_version_throughout():
    # Episode n gains 20 * 7n a day over the frozen version, for 7 days, and costs 7,840.
    shape = {"every": 7, "best": 28, "strength": 0.28, "days": 70, **CLEAN}
    assert audit(World(logs="frozen", **shape)).returns.baseline_roi == pytest.approx(
        980 * 5 / 7_840, rel=0.02
    )
    assert audit(World(logs="previous", **shape)).returns.baseline_roi is None


def test_old_logs_get_a_verdict_and_a_finding():
    history = World().history()
    found = analyse(replace(history, now=history.now + timedelta(days=900)), 5.0)
    assert [finding.kind for finding in found.findings] == ["slow-down", "labels"]
    assert found.current_interval_from == "history" and "No schedule" in notes(found)


@pytest.mark.parametrize(("best", "merged"), [(7, True), (28, False)])
def test_the_plot_has_one_mark_where_today_is_about_the_best(best, merged):
    drawing = repr(interval_plot(audit(World(every=7, best=best, **CLEAN), schedule="0 0 * * 1")))
    assert ("today, about best" in drawing) == merged


def test_a_cheap_retrain_is_not_kept_beside_a_large_saving():
    found = audit(World(logs="served", strength=0.4), train={"launcher": "external", "extra_usd": 0.25})
    assert (found.verdict, found.staleness.method) == ("cannot-tell", "locked-sawtooth")
    assert f"might save about ${found.saving.net_usd:,.0f} a month" in found.summary


def test_no_verdict_contradicts_its_own_figures():
    rng, verdicts = np.random.default_rng(5), set()
    for seed in range(60):
        drift, logs = rng.choice(["linear", "shocks", "none"]), rng.choice(["previous", "served"])
        world = World(drift=drift, logs=logs, every=rng.choice([7, 10]), best=9, days=140, seed=seed)
        guards = [{}, {"max_age": "4d"}, {"min_interval": "20d"}][seed % 3]
        price_usd = world.retrain_usd * rng.choice([1e-4, 1, 1, 8])
        found = audit(world, train={"launcher": "external", "extra_usd": price_usd}, **guards)
        saving, longer = found.saving, found.best_interval_days > found.current_interval_days
        verdicts.add(found.verdict)
        if found.verdict == "keep":
            today = next(p for p in found.costs if p.interval_days == found.current_interval_days)
            assert abs(saving.net_usd) <= max(0.03 * today.total_usd, 5)
            assert f"{roughly(saving.net_range_usd[1])} a month at most" in found.summary
        elif found.verdict != "cannot-tell":
            assert longer == (found.verdict == "slow-down")
            assert saving.net_range_usd[0] >= 0 and saving.net_usd >= 5
    assert len(verdicts) == 4


def test_returns_count_a_retrain_that_never_served():
    history = World(days=70, **CLEAN).history()
    unserved = VersionEntry("tried", history.now - timedelta(days=2), cost_usd=500.0)
    before, after = (
        analyse(replace(history, versions=[*history.versions, *more]), 5.0).returns
        for more in ([], [unserved])
    )
    gain_usd, cost_usd = (sum(getattr(e, key) for e in before.episodes) for key in ("gain_usd", "cost_usd"))
    assert (before.unserved_usd, after.unserved_usd, after.mean_roi) == (0, 500, before.mean_roi)
    assert after.net_usd == pytest.approx(gain_usd - cost_usd - 500)
    assert after.pooled_roi == pytest.approx(gain_usd / (cost_usd + 500))
