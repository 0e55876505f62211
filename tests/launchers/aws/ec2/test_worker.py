"""The user data of a real launch, run by bash with the real AWS CLI against moto.

Only `dnf`, `docker` and `shutdown` are stand-ins.
"""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from roigate.domain.records import VersionRecord
from roigate.launchers.aws.ec2.run_instances import PLAIN_AMIS
from roigate.operations.requests import request_retrain
from tests.infra.template import BUCKET
from tests.launchers.fleet import artifacts, config_text, prepare_account
from tests.moto_server import WORKER_KEY
from tests.site import DAY, Site

pytest_plugins = ["tests.moto_server"]
pytestmark = pytest.mark.skipif(not shutil.which("aws"), reason="the AWS CLI is not installed")

TRAIN = """
import os, pathlib, sys, tempfile, time
import rates
print("training", os.environ["ROIGATE_MODEL"])
assert os.path.dirname(tempfile.gettempdir()) == os.path.dirname(os.getcwd())
saved = pathlib.Path(os.environ["ROIGATE_CHECKPOINT"], "epoch")
if not saved.exists():
    saved.write_text("7")
    time.sleep(200)
previous = pathlib.Path(os.environ["ROIGATE_PREVIOUS"], "weights").read_text()
seen = [saved.read_text(), previous, rates.RATE, sys.argv[1], *sorted(os.listdir())]
pathlib.Path(os.environ["ROIGATE_OUTPUT"], "weights").write_text("|".join(seen))
"""
DOCKER = """
import json, os, sys
with open(os.path.join(os.path.dirname(__file__), "docker.log"), "a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
if sys.argv[1] == "inspect":
    print("PATH=/bin\\nBUILT_IN_TOKEN=from-the-image")
if sys.argv[1] == "run":
    at = sys.argv.index("trainer:3")
    given = {name: os.environ[name] for flag, name in zip(sys.argv, sys.argv[1:at]) if flag == "-e"}
    os.execvpe(sys.argv[at + 1], sys.argv[at + 1 :], {"PATH": os.defpath, **given})
"""


class Workers:
    """An installation with the real launcher, whose instances this boots by hand."""

    def __init__(self, aws, tmp_path, train):
        prepare_account(aws)
        self.aws, self.programs, self.disk = aws, tmp_path / "programs", tmp_path / "disk"
        for folder in (self.programs, self.disk, tmp_path / "project"):
            folder.mkdir()
        (self.programs / "shutdown").write_text('#!/bin/sh\necho "$@" >> "$0.log"\n')
        (self.programs / "docker").write_text(f"#!{sys.executable}\n{DOCKER}")
        for program in self.programs.iterdir():
            program.chmod(0o755)
        rows = "m5.large,,on-demand,0.096\nm5.large,us-east-1b,spot,0.036"
        (tmp_path / "prices.csv").write_text(f"instance_type,zone,market,usd_per_hour\n{rows}")
        text = config_text(train).replace("dry_run = false", "").replace('"builtin"', '"../prices.csv"')
        self.site = Site(tmp_path / "project", text, workers=None, now=datetime.now(UTC))

    def launch(self):
        request_retrain(self.site.app, "demand", self.site.now)
        return self.tick().running[0]

    def tick(self):
        return self.site.tick(datetime.now(UTC) - self.site.now)

    def boot(self):
        ec2, running = self.aws.client("ec2"), [{"Name": "instance-state-name", "Values": ["running"]}]
        (reservation,) = ec2.describe_instances(Filters=running)["Reservations"]
        self.instance_id = reservation["Instances"][0]["InstanceId"]
        given = ec2.describe_instance_attribute(InstanceId=self.instance_id, Attribute="userData")
        (script := self.disk / "user-data").write_bytes(base64.b64decode(given["UserData"]["Value"]))
        path = f"{self.programs}{os.pathsep}{os.environ['PATH']}"
        assert shutil.which("shutdown", path=path) == str(self.programs / "shutdown")
        own = {"PATH": path, "TMPDIR": str(self.disk), "AWS_ACCESS_KEY_ID": WORKER_KEY}
        self.environment = os.environ | own | {"PER_BOOT": str(self.disk / "per-boot")}
        return subprocess.Popen(["bash", script], env=self.environment)

    def reboot(self):
        """cloud-init runs the user data once, and what is in its `per-boot` folder at each later boot."""
        for script in self.disk.glob("per-boot/*"):
            subprocess.run([script], env=self.environment, check=True)

    def log_of(self, program):
        return (self.programs / f"{program}.log").read_text().splitlines()


@pytest.fixture
def workers(aws, tmp_path):
    made = []
    yield lambda train: made.append(Workers(aws, tmp_path, train)) or made[0]
    made[0].site.close()


