"""Where a job's files are in S3, and reading and writing them.

Workers may read `orders/` but not write it, so none can change what another is told to run.
"""

import shutil
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import IO, Any, NamedTuple

from roigate.domain.errors import InputError
from roigate.launchers.aws.client import Account, aws_errors
from roigate.launchers.aws.errors import AwsError

SCHEME = "s3://"


class Stored(NamedTuple):
    content: bytes
    written_at: datetime


class Listed(NamedTuple):
    size: int
    etag: str


def spec_uri(bucket: str, job_id: str) -> str:
    return f"{SCHEME}{bucket}/orders/{job_id}"


def result_uri(bucket: str, job_id: str) -> str:
    """Under it, each attempt has `N/report.json`, `N/log.txt` and `N/output/`."""
    return f"{SCHEME}{bucket}/results/{job_id}"


def checkpoint_uri(bucket: str, job_id: str) -> str:
    """Apart from the results, so that a lifecycle rule can expire it."""
    return f"{SCHEME}{bucket}/checkpoints/{job_id}"


def put(account: Account, uri: str, body: bytes | IO[bytes]) -> None:
    account.call("s3", "put_object", **_address(uri), Body=body)


def head(account: Account, uri: str, size: int) -> Stored | None:
    """The first bytes of an object, or None if it is absent or empty."""
    return _read(account, uri, f"bytes=0-{size - 1}")


def tail(account: Account, uri: str, size: int) -> Stored | None:
    return _read(account, uri, f"bytes=-{size}")


def listing(account: Account, uri: str) -> dict[str, Listed]:
    """The object `uri`, and each object in the folder of that name, by address."""
    address = _address(uri.rstrip("/"))
    bucket, key = address["Bucket"], address["Key"]
    return {
        f"{SCHEME}{bucket}/{each['Key']}": Listed(each["Size"], each["ETag"])
        for each in account.items("s3", "list_objects_v2", "Contents", Bucket=bucket, Prefix=key)
        if not each["Key"].endswith("/") and (each["Key"] == key or each["Key"].startswith(f"{key}/"))
    }


def is_empty(account: Account, uri: str) -> bool:
    """Whether the folder is known to hold no object, or only empty ones."""
    try:
        return not any(each.size for each in listing(account, uri).values())
    except AwsError as error:
        if error.transient:
            raise
        return False


def download(account: Account, uri: str, objects: Mapping[str, Listed], folder: Path) -> None:
    """Copy an artifact into a folder. A worker chose its names and sizes, so neither is trusted."""
    if sum(each.size for each in objects.values()) > shutil.disk_usage(folder).free / 2:
        raise InputError(f"{uri} would fill over half of the free disk at {folder}")
    for address in objects:
        name = address.removeprefix(uri.rstrip("/")).removeprefix("/") or address.rpartition("/")[2]
        if {"", ".", ".."} & set(name.split("/")):
            raise InputError(f"{uri} holds the name {name[:100]!r}, which is not a plain path")
        body = account.call("s3", "get_object", **_address(address))["Body"]
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with aws_errors("s3:GetObject"), (folder / name).open("wb") as file:
                shutil.copyfileobj(body, file, 2**20)
        except (OSError, ValueError) as error:
            raise InputError(f"{address[:200]} cannot be saved: {error}") from error


def _read(account: Account, uri: str, span: str) -> Stored | None:
    try:
        reply = account.call("s3", "get_object", **_address(uri), Range=span)
    except AwsError as error:
        if error.kind == "missing":
            return None
        raise
    with aws_errors("s3:GetObject"):
        return Stored(reply["Body"].read(), reply["LastModified"])


def _address(uri: str) -> dict[str, Any]:
    bucket, _, key = uri.removeprefix(SCHEME).partition("/")
    return {"Bucket": bucket, "Key": key}
