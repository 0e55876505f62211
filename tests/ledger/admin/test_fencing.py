"""A ledger that is missing, empty, older than what was spent, or a copy, spends nothing and says so."""

import json
import shutil
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from roigate.config.load import load_config
from roigate.control.jobs.reconcile import reconcile_job
from roigate.domain.errors import DormantError, InputError
from roigate.ledger.admin import backup, fencing
from roigate.ledger.admin.file_identity import FileIdentity, identify
from roigate.ledger.admin.spend_files import SpendFiles
from roigate.ledger.repositories.jobs import Jobs
from roigate.operations.gate import ask_gate
from roigate.operations.requests import pause, request_retrain, resume
from roigate.simulation.parallel import no_progress
from roigate.wiring.app import App
from roigate.wiring.ledger import spend_files
from tests.ledger import accidents
from tests.ledger.databases import new_database, run_sql
from tests.operations.alerts.hook import Hook
from tests.site import DAY, START, model_table

CAP = "budget.monthly_usd = 150\n"
LAUNCHED = CAP + model_table(policy="never", train="extra_usd = 100")
GATED = CAP + '[models.demand]\ntrain = { launcher = "external", extra_usd = 100 }\n'


def spend(s):
    """Whether $100 was spent a day later, by the gate or by a tick. Only once fits the cap."""
    s.now += DAY
    with App(load_config(s.path), s.now) as app:
        if app.config.models["demand"].train.external:
            return ask_gate(app, "demand", s.now).train
    try:
        s.restart()
        s.app.ledger.insist_in_charge()
        request_retrain(s.app, "demand", s.now)
        s.workers.at_once = "succeeded"
        return bool(s.tick().opened)
    except DormantError:
        return False
    finally:
        s.close()


def settled(s):
    s.app.ledger.insist_in_charge()
    s.close()
    return s


def complaint(s):
    with pytest.raises(DormantError) as caught, App(load_config(s.path)) as app:
        app.ledger.insist_in_charge()
    return str(caught.value)


@contextmanager
def new_machine(monkeypatch, tmp_path, name):
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: name)
        patch.setenv("XDG_STATE_HOME", str(tmp_path / name))
        yield patch


@pytest.fixture(params=[LAUNCHED, GATED], ids=["tick", "gate"])
def text(request):
    return request.param


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


def test_a_lost_ledger_is_not_replaced(site, state, text):
    s = site(text, state=state)
    assert spend(s)
    s.close()
    accidents.lose(state)
    shutil.rmtree(s.app.config.work_folder)
    assert not spend(s)
    assert "init --new-ledger" in complaint(s)


def test_a_ledger_from_before_the_last_spend_is_dormant(site, state, text):
    s = settled(site(text, state=state))
    old = accidents.dump(state)
    assert spend(s)
    accidents.put_back(state, old)
    assert not spend(s)
    assert "older than what was spent" in complaint(s)


@pytest.mark.parametrize("lost", ["a pause", "a run's real cost", None])
def test_a_file_from_before_a_pause_or_a_recorded_cost_is_dormant(site, tmp_path, lost):
    s, state = settled(site(GATED.replace("150", "500"))), f"sqlite:///{tmp_path}/roigate.db"
    assert spend(s)
    old = accidents.dump(state)
    s.restart()
    s.now += DAY / 4
    s.deploy("v1", cost_usd=450 if lost == "a run's real cost" else None)
    if lost == "a pause":
        pause(s.app, None, s.now, None, "")
    s.close()
    accidents.put_back(state, old)
    assert spend(s) == (lost is None)


@pytest.mark.parametrize("with_backup", [True, False])
def test_a_lost_record_s_cost_is_carried_over_and_counts_once_when_it_is_sent_again(
    site, tmp_path, with_backup
):
    s, state = settled(site(GATED.replace("150", "500"))), f"sqlite:///{tmp_path}/roigate.db"
    assert spend(s)
    old, files, url = accidents.dump(state), spend_files(s.app.config), s.app.ledger.url
    s.restart()
    s.now += DAY / 4
    s.deploy("v1", cost_usd=450)
    s.close()
    if with_backup:
        accidents.put_back(state, old)
        assert backup.take_charge(url, files)[1] == 350
    else:
        accidents.lose(state)
        assert backup.start_afresh(url, files) == 450
    s.restart()
    assert s.status().month_usd == 450
    s.deploy("v1", cost_usd=450)
    assert s.status().month_usd == 450
    s.now += DAY
    s.deploy("v2", cost_usd=30)
    assert s.status().month_usd == 480


@pytest.mark.parametrize("content", [b"", b"noise" * 999])
def test_an_emptied_or_overwritten_file_is_left_as_it_is(site, tmp_path, text, content):
    s = settled(site(text))
    assert spend(s)
    (tmp_path / "roigate.db").write_bytes(content)
    assert not spend(s)
    assert "shows spending" in complaint(s)


