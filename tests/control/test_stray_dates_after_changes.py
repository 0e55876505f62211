"""A version keeps its real age through corrections, retention, a change of settings and an upgrade."""

import pytest
from sqlalchemy import text

from roigate.domain.records import Label, Prediction
from roigate.ledger.evidence.early_rows import EarlyRows
from roigate.operations.rename import rename
from tests.control.test_stray_dates import AGEING, EPOCH, ages, logs, put
from tests.site import DAY, START, model_table


def put_rows(s, version, days_ago):
    rows = [Prediction(f"{ago}-{n}", START - ago * DAY, version, 7.0) for ago in days_ago for n in range(20)]
    put(s, rows, kind="predictions")
    put(s, [Label(each.id, 9.0) for each in rows], kind="labels")


def test_a_raw_row_ages_nothing_before_it_is_summed_nor_after_it_is_corrected(site, state):
    s = site(model_table(**AGEING), state=state)
    put_rows(s, "v1", range(1, 13))
    for ago in (367, 2):
        put(s, [Prediction("odd", START - ago * DAY, "v1", 7.0)], kind="predictions", defer=True)
        assert ages(s) == {"v1": 12}
        s.app.ingestor.recompute("demand", s.now)
        assert ages(s) == {"v1": 12}


def test_an_upgrade_finds_the_stray_dates_that_were_stored_before(site, state, monkeypatch):
    s = site(model_table(**AGEING), state=state)
    with monkeypatch.context() as older:
        older.setattr(EarlyRows, "review", lambda *_, **__: False)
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


def test_a_misdated_record_that_is_withdrawn_leaves_no_trace(site, state):
    s = site(model_table(**AGEING), state=state)
    put(s, logs("v1", range(13, 60)) + logs("v2", [*range(1, 13), 367]))
    assert ages(s)["v2"] == 367
    put(s, logs("v2", [367], 0))
    assert ages(s)["v2"] == 12
    assert "stray-dates" not in [each.kind for each in s.status().troubles]


def test_a_row_that_is_corrected_by_a_few_windows_leaves_no_trace(site):
    s = site(model_table(**AGEING))
    put_rows(s, "v1", range(1, 13))
    for ago, days_old in ((17, 17), (2, 12)):
        put(s, [Prediction("odd", START - ago * DAY, "v1", 7.0)], kind="predictions")
        assert ages(s) == {"v1": days_old}
    put(s, [Prediction("other", START - 17 * DAY, "v0", 7.0)], kind="predictions", defer=True)
    put(s, logs("v1", [0]))
    assert ages(s)["v1"] == 12, "while other rows of that day wait to be summed"


def test_a_change_of_window_can_be_undone(site):
    s = site(model_table())
    put(s, logs("v1", range(13, 100)) + logs("v2", [45], 1) + logs("v2", range(1, 13)))
    for window, days_old in (("7d", 45), ("1d", 12)):
        s.configure(model_table(more=f'window = "{window}"'))
        s.app.ingestor.recompute("demand", s.now)
        assert ages(s)["v2"] == days_old


@pytest.mark.parametrize("stray_first", [False, True])
def test_rows_that_expired_before_a_change_of_loss_still_tell_the_age(site, stray_first):
    def table(loss):
        return model_table(more=f'loss = "{loss}"\nrecords.retention = "14d"')

    def change_loss():
        s.configure(table("squared"))
        s.app.ingestor.recompute("demand", s.now)

    def send_stray():
        put(s, [Prediction("zero", START - EPOCH * DAY, "v1", 7.0)], kind="predictions")

    s = site(table("absolute"), now=START - 20 * DAY)
    put_rows(s, "v1", range(21, 41))
    s.now = START
    put_rows(s, "v1", range(1, 21))
    s.app.ingestor.catch_up(s.now, 30)
    for step in (send_stray, change_loss) if stray_first else (change_loss, send_stray):
        step()
        assert ages(s) == {"v1": 40}
