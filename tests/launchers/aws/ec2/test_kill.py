"""kill -9 of the real daemon in the middle of a launch, against moto, which ignores client tokens."""

import json
import subprocess
import sys
import threading
from datetime import UTC, datetime

import pytest

from roigate.operations.requests import request_retrain
from roigate.wiring.app import App
from tests.infra.template import BUCKET
from tests.launchers.fleet import config_text, prepare_account

pytest_plugins = ["tests.moto_server"]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_killed_daemon_s_successor_carries_on_with_one_instance(aws, tmp_path, moment):
    prepare_account(aws)
    (tmp_path / "roigate.toml").write_text(config_text("", more='listen = "127.0.0.1:0"\ntick = "0.3s"'))
    with App.from_file(tmp_path / "roigate.toml") as app:
        request_retrain(app, "demand", datetime.now(UTC))
    command, struck = [sys.executable, "-m", "roigate", "run"], threading.Event()

    def strike(call):
        if call.action == "ec2:RunInstances" and not struck.is_set():
            victim.kill()
            victim.wait()
            struck.set()
            # Before, the request is lost; after, the reply.
            raise ConnectionError

    setattr(aws, moment, strike)
    victim = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
    try:
        assert struck.wait(120)
    finally:
        victim.kill()

    def report(call):
        """The worker finishes as soon as the successor has an instance to ask about."""
        if call.action == "s3:GetObject" and instances():
            done = {"started": True, "done": True, "error": "", "seconds": 3}
            aws.client("s3").put_object(Bucket=BUCKET, Key=call.path.partition("/")[2], Body=json.dumps(done))

    def instances():
        return [each["Instances"][0] for each in aws.client("ec2").describe_instances()["Reservations"]]

    aws.before, aws.after = report, None
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as successor:
        try:
            ended = next(line for line in successor.stderr if "job ended" in line)
        finally:
            successor.kill()
    assert json.loads(ended)["status"] == "succeeded"
    assert [each["State"]["Name"] for each in instances()] == ["terminated"]
