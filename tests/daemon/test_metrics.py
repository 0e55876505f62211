import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from roigate.daemon.metrics import publish_to_cloudwatch
from roigate.domain.errors import LedgerError
from roigate.operations import fleet_cache
from roigate.operations.aws import put_metrics
from roigate.operations.requests import request_retrain
from tests.browser import MARKUP
from tests.daemon.dashboard.fleets import getter, loop_of, table, two_retrains
from tests.site import DAY

pytest_plugins = ["tests.moto_server"]

ROOT = Path(__file__).parents[2]


def samples(loop):
    text = getter(loop)("/metrics").text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def scrape(loop):
    return {(each.name.removeprefix("roigate_"), *each.labels.values()): each.value for each in samples(loop)}


@pytest.fixture
def busy(site):
    """A loop for which every metric has a value."""
    demand = table("demand", more='monthly_usd = 40\nmax_age = "30d"\nschedule = "@monthly"')
    installed = site("[budget]\nmonthly_usd = 50\n" + demand + table(MARKUP + "\\"))
    two_retrains(installed)
    installed.deploy("old", 9, model=MARKUP + "\\")
    loop = loop_of(installed)
    loop.wake()
    yield installed, loop
    loop.close()


def test_metrics_hold_the_ledgers_figures_and_leave_out_the_unknown(busy):
    site, loop = busy
    found, odd = scrape(loop), MARKUP + "\\"
    expected = {
        ("leader",): 1,
        ("tick_healthy",): 1,
        ("tick_last_success_timestamp_seconds",): site.now.timestamp(),
        ("budget_usd",): 50,
        ("month_spent_usd",): 25,  # The record of version c, which counts against the caps.
        ("month_reserved_usd",): 7,
        ("max_workers",): 4,
        ("models", "training"): 1,
        ("incident", "stale-evidence", odd): 1,
        ("model_state", odd, "training"): 1,
        ("model_age_seconds", odd): 9 * 86_400,
        ("model_budget_usd", "demand"): 40,
        ("model_max_age_seconds", "demand"): 30 * 86_400,
        ("model_next_retrain_timestamp_seconds", "demand"): (site.now + 2 * DAY).timestamp(),
        ("model_retrains", "demand"): 2,
        ("model_net_return_usd", "demand"): 45,
        ("model_saved_usd", "demand"): 0,
        ("model_pooled_roi", "demand"): 2,
        ("model_latest_roi", "demand"): 0.6,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert not {("model_net_return_usd", odd), ("model_budget_usd", odd)} & found.keys()


def test_every_change_shows_at_the_next_scrape_and_only_its_model_is_read_again(busy, monkeypatch):
    (site, loop), read, model_status = busy, [], fleet_cache.model_status
    monkeypatch.setattr(fleet_cache, "model_status", lambda *a: read.append(a[2]) or model_status(*a))
    scrape(loop)
    read.clear()
    site.report({"b": 116.0, "c": 90.0}, "c", site.now - DAY)
    assert scrape(loop)["model_net_return_usd", "demand"] == 95
    request_retrain(site.app, "demand", site.now)
    assert ("model_state", "demand", "requested") in scrape(loop)
    scrape(loop)
    assert read == ["demand", "demand"]

    site.tick()
    assert scrape(loop)["month_reserved_usd",] == 14
    site.workers.finish()
    site.tick(timedelta(hours=2))
    found = scrape(loop)
    assert (found["month_spent_usd",], found["model_age_seconds", "demand"]) == (25 + 6, 7_200)


def test_histories_are_read_in_turn_when_time_is_short(site):
    installed = site("".join(table(f"m{number}") for number in range(3)))
    counts = [len(fleet_cache.overview(installed.app, installed.now, 1e-4).earnings) for _ in range(4)]
    assert counts == [1, 2, 3, 3]


def test_a_ledger_that_is_down_shows_in_metrics_and_on_pages(busy, monkeypatch):
    site, loop = busy

    def down():
        raise LedgerError("the ledger cannot be used: disk I/O error")

    monkeypatch.setattr(site.app.ledger, "read", down)
    loop.wake()
    found, page = scrape(loop), getter(loop)("/")
    assert (found["ledger_up",], found["tick_failing",]) == (0, 1)
    assert ("month_spent_usd",) not in found
    assert page.status_code == 503
    assert "The last tick failed" in page.text and "disk I/O error" in page.text


def test_the_rules_and_the_grafana_dashboard_ask_only_for_what_is_served(busy):
    served = {}
    for sample in samples(busy[1]):
        served.setdefault(sample.name, {"job", "instance"}).update(sample.labels)
    groups = yaml.safe_load((ROOT / "infra/monitoring/alerts.yaml").read_text())["groups"]
    grafana = json.loads((ROOT / "infra/monitoring/grafana.json").read_text())
    rules = [rule for group in groups for rule in group["rules"]]
    queries = [(rule["expr"], str(rule["annotations"])) for rule in rules]
    queries += [(t["expr"], t["legendFormat"]) for panel in grafana["panels"] for t in panel["targets"]]
    queries += [(each["query"], "") for each in grafana["templating"]["list"] if each["type"] == "query"]
    assert len(queries) > 25

    for query, wording in queries:
        names = re.findall(r"roigate_\w+", query)
        assert names and set(names) <= served.keys(), query
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        shown = re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", wording)
        used = {*grouped, *shown, *re.findall(r'(\w+)[=!]~?"', query)}
        assert all(used <= served[name] for name in names), query
        assert not grouped or set(shown) <= set(grouped), query


def test_the_rules_name_real_kinds_of_incident_and_the_last_catches_the_rest():
    text = (ROOT / "infra/monitoring/alerts.yaml").read_text()
    named = {kind for kinds in re.findall(r'kind=~?"(.*?)"', text) for kind in kinds.split("|")}
    assert named == set(re.search(r'kind!~"(.*?)"', text)[1].split("|"))
    openers = ("control/incidents.py", "control/jobs/reconcile.py", "daemon/tasks/runner.py")
    source = "".join((ROOT / "controller/roigate" / path).read_text() for path in openers)
    for kind in named:
        assert re.sub("^(train|score|promote)-", "{job.kind}-", kind) + '"' in source


def test_the_manual_lists_every_metric(busy):
    listed = set(re.findall(r"`(roigate_\w+)", (ROOT / "docs/monitoring.md").read_text()))
    assert listed == {sample.name for sample in samples(busy[1]) if sample.name.startswith("roigate_")}


def published(aws):
    metrics = aws.client("cloudwatch").list_metrics(Namespace="roigate")["Metrics"]
    return {(each["MetricName"], *(d["Value"] for d in each.get("Dimensions", []))) for each in metrics}


def test_cloudwatch_gets_the_fleets_metrics_once_a_minute_and_models_only_on_request(site, aws):
    text = '[budget]\nmonthly_usd = 50\n[metrics]\ncloudwatch_namespace = "roigate"\n{}' + table("été")
    installed = site(text.format(""))
    for seconds in (0, 20, 40, 60):
        publish_to_cloudwatch(installed.app, installed.now + timedelta(seconds=seconds))
    assert len(aws.calls) == 2
    assert {("heartbeat",), ("open_incidents",)} < published(aws)
    assert {len(key) for key in published(aws)} == {1}
    real_now = datetime.now(UTC)
    (point, *_) = aws.client("cloudwatch").get_metric_statistics(
        Namespace="roigate",
        MetricName="budget_usd",
        StartTime=real_now - timedelta(minutes=10),
        EndTime=real_now + timedelta(minutes=10),
        Period=600,
        Statistics=["Maximum"],
    )["Datapoints"]
    assert point["Maximum"] == 50

    installed.configure(text.format("cloudwatch_per_model = true"))
    publish_to_cloudwatch(installed.app, installed.now + DAY)
    assert ("model_month_usd", r"\xe9t\xe9") in published(aws)


def test_cloudwatch_gets_a_thousand_finite_values_a_call(aws):
    values = [("finite", {}, 2.5)] * 2_000 + [("infinite", {}, float("inf")), ("nan", {}, float("nan"))]
    put_metrics("roigate", "us-east-1", values)
    assert (len(aws.calls), published(aws)) == (2, {("finite",)})
