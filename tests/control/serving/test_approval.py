"""Steps that wait for an operator."""

import json
from datetime import timedelta

import pytest

from roigate.control.jobs.promote import open_promotions
from roigate.domain.errors import InputError
from roigate.operations.approvals import answer, waiting_for_approval
from roigate.operations.gate import ask_gate
from roigate.operations.requests import pause, request_retrain, request_rollback
from tests.site import DAY, model_table

HOUR = timedelta(hours=1)


def reply(s, approved=True, **options):
    return answer(s.app.config, s.app.ledger, "demand", s.now, approved=approved, by="kim", **options)


@pytest.fixture
def asking(site):
    def make(steps=("train",), more="", **options):
        text = f'approve = {json.dumps(steps)}\npromote.command = ["true"]\n{more}'
        s = site(model_table(more=text), **options)
        s.workers.at_once = "succeeded"
        s.deploy("v1", days_ago=4)
        s.tick()
        return s

    return make


def test_a_retrain_waits_and_its_approval_is_used_once(asking, state):
    s = asking(state=state)
    alert = s.alerts()["demand", "train-approval"]
    assert "about $4.00" in alert and "is 4 windows old" in alert
    s.tick(DAY)
    assert s.workers.launched == []
    reply(s)
    s.tick(HOUR)
    assert len(s.workers.of("train")) == 1
    with s.app.ledger.read() as tx:
        (done,) = tx.approvals.history("demand", 9)
    assert (done.status, done.answered_by, done.answered_at) == ("used", "kim", s.now - HOUR)
    s.tick(3 * DAY)
    assert len(s.workers.of("train")) == 1
    assert ("demand", "train-approval") in s.alerts()


def test_a_retrain_that_fails_needs_a_new_approval(asking):
    s = asking()
    s.workers.at_once = "failed"
    reply(s)
    for _ in range(3):
        s.tick(HOUR)
    assert len(s.workers.of("train")) == 1


@pytest.mark.parametrize(
    ("price_usd", "later", "launches"), [(4.5, HOUR, 1), (6.0, HOUR, 0), (4.0, 25 * HOUR, 0)]
)
def test_an_approval_is_for_about_that_price_and_expires(asking, price_usd, later, launches):
    s = asking()
    reply(s)
    s.workers.expected_usd = price_usd
    s.tick(later)
    assert len(s.workers.of("train")) == launches
    assert (("demand", "train-approval") in s.alerts()) == (not launches)


def test_an_approval_passes_no_guard(asking):
    s = asking(more="monthly_usd = 10")
    reply(s)
    s.workers.worst_usd = 12
    s.tick(HOUR)
    assert s.last().guard == "model-budget"
    s.workers.worst_usd = 7
    pause(s.app, ["demand"], s.now, None, "")
    s.tick(HOUR)
    assert s.workers.launched == []


def test_a_rejected_retrain_is_not_proposed_for_a_week_and_max_age_still_alerts(asking):
    s = asking(more='max_age = "5d"')
    reply(s, approved=False)
    s.tick(6 * DAY)
    assert ("demand", "train-approval") not in s.alerts()
    assert "kim rejected a retrain" in s.alerts()["demand", "overdue"]
    s.tick(DAY)
    assert ("demand", "train-approval") in s.alerts()


def test_an_operators_own_request_needs_no_approval(asking):
    s = asking()
    request_retrain(s.app, "demand", s.now)
    s.tick()
    assert len(s.workers.of("train")) == 1
    with pytest.raises(InputError, match="nothing of demand waits"):
        reply(s)


@pytest.mark.parametrize("waits_for", ["approval", "the end of a pause", "its job"])
def test_a_promotion_that_waits_takes_no_write_lock(asking, monkeypatch, waits_for):
    s = asking(steps=["promote"])
    if waits_for != "approval":
        reply(s)
    if waits_for == "the end of a pause":
        pause(s.app, ["demand"], s.now, None, "")
    s.workers.at_once = None
    s.tick()
    assert len(s.workers.of("promote")) == (waits_for == "its job")
    monkeypatch.setattr(s.app.ledger, "write", lambda: pytest.fail("there is nothing to write"))
    assert open_promotions(s.controller, s.now + HOUR) == []


def test_a_promotion_waits_and_a_rollback_does_not(asking):
    s = asking(steps=["promote"], more='max_age = "5d"')
    (job,) = s.workers.launched
    assert (
        f"version {job.version} waits for approval. It would replace v1"
        in s.alerts()["demand", "promote-approval"]
    )
    s.tick(2 * DAY)
    assert s.status().serving == "v1"
    assert "still waiting to be promoted" in s.alerts()["demand", "serving-old"]
    reply(s)
    s.tick()
    assert s.status().serving == job.version
    request_rollback(s.app, "demand", None, s.now)
    s.tick(HOUR)
    assert s.status().serving == "v1"


