"""A few rows with a stray early date do not age a version. Quiet logs, and logs with a gap, do."""

from datetime import UTC, datetime
from itertools import permutations
from random import Random

import pytest

from roigate.domain.records import LossRecord
from roigate.operations.audit import audit_model
from roigate.operations.check import check_health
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


@pytest.mark.parametrize("wrong_year", [[], [367]])
@pytest.mark.parametrize("days_apart", [1, 7])
def test_a_version_that_is_brought_back_keeps_its_age(site, wrong_year, days_apart):
    s = site(model_table(**AGEING))
    put(s, logs("v1", [120], 25) + logs("v2", range(120, 1, -days_apart)) + logs("v1", [1]))
    put(s, logs("v1", wrong_year, 1))
    assert ages(s)["v1"] == 120


@pytest.mark.parametrize("hour", [7, 9, 12])
def test_logs_do_not_begin_anew_after_each_quiet_night(site, hour):
    s = site(model_table(more='window = "1h"'))
    open_hours = [(ago, START - ago * DAY + h * DAY / 24) for ago in range(1, 51) for h in range(9, 18)]
    put(s, [LossRecord(time, "v2" if ago <= 5 else "v1", 400, 800.0) for ago, time in open_hours])
    put(s, [LossRecord(START - 35 * DAY + hour * DAY / 24, "v2", 3, 6.0)])
    assert ages(s)["v2"] == 4


@pytest.mark.parametrize(("days_ago", "rows"), [(367, 3), (366, 1), (365, 1)])
def test_a_wrong_year_at_the_start_of_a_years_logs_hides_no_broken_version(site, days_ago, rows):
    s = site(model_table(policy="never", more='promote.command = ["true"]'))
    put(s, logs("v1", range(4, 366)) + [LossRecord(START - a * DAY, "v2", 400, 8_000.0) for a in (1, 2, 3)])
    put(s, logs("v2", [days_ago], rows))
    s.tick()
    assert ages(s)["v2"] == 3
    assert ("demand", "version-rejected") in s.alerts()


@pytest.mark.parametrize(("version", "days_ago"), [("v2", 8), ("v1", 2)])
def test_a_row_on_a_quiet_weekend_hides_no_broken_version(site, version, days_ago):
    s = site(model_table(policy="never", more='promote.command = ["true"]'), now=START + 2 * DAY)
    weekdays = [ago for ago in range(-1, 40) if (START - ago * DAY).weekday() < 5]
    assert days_ago not in weekdays
    put(s, logs("v1", [ago for ago in weekdays if ago > 5]) + logs(version, [days_ago], 1))
    put(s, [LossRecord(START - ago * DAY, "v2", 400, 8_000.0) for ago in weekdays if ago <= 5])
    s.tick()
    assert ("demand", "version-rejected") in s.alerts()


def test_the_windows_of_a_quiet_version_count_beside_those_of_a_busy_one(site):
    s = site(model_table())
    put(s, logs("v1", range(41, 61), 5) + logs("v2", range(1, 41), 4_000))
    assert audit_model(s.app, "demand", s.now).labels.windows == 60


@pytest.mark.parametrize("seed", range(12))
def test_any_records_give_the_same_dates_in_any_order(site, seed):
    random, batches = Random(seed), []
    for number in range(7):
        version, rows = random.choice(["v1", "v2", "v3"]), random.choice([1, 3, 25, 400])
        ago = random.choice([*random.sample(range(1, 46), 6), 45, 370, -60, EPOCH])
        first, shadow = START - ago * DAY + number * DAY / 24, random.random() < 0.3
        days = range(random.choice([1, 1, 2, 6, 10]))
        batches.append([LossRecord(first + day * DAY, version, rows, 2.0 * rows, shadow) for day in days])
    s, dates = site("".join(model_table(f"m{number}") for number in range(4))), set()
    for model in s.app.config.models:
        for batch in random.sample(batches, len(batches)):
            put(s, batch, model)
        with s.app.ledger.read() as tx:
            dates.add(tuple((v.name, v.trained_at, v.first_served_at) for v in tx.versions.all(model)))
    assert len(dates) == 1


@pytest.mark.parametrize("shadow_first", [False, True])
def test_a_shadow_in_the_first_window_has_one_age_in_either_order(site, shadow_first):
    shadow = [
        LossRecord(r.time, "v2", r.rows, r.loss, True) for r in logs("", [60], 3) + logs("", range(1, 13))
    ]
    s = site(model_table())
    for batch in [logs("v1", range(1, 61)), shadow][:: -1 if shadow_first else 1]:
        put(s, batch)
    assert [(START - each.trained_at).days for each in s.status().versions] == [60, 60]
