import csv
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import pytest

from roigate.daemon.tasks.runner import AFTER, run_task
from roigate.domain.records import VersionRecord
from roigate.operations.audit import audit_model, replay
from roigate.operations.savings import fleet_savings
from roigate.wiring.app import utc_now
from tests.audit.histories import World
from tests.audit.logs import load
from tests.daemon.dashboard.fleets import table, two_retrains
from tests.site import DAY, Site, model_table

pytest_plugins = ["tests.moto_server"]

NAME = "=1+1 <img src=x onerror=alert(1)>"
FLEET = f"""
[defaults]
loss_value = 1
schedule = "0 0 * * 1"
[models."{NAME}"]
[models.fresh]
"""


@pytest.fixture
def make(tmp_path):
    sites = []

    def start(text, **options):
        sites.append(Site(tmp_path, text, **options))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


@pytest.fixture
def fleet(make):
    site = make(FLEET, now=utc_now())
    load(site.app, NAME, World(days=140).history(), site.now)
    return site


def dump(site):
    with closing(sqlite3.connect(site.folder / "roigate.db")) as database:
        return list(database.iterdump())


def test_every_format_gives_the_same_figures_and_the_ledger_is_untouched(fleet, roigate, tmp_path):
    fleet.path.write_text(fleet.path.read_text() + "[models.added]\n")
    before = dump(fleet)
    printed = roigate("audit", "--json", "--verify", "--csv", "a.csv", "--html", "out/a.html").stdout
    assert dump(fleet) == before
    first, *rest = json.loads(printed)["models"]
    assert (first["model"], first["verdict"]) == (NAME, "slow-down")
    assert first["best_interval_days"] == pytest.approx(21, rel=0.25)
    assert [(each["verdict"], each["best_interval_days"]) for each in rest] == [("cannot-tell", None)] * 2

    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows[0]["model"] == f"'{NAME}"
    assert float(rows[0]["saving_usd_per_month"]) == pytest.approx(first["saving"]["net_usd"])
    assert float(rows[0]["loss_avoided_usd_per_month"]) < 0
    assert rows[1]["saving_usd_per_month"] == ""
    page = (tmp_path / "out/a.html").read_text()
    assert "<img src=x" not in page and "&lt;img src=x" in page
    assert first["summary"] in page


def test_fail_on_sets_the_exit_status(fleet, roigate):
    assert "slow-down" in roigate("audit", NAME, "--fail-on", "speed-up,cannot-tell").stdout
    assert (
        "cannot-tell"
        in roigate("audit", "--fail-on", "speed-up", "--fail-on", "cannot-tell", status=1).stderr
    )
    assert "choose from" in roigate("audit", "--fail-on", "slowdown", status=2).stderr


