"""The specification of a job for its worker: a short user-data script, and its files in S3."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from io import BytesIO
from os.path import normpath
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import ZipFile

from roigate.domain.errors import InputError
from roigate.domain.jobs import Job
from roigate.launchers import masking, outputs
from roigate.launchers.aws import bucket
from roigate.launchers.aws.artifacts import VERSIONS_FILE
from roigate.launchers.aws.bundle import Bundle, Bundler, folder_files, pack
from roigate.launchers.aws.command_code import arguments
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.settings import Ec2Settings


def user_data(region: str, bucket_name: str, job_id: str, attempt: int, minutes: int, gpu: bool) -> str:
    """It holds none of the user's text, so it has no secrets and stays far below the limit of 16 KB."""
    values = {
        "AWS_DEFAULT_REGION": region,
        "order": bucket.spec_uri(bucket_name, job_id),
        "attempt": attempt,
        "minutes": minutes,
        "gpu": int(gpu),
    }
    lines = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    return f"#!/bin/bash\n{lines}{_read_sibling('user_data.sh')}"


def code_of(context: AwsContext, settings: Ec2Settings) -> Bundle:
    """An image brings its own code, unless `source` says otherwise."""
    source, private = settings.source, (*context.private, context.work_folder)
    if source is None and settings.image:
        return Bundle({}, {})
    bundler = Bundler(
        Path(normpath(context.folder.absolute())), settings.source_exclude, private, context.secrets
    )
    with sending():
        if isinstance(source, str) and (folder := context.folder / Path(source).expanduser()).is_dir():
            code = replace(bundler, folder=folder).whole_folder()
        else:
            code = bundler.for_command(
                settings.command, [source] if isinstance(source, str) else source or ()
            )
    # The job would start, fail for the lack of the file, and be paid for.
    for name in code.withheld.keys() & arguments(settings.command):
        raise InputError(f"{name} holds {code.withheld[name]}, so no worker is sent it: take that out")
    if lacking := sorted(arguments(settings.command).intersection(code.unsent)):
        raise InputError(
            f"the command names {', '.join(lacking)}, which no worker is sent unasked. List in source what "
            "it reads, and in source_exclude what it can do without. Key files are never sent"
        )
    return code


def upload_job(context: AwsContext, bucket_name: str, job: Job, settings: Ec2Settings) -> None:
    """Upload all that the job's workers need. Raises InputError for what cannot be sent."""
    uri = bucket.spec_uri(bucket_name, job.id)
    settings.check(context.folder)
    artifacts = [job.environment.get("ROIGATE_PREVIOUS", "")]
    code = code_of(context, settings)
    bundles = {"code": code.files}
    with sending():
        if job.input_folder:
            bundles["input"] = folder_files(Path(job.input_folder))
            if listed := bundles["input"].get(VERSIONS_FILE):
                artifacts += [each["artifact"] or "" for each in json.loads(listed.read_bytes())]
        copies = {}
        for number, artifact in enumerate(dict.fromkeys(artifacts)):
            if artifact.startswith(bucket.SCHEME):
                copies[artifact] = f"artifact-{number}"
            # Records can name any path as an artifact, so only what a local job made is sent.
            elif Path(artifact).is_absolute() and _made_here(context, Path(artifact)):
                copies[artifact] = f"artifact-{number}"
                bundles[copies[artifact]] = folder_files(Path(artifact))
        bundles = {name: files for name, files in bundles.items() if files}
        for name, files in bundles.items():
            with TemporaryFile() as packed:
                pack(files, packed)
                packed.seek(0)
                bucket.put(context.account, f"{uri}/{name}.tar.gz", packed)
    spec = {
        "command": settings.command,
        "image": settings.image,
        "python": settings.worker_python,
        "wants_result": job.kind == "train",
        "timeout_seconds": settings.timeout.total_seconds(),
        "overhead_seconds": settings.overhead.total_seconds(),
        "environment": dict(job.environment),
        "bundles": list(bundles),
        "withheld": code.withheld,
        "unsent": code.unsent,
        "artifacts": copies,
        "results": bucket.result_uri(bucket_name, job.id),
        "checkpoints": bucket.checkpoint_uri(bucket_name, job.id),
    }
    bucket.put(context.account, f"{uri}/job.json", json.dumps(spec).encode())
    bucket.put(context.account, f"{uri}/worker.pyz", _worker_program())


@contextmanager
def sending() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename} cannot be sent to the worker: {error.strerror}") from None


def _made_here(context: AwsContext, path: Path) -> bool:
    return path.is_dir() and path.resolve().is_relative_to((context.work_folder / "jobs").resolve())


@cache
def _worker_program() -> bytes:
    """`worker.py` and the modules that it imports, as one archive that Python runs."""
    with ZipFile(content := BytesIO(), "w") as archive:
        archive.writestr("__main__.py", _read_sibling("worker.py"))
        for package in ("roigate", "roigate/launchers"):
            archive.writestr(f"{package}/__init__.py", "")
        for module in (masking, outputs):
            archive.writestr(
                f"{module.__name__.replace('.', '/')}.py", Path(str(module.__file__)).read_text()
            )
    return content.getvalue()


@cache
def _read_sibling(name: str) -> str:
    return Path(__file__).with_name(name).read_text()