def test_a_rejected_promotion_withdraws_the_version(asking):
    s = asking(steps=["promote"])
    reply(s, approved=False)
    s.tick(DAY)
    assert (s.status().serving, s.status().versions[-1].withdrawn, s.workers.of("promote")) == (
        "v1",
        True,
        [],
    )


def test_an_answer_to_a_proposal_that_was_replaced_is_refused(asking):
    s = asking()
    s.workers.expected_usd = 6.5
    s.tick(DAY)
    with pytest.raises(InputError, match="has been replaced"):
        reply(s, proposal_id=1)


def test_the_gate_skips_until_a_run_is_approved(site):
    s = site(
        '[models.demand]\nloss_value = 2\nschedule = "0 0 * * 1"\napprove = ["train"]\ntrain.extra_usd = 40'
    )
    assert not ask_gate(s.app, "demand", s.now).train
    s.tick()
    reply(s)
    assert ask_gate(s.app, "demand", s.now + 7 * DAY).train
    assert not ask_gate(s.app, "demand", s.now + 14 * DAY).train


@pytest.mark.parametrize("key", ["alert_advice = true", 'approve = ["train"]'])
def test_advice_in_a_dry_run_is_sent_as_an_alert_on_request(site, key):
    s = site(model_table(more=key), dry_run=True)
    s.deploy("v1", days_ago=4)
    s.tick()
    assert "A retrain for about $4.00 is advised" in s.alerts()["demand", "advice"]
    s.deploy("v2")
    s.tick()
    assert ("demand", "advice") not in s.alerts()


def test_the_commands(roigate, tmp_path):
    text = model_table(policy="never", more='approve = ["train"]\nmax_age = "1s"', train="extra_usd = 40")
    (tmp_path / "roigate.toml").write_text(f"dry_run = false\n{text}")
    (tmp_path / "versions.csv").write_text("version,serving_from\nv1,2026-01-05\n")
    roigate("ingest", "demand", "--versions", "versions.csv")
    roigate("tick")
    assert "roigate approve demand" in roigate("status").stdout
    assert (
        "kim approved a retrain of demand for about $40" in roigate("approve", "demand", "--by", "kim").stdout
    )
    assert "nothing of demand waits" in roigate("reject", "demand", status=2).stderr
    roigate("tick", "--wait")
    (model,) = json.loads(roigate("status", "demand", "--json").stdout)["models"]
    assert [(each["status"], each["answered_by"]) for each in model["approvals"]][-1] == ("used", "kim")


def waiting(s):
    with s.app.ledger.read() as tx:
        return [each.step for each in waiting_for_approval(tx, "demand")]


def test_a_version_that_is_ready_during_a_rollback_still_waits_for_approval(asking):
    s = asking(steps=["promote"])
    reply(s)
    s.tick(HOUR)
    s.workers.at_once = None
    (training,) = s.tick(3 * DAY).opened
    request_rollback(s.app, "demand", None, s.now)
    s.workers.at_once = "succeeded"
    for _ in range(2):
        s.tick(HOUR)
    assert (s.status().serving, waiting(s)) == ("v1", ["promote"])
    reply(s)
    s.tick(HOUR)
    assert s.status().serving == training.version


@pytest.mark.parametrize("step", ["train", "promote"])
def test_nothing_waits_once_the_config_no_longer_asks(asking, step):
    s = asking(steps=[step])
    pause(s.app, ["demand"], s.now, None, "")
    assert waiting(s) == [step]
    s.configure(model_table(more='promote.command = ["true"]'))
    s.tick(HOUR)
    assert waiting(s) == []
    assert ("demand", f"{step}-approval") not in s.alerts()


def test_an_approval_holds_for_its_recipe_when_the_policy_has_since_picked_another(site, tmp_path):
    (tmp_path / "turns.py").write_text(
        "from roigate_policies import Policy, Proposal\n"
        "class Turns(Policy):\n"
        "    name = 'turns'\n"
        "    def propose(self, snapshot, state):\n"
        "        pick = snapshot.recipes[snapshot.window % 2].name\n"
        "        return Proposal(retrain=True, reason='Due.', recipe=pick)\n"
    )
    s = site(
        '[models.demand]\nloss_value = 2\nschedule = "0 0 * * 1"\napprove = ["train"]\n'
        'policy = "./turns.py"\ntrain.extra_usd = 40\nrecipes.long.extra_usd = 90'
    )
    s.deploy("v1", days_ago=9)
    assert not ask_gate(s.app, "demand", s.now).train
    approved = reply(s)
    run = ask_gate(s.app, "demand", s.now + 7 * DAY)
    assert (run.train, run.recipe, run.booked_usd) == (True, approved.recipe, approved.price_usd)


def test_a_version_whose_promotion_was_rejected_is_no_retrain_for_max_age(asking):
    s = asking(steps=["promote"], more='max_age = "5d"')
    reply(s, approved=False)
    s.tick(DAY)
    assert "Past max_age at 5d old" in s.alerts()["demand", "overdue"]
