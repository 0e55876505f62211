from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pytest

from roigate.operations.alerts.notices import headline
from roigate.operations.audit import audit_model, replay
from roigate.operations.gate import ask_gate, raise_alerts
from roigate.operations.savings import fleet_savings
from roigate_policies.registry import BUILT_INS
from tests.conftest import ROOT
from tests.operations.alerts.hook import Hook
from tests.site import DAY, Site, model_table

MONDAY = datetime(2026, 3, 2, 3, tzinfo=UTC)
WEEK, HOUR = 7 * DAY, timedelta(hours=1)
PROBE = """
from roigate_policies import Policy, Proposal

class Probe(Policy):
    name = "probe"

    def propose(self, snapshot, state):
        seen = f"age={snapshot.age} wait={snapshot.wait_windows:.2f} due={snapshot.schedule_due}"
        return Proposal(retrain=snapshot.age >= 10, reason=seen)
"""


def config(policy="periodic:every=10", more='schedule = "0 3 * * 1"', value="loss_value = 2.5", top=""):
    model = f'[models.demand]\n{value}\npolicy = "{policy}"\n{more}\n'
    return f'{top}\n{model}[models.demand.train]\nlauncher = "external"\nextra_usd = 40\n'


@pytest.fixture
def start(tmp_path):
    sites = []

    def make(text, days_ago=14, **options):
        (tmp_path / "probe.py").write_text(PROBE)
        sites.append(site := Site(tmp_path, text, now=MONDAY, **options))
        if days_ago is not None:
            site.deploy("v1", days_ago)
        return site

    yield make
    for site in sites:
        site.close()


def ask(site, later=timedelta(0), **options):
    site.now += later
    return ask_gate(site.app, "demand", site.now, **options)


def operate(site, **changes):
    with site.app.ledger.write() as tx:
        tx.models.touch("demand", **changes)


def test_a_run_is_booked_once_however_often_its_slot_is_asked(start, state):
    site = start(config(), state=state)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: ask_gate(site.app, "demand", MONDAY), range(4)))
    answers.append(ask(site, HOUR))
    assert [answer.train for answer in answers] == [True] * 5
    assert sum(not answer.repeated for answer in answers) == 1
    assert [(job.cost_usd, job.status) for job in site.jobs()] == [(40, "succeeded")]
    assert site.status().month_usd == 40


def test_a_skip_stands_though_the_policy_would_now_train(start):
    site = start(config(), days_ago=9)
    assert [ask(site).train, ask(site, 3 * DAY).train, ask(site, 4 * DAY).train] == [False, False, True]


def test_a_start_just_before_the_slot_belongs_to_it(start):
    site = start(config("./probe.py"))
    early, retry = ask(site, -HOUR / 6), ask(site, HOUR)
    assert (early.slot, early.next_slot, retry.repeated) == (MONDAY, MONDAY + WEEK, True)
    assert early.reason == "age=14 wait=7.01 due=True"


@pytest.mark.parametrize(
    ("later", "booked_usd"),
    [(3 * DAY, 40), (WEEK - HOUR, 40), (WEEK, 80), (WEEK + HOUR, 40), (13 * DAY, 40), (15 * DAY, 80)],
)
def test_a_retry_that_names_its_slot_is_free_until_the_slot_after_next(start, later, booked_usd):
    site = start(config(value=""))
    assert ask(site).train and ask(site, later, scheduled=MONDAY).train
    assert site.status().month_usd == booked_usd


def test_a_slot_that_is_always_named_late_gets_one_free_run_at_most(start):
    site = start(config(value=""))
    assert all(ask(site, later, scheduled=MONDAY).train for later in (HOUR, WEEK, WEEK, WEEK, WEEK))
    assert site.status().month_usd == 4 * 40


