"""What `roigate check` says of an EC2 job without asking AWS."""

from collections.abc import Iterator, Sequence

from roigate.domain.checks import CheckResult
from roigate.domain.errors import InputError
from roigate.domain.formatting import counted
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.job_spec import code_of
from roigate.launchers.aws.ec2.settings import Ec2Settings
from roigate.launchers.aws.ec2.worker import ECR_REGISTRY

MAX_LISTED = 200


def check_files(context: AwsContext, subject: str, settings: Ec2Settings) -> Iterator[CheckResult]:
    try:
        code = code_of(context, settings)
    except InputError as error:
        yield CheckResult("error", subject, str(error))
        return
    if code.files:
        yield CheckResult(
            "ok", subject, f"a worker is sent {counted(len(code.files), 'file')}: {_listed([*code.files])}"
        )
    elif settings.image or settings.ami:
        yield CheckResult("ok", subject, "a worker is sent no files")
    else:
        yield CheckResult(
            "warning", subject, "a worker is sent no files: if the command needs some, set source"
        )
    for name, what in code.withheld.items():
        message = f"{name} holds {what}, so no worker is sent it: take that out, or add it to source_exclude"
        yield CheckResult("warning", subject, message)
    if code.unsent:
        message = (
            f"not sent, though the command or its code names them: {_listed(code.unsent)}. List in source "
            "those that the worker needs, and the others in source_exclude. Key files are never sent"
        )
        yield CheckResult("warning", subject, message)


def check_image(context: AwsContext, subject: str, settings: Ec2Settings) -> Iterator[CheckResult]:
    registry, region = ECR_REGISTRY.match(settings.image or ""), context.account.region
    if registry and registry[1] != region:
        # CloudFormation names the stack's profile so. Another role may well be allowed to pull it.
        from_the_stack = "-WorkerProfile-" in (context.instance_profile or "")
        yield CheckResult(
            "error" if from_the_stack else "warning",
            subject,
            f"the image {settings.image} is in {registry[1]}, and the stack's worker role can pull only from "
            f"{region}: copy it there. No quote counts the traffic between regions",
        )


def _listed(names: Sequence[str]) -> str:
    more = f", and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + more
