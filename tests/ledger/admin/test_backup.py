import gzip
import json
import shutil
import subprocess
import threading
from contextlib import closing

import pytest
from sqlalchemy import MetaData, select

from roigate.daemon.loop import Loop
from roigate.domain.errors import InputError, LedgerError, RoigateError
from roigate.domain.records import Label, Prediction
from roigate.ledger import migrations
from roigate.ledger.admin import backup, copy
from roigate.ledger.admin.backup import locate
from roigate.ledger.admin.leader_lock import Leadership
from roigate.ledger.admin.spend_files import SpendFiles
from roigate.ledger.database import SqlLedger
from roigate.simulation.parallel import no_progress
from tests.ledger.databases import new_database
from tests.ledger.release_ledger import RELEASED
from tests.postgres import find_programs, running_postgres
from tests.site import DAY, model_table

ODD_IDS = ["007", "7", "É\t\\N", "a\nb", "\\.", "😀"]
BY_ROWS = pytest.mark.parametrize(
    ("state", "target"), [("sqlite", "to postgresql"), ("postgresql", "to sqlite")], indirect=True
)


@pytest.fixture(params=["to sqlite", "to postgresql"])
def target(request, tmp_path):
    if request.param == "to sqlite":
        return f"sqlite:///{tmp_path}/copy.db"
    return new_database(request.getfixturevalue("postgres_server"))


@pytest.fixture
def used(site, state):
    """An installation with records, decisions and a job that is still running."""
    s = site(model_table(), state=state)
    s.deploy("old", days_ago=9)
    send(s, ODD_IDS)
    s.tick(DAY)
    return s


def send(s, ids):
    s.app.ingestor.put("demand", "predictions", [Prediction(id, s.now, "old", 0.1) for id in ids], s.now)
    s.app.ingestor.put("demand", "labels", [Label(id, 2.6) for id in ids], s.now)


def contents(url):
    with SqlLedger(url, upgrade=False) as ledger, ledger.read() as tx:
        found = MetaData()
        found.reflect(tx.connection)
        return {
            name: (
                {
                    tuple(row)
                    for row in tx.connection.execute(select(table))
                    if row[0] not in ("dormant", "home", "restored", "position")
                },
                {
                    (
                        index.name,
                        bool(index.unique),
                        any(
                            each is not None and key.endswith("_where")
                            for key, each in index.dialect_kwargs.items()
                        ),
                    )
                    for index in table.indexes
                },
            )
            for name, table in found.tables.items()
        }


def assert_untouched(target, tmp_path):
    with pytest.raises(InputError, match="no ledger"):
        backup.take_charge(locate(target), SpendFiles())
    assert not list(tmp_path.glob("*copy*"))


def test_a_moved_ledger_is_the_same_and_carries_on_while_the_old_one_stops(used, state, target):
    before = contents(state)
    copied = backup.move(locate(state), locate(target), no_progress, SpendFiles())
    assert contents(target) == before
    assert (copied.rows["segments"], copied.running_jobs) == (2, 1)
    with pytest.raises(LedgerError, match="was moved"):
        send(used, ["late"])
    with pytest.raises(RoigateError, match="was moved to"):
        Leadership(used.app.ledger).claim()

    used.state = target
    used.configure(model_table())
    used.workers.finish()
    send(used, ["007", "new"])
    used.tick(DAY)
    used.tick(5 * DAY)
    assert [job.status for job in used.jobs()] == ["succeeded", "running"]
    with used.app.ledger.read() as tx:
        assert [(each.labelled, each.loss) for each in tx.evidence.totals()["demand"]] == [(7, 17.5)]
    leadership = Leadership(used.app.ledger)
    assert leadership.claim()
    leadership.release()


@BY_ROWS
def test_a_backup_is_of_one_moment_and_holds_up_no_writer(used, state, target, monkeypatch):
    before, insert = contents(state), copy._insert

    def insert_while_records_come(*arguments):
        writer = threading.Thread(target=send, args=[used, [f"during {arguments[1].name}"]])
        writer.start()
        writer.join()
        insert(*arguments)

    monkeypatch.setattr(copy, "_PAGE_ROWS", 4)
    monkeypatch.setattr(copy, "_insert", insert_while_records_come)
    backup.back_up(locate(state), locate(target), no_progress)
    assert contents(target) == before != contents(state)