@pytest.mark.parametrize("more", ['schedule = "0 3 * * 1"', ""])
def test_a_slot_that_is_named_week_after_week_is_booked_each_time_and_meets_the_budget(start, state, more):
    site = start(config(more=more, value="", top="budget.monthly_usd = 100"), state=state)
    answers = []
    for week in range(4):
        site.now = MONDAY + week * WEEK + HOUR / 60
        answers.append(first := ask(site, scheduled=MONDAY))
        retry = ask(site, HOUR, scheduled=MONDAY.astimezone(timezone(2 * HOUR)))
        assert (retry.repeated, retry.train, retry.job_id) == (True, first.train, first.job_id)
    assert [each.guard for each in answers] == [None, None, "budget", "budget"]
    assert (site.status().month_usd, replay(site.app, ["demand"]).differing) == (80, 0)
    assert fleet_savings(site.app, ["demand"], site.now).models[0].cash_usd == 80


def test_a_skip_does_not_outlast_max_age_by_being_named_again(start):
    site = start(config("periodic:every=90", more='schedule = "0 3 * * 1"\nmax_age = "25d"'), days_ago=3)
    answers = [ask(site, later, scheduled=MONDAY) for later in (0 * WEEK, WEEK, WEEK, WEEK)]
    assert [each.train for each in answers] == [False, False, False, True]


def test_old_runs_that_are_cleared_together_are_each_booked(start):
    site = start(config(value=""))
    assert ask(site).train and ask(site, WEEK).train and ask(site, WEEK).train
    again = [ask(site, HOUR / 60, scheduled=slot) for slot in (MONDAY, MONDAY + WEEK)]
    assert [each.in_place_of for each in again] == [MONDAY, MONDAY + WEEK]
    assert site.status().month_usd == 5 * 40


def test_a_run_counts_as_the_newest_version_until_records_name_one(start):
    site = start(config("./probe.py"))
    assert ask(site).train
    assert ask(site, WEEK).reason.startswith("age=7 ")


def test_a_run_that_deployed_nothing_is_forgotten(start):
    site = start(config("./probe.py"))
    ask(site)
    site.now += WEEK
    site.report({"v1": 30}, "v1", MONDAY + 3 * DAY)
    assert ask(site).reason.startswith("age=21 ")


@pytest.mark.parametrize(("recorded", "cost_usd", "basis"), [(None, 40, "estimated"), (55, 55, "measured")])
def test_a_run_and_its_version_are_one_cost(start, recorded, cost_usd, basis):
    site = start(config())
    ask(site)
    site.now += 2 * DAY
    site.report({"v2": 30, "v1": 50}, "v2", MONDAY.replace(hour=0))
    if recorded:
        site.deploy("v2", 1.9, cost_usd=recorded)
    found = audit_model(site.app, "demand", site.now)
    assert found.spend.total_usd == cost_usd
    assert [(each.cost_usd, each.cost_basis) for each in found.returns.episodes] == [(cost_usd, basis)]
    assert site.status().month_usd == cost_usd


def test_a_dry_run_lets_the_pipeline_run_and_does_not_bind_a_live_one(start):
    site = start(config(), days_ago=3, dry_run=True)
    answer = ask(site)
    assert (answer.train, answer.advised, answer.booked_usd) == (True, False, 40)
    site.configure(config())
    assert not ask(site, HOUR).train


def test_going_live_within_a_slot_books_it_once(start):
    text = config(top="[budget]\nmonthly_usd = 50")
    site = start(text, dry_run=True)
    ask(site)
    site.configure(text)
    assert ask(site, HOUR).train
    assert len(site.jobs()) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (config("default"), "no evidence yet"),
        (config("default", more=""), "no evidence yet"),
        (config("default", more='min_interval = "3d"'), "no evidence yet"),
        (config(), "no evidence yet"),
        (config(value=""), "No loss_value"),
        (config("./gone.py"), "The policy cannot judge"),
        ("[models.demand]\nloss_value = 2.5", "no price"),
    ],
)
def test_what_cannot_be_judged_runs_as_before(start, text, cause):
    answer = ask(start(text, days_ago=None))
    assert answer.train
    assert cause in answer.reason
    assert answer.booked_usd == (None if cause == "no price" else 40)


@pytest.mark.parametrize("policy", sorted(set(BUILT_INS) - {"never", "periodic"}))
@pytest.mark.parametrize("more", ['schedule = "0 3 * * 1"', ""])
@pytest.mark.parametrize("logged", [False, True])
def test_no_policy_that_reads_evidence_skips_without_it(start, policy, more, logged):
    site = start(config(policy, more), days_ago=40 if logged else None)
    for days_ago in range(40, 30, -1) if logged else ():
        site.report({"v1": 30}, "v1", MONDAY - days_ago * DAY)
    assert ask(site).train


