import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from roigate.simulation import parallel
from roigate.simulation.data.target import read_target
from roigate.simulation.learners.catalog import make_learner
from roigate.simulation.learners.ridge import Ridge
from roigate.simulation.policies.comparison import compare
from roigate.simulation.policies.plan import plan_versions
from roigate.simulation.policies.prices import Price
from roigate.simulation.policies.replay import Scenario
from roigate.simulation.strategies.strategies import STRATEGIES
from roigate_policies.registry import built_in
from tests.simulation.streams import drifting, write

DATA = "simulate --data rows.csv --target y --window 30 --loss-value 2.5"
COSTS = 'cost-matrix:costs=({"0": {"1": 2, "2": 3}, "1": {"0": 5, "2": 7}, "2": {"0": 11, "1": 17}})'


def compared(versions, specs, costs=(4.0,), **scenario):
    policies = [(spec, built_in(spec).propose) for spec in specs]
    prices = [Price.fixed(cost, versions.windows) for cost in costs]
    return compare(
        versions, policies, prices, Scenario(loss_value=2.5, retrain_usd=0, **scenario), parallel.no_progress
    )


def test_a_version_learns_from_the_latest_labelled_rows_and_is_tested_on_later_ones():
    stream = drifting(400)
    versions = plan_versions(stream, Ridge(), "nonincremental", window_rows=30, buffer_rows=70, label_delay=2)
    # Window 0 starts at row 70 + 60. At the start of window 3, row 220, labels are known up to row 160.
    model = Ridge().fit(stream.x[90:160], stream.y[90:160])
    assert versions.loss(3, 5) == pytest.approx(
        abs(model.predict(stream.x[280:310]) - stream.y[280:310]).sum()
    )
    assert versions.windows == 9


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", ["pls", "sklearn.linear_model.SGDRegressor"])
def test_no_version_sees_a_label_that_is_not_due(name, strategy):
    def loss(scrambled):
        stream = drifting(400)
        stream.y[scrambled] += 50
        learner = make_learner(name, classes=False)
        versions = plan_versions(stream, learner, strategy, window_rows=30, first_rows=70, label_delay=2)
        return versions.following([1, 3]).loss(3, 3)

    assert loss(slice(0)) == loss(slice(160, 220)) == loss(slice(250, None)) != loss(slice(159, 160))


@pytest.mark.parametrize("training", [0, 2])
@pytest.mark.parametrize("strategy", ["nonincremental", "summary", "batch"])
def test_yardsticks_cost_what_the_same_policies_do_through_decide(strategy, training):
    versions = plan_versions(drifting(), Ridge(), strategy, window_rows=20)
    specs = ["never", "periodic:every=2", "periodic:every=5"]
    (found,) = compared(versions, specs, training_windows=training)
    marks = {mark.policy: mark for mark in found.yardsticks}
    for spec, run in found.runs:
        assert (run.retrains, run.total_usd) == (
            [*marks[spec].retrains],
            pytest.approx(marks[spec].total_usd),
        )
    assert found.runs[2][1].served.index(5) == 5 + training
    if strategy == "batch":
        assert "oracle" not in marks
    else:
        assert marks["oracle"].total_usd == min(mark.total_usd for mark in marks.values())


@pytest.mark.parametrize("window_rows", [70, 2_300])
@pytest.mark.parametrize("loss", ["squared", "zero-one", "log", COSTS])
def test_versions_tested_together_lose_what_each_does_alone(window_rows, loss):
    stream = drifting(12_000)
    labels = stream.y[:, 0]
    if loss != "squared":
        labels = np.digitize(labels, [0] if loss == "log" else [-1, 1]).astype(float)
    stream = replace(stream, target=read_target(labels, "y", loss))
    together, alone = (
        plan_versions(stream, Ridge(), "nonincremental", window_rows=window_rows) for _ in "ab"
    )
    spans = {version: min(2 + version % 7 * 9, alone.windows - version) for version in range(alone.windows)}
    together.prepare(spans, lambda: None)
    for version, span in spans.items():
        assert together.losses(version, span) == pytest.approx(alone.losses(version, span))


def test_a_cost_matrix_charges_the_class_with_the_highest_score():
    target = read_target(np.array([0.0, 1, 2, 2]), "y", COSTS)
    scores = np.array([[0.1, 0.2, 0.7], [0.5, 0.5, 0.0], [0.2, 0.9, 0.3], [-1.0, -3, -0.5]])
    assert target.losses(scores, 0).tolist() == [3, 5, 17, 0]


