"""The control loop on a real ledger, with a stepped clock."""

from datetime import UTC, datetime, timedelta

import pytest

from roigate.control.candidates import evaluate
from roigate.control.commit import decide_and_commit
from roigate.control.decide import consult, decide
from roigate.domain.errors import InputError, RoigateError
from roigate.operations import requests
from tests.site import DAY, START, model_table

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)
PROMOTE = '[models.demand.promote]\ncommand = ["true"]\n'


def stale(site, text, *names, **options):
    """An installation whose models were last trained ten days ago."""
    made = site(text, **options)
    for name in names or ["demand"]:
        made.deploy("old", days_ago=10, model=name)
    return made


def test_a_retrain_is_launched_once_booked_and_served(site, state):
    s = stale(site, model_table(more='label_delay = "2d"', train="extra_usd = 25"), state=state)
    s.tick()
    s.tick(MINUTE)
    (job,) = s.workers.launched
    assert job.environment["ROIGATE_DATA_UNTIL"] == "2026-02-28T00:00:00+00:00"
    assert job.environment["ROIGATE_PREVIOUS_VERSION"] == "old"
    assert (s.status().state, s.status().serving, s.status().month_usd) == ("training", "old", 25 + 7)
    s.workers.finish()
    s.tick(MINUTE)
    status = s.status()
    assert (status.state, status.serving, status.month_usd) == ("watching", job.version, 25 + 3)
    assert status.versions[-1].cost_usd == 28
    assert len(s.decisions()) == 1


def test_a_restart_at_every_tick_changes_nothing(site, tmp_path):
    def history(name, restart):
        (tmp_path / name).mkdir()
        s = stale(site, model_table(policy="roi-trend"), folder=tmp_path / name)
        for day in range(25):
            names = [version.version for version in s.status().versions][-2:]
            s.report({n: 90.0 + day - 30 * at for at, n in enumerate(names)}, names[-1], s.now + HOUR)
            for step in (DAY - MINUTE, MINUTE):
                if restart:
                    s.restart()
                s.tick(step)
                s.workers.finish()
        return [(entry.time, entry.decision.retrain, entry.decision.guard) for entry in s.decisions()]

    steady = history("steady", restart=False)
    assert sum(retrain for _, retrain, _ in steady) >= 3
    assert history("restarted", restart=True) == steady


def test_every_decision_replays_from_its_stored_inputs(site, state):
    s = stale(site, model_table(policy="default", more='schedule = "0 3 * * 1"'), state=state)
    s.workers.at_once = "succeeded"
    for day in range(15):
        s.report({s.status().serving: 80.0 + 7 * day}, s.status().serving, s.now + HOUR)
        # Restating an old window must not reach the decisions that were made on it.
        s.report({"old": 50.0 + day}, "old", START - 5 * DAY)
        s.tick(DAY)
    with s.app.ledger.read() as tx:
        stored = list(tx.decisions.with_inputs("demand"))
        assert tx.decisions.inputs(stored[3][0].id) == stored[3][1]
    assert [inputs.situation.snapshot.windows[0].loss for _, inputs in stored] == [
        50.0 + day for day in range(15)
    ]
    for entry, inputs in stored:
        advice = consult(inputs.situation, s.controller.proposer(entry.policy))
        assert decide(inputs.situation, advice, inputs.funds) == entry.decision
        assert len(entry.config_hash) == 16


def test_two_deciders_that_saw_the_same_ledger_open_one_job(site, state):
    s = stale(site, model_table(), state=state)
    first, second = (evaluate(s.controller, "demand", s.now) for _ in range(2))
    assert len(decide_and_commit(s.controller, [first], s.now)[1]) == 1
    assert decide_and_commit(s.controller, [second], s.now) == ([], [])
    # The first decider died before it launched. The intent is there, and is carried out once.
    s.tick()
    s.tick()
    assert len(s.workers.launched) == len(s.jobs()) == 1


def test_a_pause_that_arrives_while_the_policy_thinks_is_obeyed(site):
    s = stale(site, model_table())
    case = evaluate(s.controller, "demand", s.now)
    requests.pause(s.app, ["demand"], s.now, None, "")
    assert decide_and_commit(s.controller, [case], s.now) == ([], [])


def test_reservations_count_against_the_budget_until_the_job_ends(site):
    s = stale(site, "[budget]\nmonthly_usd = 15\n" + "".join(map(model_table, "abc")), *"abc")
    s.tick()
    assert len(s.workers.launched) == 2
    assert s.last("c").guard == "budget"
    assert set(s.alerts()) >= {("", "budget-near"), ("", "budget-reached")}
    s.workers.finish()
    s.tick(MINUTE)
    assert [job.model for job in s.workers.launched] == ["a", "b", "c"]
    assert ("", "budget-reached") not in s.alerts()