def test_a_change_freeze_holds_even_without_evidence(start):
    freeze = ROOT / "examples/policies/change_freeze.py"
    assert not ask(start(config(f"{freeze}:first=03-01,last=03-09"))).train


def test_several_slots_in_one_window_all_run_as_before(start):
    site = start(config("default", more='schedule = "0 * * * *"'), days_ago=None)
    assert [ask(site, HOUR).train for _ in range(3)] == [True] * 3
    assert len(site.jobs()) == 3


@pytest.mark.parametrize("policy", ["default", "periodic:every=5"])
def test_the_budget_holds(start, policy):
    site = start(config(policy, top="[budget]\nmonthly_usd = 100"))
    answers = [ask(site), ask(site, WEEK), ask(site, WEEK)]
    assert [(each.train, each.guard) for each in answers] == [(True, None), (True, None), (False, "budget")]
    assert "runs as before" not in answers[-1].reason


def test_it_trains_now_if_waiting_would_pass_max_age(start):
    site = start(config("periodic:every=90", more='schedule = "0 3 * * 1"\nmax_age = "21d"'))
    assert not ask(site).train
    site.configure(config("periodic:every=90", more='schedule = "0 3 * * 1"\nmax_age = "25d"'))
    answer = ask(site, WEEK)
    assert answer.train and "before the next slot" in answer.reason


def test_min_interval_runs_from_start_to_start(start):
    site = start(config("periodic:every=5", more='schedule = "0 3 * * 1"\nmin_interval = "7d"'))
    ask(site, HOUR / 30)
    site.now += 3 * HOUR
    site.deploy("v2")
    site.now = MONDAY + WEEK
    assert ask(site).train
    site.configure(config("periodic:every=5", more='schedule = "0 3 * * 1"\nmin_interval = "8d"'))
    assert ask(site, WEEK).guard == "min-interval"


def test_an_operator_reopens_a_slot(start):
    site = start(config(), days_ago=3)
    assert not ask(site).train
    operate(site, requested_at=site.now)
    assert ask(site, HOUR).guard == "request"
    operate(site, paused_until=site.now + DAY)
    assert not ask(site, HOUR).train
    assert len(site.jobs()) == 1
    assert not ask(site, WEEK).train


def test_a_request_waits_for_the_next_slot(start):
    site = start(config(), days_ago=1)
    operate(site, requested_at=site.now + DAY)
    assert ask(site, WEEK).guard == "request"


def test_with_no_schedule_the_wait_is_learnt_from_the_calls(start):
    site = start(config("./probe.py", more=""), days_ago=1)
    assert [ask(site).reason, ask(site, 3 * DAY).reason] == [
        "age=1 wait=1.00 due=True",
        "age=4 wait=3.00 due=True",
    ]
    assert ask(site, HOUR).repeated


def test_it_does_not_train_beside_a_job_of_the_daemon(start):
    site = start(model_table())
    site.tick()
    assert not ask(site, HOUR).train
    assert len(site.jobs()) == 1


def test_its_decisions_replay_beside_the_daemons(start):
    site = start(config(value=""))
    ask(site)
    site.tick(HOUR)
    found = replay(site.app, ["demand"])
    assert [entry.decision.retrain for entry in site.decisions()] == [True, False]
    assert (found.replayed, found.differing) == (2, 0)


def test_a_gate_with_no_daemon_alerts_when_a_cap_holds_a_model_past_max_age(start):
    with closing(Hook()) as hook:
        top = f'alerts.webhook = "{hook.url}"\nbudget.monthly_usd = %d'
        more = 'schedule = "0 3 * * 1"\nmax_age = "9d"'
        site = start(config(more=more, top=top % 30))
        answer = ask(site)
        assert not answer.train
        for _ in range(2):
            assert "overdue" in [each.kind for each in raise_alerts(site.app, answer, site.now)]
        assert sum(headline("overdue") in title for title in hook.titles) == 1
        site.configure(config(more=more, top=top % 300))
        answer = ask(site, WEEK)
        assert answer.train
        assert "overdue" not in [each.kind for each in raise_alerts(site.app, answer, site.now)]
        assert sum(headline("overdue") in title for title in hook.titles) == 2, "it has recovered"


