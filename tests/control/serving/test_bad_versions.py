"""A bad version does not serve, or stay, and retrains that bring nothing are stopped."""

import json
import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from roigate.control.quotes import quote_scoring
from roigate.control.serving.regression import find_regression
from roigate.domain.jobs import Job, Outcome
from roigate.domain.records import Label, Prediction
from roigate.operations.requests import request_retrain, request_rollback
from roigate_policies import Window
from tests.launchers.test_local import until
from tests.site import DAY, model_table

PROMOTE = 'promote.command = ["true"]'
ALWAYS = """
from roigate_policies import Policy, Proposal

class Always(Policy):
    name = "always"

    def propose(self, snapshot, state):
        return Proposal(retrain=not snapshot.training, reason="Retraining pays.")
"""


def versions(s):
    with s.app.ledger.read() as tx:
        return tx.versions.all("demand")


def history(s, days=20, loss=500):
    for ago in range(days, 0, -1):
        s.report({"v1": loss + 7 * (ago % 3)}, "v1", s.now - ago * DAY)


def live(s, days, loss_of, shadow=None):
    """Each day, what serves has the loss that `loss_of` gives it."""
    for day in range(days):
        serving = s.status().serving
        losses = {name: loss_of(name) + 7 * (day % 3) for name in {serving, shadow or serving}}
        s.report(losses, serving, s.now)
        s.tick(DAY)
        s.tick()


@pytest.fixture
def eager(site, tmp_path):
    def make(more=PROMOTE, **options):
        (tmp_path / "always.py").write_text(ALWAYS)
        s = site(model_table(policy="./always.py", more=more), **options)
        s.workers.at_once = "succeeded"
        history(s)
        s.tick()
        return s

    return make


def test_versions_ten_times_worse_are_rolled_back_and_then_no_longer_paid_for(eager, state):
    s = eager(state=state)
    live(s, 1, lambda name: 500 if name == "v1" else 5_000)
    assert (s.status().serving, s.status().trained_at) == ("v1", s.now - 21 * DAY)
    assert "its loss is 25 a row over 1 window" in s.alerts()["demand", "version-rejected"]
    live(s, 12, lambda name: 500 if name == "v1" else 5_000)
    assert (s.status().serving, len(s.workers.of("train"))) == ("v1", 2)
    assert "the last 2 retrains cost $6.00 and were rejected" in s.alerts()["demand", "retrains-wasted"]

    request_retrain(s.app, "demand", s.now)
    s.tick()
    live(s, 2, lambda name: 500 if name == "v1" else 300)
    assert s.status().serving != "v1"
    assert s.alerts() == {}


def test_bad_versions_are_caught_when_labels_come_later_than_the_next_retrain(eager):
    s = eager(more=f'{PROMOTE}\nlabel_delay = "2d"')
    live(s, 9, lambda name: 500 if name == "v1" else 5_000)
    assert (s.status().serving, len(s.workers.of("train"))) == ("v1", 3)
    assert all(version.rejection for version in versions(s)[1:])


def test_a_hard_spell_for_every_version_is_no_cause_for_a_rollback(eager):
    s = eager(more=f'{PROMOTE}\nmin_interval = "30d"')
    request_retrain(s.app, "demand", s.now + 10 * DAY)
    s.tick(10 * DAY)
    live(s, 4, lambda name: 5_000, shadow="v1")
    assert s.status().serving != "v1"
    assert not any(version.withdrawn for version in versions(s))


def test_without_a_promote_command_a_bad_version_raises_an_alert(eager):
    s = eager(more="")
    live(s, 5, lambda name: 500 if name == "v1" else 5_000)
    assert len(s.workers.of("train")) == 2
    assert "roll it back yourself" in s.alerts()["demand", "version-rejected"]


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_bad_version_of_the_teams_own_pipeline_raises_an_alert_while_it_serves(site, dry_run):
    s = site("[models.demand]\nloss_value = 2\ntrain.extra_usd = 40", dry_run=dry_run)
    history(s)
    s.deploy("v2")
    live(s, 3, lambda name: 5_000)
    assert "v2 is clearly worse than v1" in s.alerts()["demand", "version-worse"]
    s.deploy("v1")
    live(s, 1, lambda name: 500)
    assert ("demand", "version-worse") not in s.alerts()