def test_a_job_that_crosses_into_a_month_counts_against_that_month(site):
    text = "[budget]\nmonthly_usd = 9\n" + model_table("a") + model_table("b")
    s = stale(site, text, "a", "b", now=datetime(2026, 3, 31, 23, tzinfo=UTC))
    s.tick()
    s.tick(2 * HOUR)
    assert len(s.workers.launched) == 1
    s.workers.finish()
    s.tick(HOUR)
    assert len(s.workers.launched) == 1, "3 spent and 7 to reserve are over 9"
    s.tick(30 * DAY)
    assert len(s.workers.launched) == 2


def test_a_model_budget_holds_that_model_alone(site):
    s = stale(site, model_table("a", more="monthly_usd = 6.5") + model_table("b"), "a", "b")
    s.tick()
    assert [job.model for job in s.workers.launched] == ["b"]
    assert ("a", "model-budget") in s.alerts()


def test_the_worker_limit_queues_jobs(site):
    s = stale(site, "[budget]\nmax_workers = 2\n" + "".join(map(model_table, "abc")), *"abc")
    for _ in range(3):
        s.tick(MINUTE)
    assert (len(s.workers.launched), s.last("c").guard, len(s.decisions("c"))) == (2, "worker-limit", 1)
    s.workers.finish()
    s.tick(MINUTE)
    assert len(s.workers.launched) == 3


def test_min_interval_holds_policies_and_requests_until_it_ends(site):
    s = stale(site, model_table(more='min_interval = "252h"'))
    requests.request_retrain(s.app, "demand", s.now)
    s.tick()
    assert (s.last().guard, s.status().next_retrain) == ("min-interval", START + 12 * HOUR)
    s.tick(12 * HOUR)
    assert len(s.workers.launched) == 1


def test_max_age_forces_a_retrain_at_its_hour(site):
    s = stale(site, model_table(policy="never", more='max_age = "246h"'))
    s.tick()
    s.tick(5 * HOUR)
    assert not s.workers.launched
    s.tick(HOUR)
    assert (len(s.workers.launched), s.last().guard) == (1, "max-age")


@pytest.mark.parametrize("hindrance", ["pause", "budget", "dry run", "no loss_value"])
def test_a_model_past_max_age_is_never_silent(site, hindrance):
    text = model_table(policy="never", more='max_age = "5d"\nmonthly_usd = 500')
    changed = {"budget": text.replace("500", "1"), "no loss_value": text.replace("loss_value = 2.5", "")}
    s = stale(site, changed.get(hindrance, text), dry_run=hindrance == "dry run")
    if hindrance == "pause":
        requests.pause(s.app, ["demand"], s.now, None, "")
    s.tick()
    assert not s.workers.launched
    assert ("demand", "overdue") in s.alerts()
    requests.resume(s.app, ["demand"])
    s.configure(text)
    s.workers.at_once = "succeeded"
    s.tick(MINUTE)
    assert len(s.workers.launched) == 1
    assert ("demand", "overdue") not in s.alerts()


def test_a_pause_can_expire(site):
    s = stale(site, model_table())
    requests.pause(s.app, ["demand"], s.now, 2 * HOUR, "a sale")
    s.tick()
    assert (s.last().guard, s.status().pause_reason) == ("pause", "a sale")
    s.tick(2 * HOUR)
    assert len(s.workers.launched) == 1


def test_asking_again_does_not_launch_again_and_an_old_request_lapses(site):
    s = stale(site, model_table(policy="never"))
    assert requests.request_retrain(s.app, "demand", s.now)
    assert requests.request_retrain(s.app, "demand", s.now)
    s.tick()
    assert not requests.request_retrain(s.app, "demand", s.now)
    s.workers.finish()
    s.tick(DAY)
    requests.pause(s.app, ["demand"], s.now, 3 * DAY, "")
    requests.request_retrain(s.app, "demand", s.now)
    s.tick()
    s.tick(3 * DAY)
    assert len(s.workers.launched) == 1


