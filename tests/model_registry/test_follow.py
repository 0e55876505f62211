"""How a move of the alias meets the gate, approvals and the month's spend. MLflow's answers are scripted."""

from datetime import timedelta

import pytest

from roigate.model_registry.mlflow import RegisteredVersion
from roigate.operations.approvals import waiting_for_approval
from roigate.operations.gate import ask_gate
from roigate.operations.model_registry import follow
from tests.site import DAY, START

HOUR = timedelta(hours=1)
CONFIG = """
[models.demand]
loss_value = 2
policy = "periodic:every=6"
schedule = "0 0 * * 1"
train.extra_usd = 40
registry = {mlflow = "http://127.0.0.1:9", name = "demand", usd_per_hour = 4}
"""


class ScriptedModel:
    def __init__(self):
        self.versions, self.alias = [], None

    def register(self, time, *, aliased=True):
        """From a run that took an hour."""
        name = str(len(self.versions) + 1)
        self.versions.append(
            RegisteredVersion(name=name, created_at=time, source=None, run_id="r", ready=True, tags={})
        )
        self.alias = name if aliased else self.alias

    def aliased(self):
        return self.alias

    def newest_first(self):
        return reversed(self.versions)

    def run_times(self, version):
        return version.created_at - HOUR, version.created_at


@pytest.fixture
def model(monkeypatch):
    scripted = ScriptedModel()
    monkeypatch.setattr(follow, "RegisteredModel", lambda _: scripted)
    scripted.register(START - 40 * DAY)
    return scripted


def look(s):
    follow.follow_registry(s.app.ledger, "demand", s.app.config.models["demand"], s.now)


def test_a_gate_with_no_daemon_does_not_take_last_weeks_version_for_new(site, model):
    s = site(CONFIG)
    assert ask_gate(s.app, "demand", s.now).train
    model.register(s.now + 2 * HOUR)
    s.now += 7 * DAY
    assert ask_gate(s.app, "demand", s.now).train
    version = s.status().versions[-1]
    assert (version.trained_at, version.first_served_at) == (START + HOUR, START + 2 * HOUR)
    assert s.status().month_usd == 2 * 44


def test_an_old_version_that_is_aliased_late_keeps_its_age_and_its_month(site, model):
    model.register(START - 30 * DAY, aliased=False)
    s = site(CONFIG)
    look(s)
    model.alias = "2"
    s.now += DAY
    look(s)
    status = s.status()
    assert (status.serving, status.trained_at, status.month_usd) == ("2", START - 30 * DAY - HOUR, 0)


def test_a_promotion_that_someone_made_by_hand_no_longer_waits(site, model):
    model.register(START - DAY, aliased=False)
    s = site(f'{CONFIG}approve = ["promote"]')
    look(s)
    with s.app.ledger.write() as tx:
        tx.models.set("demand", wanted="2")
    s.tick()
    assert ("demand", "promote-approval") in s.alerts()
    model.alias = "2"
    look(s)
    s.tick(HOUR)
    with s.app.ledger.read() as tx:
        assert waiting_for_approval(tx, "demand") == []
    assert ("demand", "promote-approval") not in s.alerts()
