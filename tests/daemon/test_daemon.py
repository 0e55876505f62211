"""The daemon and the operator's commands, as real processes."""

import json
import select
import signal
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from roigate.daemon import loop as loop_module
from roigate.daemon.loop import Loop
from roigate.operations.status import fleet_status
from tests.control.test_tick import CHOOSER
from tests.launchers.test_local import until
from tests.site import model_table

CONFIG = f"""
listen = "127.0.0.1:0"
tick = "100ms"
dry_run = false
[models.demand]
loss_value = 2
policy = "never"
[models.demand.train]
command = ["{sys.executable}", "-c", "import time; open('launches', 'a').write('x'); time.sleep(1)"]
"""


@pytest.fixture
def daemon(tmp_path):
    started = []

    def start():
        log = tmp_path / f"daemon{len(started)}.log"
        with log.open("w") as file:
            command = [sys.executable, "-m", "roigate", "run", "--json"]
            process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=file)
        started.append(process)
        assert select.select([process.stdout], [], [], 60)[0], log.read_text()
        url = json.loads(process.stdout.readline())["url"]
        process.health = lambda: httpx.get(f"{url}/healthz", trust_env=False, timeout=30)
        process.events = lambda: [json.loads(line)["event"] for line in log.read_text().splitlines()]
        until(lambda: process.health().status_code == 200)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_of_two_daemons_one_acts_and_the_other_takes_over_its_job(daemon, roigate, tmp_path, state):
    (tmp_path / "roigate.toml").write_text(f'state = "{state}"' + CONFIG)
    first, second = daemon(), daemon()
    assert [each.health().json()["role"] for each in (first, second)] == ["leader", "standby"]
    assert "Another roigate is in charge" in roigate("tick").stdout
    roigate("retrain", "demand")
    until((tmp_path / "launches").exists)
    first.kill()
    until(lambda: "job ended" in first.events() + second.events())
    until(lambda: second.health().json()["role"] == "leader")
    (job,) = json.loads(roigate("status", "demand", "--json").stdout)["models"][0]["jobs"]
    assert (job["status"], (tmp_path / "launches").read_text()) == ("succeeded", "x")


def test_sighup_reloads_a_good_config_only_and_sigterm_stops_cleanly(daemon, tmp_path):
    (tmp_path / "roigate.toml").write_text(CONFIG)
    process = daemon()
    (tmp_path / "roigate.toml").write_text(CONFIG.replace("never", "nevr"))
    process.send_signal(signal.SIGHUP)
    until(lambda: {"config refused", "alert"} <= set(process.events()))
    assert process.health().status_code == 200
    (tmp_path / "roigate.toml").write_text(CONFIG + "[models.fraud]\n")
    process.send_signal(signal.SIGHUP)
    until(lambda: "recovered" in process.events() and '"fraud"' in (tmp_path / "daemon0.log").read_text())
    process.terminate()
    assert process.wait(30) == 0
    assert process.events()[-1] == "stopped"


def test_commands_tell_what_the_daemon_runs_on_and_can_pause_it_past_a_bad_config(daemon, roigate, tmp_path):
    (config := tmp_path / "roigate.toml").write_text(CONFIG)
    process = daemon()
    config.write_text(CONFIG.replace("dry_run = false", "dry_run = true"))
    status = json.loads(roigate("status", "--json").stdout)
    assert (status["dry_run"], ["SIGHUP" in each for each in status["warnings"]]) == (False, [True])
    assert "the one that is running is live" in roigate("check").stdout

    config.write_text(CONFIG.replace("loss_value = 2", 'loss_value = "cheap"'))
    assert "Paused demand" in roigate("pause").stdout
    config.write_text(CONFIG.replace("dry_run = false", "dry_run = true"))
    assert "The next tick launches it" in roigate("retrain", "demand").stdout
    process.terminate()
    process.wait(30)
    status = json.loads(roigate("status", "--json").stdout)
    assert (status["dry_run"], status["warnings"], status["models"][0]["state"]) == (True, [], "paused")
    config.write_text(CONFIG.replace("loss_value = 2", 'loss_value = "cheap"'))
    roigate("pause", status=2)


