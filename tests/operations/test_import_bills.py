import csv
import gzip
import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from roigate.domain.errors import InputError
from roigate.domain.jobs import Cost
from roigate.domain.settings.file_format import FileFormat
from roigate.operations.audit import audit_fleet
from roigate.operations.import_bills import import_bills, imported_bills
from tests.site import DAY, Site, model_table

APRIL = datetime(2026, 4, 10, tzinfo=UTC)


def row(usd, resource="", tags=None, day=2, month=3, **more):
    return {
        "BilledCost": usd,
        "EffectiveCost": usd,
        "BillingAccountId": "012345678901",
        "BillingCurrency": "USD",
        "BillingPeriodStart": f"2026-{month:02}-01T00:00:00Z",
        "BillingPeriodEnd": f"2026-{month + 1:02}-01T00:00:00Z",
        "ChargePeriodStart": f"2026-{month:02}-{day:02}T00:00:00Z",
        "ChargePeriodEnd": f"2026-{month:02}-{day + 1:02}T00:00:00Z",
        "ChargeCategory": "Usage",
        "ChargeDescription": "",
        "CommitmentDiscountId": "",
        "ResourceId": resource,
        "Tags": json.dumps(tags) if tags else "",
    } | more


OTHERS = [row(70, "i-web", {"team": "web"}, day=1), row(30, "i-web", day=30)]


def export(site, rows, name="focus.csv"):
    with (site.folder / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, row(0))
        writer.writeheader()
        writer.writerows(rows)
    return site.folder / name


def load(site, rows):
    return import_bills(site.app.ledger, [export(site, rows)], FileFormat(), APRIL)


def with_one_job(folder, **options):
    """The job was estimated at $3 of compute, with $10 on top."""
    site = Site(folder, model_table(train="extra_usd = 10"), **options)
    site.deploy("v1", 9)
    site.tick()
    site.workers.finish()
    site.tick(DAY / 24)
    with site.app.ledger.write() as tx:
        (job,) = tx.jobs.all()
        site.job = tx.jobs.update(replace(job, outcome=replace(job.outcome, resources=("i-0a1", "vol-0b2"))))
        site.controller_id = tx.metadata.get("controller_id")
    return site


@pytest.fixture
def site(tmp_path):
    yield (site := with_one_job(tmp_path))
    site.close()


def test_charges_are_matched_by_tag_and_resource_and_correct_what_follows(tmp_path, state):
    site = with_one_job(tmp_path, state=state)
    tags = {"roigate:job": site.job.id, "roigate:controller": site.controller_id}
    rows = [
        row(3.5, "eni-7", tags),
        row(0.25, "eni-7"),
        row(0.75, "arn:aws:ec2:us-east-1:012345678901:volume/vol-0b2"),
        row(6, "i-lost", {"user:roigate:job": "gone", "user:roigate:controller": site.controller_id}),
        row(8, "i-staging", {"roigate:job": "x", "roigate:controller": "theirs"}),
        row(-4, "eni-7", tags, ChargeCategory="Credit"),
    ]
    found = load(site, rows + OTHERS)
    assert (found.estimated_usd, found.billed_usd, found.unattributed_usd) == (3, 4.5, 6)
    assert (found.periods[0].total_usd, found.periods[0].other_usd) == (114.5, 104)
    assert imported_bills(site.app.ledger).jobs == found.jobs
    assert site.status().month_usd == site.status().versions[-1].cost_usd == 14.5

    audit = audit_fleet(site.app, ["demand"], site.now)
    assert (audit.models[0].spend.measured_usd, audit.models[0].spend.estimated_usd) == (4.5, 10)
    assert [finding.kind for finding in audit.findings] == ["orphaned"]
    site.tick(3 * DAY)
    assert site.jobs()[-1].quote.usd == 4 * 1.5 + 10
    site.close()


def test_a_second_import_replaces_its_period_and_no_other(site):
    load(site, [row(5, "i-0a1"), *OTHERS])
    load(site, [row(0.5, "i-0a1", month=4, ChargePeriodStart="2026-03-02T00:00:00Z")])
    assert site.jobs()[0].billed_usd == 5.5
    load(site, [row(2, "i-0a1"), *OTHERS])
    assert site.jobs()[0].billed_usd == 2.5
    load(site, [*OTHERS, row(9, "i-web", month=4)])
    assert site.jobs()[0].billed_usd is None
    assert site.status().versions[-1].cost_usd == 13


def test_a_bill_that_may_be_partial_can_raise_a_cost_but_not_lower_it(site):
    assert not load(site, [row(1.25, "i-0a1")]).jobs[0].applied
    assert site.status().month_usd == 13
    assert load(site, [row(4.25, "i-0a1")]).jobs[0].applied


def test_usage_under_a_savings_plan_is_not_free(site):
    assert (
        load(site, [row(0, "i-0a1", EffectiveCost=2.1, CommitmentDiscountId="sp-1"), *OTHERS]).billed_usd
        == 2.1
    )


def test_the_parts_of_an_export_add_up_and_a_copy_is_refused(site):
    first, second = (
        export(site, [row(2, "i-0a1")], "1.csv"),
        export(site, [row(0.5, "i-0a1"), *OTHERS], "2.csv"),
    )
    packed = site.folder / "2.csv.gz"
    packed.write_bytes(gzip.compress(second.read_bytes()))
    assert import_bills(site.app.ledger, [first, packed], FileFormat(), APRIL).billed_usd == 2.5
    with pytest.raises(InputError, match="same charges"):
        import_bills(site.app.ledger, [second, packed], FileFormat(), APRIL)


