"""The stack, its policies, the image and the unit. The `aws` fixture checks recorded calls in every test."""

import ast
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import botocore.session
import pytest
from botocore import xform_name

from tests.infra.template import BUCKET, INFRA, allows, resources, statements
from tests.launchers.fleet import config_text

pytest_plugins = ["tests.moto_server"]

SERVICES = ("ec2", "ssm", "s3", "sqs", "sns", "cloudwatch", "sagemaker", "pricing")
IAM_NAMES = {
    "s3:HeadBucket": "s3:ListBucket",
    "s3:ListObjectsV2": "s3:ListBucket",
    "s3:HeadObject": "s3:GetObject",
}
PART_OF_A_LAUNCH = {"ec2:CreateTags", "iam:PassRole", "iam:CreateServiceLinkedRole"}


def test_the_template_is_clean_under_cfn_lint():
    command = [Path(sys.executable).with_name("cfn-lint"), INFRA / "roigate.yaml", "--include-checks", "I"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.filterwarnings("ignore:Tried to parse AWS..S3..BucketPolicy")
def test_a_deployed_stack_s_outputs_are_enough_to_launch(aws, roigate, tmp_path):
    ec2, formation = aws.client("ec2"), aws.client("cloudformation")
    subnet = ec2.describe_subnets(Filters=[{"Name": "default-for-az", "Values": ["true"]}])["Subnets"][0]
    formation.create_stack(
        StackName="roigate",
        TemplateBody=(INFRA / "roigate.yaml").read_text(),
        Parameters=[{"ParameterKey": "VpcId", "ParameterValue": subnet["VpcId"]}],
        Capabilities=["CAPABILITY_IAM"],
    )
    (stack,) = formation.describe_stacks(StackName="roigate")["Stacks"]
    made = {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}
    assert len(aws.client("sqs").list_queues()["QueueUrls"]) == 2
    assert [each["TopicArn"] for each in aws.client("sns").list_topics()["Topics"]] == [made["Topic"]]

    own = f'"{made["InstanceProfile"]}"\nsecurity_groups = ["{made["SecurityGroup"]}"]\n'
    own += f'subnets = ["{subnet["SubnetId"]}"]'
    text = config_text("").replace(BUCKET, made["Bucket"]).replace('"worker"', own)
    (tmp_path / "roigate.toml").write_text(text)
    roigate("retrain", "demand")
    roigate("tick")
    (instance,) = ec2.describe_instances()["Reservations"][0]["Instances"]
    assert [group["GroupId"] for group in instance["SecurityGroups"]] == [made["SecurityGroup"]]
    assert instance["IamInstanceProfile"]["Arn"].endswith(made["InstanceProfile"])
    assert instance["SubnetId"] == subnet["SubnetId"]


def test_the_controller_is_granted_the_calls_in_its_source_and_no_others():
    words = set()
    for path in [*INFRA.parent.glob("controller/**/*.py"), *INFRA.parent.glob("pricing/**/*.py")]:
        if {"aws", "sqs"} & set(path.relative_to(INFRA.parent).with_suffix("").parts):
            for node in ast.walk(ast.parse(path.read_text())):
                words.add(node.attr if isinstance(node, ast.Attribute) else str(getattr(node, "value", "")))
    session = botocore.session.get_session()
    called = {
        IAM_NAMES.get(action := f"{service}:{operation.removesuffix('Batch')}", action)
        for service in SERVICES
        for operation in session.get_service_model(service).operation_names
        if xform_name(operation) in words and (service, operation) != ("sagemaker", "Search")
    }
    granted = {action for each in statements("ControllerPolicy") for action in each["Action"]}
    assert called | PART_OF_A_LAUNCH == granted


def test_what_moto_cannot_enforce_is_in_the_policies():
    def condition(action):
        (only,) = statements("ControllerPolicy", action)
        return only["Condition"]

    assert condition("ec2:TerminateInstances") == {"Null": {"aws:ResourceTag/roigate:controller": "false"}}
    assert condition("ec2:CreateTags") == {"StringEquals": {"ec2:CreateAction": "RunInstances"}}
    assert condition("iam:PassRole") == {"StringEquals": {"iam:PassedToService": "ec2.amazonaws.com"}}
    assert statements("ControllerPolicy", "iam:PassRole")[0]["Resource"] == ["WorkerRole.Arn"]
    launches = statements("ControllerPolicy", "ec2:RunInstances")
    (instances,) = (each for each in launches if any(":instance/" in where for where in each["Resource"]))
    assert instances["Condition"]["Null"] == {"aws:RequestTag/roigate:controller": "false"}
    assert allows("WorkerPolicy", "s3:PutObject", f"{BUCKET}/results/a/1/report.json")
    assert not allows("WorkerPolicy", "s3:PutObject", f"{BUCKET}/orders/a/runner.py")
    assert not allows("WorkerPolicy", "s3:GetObject", f"{BUCKET}/records/labels.csv")
    assert not allows("WorkerPolicy", "ec2:RunInstances")


def test_what_moto_drops_is_in_the_template():
    bucket = resources()["Bucket"]
    assert list(bucket["Properties"]["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert bucket["DeletionPolicy"] == "Retain"
    rules = bucket["Properties"]["LifecycleConfiguration"]["Rules"]
    assert {rule["Prefix"] for rule in rules if "ExpirationInDays" in rule} == {"orders/", "checkpoints/"}
    assert statements("BucketPolicy")[0]["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}
    assert "SecurityGroupIngress" not in resources()["WorkerSecurityGroup"]["Properties"]
    assert resources()["Records"]["Properties"]["RedrivePolicy"]["deadLetterTargetArn"] == "DeadLetters.Arn"


def test_the_image_copies_what_the_package_is_built_from():
    lines = [
        shlex.split(line) for line in (INFRA / "Dockerfile").read_text().splitlines() if line[:5] == "COPY "
    ]
    copied = {name for line in lines if "--from=build" not in line for name in line[1:-1]}
    project = tomllib.loads((INFRA.parent / "pyproject.toml").read_text())
    roots = {each.split("/")[0] for each in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]}
    assert copied == roots | {"pyproject.toml", project["project"]["readme"]}
    assert {f"!{name}" for name in copied} <= set((INFRA / "Dockerfile.dockerignore").read_text().split())


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_unit_is_valid_and_confined_and_spares_local_jobs(tmp_path):
    text = (INFRA / "roigate.service").read_text()
    unit = tmp_path / "roigate.service"
    unit.write_text(text.replace("/opt/roigate/bin", str(Path(sys.executable).parent)))
    for arguments in (["verify"], ["security", "--offline=true", "--threshold=25"]):
        done = subprocess.run(["systemd-analyze", *arguments, unit], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "roigate.service" not in done.stderr
    assert "\nKillMode=process\n" in text