def test_a_missing_ledger_is_not_created(roigate, tmp_path):
    (tmp_path / "roigate.toml").write_text(FLEET)
    assert "no ledger" in roigate("audit", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["roigate.toml"]


def test_evidence_summed_by_another_window_is_not_misread(fleet):
    fleet.configure(FLEET.replace("loss_value = 1", 'loss_value = 1\nwindow = "2d"'))
    assert "window has changed" in audit_model(fleet.app, NAME, fleet.now).summary
    fleet.app.ingestor.recompute(NAME, fleet.now)
    assert audit_model(fleet.app, NAME, fleet.now).verdict == "slow-down"


def test_a_machine_with_no_price_yet_is_said_to_be_left_out(make, aws):
    site = make(
        '[models.demand.train]\nlauncher = "ec2"\ncommand = ["true"]\nmemory_gib = 8\nextra_usd = 25',
        dry_run=True,
    )
    found = audit_model(site.app, "demand", site.now)
    assert (found.retrain_usd, found.retrain_basis) == (25, "estimated")
    assert "leaves out its machine" in " ".join(found.notes)


def test_spend_and_job_findings(make, state):
    site = make(
        model_table(more="monthly_usd = 50", train="extra_usd = 10\nlabels = 4\nlabel_usd = 0.5"), state=state
    )
    site.deploy("v1", 9)
    for status in ("failed", "succeeded", "succeeded"):
        site.tick(3 * DAY)
        site.workers.finish(status)
        site.tick(timedelta(minutes=1))
    site.tick(3 * DAY)
    found = audit_model(site.app, "demand", site.now)
    parts = {name: usd for name, usd in found.spend.by_component.items() if usd}
    assert (parts, found.spend.by_market) == ({"compute": 9, "labels": 6, "extra": 30}, {"local": 45})
    assert [episode.cost_usd for episode in found.returns.episodes] == [30, 15]
    assert {finding.kind for finding in found.findings} == {"cannot-tell", "labels", "blocked", "failed"}


def test_a_change_of_extra_usd_changes_the_price_at_once(make):
    site = make(model_table(train="extra_usd = 10"))
    site.workers.at_once = "succeeded"
    site.deploy("v1", 9)
    site.tick()
    site.tick(DAY)
    assert audit_model(site.app, "demand", site.now).retrain_usd == 14
    site.configure(model_table(train="extra_usd = 400"))
    site.app.controller = site.controller
    found = audit_model(site.app, "demand", site.now)
    assert (found.retrain_usd, found.spend.total_usd) == (404, 13)


def test_advice_rests_on_the_price_now_and_says_so_when_versions_cost_otherwise(make):
    site = make(model_table(train="extra_usd = 10\nusd_per_ram_hour = 0"))
    for name, days_ago in (("v1", 23), ("v2", 16), ("v3", 9)):
        site.deploy(name, days_ago, cost_usd=20.0)
    found = audit_model(site.app, "demand", site.now)
    assert (found.retrain_usd, found.spend.total_usd) == (10, 40)
    assert "costs now, $10.00" in found.notes[-1] and "lately $20.00" in found.notes[-1]
    site.workers.at_once = "succeeded"
    site.tick()
    site.tick(DAY)
    assert audit_model(site.app, "demand", site.now).retrain_usd == site.decisions()[-1].quote.usd == 10
    site.configure(model_table(train="extra_usd = 12\nusd_per_ram_hour = 0"))
    assert audit_model(site.app, "demand", site.now).retrain_usd == 12


def test_status_and_the_audit_agree_on_a_version_that_has_no_cost_of_its_own(make):
    site = make(table("demand", policy="never"))
    two_retrains(site)
    site.deploy("d")
    site.report({"c": 98.0, "d": 90.0}, "d", site.now)
    site.now += DAY
    returns = audit_model(site.app, "demand", site.now).returns
    assert (returns.net_usd, returns.estimated) == (45 + 20 - 22.5, True)
    assert site.status().returns == returns


def test_a_job_that_nobody_follows_is_orphaned(make):
    site = make(model_table())
    site.deploy("v1", 9)
    site.tick()
    kinds = [
        {each.kind for each in audit_model(site.app, "demand", site.now + n * DAY).findings} for n in (1, 3)
    ]
    assert kinds[1] - kinds[0] == {"orphaned"}


def test_verify_finds_a_policy_that_now_decides_otherwise(make, roigate, tmp_path):
    source = """
from roigate_policies import Policy, Proposal

class Aged(Policy):
    name = "aged"

    def propose(self, snapshot, state):
        return Proposal(retrain=snapshot.age >= 3, reason="By age.")
"""
    (tmp_path / "aged.py").write_text(source)
    site = make(model_table(policy="./aged.py"), dry_run=True)
    site.deploy("v1")
    for _ in range(5):
        site.tick(DAY)
    found = replay(site.app, ["demand"])
    assert (found.replayed, found.differing) == (5, 0)
    (tmp_path / "aged.py").write_text(source.replace(">= 3", ">= 5"))
    printed = roigate("audit", "--verify", status=1).stdout
    assert "2 differ" in printed and "retrain was True and is now False" in printed


def test_scheduled_audits_run_once_a_period_and_catch_up(make, tmp_path):
    site = make('[audit]\nschedule = "0 6 * * 1"\n' + model_table())

    def pages_after(later):
        site.now += later
        run_task("audit", AFTER["audit"], site.app, site.now)
        pages = sorted(tmp_path.glob("audits/*.html"))
        for page in pages:
            page.unlink()
        return [page.stem for page in pages]

    assert pages_after(DAY) == ["audit-20260302T0600Z"]
    site.restart()
    assert pages_after(DAY) == []
    assert pages_after(21 * DAY) == ["audit-20260323T0600Z"]


def test_a_failed_upload_is_an_incident_and_is_tried_again(make, aws):
    site = make('[audit]\nschedule = "@daily"\noutput = "s3://reports/audits/"\n' + model_table())
    run_task("audit", AFTER["audit"], site.app, site.now)
    assert "cannot write s3://reports/audits/" in site.alerts()["", "audit"]
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="reports")
    run_task("audit", AFTER["audit"], site.app, site.now)
    assert not site.alerts()
    stored = s3.get_object(Bucket="reports", Key="audits/audit-20260302T0000Z.json")
    assert json.load(stored["Body"])["models"][0]["model"] == "demand"
    assert s3.list_objects_v2(Bucket="reports")["KeyCount"] == 3