def test_parquet_with_tags_as_a_map(site):
    import duckdb

    path, plain = site.folder / "focus.parquet", export(site, [row(4.5, "i-other"), *OTHERS])
    tags = f"CASE WHEN BilledCost = 4.5 THEN MAP {{'roigate:job': '{site.job.id}'}} END"
    duckdb.connect().execute(f"COPY (SELECT * REPLACE ({tags} AS Tags) FROM '{plain}') TO '{path}'")
    assert import_bills(site.app.ledger, [path], FileFormat(), APRIL).billed_usd == 4.5


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (row(""), "line 3: BilledCost is empty"),
        (row("four"), "line 3: BilledCost 'four'"),
        (row(2, BillingCurrency="EUR"), "line 3: BillingCurrency is EUR"),
        (row(2, Tags="roigate:job=1"), "line 3: Tags .* is not a JSON object"),
        (row(2, BillingPeriodStart=""), "line 3: BillingPeriodStart is empty"),
    ],
)
def test_a_bad_export_changes_nothing(site, bad, message):
    with pytest.raises(InputError, match=message):
        load(site, [row(5, "i-0a1"), bad, *OTHERS])
    assert not imported_bills(site.app.ledger).periods


def test_the_command_prints_estimated_beside_billed(site, roigate):
    export(site, [row(4.5, "i-0a1"), row(6, "i-lost", {"roigate:model": "demand"}), *OTHERS])
    printed = roigate("reconcile", "focus.csv").stdout
    assert "Billed $4.50 for 1 job estimated at $3.00" in printed
    assert "i-lost" in printed


def ended_as(site, cost, **changes):
    with site.app.ledger.write() as tx:
        tx.jobs.update(replace(site.job, outcome=replace(site.job.outcome, cost=cost, **changes)))
        tx.versions.set("demand", site.job.version, cost_usd=cost.total_usd)


@pytest.mark.parametrize(
    ("rows", "total_usd", "unbilled_usd"),
    [
        ([], 11.75, 9.25),
        ([row(9, "arn:aws:ec2:us-east-1:012345678901:natgateway/nat-0c3")], 11.75, 9.25),
        ([row(0.25, "arn:aws:ec2:us-east-1:012345678901:network-interface/eni-0d4")], 11.75, 9),
        ([row(4, "i-0a1", ChargeDescription="$0.09 per GB - data transfer out")], 11.75, 5.25),
        ([row(14, "i-0a1", ChargeDescription="$0.09 per GB - data transfer out")], 16.5, 0),
    ],
)
def test_a_bill_replaces_only_the_parts_that_it_can_cover(site, rows, total_usd, unbilled_usd):
    ended_as(site, Cost(compute_usd=3, network_usd=9), address_usd=0.25, resources=("i-0a1", "eni-0d4"))
    assert load(site, [row(2.5, "i-0a1"), *rows, *OTHERS]).unbilled_usd == unbilled_usd
    assert site.status().month_usd == site.status().versions[-1].cost_usd == total_usd
    site.tick(3 * DAY)
    assert site.jobs()[-1].quote.usd == pytest.approx(4 * (total_usd - 9) / 3 + 10)


def test_an_address_alone_does_not_replace_the_machine(site):
    assert not load(site, [row(0.01, "eni-7", {"roigate:job": site.job.id}), *OTHERS]).jobs[0].applied


@pytest.mark.parametrize(("compute_usd", "extra_usd", "total_usd"), [(3, 10, 17), (0, 10, 10), (0, 5, 7)])
def test_a_pipeline_is_matched_by_its_steps_jobs(site, compute_usd, extra_usd, total_usd):
    arn = "arn:aws:sagemaker:us-east-1:012345678901:"
    execution = f"{arn}pipeline/demand/execution/8pk6dxn4cfvl"
    ended_as(site, Cost(compute_usd=compute_usd, extra_usd=extra_usd), resources=(execution,))
    rows = [
        row(4.5, f"{arn}training-job/pipelines-8pk6dxn4cfvl-Train-bPVYsMzUlc"),
        row(2.5, f"{arn}processing-job/own-prefix-8PK6DXN4CFVL-cIpzShs3Qp"),
        row(40, f"{arn}training-job/pipelines-kytlemm1lvpq-Train-XEdt5h2gQC"),
    ]
    assert load(site, rows + OTHERS).billed_usd == 7
    assert site.status().month_usd == total_usd


def test_an_upgrade_gives_back_the_traffic_that_a_bill_took_off(tmp_path_factory):
    from tests.ledger.release_ledger import CONFIG, END, RELEASED

    stored = tmp_path_factory.mktemp("released") / "roigate.db"
    stored.write_bytes(gzip.decompress((RELEASED / "0007.sqlite.gz").read_bytes()))
    with closing(sqlite3.connect(stored)) as database, database:
        database.execute(
            "UPDATE jobs SET body = json_set(body, '$.outcome.cost.network_usd', 9.0) WHERE cost_usd = 15.5"
        )
    with closing(Site(stored.parent, CONFIG, now=END)) as upgraded:
        status = upgraded.status()
        assert [version.cost_usd for version in status.versions] == [None, 24.5, 13]
        assert status.month_usd == sum(job.cost_usd for job in status.jobs) == 24.5 + 13 + 17