def test_code_runs_on_the_host_and_resumes_from_its_checkpoint(workers, aws):
    from moto.ec2.models import ec2_backends

    text = "it's $(not) `a` shell"
    made = workers(f"command = {json.dumps(['python', '-B', 'train.py', text])}")
    site, s3 = made.site, aws.client("s3")
    for name, content in {"train.py": TRAIN, "rates.py": "RATE = '0.3'", ".env": "PASSWORD=x"}.items():
        (site.folder / name).write_text(content)
    s3.put_object(Bucket=BUCKET, Key="results/old/1/output/weights", Body=b"0.25")
    old = VersionRecord("old", site.now - DAY, artifact=f"s3://{BUCKET}/results/old/1/output")
    site.app.ingestor.put("demand", "versions", [old], site.now)
    job = made.launch()

    first, report = made.boot(), {"Bucket": BUCKET, "Key": f"results/{job.id}/1/report.json"}
    while first.poll() is None:
        with suppress(s3.exceptions.NoSuchKey):
            if b"saved_seconds" in s3.get_object(**report)["Body"].read():
                break
        time.sleep(0.5)
    # As the system does when AWS takes the instance back. The script comes first, or the end of its
    # children would start its exit trap, and the signal could cut that short.
    for process in [first, *psutil.Process(first.pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGTERM)
    first.wait()
    assert not json.load(s3.get_object(**report)["Body"])["done"]
    aws.client("ec2").terminate_instances(InstanceIds=[made.instance_id])
    aws.client("ec2").describe_instances()  # moto finishes terminating, and sets its own reason, when asked
    instance = ec2_backends["123456789012"]["us-east-1"].get_instance(made.instance_id)
    instance.state_reason.code = "Server.SpotInstanceTermination"

    assert made.tick().running
    assert made.boot().wait() == 0
    (job,) = made.tick().ended
    assert job.status == "succeeded", job.outcome
    found = artifacts(site.app.config)
    weights = Path(found.folder(job.outcome.artifact), "weights").read_text()
    assert weights == f"7|0.25|0.3|{text}|rates.py|train.py"
    assert job.outcome.log == found.log(job.outcome.artifact).decode() == "training demand\n"
    assert made.log_of("shutdown") == ["-P +60", "-P now"] * 2
    assert job.outcome.peak_gib > 0.001


def test_a_container_gets_its_input_and_is_stopped_at_the_timeout(workers, aws, tmp_path):
    script = (
        'cat "$ROIGATE_INPUT/rows.csv" "$(cut -d\\" -f8 "$ROIGATE_INPUT/versions.json")/weights"; sleep 200'
    )
    made = workers(f'image = "trainer:3"\ntimeout = "2s"\ncommand = {json.dumps(["sh", "-c", script])}')
    site = made.site
    kept, given = site.app.config.work_folder / "jobs" / "old" / "output", tmp_path / "input"
    for folder in (kept, given):
        folder.mkdir(parents=True)
    (kept / "weights").write_text("0.25")
    (given / "rows.csv").write_text("id,version\n")
    (given / "versions.json").write_text(json.dumps([{"version": "old", "artifact": str(kept)}]))
    launcher = site.controller.launcher("ec2")
    advance = launcher.advance
    launcher.advance = lambda job, *more: advance(replace(job, input_folder=str(given)), *more)
    made.launch()
    shutil.rmtree(kept)

    made.boot().wait()
    (job,) = made.tick().ended
    assert (job.status, job.outcome.error) == ("failed", "stopped at its timeout of 2 s")
    assert job.outcome.log == "id,version\n0.25"
    assert [json.loads(line)[0] for line in made.log_of("docker")] == ["version", "pull", "inspect", "run"]
    assert "PYTHONUNBUFFERED" in made.log_of("docker")[-1]
    assert made.log_of("shutdown") == ["-P +21", "-P now"]


def test_an_install_is_tried_again_and_the_log_names_what_was_not_sent(workers):
    made = workers(
        'python = "3.99"\nami = "' + PLAIN_AMIS[0].format("x86_64") + '"\nsource = "."\ncommand = ["true"]'
    )
    (made.site.folder / "keys.sh").write_text("AWS_SECRET_ACCESS_KEY=" + "x7/Q" * 10)
    locked_once = f'mkdir "$0.tried" && exit 1\nln -s {sys.executable} "{made.programs}/$3"'
    (made.programs / "dnf").write_text(f"#!/bin/sh\n{locked_once}\n")
    (made.programs / "dnf").chmod(0o755)
    made.launch()
    made.boot().wait()
    (job,) = made.tick().ended
    assert job.status == "succeeded", job.outcome
    assert job.outcome.log.startswith("roigate did not send 'keys.sh', which holds an AWS secret key")


def test_a_worker_that_is_rebooted_powers_off(workers):
    made = workers("")
    made.launch()
    # A crash of the kernel, which runs no trap and forgets the timer.
    (made.programs / "aws").write_text('#!/bin/sh\nkill -KILL "$PPID"\n')
    (made.programs / "aws").chmod(0o755)
    assert (made.boot().wait(), made.log_of("shutdown")) == (-signal.SIGKILL, ["-P +60"])
    made.reboot()
    assert made.log_of("shutdown") == ["-P +60", "-P now"]


@pytest.mark.parametrize("image", ["", 'image = "trainer:3"'])
def test_the_result_comes_back_and_no_secret_is_stored(workers, aws, monkeypatch, image):
    monkeypatch.setenv("WAREHOUSE_PASSWORD", "from-the-host")
    printed = "printf from-the-; printf '%s mysql://app:hunter''2@db' " + ("image" if image else "host")
    result = """printf '{"artifact": "%s"}' "$ROIGATE_OUTPUT/weights" > "$ROIGATE_RESULT\""""
    script = f'{printed}; {result}; echo 0.25 > "$ROIGATE_OUTPUT/weights"'
    made = workers(f"{image}\ncommand = {json.dumps(['sh', '-c', script])}")
    made.launch()
    made.boot().wait()
    (job,) = made.tick().ended
    assert (job.status, job.outcome.empty) == ("succeeded", False), job.outcome
    assert json.loads(job.outcome.result) == {"artifact": f"{job.outcome.artifact}/weights"}
    assert artifacts(made.site.app.config).log(job.outcome.artifact) == b"*** mysql://app:***@db"