def test_failures_cost_money_back_off_and_never_serve(site):
    s = stale(site, model_table(train="extra_usd = 2"))
    s.workers.at_once = "failed"
    for _ in range(24):
        s.tick(15 * MINUTE)
    gaps = [b.created_at - a.created_at for a, b in zip(s.jobs(), s.jobs()[1:], strict=False)]
    assert gaps == [15 * MINUTE, HOUR, 4 * HOUR]
    assert (s.status().serving, s.status().month_usd) == ("old", 4 * 5)
    assert "exit status 3" in s.alerts()["demand", "train-failing"]
    s.workers.at_once = "succeeded"
    requests.request_retrain(s.app, "demand", s.now)
    s.tick()
    assert s.status().versions[-1].cost_usd == 5 * 5, "the failures were part of making it"
    assert ("demand", "train-failing") not in s.alerts()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("raise KeyError('oops')", "oops"),
        ("while True: pass", "0.5"),
        ("return 'yes'", "Proposal"),
        ("return Proposal(retrain=True, reason='x', net_usd=float('nan'))", "net_usd"),
    ],
)
def test_a_broken_policy_holds_its_model_and_no_other(site, tmp_path, body, said):
    (tmp_path / "broken.py").write_text(
        "from roigate_policies import Policy, Proposal\n"
        "class Broken(Policy):\n    name = 'broken'\n"
        f"    def propose(self, snapshot, state):\n        {body}\n"
    )
    s = stale(
        site, 'policy_timeout = "0.5s"\n' + model_table("a", "./broken.py") + model_table("b"), "a", "b"
    )
    s.workers.at_once = "succeeded"
    s.tick()
    assert [job.model for job in s.jobs()] == ["b"]
    assert s.status("a").state == "held"
    assert said in s.alerts()["a", "policy-error"]


def test_a_launcher_error_keeps_the_job_and_its_reservation(site):
    s = stale(site, model_table())
    s.workers.at_once = RoigateError("no route")
    s.tick()
    assert "no route" in s.alerts()["demand", "train-launcher"]
    assert s.status().month_usd == 7
    s.workers.at_once = "succeeded"
    s.tick(MINUTE)
    assert len(s.workers.launched) == 1
    assert ("demand", "train-launcher") not in s.alerts()


def test_a_dry_run_records_spends_nothing_and_does_not_delay_going_live(site):
    s = stale(site, model_table(), dry_run=True)
    for _ in range(3):
        s.tick(MINUTE)
    assert [entry.decision.retrain for entry in s.decisions()] == [True]
    assert (s.workers.launched, s.status().month_usd, s.status().state) == ([], 0, "advised")
    s.configure(model_table())
    s.tick(MINUTE)
    assert len(s.workers.launched) == 1


def test_an_external_model_gets_advice_priced_from_its_records(site):
    s = site('[models.demand]\nloss_value = 2\npolicy = "periodic:every=3"\n')
    s.deploy("old", days_ago=20)
    s.tick()
    assert s.last().guard == "no-price"
    s.deploy("newer", days_ago=10, cost_usd=42)
    s.tick()
    assert (s.last().retrain, s.decisions()[-1].quote.usd, s.jobs()) == (True, 42, [])


def test_a_label_outage_raises_an_alert_until_labels_return(site):
    s = site(model_table(policy="never"))
    s.report({"v": 30.0}, "v", START - DAY)
    s.tick(2 * DAY)
    assert not s.alerts()
    s.tick(DAY)
    assert ("demand", "stale-evidence") in s.alerts()
    s.report({"v": 30.0}, "v", s.now - DAY)
    s.tick()
    assert not s.alerts()


def test_a_clock_that_is_set_back_does_not_stop_decisions(site):
    s = stale(site, model_table(policy="never"))
    s.tick(400 * DAY)
    assert s.tick(-399 * DAY).decisions


def test_with_a_promote_command_a_version_serves_only_once_promoted(site):
    s = stale(site, model_table() + PROMOTE)
    s.tick()
    s.workers.finish()
    s.tick(MINUTE)
    (train,), (promotion,) = s.workers.of("train"), s.workers.of("promote")
    assert promotion.environment["ROIGATE_OUTPUT"] == f"/artifacts/{train.version}"
    s.workers.finish("failed")
    s.tick(MINUTE)
    assert s.status().serving == "old"
    assert ("demand", "promote-failing") in s.alerts()
    s.workers.at_once = "succeeded"
    s.tick(MINUTE)
    assert len(s.workers.of("promote")) == 1
    s.tick(15 * MINUTE)
    assert s.status().serving == train.version


def test_a_version_that_is_finished_during_a_dry_run_is_promoted_after_it(site):
    s = stale(site, model_table() + PROMOTE)
    s.tick()
    s.configure(model_table() + PROMOTE, dry_run=True)
    s.workers.at_once = "succeeded"
    s.tick(MINUTE)
    (train,) = s.workers.launched
    assert s.status().serving == "old"
    s.configure(model_table() + PROMOTE)
    s.tick(MINUTE)
    assert s.status().serving == train.version


CHOOSER = """
from roigate_policies import Policy, Proposal

class Chooser(Policy):
    name = "chooser"
    version: str

    def propose(self, snapshot, state):
        return Proposal(retrain=False, reason="It is the best.", serve=self.version)
"""


def chooser(site, tmp_path, more="", promote=PROMOTE):
    (tmp_path / "chooser.py").write_text(CHOOSER)
    s = stale(site, model_table(policy="./chooser.py:version=old", more=more) + promote)
    s.deploy("new", days_ago=2)
    s.workers.at_once = "succeeded"
    s.tick()
    return s


