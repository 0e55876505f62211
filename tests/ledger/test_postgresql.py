"""What can go wrong on PostgreSQL alone."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from roigate.domain.errors import InputError, LedgerError
from roigate.ledger import postgresql
from roigate.ledger.admin.leader_lock import Leadership, _Session
from roigate.ledger.database import SqlLedger
from tests.launchers.test_local import until
from tests.ledger.databases import new_database, run_sql
from tests.site import START

OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'roigate'"


def fact(ledger, name):
    with ledger.read() as tx:
        return tx.metadata.get(name)


@pytest.mark.parametrize("in_a_pipeline", [False, True])
def test_a_frozen_writer_loses_its_turn_and_its_changes(postgres_url, monkeypatch, in_a_pipeline):
    with SqlLedger(postgres_url) as frozen, SqlLedger(postgres_url, lock_wait_seconds=0.3) as other:
        monkeypatch.setattr(postgresql, "FROZEN_SECONDS", 0.1)
        with pytest.raises(LedgerError), frozen.write() as tx:
            tx.metadata.set("frozen", "half")
            driver = tx.connection.connection.driver_connection.pgconn
            if in_a_pipeline:
                driver.enter_pipeline_mode()
                driver.send_query_params(b"SELECT 2", None)
                driver.send_flush_request()
                driver.flush()
            with other.write() as its:
                its.metadata.set("other", "whole")
        assert [fact(other, "frozen"), fact(other, "other")] == [None, "whole"]


def test_a_writer_that_is_busy_on_the_server_keeps_its_turn(postgres_url, monkeypatch):
    monkeypatch.setattr(postgresql, "FROZEN_SECONDS", 0.01)
    with SqlLedger(postgres_url) as slow, SqlLedger(postgres_url, lock_wait_seconds=0.1) as other:

        def sleep():
            with slow.write() as tx:
                tx.connection.exec_driver_sql("SELECT pg_sleep(60)")

        with ThreadPoolExecutor() as pool:
            pool.submit(sleep)
            until(lambda: run_sql(postgres_url, f"SELECT 1 {OTHERS} AND wait_event = 'PgSleep'"))
            with pytest.raises(LedgerError, match="lock timeout"), other.write():
                pass
            assert run_sql(postgres_url, f"SELECT pg_cancel_backend(pid) {OTHERS} AND wait_event = 'PgSleep'")


def test_a_frozen_leader_is_replaced_and_knows_it(postgres_url, monkeypatch):
    monkeypatch.setattr(postgresql, "FROZEN_SECONDS", 0.2)
    monkeypatch.setattr(_Session, "_beat", lambda _: None)
    with SqlLedger(postgres_url) as first, SqlLedger(postgres_url) as second:
        frozen, standby = Leadership(first), Leadership(second)
        assert frozen.claim()
        until(standby.claim)
        monkeypatch.setattr(postgresql, "FROZEN_SECONDS", 60)
        assert not frozen.claim()
        standby.release()


def test_a_leader_between_ticks_shows_that_it_lives(postgres_url, monkeypatch):
    monkeypatch.setattr(postgresql, "FROZEN_SECONDS", 0.2)
    heard = f"SELECT state_change {OTHERS} AND pid IN ({postgresql.Lock.LEADER.holder})"
    with SqlLedger(postgres_url) as ledger:
        leader = Leadership(ledger)
        assert leader.claim()
        first = run_sql(postgres_url, heard)
        until(lambda: run_sql(postgres_url, heard) > first)
        leader.release()


def test_when_every_connection_is_cut_one_process_leads_again_and_writes_go_on(postgres_url):
    with SqlLedger(postgres_url) as first, SqlLedger(postgres_url) as second:
        old, new = Leadership(first), Leadership(second)
        assert [old.claim(), new.claim()] == [True, False]
        run_sql(postgres_url, f"SELECT pg_terminate_backend(pid, 10000) {OTHERS}")
        assert [new.claim(), old.claim()] == [True, False]
        with first.write() as tx:
            tx.metadata.set("after", "the restart")
        new.release()
        assert old.claim()
        old.release()


def test_a_server_with_loose_or_strict_defaults_loses_no_update(postgres_server):
    defaults = {"default_transaction_isolation": "repeatable read", "synchronous_commit": "off"}
    url = new_database(postgres_server, **defaults)

    def count():
        with SqlLedger(url) as ledger:
            start.wait()
            for _ in range(20):
                with ledger.write() as tx:
                    tx.metadata.set("count", str(int(tx.metadata.get("count") or 0) + 3))

    with SqlLedger(url) as ledger, ThreadPoolExecutor() as pool:
        start = threading.Barrier(2)
        for each in [pool.submit(count), pool.submit(count)]:
            each.result()
        assert fact(ledger, "count") == "120"
        with ledger.write() as tx:
            assert tx.connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_a_read_only_server_can_be_read_but_crowns_no_leader(postgres_url):
    SqlLedger(postgres_url).close()
    with SqlLedger(f"{postgres_url}?options=-c default_transaction_read_only%3Don") as standby:
        assert fact(standby, "controller_id")
        with pytest.raises(LedgerError, match="point `state` at the primary"):
            Leadership(standby).claim()


def test_a_pool_that_runs_out_is_a_passing_error_and_the_leader_keeps_its_lock(postgres_url, monkeypatch):
    monkeypatch.setattr(postgresql, "POOL_OVERFLOW", 0)
    with SqlLedger(postgres_url, lock_wait_seconds=0.1) as ledger, SqlLedger(postgres_url) as other:
        leader = Leadership(ledger)
        assert leader.claim()
        with ExitStack() as readers:
            for _ in range(postgresql.POOL_SIZE):
                readers.enter_context(ledger.read())
            for use in (lambda: fact(ledger, "name"), Leadership(ledger).claim):
                with pytest.raises(LedgerError):
                    use()
            assert not Leadership(other).claim()
        assert leader.claim()
        leader.release()


def test_names_sort_as_on_sqlite_whatever_the_locale(postgres_server):
    url = new_database(postgres_server, "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
    names = ["B", "_c", "a", "é"]
    with SqlLedger(url) as ledger, ledger.write() as tx:
        tx.models.add(names, START)
        assert tx.models.due(dict.fromkeys(names, "changed"), START) == names


def test_a_database_that_cannot_hold_every_id_is_refused(postgres_server):
    with pytest.raises(InputError, match="LATIN1"):
        SqlLedger(new_database(postgres_server, "TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'"))


def test_each_schema_is_a_ledger_with_a_leader_of_its_own(postgres_url):
    run_sql(postgres_url, "CREATE SCHEMA staging")
    with SqlLedger(postgres_url) as one, SqlLedger(f"{postgres_url}?options=-csearch_path%3Dstaging") as two:
        assert fact(one, "controller_id") != fact(two, "controller_id")
        leaders = [Leadership(one), Leadership(two)]
        assert [each.claim() for each in leaders] == [True, True]
        for each in leaders:
            each.release()


def test_a_schema_that_pgoptions_names_is_the_one_used(postgres_url, monkeypatch):
    run_sql(postgres_url, "CREATE SCHEMA staging")
    monkeypatch.setenv("PGOPTIONS", "-c search_path=staging")
    SqlLedger(postgres_url).close()
    assert run_sql(postgres_url, "SELECT schemaname FROM pg_tables WHERE tablename = 'jobs'") == [
        ("staging",)
    ]