def test_a_dropped_database_closes_the_gate(site, postgres_server):
    state = new_database(postgres_server)
    s = settled(site(GATED, state=state))
    assert spend(s)
    run_sql(f"{postgres_server}/postgres", f"DROP DATABASE {state.rpartition('/')[2]}")
    assert not spend(s)


@pytest.mark.parametrize("table", ["jobs", "facts"])
def test_deleted_rows_are_noticed_without_any_file(site, state, table):
    s = site(GATED, state=state)
    assert spend(s)
    with s.app.ledger.write() as tx:
        tx.connection.exec_driver_sql(f"DELETE FROM {table}")
    accidents.lose_spend_files(s.app.ledger)
    assert not spend(s)


def test_jobs_that_retention_dropped_are_not_missed(site):
    s = site(GATED)
    assert spend(s)
    with s.app.ledger.write() as tx:
        assert tx.jobs.drop_before(s.now + DAY)
    assert spend(s)


def test_of_a_folder_and_its_copy_only_the_original_spends(site, folder, tmp_path, text):
    s = settled(site(text, folder=folder))
    shutil.copytree(folder, tmp_path / "copy")
    copy = site(text, folder=tmp_path / "copy")
    assert (spend(copy), spend(s)) == (False, True)
    assert "is a copy of" in complaint(copy)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_whole_folder_that_is_put_back_is_dormant(site, folder, tmp_path, monkeypatch, in_place):
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "home"))
    s = settled(site(GATED.replace("150", "250"), folder=folder))
    assert spend(s)
    shutil.copytree(folder, tmp_path / "nightly")
    assert spend(s)
    if not in_place:
        shutil.rmtree(folder)
    accidents.copy_over(tmp_path / "nightly", folder)
    assert not spend(s)


def test_a_copy_with_the_same_inode_is_told_by_its_birth_time(tmp_path):
    (tmp_path / "file").touch()
    found = identify(tmp_path / "file")
    if found.born_ns is None:
        pytest.skip("this file system keeps no birth times")
    assert abs(found.born_ns - (tmp_path / "file").stat().st_mtime_ns) < 10**9
    assert not found.matches(FileIdentity(found.inode, found.born_ns + 7))
    assert found.matches(FileIdentity(found.inode, None))


def test_a_volume_on_another_machine_and_path_stays_in_charge(site, folder, tmp_path, monkeypatch, text):
    s = settled(site(text.replace("150", "250"), folder=folder))
    assert spend(s)
    s.path = folder.rename(tmp_path / "mounted") / "roigate.toml"
    for each in s.path.parent.rglob("*"):
        each.chmod(0o770)
    with new_machine(monkeypatch, tmp_path, "pod-2"):
        assert [spend(s), spend(s)] == [True, False]


def test_runners_that_keep_nothing_share_a_database_and_refuse_its_dump(
    site, tmp_path, postgres_url, monkeypatch
):
    def on_runner(number):
        (folder := tmp_path / f"checkout-{number}").mkdir()
        with new_machine(monkeypatch, tmp_path, f"runner-{number}"):
            text = GATED.replace("150", "250")
            return spend(site(text, folder=folder, state=postgres_url, now=START + number * DAY))

    assert on_runner(1)
    old = accidents.dump(postgres_url)
    assert [on_runner(2), on_runner(3)] == [True, False]
    accidents.put_back(postgres_url, old)
    assert not on_runner(4)


def test_another_ledger_does_not_spend_for_the_same_config(site, tmp_path, text, monkeypatch):
    (tmp_path / "other").mkdir()
    site(text, folder=tmp_path / "other").close()
    s = site(text)
    assert spend(s)
    for state in ("other/roigate.db", "new.db", "unmounted/roigate.db"):
        monkeypatch.setenv("ROIGATE_STATE", f"sqlite:///{state}")
        assert not spend(s)
        assert f"spending from {tmp_path}/roigate.db" in complaint(s)
    assert not (tmp_path / "new.db").exists()


def test_a_shell_that_lacks_the_variable_makes_no_ledger(roigate, tmp_path):
    (tmp_path / "roigate.toml").write_text(LAUNCHED)
    roigate("status", env={"ROIGATE_STATE": "sqlite:///real.db"})
    assert f"in use is {tmp_path}/real.db" in roigate("pause", status=1).stderr
    assert not (tmp_path / "roigate.db").exists()


def test_a_trial_can_be_thrown_away(site, tmp_path, postgres_url):
    s = site(model_table(), dry_run=True)
    s.deploy("old", days_ago=9)
    s.app.ledger.insist_in_charge()
    assert s.tick().opened
    s.close()
    (tmp_path / "roigate.db").unlink()
    settled(site(model_table(), dry_run=True))
    assert spend(site(LAUNCHED, state=postgres_url))


def test_no_transaction_stores_a_job_in_a_dormant_ledger(site, state):
    s = site(GATED, state=state)
    assert spend(s)
    job = s.jobs()[0]
    with s.app.ledger.write() as tx:
        tx.metadata.set(fencing.DORMANT, "is a backup of another")
    for write in (lambda tx: tx.jobs.add(replace(job, id="second")), lambda tx: tx.jobs.update(job)):
        with pytest.raises(DormantError), s.app.ledger.write() as tx:
            write(tx)
    assert s.jobs() == [job]


