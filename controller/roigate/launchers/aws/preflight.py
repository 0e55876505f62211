"""Trying what a launch would need, without launching. One small object in S3 is all that it writes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import partial
from uuid import uuid4

from roigate.domain.checks import CheckResult
from roigate.domain.errors import InputError, RoigateError
from roigate.launchers.aws import bucket
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.instances import find
from roigate.launchers.aws.ec2.placement import Planner
from roigate.launchers.aws.ec2.run_instances import find_image, launch_request
from roigate.launchers.aws.ec2.settings import Ec2Settings
from roigate.launchers.aws.ec2.subnets import Subnet, look_up_subnets, subnet_in
from roigate.launchers.aws.errors import AwsError
from roigate.launchers.aws.sagemaker.settings import SageMakerSettings
from roigate_pricing import Option, PricingError

_NO_INSTANCE = "i-00000000000000000"


def check_access(context: AwsContext, checks: Iterable[CheckResult], passed: str) -> list[CheckResult]:
    """Run a launcher's checks. `passed` says what was shown if none fails."""
    if context.launch_blocked and not context.bucket:
        return [CheckResult("warning", "aws", "access was not tried: run this with ROIGATE_DRY_RUN=false")]
    results = []
    try:
        for result in checks:
            results.append(result)
    except AwsError as error:
        results.append(CheckResult("error", "aws", str(error)))
    if all(result.level != "error" for result in results):
        results.append(CheckResult("ok", "aws", f"{passed} in {context.account.region}"))
    return results


def try_ec2(
    context: AwsContext, planner: Planner, jobs: Mapping[str, Ec2Settings], now: datetime
) -> Iterator[CheckResult]:
    """`jobs` are named by their place in the config. Raises AwsError if AWS cannot be asked at all."""
    subnets = list[Subnet]()
    account, name = context.account, context.bucket or ""
    yield from _check("aws.subnets", lambda: subnets.extend(look_up_subnets(context)))
    yield from _check("aws", partial(find, account, context.controller_id))
    yield from (faults := list(_check("aws.bucket", partial(_same_region, context))))
    if all("permission" in fault.message for fault in faults):
        yield from _check("aws.bucket", partial(bucket.put, account, bucket.spec_uri(name, "check"), b"-"))
        yield from _check("aws.bucket", partial(bucket.head, account, bucket.result_uri(name, "check"), 1))
    for _ in _check("aws", partial(_dry, context, "terminate_instances", InstanceIds=[_NO_INSTANCE])):
        message = "ec2:TerminateInstances was denied for a made-up id, as it is under a policy that asks for "
        yield CheckResult("warning", "aws", message + "roigate's tag. Under any other policy, grant it")
    for subject, settings in jobs.items():
        if subnets:
            yield from _try_launches(context, planner, subject, settings, subnets, now)


def try_sagemaker(context: AwsContext, jobs: Mapping[str, SageMakerSettings]) -> Iterator[CheckResult]:
    """SageMaker has no DryRun, so this finds the pipeline, and cannot try starting or stopping it."""
    for subject, settings in jobs.items():
        call = partial(context.account.call, "sagemaker", "list_pipeline_executions")
        yield from _check(subject, partial(call, PipelineName=settings.pipeline, MaxResults=1))


def _try_launches(
    context: AwsContext,
    planner: Planner,
    subject: str,
    settings: Ec2Settings,
    subnets: list[Subnet],
    now: datetime,
) -> Iterator[CheckResult]:
    try:
        options = planner.ranked(settings, subnets, now)
    except (RoigateError, PricingError) as error:
        yield CheckResult("error", subject, f"no launch could be tried: {error}")
        return
    for option in {option.pool.market: option for option in reversed(options)}.values():
        subnet = subnet_in(subnets, option.pool.zone)
        yield from _check(subject, partial(_dry_launch, context, settings, option, subnet))


def _dry_launch(context: AwsContext, settings: Ec2Settings, option: Option, subnet: Subnet) -> None:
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
        image=find_image(context.account, settings, option),
    )
    _dry(context, "run_instances", **request)


def _check(subject: str, attempt: Callable[[], object]) -> Iterator[CheckResult]:
    try:
        attempt()
    except InputError as error:
        yield CheckResult("error", subject, str(error))
    except AwsError as error:
        if error.transient or error.code in ("NoCredentialsError", "AuthFailure", "ExpiredToken"):
            raise
        yield CheckResult("error", subject, _missing(error) if error.denied else str(error))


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