def test_a_kept_version_is_reused_through_the_promote_command(site, tmp_path):
    assert chooser(site, tmp_path).status().serving == "old"


def test_without_a_promote_command_the_choice_is_advice(site, tmp_path):
    s = chooser(site, tmp_path, promote="")
    assert (s.last().serve, s.status().serving, s.jobs()) == ("old", "new", [])
    with pytest.raises(InputError, match="no promote command"):
        requests.request_rollback(s.app, "demand", None, s.now)


def test_no_policy_serves_a_version_past_max_age(site, tmp_path):
    s = chooser(site, tmp_path, more='max_age = "7d"')
    assert s.status().serving == "new"
    assert s.last().reason == "It is the best. But version old is past max_age, so it will not serve."


def test_the_target_of_a_rollback_serves_until_the_next_retrain(site, tmp_path):
    s = chooser(site, tmp_path)
    s.deploy("bad")
    requests.request_rollback(s.app, "demand", "new", s.now)
    for later in (MINUTE, MINUTE, DAY):
        s.tick(later)
        assert s.status().serving == "new"
    requests.request_retrain(s.app, "demand", s.now)
    for later in (MINUTE, MINUTE, DAY):
        s.tick(later)
    assert s.status().serving == "old"


def test_a_version_made_while_its_model_was_out_of_the_config_serves_only_once_promoted(site):
    s = stale(site, model_table() + PROMOTE)
    s.tick()
    s.configure(model_table("other", "never"))
    s.workers.at_once = "succeeded"
    s.tick(MINUTE)
    s.configure(model_table() + PROMOTE)
    assert s.status().serving == "old"
    s.tick(MINUTE)
    train, promote = s.workers.launched
    assert s.status().serving == promote.version == train.version


def test_a_rollback_works_during_a_pause_and_no_policy_undoes_it(site, tmp_path):
    s = chooser(site, tmp_path)
    requests.pause(s.app, ["demand"], s.now, HOUR, "")
    assert requests.request_rollback(s.app, "demand", None, s.now) == ("old", "new")
    s.tick(MINUTE)
    assert s.status().serving == "new"
    s.tick(DAY)
    assert s.status().serving == "new"


def test_what_really_serves_is_read_from_the_evidence(site):
    s = stale(site, model_table(policy="never"))
    s.deploy("new", days_ago=5)
    s.report({"old": 40.0}, "old", START - DAY)
    assert s.status().serving == "old"


def test_max_age_holds_when_it_is_shorter_than_the_window(site):
    s = stale(site, model_table(policy="never", more='window = "7d"\nmax_age = "2d"'))
    s.workers.at_once = "succeeded"
    for _ in range(6):
        s.tick(DAY)
    assert len(s.workers.launched) == 3


def test_a_newer_version_that_never_serves_does_not_hide_an_old_one(site):
    s = stale(site, model_table(policy="never", more='max_age = "14d"'))
    for day in range(8):
        s.report({"old": 40.0, "trial": 50.0}, "old", s.now + HOUR)
        s.tick(DAY)
        assert (("demand", "serving-old") in s.alerts()) == (day >= 6)


@pytest.mark.parametrize(
    "text", ["[models.demand]\nloss_value = 2\n", "[budget]\nmax_workers = 0\n" + model_table()]
)
def test_a_held_model_is_not_looked_at_on_every_tick(site, text):
    s = stale(site, text)
    s.tick()
    with s.app.ledger.read() as tx:
        assert not tx.models.due(s.controller.config_hashes, s.now + MINUTE)


def test_a_quote_that_crashes_holds_one_model(site):
    s = stale(site, model_table("a") + model_table("b", train="vcpus = 2"), "a", "b")
    quote = s.workers.quote
    s.workers.quote = lambda settings, *rest: 1 / 0 if settings.vcpus == 2 else quote(settings, *rest)
    s.tick()
    assert [job.model for job in s.workers.launched] == ["a"]
    assert "division by zero" in s.alerts()["b", "no-price"]


def test_advice_to_an_outside_pipeline_takes_no_money(site):
    outside = '[models.a]\nloss_value = 2\npolicy = "periodic:every=3"\n'
    outside += 'train = {launcher = "external", extra_usd = 95}\n'
    s = stale(site, "[budget]\nmonthly_usd = 100\n" + outside + model_table("b"), "a", "b")
    s.tick()
    assert (s.last("a").retrain, len(s.workers.launched)) == (True, 1)


def test_a_model_that_leaves_the_config_takes_its_alerts_along(site):
    budget = "[budget]\nmonthly_usd = 5\n"
    s = stale(site, budget + model_table("a", more='max_age = "3d"'), "a")
    s.tick()
    assert {("a", "overdue"), ("", "budget-reached")} <= set(s.alerts())
    s.configure(budget + model_table("b", "never"))
    s.tick(DAY)
    assert not s.alerts()