def test_an_operator_can_put_a_rejected_version_in_service_for_good(eager):
    s = eager(more=f'{PROMOTE}\nmin_interval = "9d"')
    bad = s.status().serving
    live(s, 1, lambda name: 5_000)
    request_rollback(s.app, "demand", bad, s.now)
    s.tick()
    live(s, 2, lambda name: 5_000)
    assert not versions(s)[-1].rejection
    assert s.status().serving == bad


def test_retrains_that_gain_nothing_are_stopped(eager):
    s = eager()
    for _ in range(12):
        served = [version.name for version in versions(s)][-2:]
        s.report(dict.fromkeys(served, 510), served[-1], s.now)
        s.tick(DAY)
    assert len(s.workers.of("train")) == 5
    assert "gained nothing" in s.alerts()["demand", "retrains-wasted"]


def test_retrains_whose_versions_never_show_in_the_records_are_stopped(eager):
    s = eager(more="")
    for day in range(14):
        s.report({"v1": 500 + day}, "v1", s.now)
        s.tick(DAY)
    assert len(s.workers.of("train")) == 5
    assert "never reached service" in s.alerts()["demand", "retrains-wasted"]


def test_daily_retrains_that_keep_the_loss_level_go_on(eager):
    s = eager()
    live(s, 12, lambda name: 500)
    assert (len(s.workers.of("train")), s.alerts()) == (13, {})


@pytest.mark.parametrize(
    ("losses", "found"), [([4.0, 40.0], True), ([4.0, 9.0], False), ([-4.0, 30.0], True)]
)
def test_with_little_history_only_a_great_rise_counts(losses, found):
    windows = [
        Window(index, name, {name: loss}, 2, 2)
        for index, (name, loss) in enumerate(zip("ab", losses, strict=True))
    ]
    assert bool(find_regression(windows, "b")) == found


TRAIN = """
import os, pathlib, sys
plan = pathlib.Path("plan").read_text()
if plan.startswith("{"):
    pathlib.Path(os.environ["ROIGATE_RESULT"]).write_text(plan)
elif plan:
    pathlib.Path(os.environ["ROIGATE_OUTPUT"], "offset").write_text(plan)
"""
SCORE = """
import csv, json, os, pathlib
folder = pathlib.Path(os.environ["ROIGATE_INPUT"])
listed = json.loads((folder / "versions.json").read_text())
offsets = {each["version"]: float(pathlib.Path(each["artifact"], "offset").read_text()) for each in listed}
with open(os.environ["ROIGATE_OUTPUT"] + "/predictions.csv", "w") as file:
    print("id,version,prediction", file=file)
    for row in csv.DictReader(open(folder / "rows.csv")):
        print(row["id"], row["version"], int(row["id"]) + offsets[row["version"]], sep=",", file=file)
"""


@pytest.fixture
def team(site, tmp_path):
    """Real commands. Version v1 is 3 off on every row, and `retrain` makes one that is as far off as told."""

    def make(score=True):
        (tmp_path / "train.py").write_text(TRAIN)
        (tmp_path / "score.py").write_text(SCORE)
        scoring = f"score = {{command = {json.dumps([sys.executable, 'score.py'])}, memory_gib = 1}}"
        s = site(
            f"""
            [models.demand]
            loss_value = 2
            policy = "never"
            max_age = "2d"
            train = {{command = {json.dumps([sys.executable, "train.py"])}, extra_usd = 100, memory_gib = 1}}
            promote.command = ["sh", "-c", "echo $ROIGATE_VERSION $ROIGATE_OUTPUT > promoted"]
            {scoring * score}
            """,
            workers=None,
        )
        s.deploy("v1", days_ago=3)
        served = [
            Prediction(str(row), s.now - timedelta(hours=1 + row), "v1", row + 3.0) for row in range(48)
        ]
        s.app.ingestor.put("demand", "predictions", served, s.now)
        s.app.ingestor.put("demand", "labels", [Label(str(row), float(row)) for row in range(48)], s.now)

        def retrain(plan):
            (tmp_path / "plan").write_text(plan)
            until(lambda: not s.tick().running)
            s.tick()
            return versions(s)[-1]

        s.retrain = retrain
        return s

    return make


