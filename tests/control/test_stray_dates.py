"""A few rows with a stray early date do not age a version. Quiet logs, and logs with a gap, do."""

from datetime import UTC, datetime
from itertools import permutations

import pytest
from sqlalchemy import text

from roigate.domain.records import Label, LossRecord, Prediction
from roigate.ledger.evidence.early_rows import EarlyRows
from roigate.operations.audit import audit_model
from roigate.operations.check import check_health
from roigate.operations.rename import rename
from roigate.operations.savings import fleet_savings
from tests.site import DAY, START, model_table

EPOCH = (START - datetime(1970, 1, 1, tzinfo=UTC)).days
AGEING = {"policy": "never", "more": 'max_age = "30d"\nschedule = "0 3 * * 1"'}


def logs(version, days_ago, rows=400):
    return [LossRecord(START - ago * DAY, version, rows, 2.0 * rows) for ago in days_ago]


def put(s, records, model="demand", kind="losses", **options):
    s.app.ingestor.put(model, kind, records, s.now, **options)


def ages(s, model="demand"):
    with s.app.ledger.read() as tx:
        found = tx.versions.all(model)
    assert all(each.trained_at == each.first_served_at for each in found)
    return {each.name: (START - each.trained_at).days for each in found}


@pytest.mark.parametrize(
    ("early", "rows", "days_old"),
    [
        pytest.param(logs("v1", [EPOCH], 1), 400, 12, id="a zero timestamp"),
        pytest.param(logs("v1", [EPOCH], 5_000), 3, 12, id="a batch of them"),
        pytest.param(logs("v1", [370], 1), 2, 12, id="a wrong year in a quiet model"),
        pytest.param(logs("v1", [EPOCH, 370, 90], 6), 400, 12, id="and a smoke test"),
        pytest.param(logs("v1", [200]), 400, 200, id="a gap in the logs"),
        pytest.param(logs("v1", [200], 3), 4, 200, id="a gap in quiet logs"),
        pytest.param(logs("v1", [200], 60), 400, 200, id="a gap after part of a day"),
        pytest.param(logs("v1", range(200, 20, -20), 1), 400, 200, id="a quiet model that grew"),
        pytest.param(logs("v1", [EPOCH], 1) + logs("v1", [200]), 400, 200, id="a stray date and a gap"),
    ],
)
def test_only_a_version_that_is_really_old_is_retrained(site, early, rows, days_old):
    s = site(model_table(**AGEING))
    put(s, early + logs("v1", range(1, 13), rows))
    s.tick()
    assert (ages(s), len(s.workers.launched)) == ({"v1": days_old}, int(days_old > 30))


@pytest.mark.parametrize(("between", "days_old"), [([50], 12), ([88, 89], 90)])
def test_the_order_of_records_does_not_matter(site, between, days_old):
    rows = 2 if days_old == 12 else 400
    batches = [logs("v2", [90], 1), logs("v2", between, rows), logs("v2", range(1, 13)), logs("v1", [120])]
    orders = list(permutations(batches))
    s = site("".join(model_table(f"m{number}") for number in range(len(orders))))
    for model, order in zip(s.app.config.models, orders, strict=True):
        for batch in order:
            put(s, batch, model)
        assert ages(s, model) == {"v1": 120, "v2": days_old}


@pytest.mark.parametrize(("before", "days_old"), [([], 120), (range(121, 125), 3)])
def test_logs_that_begin_with_a_versions_last_rows_keep_its_age_after_a_rollback(site, before, days_old):
    batches = [logs("v1", [120], 25), logs("v2", range(4, 121)), logs("v1", [1, 2, 3]), logs("v2", before)]
    orders = list(permutations(filter(None, batches)))
    s = site("".join(model_table(f"m{number}") for number in range(len(orders))))
    for model, order in zip(s.app.config.models, orders, strict=True):
        for batch in order:
            put(s, batch, model)
        assert ages(s, model)["v1"] == days_old


