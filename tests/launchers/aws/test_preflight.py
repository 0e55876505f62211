"""What `roigate check` finds out about AWS."""

import json
import sys

import botocore.client
import pytest

from roigate.operations.check import check_health
from tests.infra.template import BUCKET
from tests.launchers.fleet import config_text
from tests.launchers.in_memory import client_error
from tests.launchers.pipelines import PIPELINE

pytest_plugins = ["tests.moto_server"]

BOTH = ("", f'launcher = "sagemaker"\npipeline = "{PIPELINE}"\nextra_usd = 9')


def findings(made, level):
    return [each.message for each in check_health(made.app, made.cloud.now) if each.level == level]


def test_a_sound_account_passes_and_nothing_is_launched(fleet, aws):
    made = fleet(config_text(*BOTH))
    passed = {"a DryRun launch passed in us-east-1", "each pipeline was found in us-east-1"}
    assert passed <= set(findings(made, "ok"))
    assert "ec2:RunInstances" in {call.action for call in aws.calls}
    assert aws.client("ec2").describe_instances()["Reservations"] == []


def test_a_file_that_will_not_be_sent_is_named(fleet, aws, tmp_path):
    (tmp_path / "setup.sh").write_text("export AWS_SECRET_ACCESS_KEY=" + "x7/Q" * 10)
    assert any(
        "setup.sh holds an AWS" in each for each in findings(fleet(config_text('source = "."')), "warning")
    )


def test_every_missing_permission_is_named(fleet, aws, monkeypatch):
    made, call = fleet(config_text(*BOTH)), botocore.client.BaseClient._make_api_call
    denials = {
        "RunInstances": "User: u is not authorized to perform: iam:PassRole on resource: r",
        **dict.fromkeys(("PutObject", "DescribeInstances", "ListPipelineExecutions"), "Access Denied"),
    }

    def denying(client, operation, arguments):
        if operation in denials:
            raise client_error("UnauthorizedOperation", 403, denials[operation])
        return call(client, operation, arguments)

    monkeypatch.setattr(botocore.client.BaseClient, "_make_api_call", denying)
    assert [message.split()[2] for message in findings(made, "error")] == [
        "ec2:DescribeInstances",
        "s3:PutObject",
        "iam:PassRole",
        "sagemaker:ListPipelineExecutions",
    ]


@pytest.mark.parametrize(("dry_run", "level"), [(False, "error"), (True, "warning")])
def test_a_missing_bucket_stops_only_a_live_run(fleet, aws, dry_run, level):
    made = fleet(config_text("", dry_run=dry_run))
    aws.client("s3").delete_bucket(Bucket=BUCKET)
    assert f"the bucket {BUCKET} does not exist" in findings(made, level)


def test_a_dry_run_with_no_bucket_asks_nothing(fleet, aws):
    made = fleet(config_text("", dry_run=True).replace(f'bucket = "{BUCKET}"', ""))
    assert (findings(made, "error"), aws.calls) == ([], [])


def test_what_is_sent_and_what_is_not_is_listed_even_in_a_dry_run_with_no_bucket(fleet, tmp_path):
    files = {"train.py": "import rates\nopen('labels.csv')", "rates.py": "", "labels.csv": "", "env.sh": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    made = fleet(config_text("", dry_run=True).replace(f'bucket = "{BUCKET}"', ""))
    assert "a worker is sent 2 files: rates.py, train.py" in findings(made, "ok")
    assert any("its code names them: labels.csv." in each for each in findings(made, "warning"))


@pytest.mark.parametrize(("profile", "level"), [("roigate-WorkerProfile-4d5e", "error"), ("own", "warning")])
def test_an_image_that_the_stack_s_role_cannot_pull_is_named(fleet, aws, profile, level):
    here, away = (f"123456789012.dkr.ecr.{each}.amazonaws.com/train:3" for each in ("us-east-1", "eu-west-1"))
    text = config_text(f'image = "{here}"', f'image = "{away}"').replace('"worker"', f'"{profile}"')
    (named,) = (each for each in findings(fleet(text), level) if "can pull only" in each)
    assert away in named


@pytest.mark.parametrize("train", ['python = "3.10"', 'command = ["python3.8", "train.py"]'])
def test_a_python_that_workers_lack_is_refused_and_nothing_is_launched(fleet, roigate, train):
    made = fleet(config_text(train))
    assert (
        "models.demand.train.python: a worker's Amazon Linux 2023 has no" in roigate("check", status=2).stderr
    )
    made.request()
    made.tick()
    assert made.cloud.sent == []


@pytest.mark.parametrize(
    ("train", "own"), [("", True), ('ami = "ami-0123"', False), ('image = "t:3"', False)]
)
def test_the_worker_s_python_is_the_daemon_s_unless_its_image_brings_one(fleet, train, own):
    made = fleet(config_text(train))
    made.request()
    made.tick()
    spec = json.loads(made.cloud.memory.objects[BUCKET, "orders/job0001/job.json"])
    assert spec["python"] == (f"3.{sys.version_info.minor}" if own else None)