def test_a_cap_counts_what_the_records_say_that_runs_cost(start, state):
    site = start(config("periodic", top="budget.monthly_usd = 1000"), state=state)
    answers = []
    for week in range(4):
        site.now = MONDAY + week * WEEK
        answers.append(ask(site))
        if answers[-1].train:
            site.now += HOUR
            site.deploy(f"w{week}", cost_usd=400)
    assert [(each.booked_usd, each.guard) for each in answers] == [
        (40, None),
        (400, None),
        *[(None, "budget")] * 2,
    ]
    assert site.status().month_usd == 800


def test_a_cap_has_room_for_a_run_as_dear_as_the_last(start):
    site = start(config("periodic", top="budget.monthly_usd = 300"), days_ago=None)
    for days_ago, cost_usd in ((30, 35), (23, 35), (16, 350)):
        site.deploy(f"v{days_ago}", days_ago, cost_usd=cost_usd)
    assert ask(site).guard == "budget"


def test_retrains_that_went_round_the_gate_count_too(start):
    site = start(config())
    site.deploy("by-hand", 0.5, cost_usd=70)
    assert site.status().month_usd == 70
    assert ask(site, 2 * WEEK).train
    site.now += 3 * DAY
    site.deploy("gated", 2.9)
    site.deploy("unpriced", 1)
    assert site.status().month_usd == 70 + 70 + 70


def test_a_run_whose_version_comes_next_month_counts_once_in_that_month(start):
    site = start(config())
    assert ask(site, 4 * WEEK).train
    site.now += 3 * DAY
    site.deploy("april", cost_usd=55)
    assert site.status().month_usd == 55


def test_two_runs_in_a_window_each_get_their_own_late_record(start):
    site = start(config("default", more='schedule = "0 * * * *"'), days_ago=None)
    assert ask(site).train and ask(site, HOUR).train
    site.now += HOUR
    site.deploy("first", 1.5 / 24, cost_usd=13)
    site.deploy("second", 0.5 / 24, cost_usd=17)
    assert site.status().month_usd == 30


@pytest.mark.parametrize("more", ['schedule = "0 3 * * 1"', ""])
@pytest.mark.parametrize("sign", ["timed out", "delivered", "named"])
def test_a_second_run_in_a_slot_is_no_retry(start, more, sign):
    site = start(config(more=more, value="", top="budget.monthly_usd = 100"))
    answers = []
    for number in range(3):
        answers.append(ask(site, scheduled=site.now if sign == "named" else None))
        site.now += 3 * HOUR if sign == "timed out" else HOUR / 2
        if sign == "delivered" and answers[-1].train:
            site.deploy(f"run{number}")
    assert [(each.train, each.repeated) for each in answers] == [(True, False), (True, False), (False, False)]
    assert site.status().month_usd == 80


@pytest.mark.parametrize("cap_usd", [30, 300])
def test_a_load_is_not_blamed_on_the_policy(start, monkeypatch, cap_usd):
    site = start(config(top=f"budget.monthly_usd = {cap_usd}"), days_ago=3)
    monkeypatch.setattr("roigate.ledger.evidence.reader.EvidenceReader.loading", lambda *_: True)
    answer = ask(site)
    assert (answer.train, "runs as before" in answer.reason) == (cap_usd == 300,) * 2
    assert "being loaded" in answer.reason and "policy" not in answer.reason
    assert raise_alerts(site.app, answer, site.now) == []


@pytest.mark.parametrize(
    ("text", "dry_run"),
    [
        (config("./gone.py"), False),
        ("[models.demand]\nloss_value = 2.5", False),
        (config(more='loss = "./probe.py"'), False),
        (config(more="monthly_usd = 30"), True),
    ],
)
def test_no_alert_says_held_when_the_pipeline_runs(start, text, dry_run):
    site = start(text, days_ago=None, dry_run=dry_run)
    answer = ask(site)
    (alert,) = raise_alerts(site.app, answer, site.now)
    assert answer.train and "The gate lets the pipeline run" in alert.message
    assert "is held" not in alert.message