@BY_ROWS
def test_a_copy_that_differs_is_not_kept(used, state, target, tmp_path, monkeypatch):
    insert = copy._insert

    def insert_wrongly(connection, table, page):
        insert(
            connection, table, [(*row[:-1], b"") for row in page] if table.name == "segment_bodies" else page
        )

    monkeypatch.setattr(copy, "_insert", insert_wrongly)
    with pytest.raises(RoigateError, match="table segment_bodies differs"):
        backup.move(locate(state), locate(target), no_progress, SpendFiles())
    assert_untouched(target, tmp_path)
    send(used, ["still in charge"])


@pytest.mark.parametrize("state", ["sqlite"], indirect=True)
def test_a_file_is_copied_as_last_committed_while_a_writer_is_at_work(used, state, tmp_path):
    before = contents(state)
    with used.app.ledger.write() as tx:
        tx.models.touch("demand")
        copied = backup.back_up(locate(state), locate(f"{tmp_path}/copy.db"), no_progress)
    assert contents(f"sqlite:///{tmp_path}/copy.db") == before != contents(state)
    assert (copied.rows["segments"], copied.running_jobs) == (2, 1)


@pytest.mark.parametrize("state", ["sqlite"], indirect=True)
def test_a_damaged_file_gives_no_copy(used, state, tmp_path):
    with used.app.ledger.read() as tx:
        run = tx.connection.exec_driver_sql
        page = run("SELECT rootpage FROM sqlite_master WHERE name = 'segment_bodies'").scalar_one()
        size = run("PRAGMA page_size").scalar_one()
    used.close()
    with used.app.ledger.path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    with pytest.raises(LedgerError, match="malformed"):
        backup.back_up(locate(state), locate(f"{tmp_path}/copy.db"), no_progress)
    assert not list(tmp_path.glob("*copy*"))


def test_a_target_that_holds_anything_is_left_alone(site, target, tmp_path):
    s = site(model_table())
    SqlLedger(target).close()
    before = contents(target)
    with pytest.raises(InputError, match=r"not empty|overwrites nothing"):
        backup.back_up(s.app.ledger.url, locate(target), no_progress)
    assert contents(target) == before


def test_a_move_is_refused_while_a_daemon_is_in_charge(used, state, tmp_path):
    with closing(Loop(used.app, lambda: used.now)) as loop:
        loop._leadership.claim()
        with pytest.raises(RoigateError, match="stop every replica"):
            backup.move(locate(state), locate(f"{tmp_path}/copy.db"), no_progress, SpendFiles())
    assert_untouched(f"{tmp_path}/copy.db", tmp_path)


def test_a_move_can_be_undone(used, state, tmp_path):
    backup.move(locate(state), locate(f"{tmp_path}/copy.db"), no_progress, SpendFiles())
    assert "was moved" in backup.take_charge(locate(state), SpendFiles())[0]
    send(used, ["taken again"])


def test_a_backup_decides_nothing_until_it_is_restored(site, roigate, tmp_path, postgres_url):
    s = site(model_table(policy="never"))
    send(s, ODD_IDS)
    assert json.loads(roigate("backup", "monday #1.db", "--json").stdout)["rows"]["segments"] == 2
    on_backup = {"ROIGATE_STATE": "sqlite:///monday #1.db"}
    assert "roigate restore" in roigate("tick", env=on_backup, status=1).stderr

    on_new = {"ROIGATE_STATE": postgres_url.replace("roigate@", "roigate:s3cret@")}
    assert "s3cret" not in roigate("restore", "monday #1.db", env=on_new).stdout
    assert json.loads(roigate("tick", "--json", env=on_new).stdout)["leader"]
    assert "Every model is paused" in roigate("restore", env=on_backup).stdout
    for restored in (on_new, on_backup):
        assert json.loads(roigate("status", "--json", env=restored).stdout)["models"][0]["state"] == "paused"


