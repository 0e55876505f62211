"""Trying what a launch would need, without launching. One small object in S3 is all that it writes."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal
from uuid import uuid4

from roigate.domain.errors import InputError, RoigateError
from roigate.domain.settings.job import JobSettings
from roigate.launchers.aws import bucket
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.instances import find
from roigate.launchers.aws.ec2.job_spec import code_of
from roigate.launchers.aws.ec2.launcher import Ec2Launcher
from roigate.launchers.aws.ec2.run_instances import find_image, launch_request
from roigate.launchers.aws.ec2.subnets import Subnet, look_up_subnets, subnet_in
from roigate.launchers.aws.errors import AwsError
from roigate_pricing import Option, PricingError

_NO_INSTANCE = "i-00000000000000000"


@dataclass(frozen=True, slots=True)
class Trial:
    level: Literal["ok", "warning", "error"]
    subject: str
    message: str


def try_ec2(launcher: Ec2Launcher, jobs: Mapping[str, JobSettings], now: datetime) -> Iterator[Trial]:
    """`jobs` are named by their place in the config. Raises AwsError if AWS cannot be asked at all."""
    context, subnets = launcher.context, list[Subnet]()
    account, name = context.account, context.bucket or ""
    yield from _trial("aws.subnets", lambda: subnets.extend(look_up_subnets(context)))
    yield from _trial("aws", partial(find, account, context.controller_id))
    yield from (faults := list(_trial("aws.bucket", partial(_same_region, context))))
    if all("permission" in fault.message for fault in faults):
        yield from _trial("aws.bucket", partial(bucket.put, account, bucket.order_uri(name, "check"), b"-"))
        yield from _trial("aws.bucket", partial(bucket.head, account, bucket.result_uri(name, "check"), 1))
    for _ in _trial("aws", partial(_dry, context, "terminate_instances", InstanceIds=[_NO_INSTANCE])):
        message = "ec2:TerminateInstances was denied for a made-up id, as it is under a policy that asks for "
        yield Trial("warning", "aws", message + "roigate's tag. Under any other policy, grant it")
    for subject, settings in jobs.items():
        yield from _try_code(context, subject, settings)
        if subnets:
            yield from _try_launches(launcher, subject, settings, subnets, now)


def try_sagemaker(context: AwsContext, jobs: Mapping[str, JobSettings]) -> Iterator[Trial]:
    """SageMaker has no DryRun, so this finds the pipeline, and cannot try starting or stopping it."""
    for subject, settings in jobs.items():
        call = partial(context.account.call, "sagemaker", "list_pipeline_executions")
        yield from _trial(subject, partial(call, PipelineName=settings.pipeline, MaxResults=1))


def _try_code(context: AwsContext, subject: str, settings: JobSettings) -> Iterator[Trial]:
    withheld: dict[str, str] = {}
    yield from _trial(subject, lambda: withheld.update(code_of(context, settings).withheld))
    for name, what in withheld.items():
        message = f"{name} holds {what}, so no worker is sent it: take that out, or add it to source_exclude"
        yield Trial("warning", subject, message)


def _try_launches(
    launcher: Ec2Launcher, subject: str, settings: JobSettings, subnets: list[Subnet], now: datetime
) -> Iterator[Trial]:
    try:
        options = launcher.planner.ranked(settings, subnets, now)
    except (RoigateError, PricingError) as error:
        yield Trial("error", subject, f"no launch could be tried: {error}")
        return
    for option in {option.pool.market: option for option in reversed(options)}.values():
        subnet = subnet_in(subnets, option.pool.zone)
        yield from _trial(subject, partial(_dry_launch, launcher.context, settings, option, subnet))


def _dry_launch(context: AwsContext, settings: JobSettings, option: Option, subnet: Subnet) -> None:
    request = launch_request(
        context,
        settings,
        job_id="check",
        model="check",
        bucket=context.bucket or "",
        attempt=1,
        token=f"roigate-check-{uuid4().hex}",
        pool=option.pool,
        subnet=subnet,
        image=find_image(context.account, settings, option.hardware),
    )
    _dry(context, "run_instances", **request)


def _trial(subject: str, attempt: Callable[[], object]) -> Iterator[Trial]:
    try:
        attempt()
    except InputError as error:
        yield Trial("error", subject, str(error))
    except AwsError as error:
        if error.passing or error.code in ("NoCredentialsError", "AuthFailure", "ExpiredToken"):
            raise
        yield Trial("error", subject, _missing(error) if error.denied else str(error))


def _missing(error: AwsError) -> str:
    if named := re.search(r"not authorized to perform: ([\w-]+:\w+)", error.detail):
        return f"the permission {named[1]} is missing ({error.detail})"
    action = {
        "s3:HeadBucket": "s3:ListBucket",
        "s3:GetObject": "s3:GetObject or s3:ListBucket",
        "ec2:RunInstances": "ec2:RunInstances, ec2:CreateTags or iam:PassRole",
    }.get(error.action, error.action)
    return f"the permission {action} is missing"


def _dry(context: AwsContext, operation: str, **arguments: object) -> None:
    try:
        context.account.call("ec2", operation, **arguments, DryRun=True)
    except AwsError as error:
        if error.code != "DryRunOperation" and not error.code.startswith("InvalidInstanceID."):
            raise


def _same_region(context: AwsContext) -> None:
    try:
        region = context.account.call("s3", "head_bucket", Bucket=context.bucket).get("BucketRegion")
    except AwsError as error:
        if error.code == "404":
            raise InputError(f"the bucket {context.bucket} does not exist") from None
        raise
    if region not in (None, context.account.region):
        raise InputError(
            f"the bucket is in {region}, and no quote counts that traffic: use one in aws.region"
        )