def test_a_version_that_does_worse_on_recent_rows_is_not_promoted(team, tmp_path):
    s = team()
    version = s.retrain("30")
    assert (
        "on 48 recent labelled rows its loss is 30 a row, and that of what served was 3" in version.rejection
    )
    assert not (tmp_path / "promoted").exists()
    assert {kind for _, kind in s.alerts()} == {"version-rejected", "overdue"}, "it is no retrain for max_age"


def test_a_version_that_passes_its_trial_serves_and_those_rows_count_as_no_gain(team):
    s = team()
    version = s.retrain("0")
    assert (version.tried, s.status().serving) == (True, version.name)
    with s.app.ledger.read() as tx:
        assert {name for window in tx.evidence.windows("demand", last=10**9) for name in window.losses} == {
            "v1"
        }


def test_a_version_that_cannot_be_scored_is_not_promoted(team, tmp_path):
    s = team()
    s.retrain("not a number")
    assert ("demand", "score-failing") in s.alerts()
    for _ in range(3):
        s.tick(timedelta(hours=5))
        until(lambda: not s.tick().running)
    assert "cannot be scored" in versions(s)[-1].rejection
    assert not (tmp_path / "promoted").exists()


def test_a_version_with_no_artifact_is_not_promoted(team, tmp_path):
    s = team(score=False)
    assert "left nothing in $ROIGATE_OUTPUT" in s.retrain("").rejection
    assert not (tmp_path / "promoted").exists()


def test_a_train_command_names_its_version_which_is_charged_once(team, tmp_path):
    s = team(score=False)
    s.retrain('{"version": 7, "artifact": "models:/demand/7"}')
    s.deploy("7", cost_usd=100)
    assert [version.name for version in versions(s)] == ["v1", "7"]
    assert (tmp_path / "promoted").read_text() == "7 models:/demand/7\n"
    assert s.status().month_usd == pytest.approx(100, abs=0.01)


@pytest.mark.parametrize(
    ("result", "said"),
    [
        ('{"version": "v1"}', "was there before"),
        ("{version: 7}", "cannot be read"),
        ('{"version": " "}', "blank"),
    ],
)
def test_a_result_that_names_no_new_version_fails_the_job(team, result, said):
    s = team(score=False)
    assert s.retrain(result).name == "v1"
    assert said in s.jobs()[0].outcome.error


def test_a_version_that_led_on_one_window_was_no_waste(eager):
    s = eager()
    for _ in range(12):
        # Each beats its predecessor on its first window, and loses to it by more on its second.
        names = [version.name for version in versions(s)]
        s.report(dict(zip(reversed(names), (430, 450, 400), strict=False)), names[-1], s.now)
        s.tick(DAY)
    assert (len(s.workers.of("train")), s.alerts()) == (13, {})


def test_a_challenger_is_no_waste_while_its_labels_are_not_due(site, tmp_path):
    (tmp_path / "always.py").write_text(ALWAYS.replace("reason=", "challenger=True, reason="))
    s = site(model_table(policy="./always.py", more=f'{PROMOTE}\nlabel_delay = "6d"'))
    s.workers.at_once = "succeeded"
    history(s)
    s.tick()
    live(s, 8, lambda name: 500)
    assert (len(s.workers.of("train")), s.alerts()) == (9, {})
    live(s, 6, lambda name: 500)
    assert "never reached service" in s.alerts()["demand", "retrains-wasted"], "no score has come"


def test_a_trial_does_not_make_scores_look_dear(site):
    s = site(model_table(more='score.command = ["true"]'))
    quote, done = s.workers.quote(None, (), 0, s.now), Outcome(status="succeeded")
    routine = Job(
        id="routine",
        model="demand",
        kind="score",
        version="",
        created_at=s.now,
        quote=quote,
        settings={},
        scored={7: tuple("abcdefgh")},
        outcome=done,
        ended_at=s.now,
    )
    with s.app.ledger.write() as tx:
        tx.jobs.add(routine)
        tx.jobs.add(replace(routine, id="trial", version="i", scored={6: ("i",), 7: ("i",)}))
        assert quote_scoring(s.controller, tx, "demand", s.now).pair_usd == 4 / 8
