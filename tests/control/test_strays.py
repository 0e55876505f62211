"""A few stray rows are no version. A new version, a canary and a quiet model's version are."""

from datetime import timedelta

import pytest

from roigate.domain.records import LossRecord
from roigate.operations.audit import audit_model, read_history
from roigate.operations.check import check_health
from tests.site import DAY, model_table

HOUR = timedelta(hours=1)


def aged(site, extra, rows=1_000, **options):
    """v1 has served for 60 days, with max_age at 30. `extra` holds (days ago, version, rows, shadow)."""
    s = site(model_table(policy="never", more='max_age = "30d"'), **options)
    records = [LossRecord(s.now - ago * DAY, "v1", rows, 2.0 * rows) for ago in range(2, 61)]
    records += [
        LossRecord(s.now - ago * DAY + HOUR, name, n, 7.0 * n, *more) for ago, name, n, *more in extra
    ]
    s.app.ingestor.put("demand", "losses", records, s.now)
    s.now += 2 * HOUR
    return s


STRAYS = {
    "one row": [(3, "smoke-test", 1)],
    "the only row of the last due window": [(1, "smoke-test", 1)],
    "the only rows of today": [(0, "smoke-test", 20)],
    "a shadow row": [(3, "smoke-test", 1, True)],
    "a daily health check": [(ago, "smoke-test", 2) for ago in range(25)],
}


@pytest.mark.parametrize("extra", STRAYS.values(), ids=STRAYS)
def test_stray_rows_neither_serve_nor_cancel_max_age(site, extra):
    s = aged(site, extra)
    status = s.status()
    assert (status.serving, status.stray_versions) == ("v1", ["smoke-test"])
    s.tick()
    assert [job.environment["ROIGATE_PREVIOUS_VERSION"] for job in s.workers.launched] == ["v1"]


def test_stray_rows_are_no_retrain_in_the_audit_and_check_names_them(site, state):
    s = aged(site, [(9, "smoke-test", 3), (1, "debug", 1)], state=state)
    with s.app.ledger.read() as tx:
        history = read_history(s.app, tx, "demand", s.now)
    assert {name for window in history.windows for name in window.losses} == {"v1"}
    audit = audit_model(s.app, "demand", s.now)
    assert not audit.returns.episodes
    for said in (audit.notes, [each.message for each in check_health(s.app, s.now)]):
        assert any("Too few rows to count as a version: debug, smoke-test." in each for each in said)


@pytest.mark.parametrize(
    ("rows", "extra"),
    [
        (1_000, [(0, "v2", 40)]),
        (1_000, [(ago, "v2", 10) for ago in range(2, 6)]),
        (1_000_000, [(0, "v2", 250)]),
        (4, [(0, "v2", 2)]),
    ],
    ids=["just deployed", "a 1% canary", "a busy model's first seconds", "a quiet model"],
)
def test_a_real_version_is_seen(site, rows, extra):
    s = aged(site, extra, rows)
    s.tick()
    assert (s.status().stray_versions, s.workers.launched) == ([], [])


@pytest.mark.parametrize("name", ["None", "unknown"])
def test_a_logger_that_has_lost_the_version_does_not_cancel_max_age(site, state, name):
    s = aged(site, [(ago, name, 1_000) for ago in (0, 1)], state=state)
    s.tick()
    assert (s.status().serving, len(s.workers.launched)) == ("v1", 1)
    assert any(f"Rows whose version is {name} name none" in each.cause for each in s.status().troubles)


def test_a_versions_record_makes_one_row_a_version(site):
    s = aged(site, [(0, "v2", 1)])
    s.deploy("v2")
    assert (s.status().serving, s.status().stray_versions) == ("v2", [])


def test_one_row_in_an_old_versions_name_is_no_rollback(site):
    s = aged(site, [*((ago, "v0", 1_000) for ago in range(61, 70)), (1, "v0", 1)])
    assert s.status().serving == "v1"