def test_a_raw_row_ages_nothing_before_it_is_summed_nor_after_it_is_corrected(site, state):
    s = site(model_table(**AGEING), state=state)
    rows = [Prediction(f"{ago}-{n}", START - ago * DAY, "v1", 7.0) for ago in range(1, 13) for n in range(9)]
    put(s, rows, kind="predictions")
    put(s, [Label(each.id, 9.0) for each in rows], kind="labels")
    for ago in (367, 2):
        put(s, [Prediction("odd", START - ago * DAY, "v1", 7.0)], kind="predictions", defer=True)
        assert ages(s) == {"v1": 12}
        s.app.ingestor.recompute("demand", s.now)
        assert ages(s) == {"v1": 12}


@pytest.mark.parametrize("days_ago", [EPOCH, 45])
def test_reports_name_the_date_and_keep_their_figures(site, days_ago):
    s = site(model_table(**AGEING))
    put(s, logs("v1", range(41, 61)) + logs("v2", range(21, 41)) + logs("v3", range(1, 21)))

    def figures():
        saved = fleet_savings(s.app, ["demand"], s.now, START - 50 * DAY).models[0]
        episodes = audit_model(s.app, "demand", s.now).returns.episodes
        return saved.retrains, saved.total_usd, [each.version for each in episodes]

    before = figures()
    put(s, logs("v3", [days_ago], 1))
    assert figures() == (2, pytest.approx(before[1], abs=0.01), ["v2", "v3"])
    for said in (
        audit_model(s.app, "demand", s.now).notes,
        [each.message for each in check_health(s.app, s.now)],
        [each.cause for each in s.status().troubles],
    ):
        assert any(f"v3 on {START - days_ago * DAY:%Y-%m-%d}" in each for each in said)


def test_a_versions_record_says_that_the_early_rows_are_real(site):
    s = site(model_table(**AGEING))
    put(s, logs("v1", [90], 2) + logs("v1", range(1, 13)))
    s.deploy("v1", days_ago=90)
    assert ages(s) == {"v1": 90}
    assert "stray-dates" not in [each.kind for each in s.status().troubles]


@pytest.mark.parametrize(
    ("real", "late"),
    [
        pytest.param(logs("v1", [40], 50_000), logs("v1", [-26_000], 1), id="one row of a wrong century"),
        pytest.param(logs("v1", [40, 39], 5), logs("v1", range(-330, -320)), id="a batch of a wrong year"),
    ],
)
def test_rows_of_the_future_do_not_make_a_version_new(site, real, late):
    s = site(model_table(**AGEING))
    put(s, real + late)
    s.tick()
    assert (ages(s), len(s.workers.launched)) == ({"v1": 40}, 1)


def test_an_upgrade_finds_the_stray_dates_that_were_stored_before(site, state, monkeypatch):
    s = site(model_table(**AGEING), state=state)
    with monkeypatch.context() as older:
        older.setattr(EarlyRows, "review", lambda *_: False)
        put(s, logs("v1", [EPOCH], 1) + logs("v1", range(1, 13)))
    assert ages(s) == {"v1": EPOCH}
    with s.app.ledger.write() as tx:
        for column in ("seen_at", "seen_serving_at", "trained_by"):
            tx.connection.execute(text(f"ALTER TABLE versions DROP COLUMN {column}"))
        tx.connection.execute(text("UPDATE alembic_version SET version_num = '0011'"))
    s.restart()
    assert not s.app.ingestor.catch_up(s.now)
    assert ages(s) == {"v1": 12}


def test_discarded_records_date_no_version_of_a_later_model(site):
    s = site(model_table("old"))
    put(s, logs("v0", [3]), "old")
    s.configure(model_table("new") + model_table("later"))
    put(s, logs("v1", [EPOCH], 1) + logs("v1", range(1, 13)), "new")
    rename(s.app.config, s.app.ledger, "old", "new", s.now, discard_new_records=True)
    put(s, [Prediction("a", START - 2 * DAY, "v1", 7.0)], "later", "predictions", defer=True)
    assert ages(s, "later") == {"v1": 2}
