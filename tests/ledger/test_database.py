import importlib
import pkgutil
import re
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, inspect

import roigate.ledger
from roigate.daemon.tasks.retention import apply_retention
from roigate.domain.errors import InputError, LedgerError
from roigate.domain.records import VersionRecord
from roigate.ledger import migrations
from roigate.ledger.admin.leader_lock import Leadership
from roigate.ledger.database import SqlLedger
from roigate.ledger.schema.control import metadata
from roigate.ledger.urls import parse_url
from tests.site import DAY, model_table


def everything_in(connection):
    found, tables = inspect(connection), {}
    for name in found.get_table_names():
        indexes = found.get_indexes(name)
        for options in (index.get("dialect_options", {}) for index in indexes):
            options.update({key: str(value) for key, value in options.items()})
        tables[name] = (
            {column["name"]: column | {"type": repr(column["type"])} for column in found.get_columns(name)},
            (found.get_pk_constraint(name), found.get_unique_constraints(name), found.get_foreign_keys(name)),
            indexes,
            connection.exec_driver_sql(f"SELECT * FROM {name}").scalars().all(),
        )
    if connection.dialect.name == "sqlite":
        made = connection.exec_driver_sql("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
        tables["options"] = {name: re.findall("WITHOUT ROWID|AUTOINCREMENT", sql) for name, sql in made}
    return tables


def test_a_new_ledger_is_what_the_migrations_make_and_has_the_tables_that_the_code_uses(state):
    for module in pkgutil.walk_packages(roigate.ledger.__path__, "roigate.ledger."):
        if ".migrations." not in module.name:
            importlib.import_module(module.name)
    with SqlLedger(state, upgrade=False) as ledger, ledger.write() as tx:
        with tx.connection.begin_nested() as trial:
            migrations.run_migrations(tx.connection)
            assert compare_metadata(MigrationContext.configure(tx.connection), metadata) == []
            migrated = everything_in(tx.connection)
            trial.rollback()
        assert migrations.stored_format(tx.connection) is None
        migrations.upgrade(tx.connection)
        assert everything_in(tx.connection) == migrated


def test_a_ledger_from_a_later_version_is_refused(state):
    with SqlLedger(state) as ledger, ledger.write() as tx:
        tx.connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="upgrade roigate"):
        SqlLedger(state)


def test_a_failed_transaction_leaves_nothing(state):
    with SqlLedger(state) as ledger:
        with pytest.raises(KeyError), ledger.write() as tx:
            tx.metadata.set("half", "done")
            raise KeyError
        with ledger.read() as tx:
            assert tx.metadata.get("half") is None


def test_writers_take_turns_and_readers_do_not_wait(state):
    with SqlLedger(state) as first, SqlLedger(state, lock_wait_seconds=0.1) as second, first.write() as held:
        held.metadata.set("name", "uncommitted")
        with second.read() as tx:
            assert tx.metadata.get("name") is None
        with pytest.raises(LedgerError, match="lock"), second.write():
            pass


def test_one_process_leads_until_it_lets_go(state):
    with SqlLedger(state) as first, SqlLedger(state) as second:
        a, b = Leadership(first), Leadership(second)
        assert [a.claim(), b.claim(), a.claim()] == [True, False, True]
        a.release()
        assert any(b.claim() for _ in range(100))
        assert not a.claim()
        b.release()


def test_the_database_itself_refuses_a_second_running_job(site, state):
    s = site(model_table(), state=state)
    s.deploy("old", days_ago=9)
    s.tick()
    with pytest.raises(LedgerError, match=r"(?i)unique"), s.app.ledger.write() as tx:
        tx.jobs.add(replace(s.jobs()[0], id="another"))


@pytest.mark.parametrize("url", ["roigate.db", "mysql://host/db", "sqlite://", "sqlite:///missing/folder.db"])
def test_a_bad_url_is_explained(url, tmp_path):
    with pytest.raises(InputError, match="state"):
        SqlLedger(url, tmp_path)


