"""Where the logs have other names for the versions than their records or jobs do, each counts once."""

from datetime import timedelta

import pytest

from roigate.evidence.aliases import find_aliases
from roigate.operations.audit import audit_model
from roigate.operations.gate import ask_gate
from roigate.operations.requests import request_retrain
from roigate.operations.savings import fleet_savings
from tests.site import DAY, START, model_table

HOUR = timedelta(hours=1)
GATED = """
[models.demand]
loss_value = 2.5
policy = "periodic"
schedule = "0 3 * * 1"
train.extra_usd = 120
"""


def four_weeks(s, retrain, logged):
    """`retrain` is called each Monday. A version loses more as it ages, and the one before is its shadow."""
    for day in range(28):
        week, s.now = day // 7, START + day * DAY + 3 * HOUR
        if day % 7 == 0:
            retrain(week)
        s.now += 20 * HOUR
        losses = {logged(each): 100.0 + 4 * (day - 7 * each) for each in (week - 1, week) if each >= 0}
        s.report(losses, logged(week), s.now - 10 * HOUR)
    s.now += 2 * HOUR


def figures(s):
    audit, status = audit_model(s.app, "demand", s.now), s.status()
    savings = fleet_savings(s.app, ["demand"], s.now, None).models[0]
    gains = [each.gain for each in audit.returns.episodes]
    return status.month_usd, savings.retrains, gains, [each.predictions for each in status.versions]


@pytest.mark.parametrize("logged", [str, "v{}".format])
def test_a_gated_pipeline_s_versions_count_once(site, state, logged):
    s = site(GATED, state=state)

    def retrain(week):
        assert ask_gate(s.app, "demand", s.now).train
        s.now += HOUR
        s.deploy(str(week), cost_usd=150)

    four_weeks(s, retrain, logged)
    assert figures(s) == (600, 4, pytest.approx([7 * 28] * 3), [2_800] * 3 + [1_400])
    assert s.status().serving == "3"
    assert ("version-aliases" in [each.kind for each in s.status().troubles]) == (logged is not str)


def test_a_train_command_that_deploys_under_its_own_names_makes_one_version_a_job(site):
    s = site(model_table(policy="never", more='schedule = "0 3 * * 1"'))
    s.workers.at_once = "succeeded"

    def retrain(_):
        request_retrain(s.app, "demand", s.now)
        s.tick()

    four_weeks(s, retrain, "build-{}".format)
    assert figures(s) == (12, 4, pytest.approx([7 * 28] * 3), [2_800] * 3 + [1_400])


def test_a_smoke_test_behind_the_gate_is_not_charged_as_a_retrain(site):
    s = site(GATED)
    four_weeks(s, lambda _: ask_gate(s.app, "demand", s.now), str)
    s.report({"smoke-test": 3.0}, "smoke-test", s.now - 3 * DAY, rows=1)
    assert s.status().month_usd == 4 * 120


@pytest.mark.parametrize(
    ("deployed", "logged", "aliases"),
    [
        ({"a": 0, "b": 1, "c": 2}, {"x": 0.6, "y": 1.6, "z": 2.6}, "xa yb zc"),
        ({"a": 0.2, "b": 1.2, "c": 2.2}, {"x": 0, "y": 1, "z": 2}, "xa yb zc"),
        ({"a": 0, "b": 7, "c": 14, "d": 21}, {"x": 10, "y": 14, "z": 21, "w": 28}, "xb yc zd"),
        ({"a": 0, "b": 7}, {"x": 7.1, "y": 14}, ""),
        ({"a": 0, "b": 7}, {"x": 30, "y": 37}, ""),
    ],
    ids=["dates alone", "sums by the day", "logs that start and end later", "once", "records that stop"],
)
def test_names_are_matched_by_their_times(deployed, logged, aliases):
    dated = ([(START + day * DAY, name) for name, day in each.items()] for each in (deployed, logged))
    assert find_aliases(*dated, DAY) == dict(aliases.split())
