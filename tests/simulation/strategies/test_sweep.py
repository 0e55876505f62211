import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest

from roigate.config.jobs import ModelConfig
from roigate.simulation.learners.catalog import make_learner
from roigate.simulation.learners.pls import Pls
from roigate.simulation.learners.ridge import Ridge
from roigate.simulation.parallel import no_progress
from roigate.simulation.policies.plan import plan_versions
from roigate.simulation.policies.replay import Scenario, replay
from roigate.simulation.strategies.costs import Tariff, spending
from roigate.simulation.strategies.metering import GIB, meter
from roigate.simulation.strategies.prequential import all_at_once, on_all_cores, one_by_one
from roigate.simulation.strategies.schedules import Trigger, make_schedule
from roigate.simulation.strategies.strategies import STRATEGIES
from roigate.simulation.strategies.sweep_report import sweep_rows
from roigate_policies.costs import Action, Rates
from roigate_policies.registry import built_in
from tests.simulation.streams import drifting, trainer, write

TARIFF = Tariff(rates=Rates(usd_per_ram_hour=0.012), row_hours=1 / 3_600)
SWEEP = "sweep --data rows.csv --target y"


@pytest.mark.parametrize("learner", [Ridge(), Pls(residual=0.3)])
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize(
    ("strategy", "buffer_rows"), [("summary-batch", None), ("nonincremental", None), ("nonincremental", 80)]
)
def test_batches_predict_what_single_updates_do(learner, classify, strategy, buffer_rows):
    training = trainer(drifting(160, classify=classify), strategy, learner, buffer_rows=buffer_rows)
    schedules = [make_schedule(training, Trigger(interval, delay_rows=5)) for interval in (1, 2, 7, 35, 200)]
    ways = [all_at_once(training, schedules)]
    if strategy == "nonincremental":
        ways.append(on_all_cores(training, schedules, 1, no_progress))
    for schedule, *quick in zip(schedules, *ways, strict=True):
        slow = one_by_one(training, schedule)
        for tested in quick:
            assert np.allclose(tested.serving, slow.serving) and np.allclose(tested.previous, slow.previous)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_row_agrees_with_the_same_schedule_replayed_through_decide(strategy):
    versions = plan_versions(drifting(), Ridge(), strategy, window_rows=40, first_rows=50, label_delay=2)
    source = versions.following(list(range(1, versions.windows)))
    scenario = Scenario(loss_value=2.5, retrain_usd=3.0, label_delay=2)
    run = replay(source, built_in("periodic:every=1").propose, scenario)
    tariff = Tariff(rates=Rates(usd_per_ram_hour=0), row_hours=1, update_usd=3.0)
    (row,) = sweep_rows([versions.trainer], [Trigger(40, delay_rows=80)], tariff, 2.5)
    assert (row.updates, row.cost_usd) == (len(run.retrains), run.retrain_usd)
    assert row.mean_loss * 470 * 2.5 == pytest.approx(run.loss_usd)
    assert (row.roi, row.mean_roi) == pytest.approx((run.baseline_roi, run.mean_roi))
    assert row.net_usd == pytest.approx((run.baseline_roi - 1) * run.retrain_usd)
    assert row.break_even_loss_value == pytest.approx(2.5 / run.baseline_roi)


def test_strategies_that_start_differently_share_one_baseline():
    learner = make_learner("sklearn.linear_model.SGDRegressor", classes=False)
    trainers = [trainer(drifting(), name, learner) for name in ("batch", "nonincremental")]
    one, other = sweep_rows(trainers, [Trigger(100)], TARIFF, 2.5)
    assert one.gain - other.gain == pytest.approx(550 * (other.mean_loss - one.mean_loss))