def test_what_is_not_a_backup_is_not_restored(site, tmp_path):
    s, target = site(model_table()), f"{tmp_path}/copy.db"
    (tmp_path / "notes.txt").write_text("not a database\n" * 99)
    causes = {"missing.db": "no ledger", "notes.txt": "not a database", s.app.ledger.path: "may be in use"}
    for source, cause in causes.items():
        with pytest.raises(RoigateError, match=cause):
            backup.restore(locate(str(tmp_path / source)), locate(target), no_progress, SpendFiles())
    assert_untouched(target, tmp_path)
    assert not (tmp_path / "missing.db").exists()


def test_a_log_left_by_another_database_is_not_inherited(site, tmp_path):
    (tmp_path / "copy.db-wal").write_bytes(b"old pages")
    with pytest.raises(InputError, match="db-wal exists"):
        backup.back_up(site(model_table()).app.ledger.url, locate(f"{tmp_path}/copy.db"), no_progress)


def lead(url):
    with SqlLedger(url) as ledger:
        leadership = Leadership(ledger)
        assert leadership.claim()
        leadership.release()


def test_a_plain_copy_decides_nothing_until_it_is_put_in_charge(roigate, tmp_path):
    (tmp_path / "roigate.toml").write_text(model_table(policy="never"))
    roigate("tick")
    shutil.copy(tmp_path / "roigate.db", tmp_path / "copy.db")
    on_copy = {"ROIGATE_STATE": "sqlite:///copy.db"}
    assert f"is a copy of {tmp_path}/roigate.db" in roigate("tick", env=on_copy, status=1).stderr
    assert "roigate restore" in roigate("check", env=on_copy, status=1).stdout
    assert "Dormant. This ledger is a copy of" in roigate("status", env=on_copy).stdout
    assert "is a copy of" in roigate("pause", env=on_copy, status=1).stderr, "the original would spend on"
    assert "now in charge" in roigate("restore", env=on_copy).stdout
    lead(f"sqlite:///{tmp_path}/copy.db")


def test_a_ledger_that_is_renamed_or_put_back_in_place_stays_in_charge(tmp_path, monkeypatch):
    def put_back():
        shutil.copy(tmp_path / "new.db", tmp_path / "saved")
        (tmp_path / "saved").replace(tmp_path / "new.db")

    lead(f"sqlite:///{tmp_path}/old.db")
    (tmp_path / "old.db").rename(tmp_path / "new.db")
    monkeypatch.setattr("socket.gethostname", lambda: "a container")
    lead(url := f"sqlite:///{tmp_path}/new.db")
    put_back()
    lead(url)
    put_back()
    monkeypatch.setattr("socket.gethostname", lambda: "another machine")
    with pytest.raises(RoigateError, match=r"is a copy of .* on a container"):
        lead(url)


def test_a_copy_of_a_database_is_dormant_and_a_replica_on_another_machine_is_not(
    postgres_server, postgres_url, monkeypatch
):
    lead(postgres_url)
    monkeypatch.setattr("socket.gethostname", lambda: "a replica")
    lead(postgres_url)
    copy = new_database(postgres_server, f"TEMPLATE {postgres_url.rpartition('/')[2]}")
    with pytest.raises(RoigateError, match="is a copy of"):
        lead(copy)


def test_a_dump_of_a_restored_dump_is_dormant_though_new_servers_number_them_alike(postgres_url):
    programs = find_programs()

    def dumped(source, server):
        dump = subprocess.check_output([programs / "pg_dump", source])
        subprocess.check_output([programs / "psql", copy := new_database(server)], input=dump)
        return copy

    lead(postgres_url)
    with running_postgres(programs) as production, running_postgres(programs) as staging:
        backup.take_charge(locate(restored := dumped(postgres_url, production)), SpendFiles())
        lead(restored)
        with pytest.raises(RoigateError, match="is a copy of"):
            lead(dumped(restored, staging))


def test_a_backup_leaves_an_older_ledger_in_its_format(tmp_path, target):
    (tmp_path / "old.db").write_bytes(gzip.decompress((RELEASED / "0005.sqlite.gz").read_bytes()))
    old = f"sqlite:///{tmp_path}/old.db"
    backup.back_up(locate(old), locate(target), no_progress)
    for url in (old, target):
        with SqlLedger(url, upgrade=False) as ledger, ledger.read() as tx:
            assert migrations.stored_format(tx.connection) == "0005"
    assert contents(target) == contents(old)