def test_making_the_first_version_is_spend_but_no_adaptation(site):
    s = site(model_table())
    s.workers.at_once = "succeeded"
    for _ in range(3):
        s.tick(3 * DAY)
    spend = audit_model(s.app, "demand", s.now).spend
    assert (spend.total_usd, spend.adaptation_usd) == (9, 6)


def test_a_failed_retrain_counts_once_whether_or_not_a_version_follows(make):
    site = make(table("demand", policy="periodic:every=1"))
    two_retrains(site)
    net_usd = []
    for status in ("failed", "succeeded"):
        site.tick(DAY)
        site.workers.finish(status)
        site.tick(timedelta(minutes=1))
        returns = site.status().returns
        net_usd.append((returns.unserved_usd, returns.episodes[-1].cost_usd, returns.net_usd))
    # The new version takes over the failed job's cost, and has no evidence yet.
    assert net_usd == [(3, 25, 42), (0, 6, 45)]


def test_each_recipe_has_its_own_return_and_the_schedule_is_priced_by_the_default_one(make):
    site = make(
        '[models.demand]\nloss_value = 2.5\nschedule = "@daily"\ntrain.extra_usd = 20\n'
        "recipes.short.extra_usd = 5\nrecipes.unused.extra_usd = 70\n"
    )
    made = (("a", 4, None, None), ("b", 3, 20.0, None), ("c", 2, 5.0, "short"), ("d", 1, 6.0, "short"))
    records = [
        VersionRecord(name, site.now - ago * DAY, usd, recipe=recipe) for name, ago, usd, recipe in made
    ]
    site.app.ingestor.put("demand", "versions", records, site.now)
    for (old, new), ago, gain in (("ab", 3, 30), ("bc", 2, 6), ("cd", 1, -2)):
        site.report({old: 90.0 + gain, new: 90.0}, new, site.now - ago * DAY)
    found = audit_model(site.app, "demand", site.now)
    assert [(each.recipe, each.retrains, each.spent_usd, each.net_usd) for each in found.returns.recipes] == [
        ("default", 1, 20, 75 - 20),
        ("short", 2, 11, 10 - 11),
        ("unused", 0, 0, None),
    ]
    saved = fleet_savings(site.app, ["demand"], site.now - DAY / 2, since=site.now - 3 * DAY).models[0]
    assert (saved.scheduled_usd, saved.cash_usd) == (60, 60 - 31)


def test_files_are_written_though_nobody_reads_the_output(site, tmp_path):
    site(model_table())
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "roigate", "audit", "--csv", "audit.csv"]
    subprocess.run(command, cwd=tmp_path, stdout=writer)
    os.close(writer)
    assert (tmp_path / "audit.csv").read_text().count("demand") == 1
