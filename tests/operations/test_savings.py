"""Savings against a weekly schedule, where a version loses 100 a day, and 4 more for each day of its age."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from roigate.daemon.metrics import model_gauges
from roigate.domain.jobs import Cost
from roigate.domain.records import Label, Prediction, VersionRecord
from roigate.operations import savings
from roigate.operations.audit import audit_model
from roigate.operations.fleet_cache import overview
from roigate.operations.gate import ask_gate
from roigate.operations.requests import request_retrain
from roigate.operations.status import fleet_status, with_savings
from roigate.reports.audit.savings import cell, sentence
from roigate.wiring.app import utc_now
from tests.site import DAY, START, model_table

HOUR = timedelta(hours=1)
WEEKLY = 'schedule = "0 3 * * 1"'
GATED = f"""
[models.demand]
loss_value = 2.5
policy = "periodic:every=21"
{WEEKLY}
train.extra_usd = 900
"""
# Over three weeks the ages sum to 210, against 63 under the schedule.
LOSS_USD_PER_CYCLE = -2.5 * 4 * (210 - 63)


def saved(site, since=None):
    return savings.fleet_savings(site.app, ["demand"], site.now, since).models[0]


def gated(site, days=63, text=GATED, cost_usd=None, labelled=lambda day: True, **options):
    """The pipeline asks the gate each Monday. Its first run is on the first day."""
    s, made = site(text, **options), -21
    start = s.now
    s.deploy("v-21", 21)
    for day in range(-21, days):
        s.now = start + max(day, 0) * DAY + 3 * HOUR
        if day >= 0 and day % 7 == 0 and ask_gate(s.app, "demand", s.now).train:
            made, s.now = day, s.now + HOUR
            s.app.ingestor.put("demand", "versions", [VersionRecord(f"v{day}", s.now, cost_usd)], s.now)
        s.now = start + max(day + 1, 0) * DAY
        if labelled(day):
            s.report({f"v{made}": 100.0 + 4 * (day - made)}, f"v{made}", start + day * DAY + 12 * HOUR)
    return s


def test_a_binding_gate_saves_cash_and_pays_in_loss(site, state):
    s = gated(site, state=state)
    found = saved(s)
    assert (found.since, found.retrains, found.scheduled_retrains) == (START + 3 * HOUR, 3, 9)
    assert found.cash_usd == 6 * 900
    assert found.loss_usd == pytest.approx(3 * LOSS_USD_PER_CYCLE, rel=0.01)
    assert found.low_usd < 5_400 + 3 * LOSS_USD_PER_CYCLE < found.high_usd
    assert found.total_usd == found.cash_usd + found.loss_usd

    later = saved(s, START + 42 * DAY)
    assert (later.retrains, later.scheduled_retrains, later.cash_usd) == (1, 3, 1_800)
    assert later.loss_usd == pytest.approx(LOSS_USD_PER_CYCLE, rel=0.01)

    gauges = {each.name: each.samples for each in model_gauges(overview(s.app, s.now, 5), s.app.config)}
    assert gauges["model_saved_usd"] == [({"model": "demand"}, found.total_usd)]
    assert gauges["model_saved_cash_usd"] == [({"model": "demand"}, 5_400)]


def test_the_audit_judges_the_pace_that_roigate_keeps(site):
    s = gated(site, days=105)
    found = audit_model(s.app, "demand", s.now)
    # The best interval is the root of 2 * 900 / 10, which is 13.4 days: shorter than 21, and longer than 7.
    assert (found.current_interval_from, found.current_interval_days) == ("roigate", pytest.approx(21, 0.01))
    assert found.best_interval_days == pytest.approx(13.4, rel=0.1)
    assert found.verdict != "slow-down" and found.savings == saved(s)


def test_a_retrain_in_the_first_hour_is_no_pace_and_its_saving_has_no_range(site):
    s = site(model_table(policy="never", more=WEEKLY, train="extra_usd = 47"), now=START + 2 * DAY)
    s.deploy("v1", 2)
    s.report({"v1": 100.0}, "v1", START + HOUR)
    request_retrain(s.app, "demand", s.now)
    s.tick()
    s.workers.finish("succeeded")
    s.tick(HOUR)
    found = audit_model(s.app, "demand", s.now)
    assert (found.current_interval_from, found.current_interval_days) == ("schedule", 7)
    assert sentence(found.savings).startswith("Lost $50.00 against the schedule since")
    assert "90%" not in sentence(found.savings) + cell(found.savings).note


def test_recorded_costs_count_once_and_the_saving_may_be_negative(site):
    found = saved(gated(site, cost_usd=40.0))
    assert (found.retrains, found.spent_usd, found.cash_usd) == (3, 120, 240)
    assert found.high_usd < 0


def test_windows_without_labels_are_not_taken_to_have_lost_nothing(site):
    found = saved(gated(site, labelled=lambda day: day < 25 or 40 < day < 50))
    assert found.loss_usd == pytest.approx(3 * LOSS_USD_PER_CYCLE, rel=0.02)
    assert "29 windows without labels" in found.notes[0]


def test_the_comparison_ends_where_the_records_do(site):
    s = gated(site, days=21)
    s.now += 300 * DAY
    found = saved(s)
    assert (found.until.date(), found.scheduled_retrains) == ((START + 21 * DAY).date(), 3)
    assert found.loss_usd == pytest.approx(LOSS_USD_PER_CYCLE, rel=0.01)


def test_a_dry_run_is_not_in_charge_and_its_runs_save_nothing(site):
    s = gated(site, days=21, dry_run=True)
    assert (saved(s).since, saved(s).total_usd) == (None, None)
    found = saved(s, START)
    assert (found.retrains, found.scheduled_retrains) == (3, 3)
    assert (found.cash_usd, found.low_usd, found.high_usd) == (0, 0, 0)


def test_what_cannot_be_known_is_left_out_with_its_reason(site):
    s = gated(site, days=21)
    s.configure(GATED.replace("loss_value = 2.5", ""))
    assert (saved(s).cash_usd, saved(s).total_usd) == (1_800, None)
    assert "loss_value" in saved(s).missing
    # With no schedule, the pipeline's own calls are the schedule.
    s.configure(GATED.replace(WEEKLY, ""))
    assert (saved(s).scheduled_retrains, saved(s).cash_usd) == (3, 1_800)


def test_a_daemon_counts_from_its_first_live_decision_with_failures_and_scoring(site):
    score = '[models.demand.score]\ncommand = ["true"]\n'
    text = model_table(policy="periodic:every=14", more=WEEKLY, train="extra_usd = 47") + score
    s = site(text, dry_run=True, now=START - 7 * DAY)
    s.deploy("v1", 30)
    s.tick()
    s.configure(text)
    s.now = START
    for status in ("failed", "succeeded"):
        s.tick(12 * HOUR)
        s.workers.finish(status)
        s.tick(HOUR)
    job = s.jobs()[-1]
    with s.app.ledger.write() as tx:
        tx.jobs.add(
            replace(
                job, id="scored", kind="score", version="", scored={7: ("v1",)}, outcome=_costing(job, 8.0)
            )
        )
    s.tick(21 * DAY)
    found = saved(s)
    assert (found.since, found.retrains, found.scheduled_retrains) == (START + 12 * HOUR, 1, 3)
    assert (found.scheduled_usd, found.scoring_usd, found.cash_usd) == (150, 8, 150 - 2 * 50 - 8)
    assert found.total_usd is None and "labels" in found.missing


def _costing(job, usd):
    return replace(job.outcome, cost=Cost(compute_usd=usd))


def test_the_commands_lead_with_the_same_saving(site, roigate):
    today = utc_now().replace(hour=0, minute=0, second=0, microsecond=0)
    gated(site, days=42, now=today - (42 + today.weekday()) * DAY)
    (found,) = json.loads(roigate("savings", "--json").stdout)["models"]
    assert found["retrains"] == 2 and found["low_usd"] < found["total_usd"] < found["high_usd"]
    lines = {roigate(command).stdout.splitlines()[0] for command in ("savings", "status", "audit")}
    assert len(lines) == 1 and f"about ${abs(found['total_usd']):,.0f} against the schedule" in lines.pop()
    assert "not a time" in roigate("savings", "--since", "last week", status=2).stderr


def test_the_command_counts_rows_that_are_not_yet_summed(site, roigate):
    today = utc_now().replace(hour=0, minute=0, second=0, microsecond=0)
    start = today - (42 + today.weekday()) * DAY
    s = gated(site, days=42, now=start, labelled=lambda day: False)
    predictions = [
        Prediction(f"{day}-{row}", start + day * DAY + 12 * HOUR, f"v{day - day % 21}", 100.0 + day % 21)
        for day in range(-21, 42)
        for row in range(5)
    ]
    s.app.ingestor.put("demand", "predictions", predictions, s.now, defer=True)
    s.app.ingestor.put("demand", "labels", [Label(each.id, 0.0) for each in predictions], s.now, defer=True)
    (found,) = json.loads(roigate("savings", "--json").stdout)["models"]
    assert found["loss_usd"] < 0


def test_status_of_a_large_fleet_shows_the_stored_total(site, monkeypatch):
    s = gated(site, days=21, text=GATED + "[models.other]\n")
    monkeypatch.setattr(savings, "MAX_QUICK_MODELS", 1)
    savings.store_savings(s.app, s.now)
    fleet = with_savings(s.app, fleet_status(s.app, s.now + HOUR))
    assert (fleet.savings.cash_usd, fleet.savings_time, fleet.models[0].savings) == (1_800, s.now, None)


def test_a_run_that_has_made_its_version_is_no_longer_advised(site):
    s = gated(site, days=2)
    assert s.status().state == "watching"
    assert sentence(saved(s)).startswith(
        "Saved $0.00 against the schedule since 2026-03-02. With 1 retrain as"
    )