def test_an_incremental_version_follows_from_those_before_it():
    stream, ridge = drifting(), Ridge()
    versions = plan_versions(stream, ridge, "batch", window_rows=20, first_rows=60)
    model = None
    for rows in (slice(0, 60), slice(60, 100), slice(100, 160)):
        model = ridge.update(model, stream.x[rows], stream.y[rows])
    expected = abs(model.predict(stream.x[160:180]) - stream.y[160:180]).sum()
    assert versions.following([2, 5]).loss(5, 5) == pytest.approx(expected)
    assert versions.following([5]).loss(5, 5) != pytest.approx(expected)


def test_each_version_is_fitted_once_for_all_policies_and_prices():
    fits = []

    class Counting:
        incremental, buffer_rows = False, None

        def fit(self, x, y):
            fits.append(len(x))
            return Ridge().fit(x, y)

    versions = plan_versions(drifting(), Counting(), "nonincremental", window_rows=20)
    compared(versions, ["default", "periodic:every=3"], costs=(0.5, 4.0, 30.0))
    assert len(fits) == versions.windows


def test_worker_processes_give_the_same_losses(monkeypatch):
    monkeypatch.setattr(parallel, "WORTH_SECONDS", 0)
    learner = make_learner("hoeffding-adaptive-tree", classes=True)
    alone = plan_versions(drifting(300, classify=True), learner, "summary-batch", window_rows=30, jobs=1)
    one, two = (compared(versions, ["never"])[0].yardsticks for versions in (alone, replace(alone, jobs=2)))
    assert one == two


def test_a_saved_trace_gives_the_same_runs(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting())
    prices = "--retrain-cost 4 --label-delay 1 --training-time 1 --scoring-cost 0.01 --json"
    first = json.loads(roigate(*f"{DATA} {prices} --save-trace trace.csv".split()).stdout)
    again = json.loads(roigate(*f"simulate --trace trace.csv --loss-value 2.5 {prices}".split()).stdout)
    assert first["runs"][0]["retrains"]
    assert (first["runs"], first["yardsticks"]) == (again["runs"], again["yardsticks"])


def test_without_a_retrain_cost_it_is_metered_and_priced(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting())
    options = "--policy periodic:every=3 --buffer-rows 100 --row-time 2h --ram-hour-usd 7 --json"
    (run,) = json.loads(roigate(*f"{DATA} {options}".split()).stdout)["runs"]
    # 100 rows of 4 numbers are held for 90 rows of 2 hours each. Beside that, the update is nothing.
    assert run["episodes"][0]["cost_usd"] == pytest.approx(100 * 4 * 8 / 2**30 * 180 * 7, rel=1e-4)


def test_a_policy_is_shown_feature_drift(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting(900, "covariate", 4.0))
    policy = "--policy drift-alarm:detector=welch,features_alone=true"
    (run,) = json.loads(roigate(*f"{DATA} --retrain-cost 4 {policy} --json".split()).stdout)["runs"]
    # The first training takes 210 rows, so the inputs move in window 8.
    assert run["retrains"][0] in (9, 10, 11)


def test_a_terminal_shows_progress(tmp_path):
    write(tmp_path / "rows.csv", drifting())
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "roigate", *f"{DATA} --retrain-cost 4 --json".split()]
    options = {
        "cwd": tmp_path,
        "stdout": subprocess.PIPE,
        "stderr": theirs,
        "env": {**os.environ, "TERM": "xterm"},
    }
    shown = b""
    with subprocess.Popen(command, **options) as process:
        os.close(theirs)
        with suppress(OSError):
            while more := os.read(ours, 65_536):
                shown += more
        assert json.loads(process.stdout.read())["runs"]
    os.close(ours)
    assert b"Replaying policies" in shown


def test_retraining_pays_on_the_catalyst(roigate, shared):
    options = "--target target --window 34 --loss-value 10 --retrain-cost 5 --json"
    report = json.loads(
        roigate("simulate", "--data", shared / "streams/catalyst.csv.gz", *options.split()).stdout
    )
    totals = {entry["policy"]: entry["total_usd"] for entry in report["runs"] + report["yardsticks"]}
    assert max(totals["default"], totals["oracle"]) < totals["never"] / 4