def test_spending_as_worked_by_hand():
    training = trainer(drifting(120), "summary-batch")
    metered = replace(
        meter(training, 10, 30),
        sizes=(10, 50),
        updates=(Action(0.2, 3), Action(0.6, 5)),
        storing=Action(0.01, 0.5),
        row_gib=0.1,
        summary_gib=2,
    )
    schedule = replace(make_schedule(training, Trigger(30)), checking=Action(0.25, 2), detector_gib=0.4)
    tariff = Tariff(
        rates=Rates(usd_per_ram_hour=3, usd_per_label=0.2), row_hours=0.5, update_usd=7, copy_serves=True
    )
    spent = spending(metered, schedule, tariff)
    # Held for 15 h: 0.4 + 2 + 3 GiB. Storing 0.15, one check 0.5, the update 0.4 h x 4 GiB, and its copy.
    cycle = 15 * 5.4 + 0.15 + 0.5 + 1.6 + 1.6
    tail = 5 * 3.4 + 0.05
    assert spent.ram_hours == pytest.approx([cycle, cycle, tail])
    assert spent.usd == pytest.approx([3 * cycle + 30 * 0.2 + 7] * 2 + [3 * tail])


def test_each_strategy_holds_what_it_keeps_and_nothing_else():
    steps = {name: meter(trainer(drifting(), name), 5, 200).step(200, 2.0) for name in STRATEGIES}
    held = {name: step.buffer_gib * GIB for name, step in steps.items()}
    assert held["incremental"] == steps["incremental"].buffering.ram_hours == 0
    assert held["batch"] == held["nonincremental"] == 200 * 4 * 8
    assert 5 * 5 * 8 < held["summary"] == held["summary-batch"] - held["batch"] < 2_000
    assert steps["summary"].buffering.ram_hours > 10 * steps["summary-batch"].buffering.ram_hours > 0
    assert steps["nonincremental"].updating.memory_gib * GIB > 200 * 4 * 8
    assert all(step.updating.ram_hours > 0 for step in steps.values())


def test_a_bigger_model_is_metered_as_bigger():
    def update_gib(trees):
        learner = make_learner(f"random-forest:n_estimators={trees}", classes=False)
        return meter(trainer(drifting(), "nonincremental", learner), 500, 500).updates[0].memory_gib

    assert update_gib(12) > 3 * update_gib(2)


def test_rankings_do_not_flip_between_runs():
    trainers = [trainer(drifting(), name, Pls()) for name in STRATEGIES]
    runs = [sweep_rows(trainers, [Trigger(n) for n in (2, 10, 50)], TARIFF, None) for _ in range(3)]
    assert len({tuple(np.argsort([row.roi for row in rows])) for rows in runs}) == 1


@pytest.mark.parametrize("detector", ["page-hinkley", "adwin", "ddm"])
def test_a_loss_detector_updates_soon_after_a_break_and_is_metered(detector):
    training = trainer(drifting(1_000, "abrupt"), "nonincremental", buffer_rows=50)
    schedule = make_schedule(training, Trigger(25, detector, delay_rows=25))
    assert 500 < schedule.ends[0] <= 700
    assert schedule.checking.ram_hours > 0 and schedule.detector_gib > 0


def test_a_feature_test_fires_on_moved_inputs_alone():
    moved, turned = (trainer(drifting(600, drift, 4.0), "batch") for drift in ("covariate", "abrupt"))
    assert make_schedule(moved, Trigger(50, "welch")).ends[0] == 350
    assert 350 not in make_schedule(turned, Trigger(50, "welch")).ends


