"""A real MLflow server on loopback."""

import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import psutil
import pytest

from roigate.daemon.tasks.model_registry import follow_registries, tag_registries
from roigate.domain.errors import TemporaryError
from roigate.domain.settings.registry import RegistrySettings
from roigate.model_registry import mlflow
from roigate.model_registry.transport import call
from roigate.operations.check import check_health
from roigate.operations.requests import request_retrain, request_rollback
from tests.conftest import ROOT
from tests.launchers.test_local import until
from tests.postgres import free_port
from tests.site import DAY

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
NAMES = (f"team's model {number}" for number in count())
HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def server(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    port = free_port()
    command = f"server --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///ml.db".split()
    with (folder / "log.txt").open("w") as log:
        process = subprocess.Popen(
            [installed / "mlflow/bin/mlflow", *command],
            cwd=folder,
            env=os.environ | QUIET,
            stdout=log,
            stderr=log,
        )
    url = f"http://127.0.0.1:{port}"
    try:
        while True:
            assert process.poll() is None, (folder / "log.txt").read_text()
            with suppress(TemporaryError):
                call(url, "GET", "registered-models/search")
                break
            time.sleep(0.5)
        yield url
    finally:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            each.kill()
        process.wait()


class Team:
    """A registered model, and an installation whose train command reports whichever version the test has
    made.
    """

    def __init__(self, server, site, more="", versions=3, aliased="2", **options):
        self.server, self.name = server, next(NAMES)
        self.model = mlflow.RegisteredModel(RegistrySettings(mlflow=server, name=self.name))
        call(server, "POST", "registered-models/create", name=self.name)
        for _ in range(versions):
            self.register()
        self.model.move_alias(aliased)
        text = f"""
            [models.demand]
            loss_value = 2
            policy = "never"
            train = {{command = ["sh", "-c", "cp result $ROIGATE_RESULT"], extra_usd = 30, memory_gib = 1}}
            registry = {{mlflow = "{server}", name = "{self.name}", usd_per_hour = 4}}
            {more}
        """
        self.site = site(text, workers=None, now=datetime.now(UTC), **options)

    def register(self):
        """From a run that took an hour and a half."""
        end = int(time.time() * 1_000)
        made = call(self.server, "POST", "runs/create", experiment_id="0", start_time=end - 3 * HOUR_MS // 2)
        run_id = made["run"]["info"]["run_id"]
        call(self.server, "POST", "runs/update", run_id=run_id, status="FINISHED", end_time=end)
        arguments = {"name": self.name, "source": f"runs:/{run_id}/model", "run_id": run_id}
        return call(self.server, "POST", "model-versions/create", **arguments)["model_version"]["version"]

    def tick(self):
        s = self.site
        s.now = max(s.now + timedelta(milliseconds=1), datetime.now(UTC))
        follow_registries(s.app, s.now)
        report = s.tick()
        tag_registries(s.app, s.now)
        return report

    def retrain(self, result=None):
        self.tick()
        request_retrain(self.site.app, "demand", self.site.now)
        (self.site.folder / "result").write_text(result or json.dumps({"version": self.register()}))
        until(lambda: not self.tick().running)


def test_versions_artifacts_and_run_times_are_taken_from_the_registry(server, site, monkeypatch):
    monkeypatch.setattr(mlflow, "PAGE", 2)
    team = Team(server, site, 'max_age = "30d"')
    team.tick()
    status = team.site.status()
    assert (status.serving, team.site.alerts()) == ("2", {})
    listed = {each.version: each for each in status.versions}
    assert {name: each.first_served_at is not None for name, each in listed.items()} == {
        "1": True,
        "2": True,
        "3": False,
    }
    assert (listed["3"].artifact, listed["3"].cost_usd) == (team.model.get("3").source, 30 + 1.5 * 4)
    assert status.trained_at == listed["2"].trained_at, "a version that is only registered is no retrain"
    assert f"{team.name}@champion is version 2" in [
        each.message for each in check_health(team.site.app, team.site.now)
    ]


def test_a_new_version_is_promoted_tagged_and_rolled_back_by_the_alias(server, site):
    team = Team(server, site, "recipes.recent.extra_usd = 9")
    team.retrain()
    s = team.site
    assert (team.model.aliased(), s.status().serving, s.alerts()) == ("4", "4", {})
    s.now += DAY
    s.report({"4": 100, "2": 145}, "4", s.now)
    s.now += DAY
    s.restart()
    team.tick()
    tags = {
        "roigate.cost_usd": "30.00",
        "roigate.recipe": "default",
        "roigate.gain_usd": "90.00",
        "roigate.roi": "3.00",
    }
    assert team.model.get("4").tags == tags
    request_rollback(s.app, "demand", None, s.now)
    team.tick()
    team.tick()
    assert (team.model.aliased(), s.status().serving, s.alerts()) == ("2", "2", {})


def test_a_version_that_the_command_registers_and_does_not_report_is_found(server, site):
    team = Team(server, site)
    team.site.now += timedelta(seconds=3)
    time.sleep(3)
    team.register()
    team.retrain("{}")
    assert team.model.aliased() == "4"


@pytest.mark.parametrize("result", ['{"version": 77}', '{"version": "mine"}'])
def test_a_result_that_is_not_registered_fails_the_job(server, site, result):
    team = Team(server, site)
    team.retrain(result)
    assert "MLflow has no version" in team.site.jobs()[0].outcome.error
    assert team.model.aliased() == "2"


def test_a_move_by_someone_else_is_followed_and_not_fought(server, site, tmp_path):
    (tmp_path / "newest.py").write_text(
        "from roigate_policies import Policy, Proposal\n"
        "class Newest(Policy):\n"
        "    name = 'newest'\n"
        "    def propose(self, snapshot, state):\n"
        "        return Proposal(retrain=False, reason='The newest.', serve=snapshot.newest.name)\n"
    )
    team = Team(server, site)
    team.site.configure(team.site.path.read_text().split("\n", 2)[2].replace('"never"', '"./newest.py"'))
    team.retrain()
    team.model.move_alias("1")
    for _ in range(3):
        team.tick()
    assert (team.model.aliased(), team.site.status().serving) == ("1", "1")
    assert "from version 4 to 1 by someone else" in team.site.alerts()["demand", "alias-moved"]
    team.site.now += 2 * DAY
    team.tick()
    assert ("demand", "alias-moved") not in team.site.alerts()


def test_a_move_just_before_a_promotion_wins(server, site):
    team = Team(server, site)
    team.tick()
    request_rollback(team.site.app, "demand", "1", team.site.now)
    team.model.move_alias("3")
    team.site.tick()
    team.tick()
    team.site.now += DAY / 2
    team.tick()
    assert (team.model.aliased(), team.site.status().serving) == ("3", "3")
    assert list(team.site.alerts()) == [("demand", "alias-moved")]


def test_an_outage_holds_a_promotion_and_loses_nothing(server, site, monkeypatch):
    team = Team(server, site)
    team.tick()
    request_retrain(team.site.app, "demand", team.site.now)
    (team.site.folder / "result").write_text(json.dumps({"version": team.register()}))
    closed = f"http://127.0.0.1:{free_port()}"
    with monkeypatch.context() as patch:
        patch.setattr(mlflow, "call", lambda _, *rest, **arguments: call(closed, *rest, **arguments))
        until(lambda: team.tick() and ("demand", "train-launcher") in team.site.alerts())
        assert "cannot be reached" in team.site.alerts()["demand", "registry"]
    assert team.model.aliased() == "2"
    until(lambda: not team.tick().running)
    assert (team.model.aliased(), len(team.site.status().jobs), team.site.alerts()) == ("4", 1, {})


def test_a_dry_run_changes_nothing_in_the_registry(server, site):
    team = Team(server, site, dry_run=True)
    team.tick()
    request_rollback(team.site.app, "demand", "1", team.site.now)
    team.tick()
    assert (team.model.aliased(), team.model.get("2").tags) == ("2", {})


@pytest.mark.timeout(600)
def test_the_example_from_an_empty_registry_to_a_promotion_and_a_rollback(
    server, installed, roigate, tmp_path
):
    shutil.copytree(ROOT / "examples/mlflow", tmp_path, dirs_exist_ok=True)
    config = tmp_path / "roigate.toml"
    config.write_text(config.read_text().replace("http://127.0.0.1:5000", server))
    path = f"{installed}/mlflow/bin:{os.environ['PATH']}"
    env = QUIET | {"MLFLOW_TRACKING_URI": server, "PATH": path}
    start = datetime.now(UTC) - timedelta(hours=72)
    rows = [(row, (start + timedelta(hours=row)).isoformat(), row % 7, 3 * (row % 7)) for row in range(72)]

    def write(name, header, lines):
        (tmp_path / name).write_text("\n".join([header, *(",".join(map(str, line)) for line in lines)]))

    def status_after(*command):
        roigate(*command, env=env)
        roigate("tick", "--wait", env=env)
        return json.loads(roigate("status", "--json").stdout)

    write("rows.csv", "id,time,x,target", rows)
    model = mlflow.RegisteredModel(RegistrySettings(mlflow=server, name="demand"))
    assert "MLflow has no model demand yet" in roigate("check", env=env).stdout
    assert status_after("retrain", "demand")["models"][0]["serving"] == model.aliased() == "1"

    write("predictions.csv", "id,time,version,prediction", [(id, at, 1, y + 0.5) for id, at, _, y in rows])
    write("labels.csv", "id,label", [(id, y) for id, _, _, y in rows])
    roigate("ingest", "demand", "--predictions", "predictions.csv", "--labels", "labels.csv")
    status = status_after("retrain", "demand")
    assert (status["models"][0]["serving"], model.aliased(), status["alerts"]) == ("2", "2", [])
    assert model.get("2").tags["roigate.cost_usd"] == "5.00"
    asked = [path.read_text() for path in tmp_path.glob("roigate-work/jobs/*/job.json")]
    assert sum("score.py" in each for each in asked) >= 1, "it was tried first"

    assert status_after("rollback", "demand")["models"][0]["serving"] == model.aliased() == "1"
