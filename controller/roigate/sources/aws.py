"""Calls to AWS for S3 and SQS, with errors that name the permission."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from roigate import aws
from roigate.domain.errors import TemporaryError


class RefusedError(TemporaryError):
    """AWS answered, and said no."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def calling(action: str, subject: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        said, status = error.response.get("Error", {}), error.response["ResponseMetadata"]["HTTPStatusCode"]
        mend = ": grant that permission" if "AccessDenied" in said.get("Code", "") else ""
        cause = f"{said.get('Code')} ({said.get('Message', '')[:300].rstrip('.')})"
        raise RefusedError(f"{action} on {subject} failed with {cause}{mend}", status) from None
    except BotoCoreError as error:
        raise TemporaryError(f"{action} on {subject} failed: {error}") from None


def connect(service: str, region: str) -> Any:
    with calling("connecting", service):
        return aws.client(service, region, read_seconds=20, attempts=2)