def test_without_a_loss_value_roi_is_in_loss_per_ram_second(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting())
    report = json.loads(
        roigate(*f"{SWEEP} --learner pls --max-interval 6 --json --html s.html".split()).stdout
    )
    page = (tmp_path / "s.html").read_text()
    assert page.count("data-figure='") == 5
    assert "price of an update, in units of loss" in page
    assert [(row["strategy"], row["interval"]) for row in report["rows"]] == [
        (name, interval) for name in STRATEGIES for interval in range(1, 7)
    ]
    for row in report["rows"]:
        gain = (row["frozen_mean_loss"] - row["mean_loss"]) * 480
        assert (row["roi"], row["net_usd"]) == (pytest.approx(gain / row["ram_hours"] / 3_600), None)
    assert report["best"]["mean_loss"]["mean_loss"] == min(row["mean_loss"] for row in report["rows"])
    value = report["recommendation"]["least_loss_wins_above_usd"]
    cheap, accurate = (
        value * report["best"][by]["gain"] - report["best"][by]["cost_usd"] for by in ("roi", "mean_loss")
    )
    assert cheap == pytest.approx(accurate, rel=1e-6, abs=0)
    assert "loss_value" not in tomllib.loads(report["recommendation"]["config"])["models"]["y"]


def test_the_recommendation_is_by_net_dollars_and_is_valid_config(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting(2_000))
    options = f"{SWEEP} --strategy summary-batch --row-time 6m --loss pinball:quantile=0.8 --loss-value 2.5"
    report = json.loads(roigate(*f"{options} --retrain-cost 3 --json".split()).stdout)
    row = report["recommendation"]["row"]
    assert row == max(report["rows"], key=lambda each: each["net_usd"]) != report["best"]["roi"]
    settings = ModelConfig.model_validate(tomllib.loads(report["recommendation"]["config"])["models"]["y"])
    assert settings.window.total_seconds() == 360 * row["interval"]
    assert (settings.loss_value, settings.loss_options.quantile) == (2.5, 0.8)
    dear = roigate(*f"{options} --retrain-cost 9000".split()).stdout
    assert 'policy = "never"' in dear
    assert dear.count("*") == 5 + 1


def test_without_a_retrain_cost_each_price_gets_its_own_pick(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting(2_000))
    options = f"{SWEEP} --strategy summary-batch --strategy nonincremental --loss-value 2.5 --json"
    report = json.loads(roigate(*options.split()).stdout)
    chosen = report["recommendation"]
    assert chosen["row"] is None and "policy" not in chosen["config"]
    ranges = chosen["by_price"]
    assert len(ranges) > 3 and [each["low"] for each in ranges] == [
        0,
        *(each["high"] for each in ranges[:-1]),
    ]
    for each in ranges:
        price = (each["low"] + (each["high"] or 2 * each["low"])) / 2
        nets = [(row["net_usd"] - price * row["updates"], row) for row in report["rows"]]
        assert max([(0, None), *nets], key=lambda pair: pair[0])[1] == each["row"]
    price = (ranges[2]["low"] + ranges[2]["high"]) / 2
    priced = json.loads(roigate(*f"{options} --retrain-cost {price}".split()).stdout)["recommendation"]
    assert (priced["row"]["interval"], priced["by_price"]) == (ranges[2]["row"]["interval"], [])


def test_every_buffer_is_swept(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting())
    options = f"{SWEEP} --strategy summary --strategy nonincremental --interval 20 --json"

    def losses(buffers):
        rows = json.loads(roigate(*f"{options} {buffers}".split()).stdout)["rows"]
        return {row["buffer_rows"]: row["mean_loss"] for row in rows}

    both = losses("--buffer-rows 300 --buffer-rows 40")
    assert list(both) == [None, 40, 300] and both[40] < both[300]
    assert both[300] == losses("--buffer-rows 300")[300]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--strategy rebuild", "Use one of incremental, summary"),
        ("--strategy batch --learner random-forest", "can only be rebuilt"),
        ("--max-interval 900", "allows no update"),
        ("--max-interval 900000000", "at most 2,000"),
        ("--detector eye", "page-hinkley"),
        ("--label-delay 600", "leaves none to test on"),
    ],
)
def test_bad_options(roigate, tmp_path, options, message):
    write(tmp_path / "rows.csv", drifting())
    assert message in roigate(*f"{SWEEP} {options}".split(), status=2).stderr
