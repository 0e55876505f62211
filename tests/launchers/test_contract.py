"""What the control loop may count on from every launcher."""

import json
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from roigate.control.tick import tick
from roigate.launchers.registry import BUILT_INS
from tests.infra.template import BUCKET
from tests.launchers.campaign import Crash
from tests.launchers.cloud import Fate
from tests.launchers.fleet import config_text
from tests.launchers.kubernetes.nodes import own_keys, train_table
from tests.launchers.pipelines import PIPELINE

pytest_plugins = ["tests.moto_server"]

SCRIPTS = {"succeed": 'echo 0.25 > "$ROIGATE_OUTPUT/weights"', "fail": "exit 3", "hang": "sleep 60"}
BATCH_FATES = {"succeed": "", "fail": "exit_status = 3", "hang": "minutes = 600"}


class Subject:
    """One launcher, with jobs that behave as the test says, and a count of how many really began."""

    def __init__(self, launcher, make_fleet, folder):
        self.launcher, self._make_fleet, self._starts = launcher, make_fleet, folder / "starts"

    def prepare(self, what="succeed", **options):
        command = json.dumps(["sh", "-c", f"echo >> starts; {SCRIPTS[what]}"])
        self.train = (
            f'launcher = "{self.launcher}"\nextra_usd = 2.5\n'
            + {
                "local": f"command = {command}\n" + ('timeout = "0.5s"' if what == "hang" else ""),
                "ec2": "",
                "sagemaker": f'pipeline = "{PIPELINE}"\nusd_per_hour = 1.2',
                "kubernetes": own_keys(self._starts.parent, f"command = {command}"),
                "batch": f"usd_per_minute = 0.02\n{BATCH_FATES[what]}",
            }[self.launcher]
        )
        self.fleet = self._make_fleet(config_text(self.train, **options))
        self.fleet.cloud.fates = [Fate(what)] * 100
        self.fleet.request()
        return self.fleet

    def finish(self):
        """With a new controller at every tick."""
        for _ in range(1_000):
            self.fleet.controller = self.fleet.start()
            if not self.fleet.tick(8).running:
                return self.fleet.jobs()[-1]
            time.sleep(0.05 if self.launcher == "local" else 0)
        raise AssertionError("the job has no outcome")

    @property
    def starts(self):
        local = len(self._starts.read_text()) if self._starts.exists() else 0
        batch = len(list(self.fleet.folder.glob("batch/*")))
        cloud = self.fleet.cloud
        return local + batch + len(cloud.machines) + len(cloud.executions) + len(cloud.pods)


@pytest.fixture(params=[*(name for name, each in BUILT_INS.items() if not each.settings.external), "batch"])
def subject(request, fleet, aws, tmp_path, batch_installed):
    return Subject(request.param, fleet, tmp_path)


def test_a_job_runs_once_within_its_reservation_and_makes_a_version(subject):
    fleet = subject.prepare()
    (opened,) = fleet.tick().running
    assert 2.5 < opened.quote.usd <= opened.quote.worst_usd == opened.cost_usd
    job = subject.finish()
    assert (job.status, subject.starts, fleet.alerts()) == ("succeeded", 1, {})
    assert 2.5 < job.cost_usd <= job.quote.worst_usd
    with fleet.ledger.read() as tx:
        assert tx.versions.get("demand", job.version).artifact == job.outcome.artifact is not None


@pytest.mark.parametrize(("what", "error"), [("fail", "exit status 3"), ("hang", "timeout")])
def test_a_job_that_fails_or_hangs_is_ended_paid_for_and_not_run_again(subject, what, error):
    fleet = subject.prepare(what)
    job = subject.finish()
    assert (job.status, subject.starts, fleet.cloud.standing() + fleet.cloud.running_pods()) == (
        "failed",
        1,
        [],
    )
    assert error in job.outcome.error
    assert 2.5 < job.cost_usd <= job.quote.worst_usd