def test_an_error_never_shows_the_password(postgres_server):
    url = postgres_server.replace("roigate@", "roigate:s3cret@") + "/missing?password=s3cret"
    with pytest.raises(LedgerError, match="does not exist") as caught:
        SqlLedger(url)
    assert "s3cret" not in str(caught.value)


def test_retention_drops_the_old_and_what_is_kept_still_replays(site, state):
    s = site('retention = "62d"\n' + model_table(), state=state)
    s.workers.at_once = "succeeded"
    for _ in range(16):
        serving = s.status().serving or "v"
        s.report({serving: 12.5}, serving, s.now)
        s.tick(10 * DAY)
        apply_retention(s.app.config, s.app.ledger, s.now)
    kept = s.decisions()
    assert len(kept) == len(s.jobs()) == 7
    with s.app.ledger.read() as tx:
        assert [
            len(inputs.situation.snapshot.windows) for _, inputs in tx.decisions.with_inputs("demand")
        ] == [*range(10, 17)]


def test_a_new_ledger_waits_for_a_rival_that_is_creating_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "roigate.db", check_same_thread=False)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        with pytest.raises(LedgerError, match="locked"):
            SqlLedger("sqlite:///roigate.db", tmp_path, lock_wait_seconds=0.05)
        threading.Timer(0.3, rival.commit).start()
        with SqlLedger("sqlite:///roigate.db", tmp_path) as ledger, ledger.read() as tx:
            assert tx.connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_sqlite_that_is_too_old_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    with pytest.raises(InputError, match=r"SQLite 3\.32 or later"):
        SqlLedger("sqlite:///roigate.db", tmp_path)


def test_an_at_sign_in_a_password_is_refused_and_not_taken_for_the_host():
    with pytest.raises(InputError, match="%40") as caught:
        parse_url("postgresql://roigate:top@s3cret@127.0.0.1/roigate", Path())
    assert "s3cret" not in str(caught.value)


def test_a_full_batch_of_deployments_takes_few_statements(site, state):
    s, statements = site(model_table(), state=state), []
    event.listen(s.app.ledger.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    records = [VersionRecord(f"v{at % 3}", s.now - at * DAY, 2.5 + at) for at in range(10_000)]
    s.app.ingestor.put("demand", "versions", records, s.now)
    assert len(statements) < 50, "a statement for each record would hold up every other writer"
    with s.app.ledger.read() as tx:
        oldest = tx.versions.all("demand")[0]
    assert (oldest.name, oldest.trained_at, oldest.cost_usd) == ("v0", s.now - 9_999 * DAY, 10_001.5)


def test_a_commit_is_synced_through_the_cache_of_the_drive(tmp_path):
    with SqlLedger("sqlite:///roigate.db", tmp_path) as ledger, ledger.write() as tx:
        found = [
            tx.connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("synchronous", "fullfsync")
        ]
    assert found == [2, 1]


def test_no_rival_writes_between_a_commit_and_the_end_of_its_checkpoint(tmp_path, monkeypatch):
    """That is the moment in which SQLite before 3.51.3 can lose a commit. Its own lock is free by then."""
    url, found = f"sqlite:///{tmp_path}/roigate.db", []
    with SqlLedger(url) as first, SqlLedger(url, lock_wait_seconds=0.05) as rival:

        def commit(connection):
            connection.commit()
            with closing(sqlite3.connect(first.path, timeout=0)) as bare:
                bare.execute("BEGIN IMMEDIATE")
            with pytest.raises(LedgerError, match="locked") as caught, rival.write():
                pass
            found.append(caught.value)

        monkeypatch.setattr(first._writer.dialect, "do_commit", commit)
        with first.write() as tx:
            tx.metadata.set("name", "first")
        with rival.write() as tx:
            assert (tx.metadata.get("name"), len(found)) == ("first", 1)