def test_status_tells_of_a_daemon_that_has_died_and_of_a_model_that_has_left(site):
    s = site(model_table(policy="never"))
    with closing(Loop(s.app, lambda: s.now)) as loop:
        loop.wake()
        assert fleet_status(s.app, s.now + timedelta(minutes=2)).warnings == []
        late = fleet_status(s.app, s.now + timedelta(minutes=4))
    assert (late.last_tick, ["stopped ticking" in each for each in late.warnings]) == (s.now, [True])
    s.configure(model_table("renamed", "never"))
    assert ["not watched: demand." in each for each in fleet_status(s.app, s.now).warnings] == [True]
    assert fleet_status(s.app, s.now + timedelta(days=32)).warnings == []


def test_a_lost_ledger_that_has_spent_is_not_replaced_by_an_empty_one(roigate, tmp_path):
    (tmp_path / "roigate.toml").write_text("dry_run = false" + model_table(policy="never"))
    roigate("retrain", "demand")
    roigate("tick", "--wait")
    roigate("backup", "monday")
    for file in tmp_path.glob("roigate.db*"):
        file.unlink()
    assert "would spend the budget again" in roigate("tick", status=1).stderr
    roigate("restore", "monday")
    assert len(json.loads(roigate("status", "demand", "--json").stdout)["models"][0]["jobs"]) == 1


def test_artifacts_are_found_after_the_folder_has_moved(roigate, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/roigate.toml").write_text("dry_run = false" + model_table(policy="never"))
    roigate("--config", "old/roigate.toml", "retrain", "demand")
    roigate("--config", "old/roigate.toml", "tick", "--wait")
    (tmp_path / "old").rename(tmp_path / "new")
    roigate("--config", "new/roigate.toml", "tick")
    status = json.loads(roigate("--config", "new/roigate.toml", "status", "--json").stdout)
    (version,) = status["models"][0]["versions"]
    assert [Path(version["artifact"])] == list(tmp_path.glob("new/roigate-work/jobs/*/output"))


def test_health_follows_the_last_good_tick(site, monkeypatch):
    monkeypatch.setattr(loop_module, "HEALTH_GRACE_SECONDS", 0.3)
    s = site('tick = "1ms"\n' + model_table(policy="never"), now=datetime.now(UTC))
    loop = Loop(s.app)
    assert not loop.health().ok
    loop.wake()
    good = loop.health().last_good_tick
    with s.app.ledger.write() as tx:
        tx.connection.exec_driver_sql("ALTER TABLE jobs RENAME TO lost")
    loop.wake()
    until(lambda: not loop.health().ok)
    assert (loop.health().last_good_tick, "jobs" in loop.health().error) == (good, True)
    loop.close()


def test_from_init_to_a_first_version(roigate, tmp_path):
    assert "roigate init" in roigate("status", status=2).stderr
    roigate("init")
    assert "exists already" in roigate("init", status=2).stderr
    assert "no loss_value" in roigate("check").stdout
    (tmp_path / "roigate.toml").write_text(CONFIG.replace("dry_run = false", ""))
    assert "did you mean 'demand'" in roigate("retrain", "demnd", status=2).stderr
    roigate("retrain", "demand")
    assert "would retrain (dry run)" in roigate("tick").stdout
    assert not (tmp_path / "launches").exists()

    live = {"ROIGATE_DRY_RUN": "false"}
    roigate("pause", "--for", "2d", "--reason", "a sale")
    roigate("retrain", "demand")
    assert "paused" in roigate("tick", env=live).stdout
    roigate("resume", "demand")
    assert "succeeded" in roigate("tick", "--wait", env=live).stdout
    explained = roigate("explain", "demand").stdout
    assert "An operator asked" in explained
    assert "config hash" in explained
    assert "succeeded" in roigate("status", "demand").stdout


@pytest.mark.parametrize("command", ["check", "tick", "run"])
@pytest.mark.parametrize(("key", "value"), [("policy", "nevr"), ("loss", "absolut")])
def test_a_bad_config_changes_nothing(roigate, tmp_path, command, key, value):
    (tmp_path / "roigate.toml").write_text(f'[models.demand]\n{key} = "{value}"')
    assert f"roigate.toml: models.demand.{key}" in roigate(command, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["roigate.toml"]


def test_an_edited_plugin_decides_again_under_a_new_hash(site, tmp_path):
    (tmp_path / "chooser.py").write_text(CHOOSER)
    s = site(model_table(policy="./chooser.py:version=old"))
    s.deploy("old")
    loop = Loop(s.app, lambda: s.now)
    loop.once()
    (tmp_path / "chooser.py").write_text(CHOOSER.replace("the best", "still the best"))
    loop.once()
    loop.close()
    before, after = s.decisions()
    assert (before.config_hash != after.config_hash, after.decision.reason) == (True, "It is still the best.")