@pytest.mark.parametrize("trouble", ["crash", "rival"])
def test_trouble_at_any_step_of_a_launch_starts_one_run(subject, trouble):
    fleet = subject.prepare()
    for wanted in count():
        steps, cloud = count(), fleet.cloud

        def step(name, steps=steps, wanted=wanted, cloud=cloud):
            # Calls that only read leave nothing behind, so the next step stands for them.
            if (
                not any(word in name for word in ("describe", "get_", "list_", "put_"))
                and next(steps) == wanted
            ):
                cloud.step = lambda _: None
                if trouble == "crash":
                    raise Crash
                tick(fleet.start(), cloud.now)

        cloud.step, cloud.fates = step, [Fate(minutes=3, hidden_minutes=2)]
        with suppress(Crash):
            fleet.tick()
        struck, cloud.step = cloud.step is not step, lambda _: None
        fleet.controller = fleet.start()
        fleet.tick()
        assert (subject.finish().status, subject.starts) == ("succeeded", wanted + 1)
        if not struck:
            break
        fleet.request()
    assert wanted >= 6


def test_a_dry_run_quotes_and_starts_nothing(subject):
    fleet = subject.prepare(dry_run=True)
    job = subject.finish()
    assert (job.status, job.cost_usd, subject.starts, fleet.cloud.calls) == ("rehearsed", 0, 0, {})
    assert job.quote.usd > 2.5


def test_a_job_under_way_is_followed_after_a_switch_to_a_dry_run(subject):
    fleet = subject.prepare()
    fleet.tick()
    fleet.configure(config_text(subject.train, dry_run=True))
    job = subject.finish()
    assert (job.status, subject.starts) == ("succeeded", 1)
    assert job.cost_usd > 2.5


@pytest.mark.parametrize(("artifact", "result"), [("0.25", '{"version": "17"}'), ("", "")])
def test_what_a_train_command_reports_and_whether_it_left_an_artifact_come_back(subject, artifact, result):
    if subject.launcher == "batch":
        pytest.skip("it runs no command")
    script = 'printf %s "$0" > "$ROIGATE_OUTPUT/weights"; [ -z "$1" ] || printf %s "$1" > "$ROIGATE_RESULT"'
    fleet = subject.prepare()
    command = f"command = {json.dumps(['sh', '-c', script, artifact, result])}"
    train = {
        "local": f'launcher = "local"\n{command}',
        "kubernetes": train_table(fleet.folder, command),
        "sagemaker": f'{subject.train}\nparameters = {{O = "$ROIGATE_OUTPUT", R = "$ROIGATE_RESULT"}}',
    }
    fleet.configure(config_text(train.get(subject.launcher, "")))
    fleet.cloud.fates = [Fate(artifact=artifact, result=result)]
    outcome = subject.finish().outcome
    assert (outcome.result, outcome.empty) == (result, not artifact)


def test_the_job_s_variables_reach_the_command(subject, aws):
    if subject.launcher == "batch":
        pytest.skip("it runs no command")
    fleet = subject.prepare()
    command = 'command = ["sh", "-c", "echo $ROIGATE_RECIPE"]'
    train = {
        "local": f'launcher = "local"\n{command}',
        "kubernetes": train_table(fleet.folder, command),
        "sagemaker": f'{subject.train}\nparameters = {{Recipe = "$ROIGATE_RECIPE"}}',
    }
    fleet.configure(config_text(train.get(subject.launcher, "")))
    launcher = fleet.controller.launcher(subject.launcher)
    advance, given = launcher.advance, {"ROIGATE_RECIPE": "recent"}
    launcher.advance = lambda job, *more: advance(replace(job, environment=given), *more)
    fleet.tick()
    job = subject.finish()
    if subject.launcher == "ec2":
        spec = aws.client("s3").get_object(Bucket=BUCKET, Key=f"orders/{job.id}/job.json")
        assert json.load(spec["Body"])["environment"] == given
    else:
        seen = [each.parameters["Recipe"] for each in fleet.cloud.executions.values()]
        assert (seen or job.outcome.log.split()) == ["recent"]