def test_a_crash_before_the_files_are_written_is_made_good(site, state, monkeypatch):
    s = settled(site(GATED.replace("150", "250"), state=state))
    old = accidents.dump(state)
    with monkeypatch.context() as patch:
        patch.setattr(SpendFiles, "write", lambda *_: None)
        assert spend(s)
    s.restart()
    settled(s)
    accidents.put_back(state, old)
    assert "older than what was spent" in complaint(s)


def test_a_file_that_is_deleted_or_swapped_under_a_daemon_stops_it(site, tmp_path):
    s, file = site(LAUNCHED), tmp_path / "roigate.db"
    file.rename(tmp_path / "away")
    with pytest.raises(DormantError, match="is gone"):
        s.tick()
    shutil.copy(tmp_path / "away", file)
    with pytest.raises(DormantError, match="was replaced"):
        s.tick()


def test_a_restored_copy_is_paused_and_counts_what_was_spent_since(site, state, tmp_path, text):
    s = settled(site(text, state=state))
    url, files = s.app.ledger.url, spend_files(s.app.config)
    backup.back_up(url, nightly := backup.locate(f"{tmp_path}/nightly.db"), no_progress)
    assert spend(s)
    accidents.lose(state)
    spent_usd = backup.restore(nightly, url, no_progress, files).carried_usd
    s.restart()
    assert (s.status().state, s.status().month_usd) == ("paused", spent_usd) and spent_usd >= 100
    resume(s.app, None)
    assert not spend(s)
    s.now += 31 * DAY
    assert spend(s)


def test_a_restore_overrules_the_files_of_other_machines(site, postgres_url, tmp_path, monkeypatch):
    s = settled(site(GATED, state=postgres_url))
    old = accidents.dump(postgres_url)
    assert spend(s)
    accidents.put_back(postgres_url, old)
    backup.take_charge(s.app.ledger.url, SpendFiles())
    assert s.app.ledger.why_dormant() is None


def test_a_stale_ledger_cannot_be_moved_into_charge(site, state, tmp_path):
    s = settled(site(GATED, state=state))
    old = accidents.dump(state)
    assert spend(s)
    accidents.put_back(state, old)
    with pytest.raises(DormantError):
        backup.move(
            s.app.ledger.url, backup.locate(f"{tmp_path}/b.db"), no_progress, spend_files(s.app.config)
        )


def test_a_new_ledger_overwrites_nothing(site, state):
    s = site(GATED, state=state)
    with pytest.raises(InputError, match="overwrites nothing"):
        backup.start_afresh(s.app.ledger.url, spend_files(s.app.config))


def test_the_mark_of_the_first_release_is_honoured(site, tmp_path):
    (tmp_path / "roigate-work").mkdir()
    (tmp_path / "roigate-work/roigate.db.spent").touch()
    with pytest.raises(DormantError, match="is gone"):
        site(GATED)


def test_the_commands_say_so_and_alert_each_cause_once(roigate, tmp_path):
    with closing(Hook()) as hook:
        config = f'dry_run = false\nalerts.webhook = "{hook.url}"\n{GATED}'
        (tmp_path / "roigate.toml").write_text(config)
        roigate("gate", "demand")
        (tmp_path / "roigate.db").unlink()
        answer = json.loads(roigate("gate", "demand", "--json", status=99).stdout)
        assert (answer["guard"], "does not exist" in answer["reason"]) == ("ledger", True)
        for _ in range(2):
            assert "does not exist" in roigate("tick", status=1).stderr
        (tmp_path / "roigate.toml").write_text(f"misspelt = 3\n{config}")
        roigate("tick", status=2)
        (tmp_path / "roigate.toml").write_text(config)
        assert "$100" in roigate("init", "--new-ledger").stdout
        roigate("tick")
        assert "$50" in roigate("gate", "demand", status=99).stdout
    assert [title for title in hook.titles if "decid" in title] == [
        "Alert: the gate cannot decide",
        *["Alert: roigate cannot decide"] * 2,
        "Recovered: roigate is deciding again",
        "Recovered: the gate is deciding again",
    ]


def test_the_files_keep_each_models_sum_without_reading_the_whole_month_for_each_job(site, monkeypatch):
    s = site("".join(model_table(name) for name in "abc"))
    for name in "abc":
        s.deploy("old", days_ago=9, model=name)
    s.tick()
    s.workers.finish()
    whole, read = [], Jobs.booked_usd
    with monkeypatch.context() as patch:
        patch.setattr(
            Jobs, "booked_usd", lambda *given, only=None: whole.append(not only) or read(*given, only)
        )
        for job in s.jobs()[:2]:
            reconcile_job(s.controller, job, s.now)
    assert whole == [False, False]
    assert [file.record.by_model_usd for file in s.app.ledger.read_spend_files()] == [
        {job.model: usd for job, usd in zip(s.jobs(), (3, 3, 7), strict=True)}
    ] * 3
