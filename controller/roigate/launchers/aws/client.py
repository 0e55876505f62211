"""Every call to AWS that a launcher makes goes through here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from roigate import aws
from roigate.launchers.aws.errors import AwsError

MAX_PAGES = 200

Connect = Callable[[str, str, bool], Any]
"""Makes a client from a service, a region, and whether the SDK may repeat a call."""

_LAUNCHES = ("run_instances", "start_pipeline_execution")
_NEVER_SENT = ("NoCredentialsError", "PartialCredentialsError", "ParamValidationError", "ProfileNotFound")


def boto_client(service: str, region: str, repeat: bool) -> Any:
    return aws.client(service, region, read_seconds=10 if repeat else 30, attempts=2 if repeat else 1)


class Account:
    def __init__(self, region: str, connect: Connect = boto_client) -> None:
        self.region, self._connect = region, connect
        self._client = cache(connect)
        self._elsewhere: dict[str, Account] = {region: self}

    def within(self, region: str) -> "Account":
        """A job stays in the region that it began in, whatever the config says since."""
        if region not in self._elsewhere:
            self._elsewhere[region] = Account(region, self._connect)
        return self._elsewhere[region]

    def call(self, service: str, operation: str, **arguments: Any) -> Any:
        """Raises AwsError. A launch is sent once, so that a refusal is known to be the only answer."""
        with aws_errors(f"{service}:{operation.title().replace('_', '')}"):
            client = self._client(service, self.region, operation not in _LAUNCHES)
            return getattr(client, operation)(**arguments)

    def items(self, service: str, operation: str, key: str, **arguments: Any) -> Iterator[Any]:
        asked, given = (
            ("ContinuationToken", "NextContinuationToken") if service == "s3" else ("NextToken",) * 2
        )
        for _ in range(MAX_PAGES):
            page = self.call(service, operation, **arguments)
            yield from page.get(key, ())
            if not page.get(given):
                return
            arguments[asked] = page[given]
        raise AwsError(f"{service}:{operation}", "TooManyPages", f"over {MAX_PAGES} pages", 400)


@contextmanager
def aws_errors(action: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.parsers import ResponseParserError

    try:
        yield
    except ClientError as error:
        said, status = error.response.get("Error", {}), error.response.get("ResponseMetadata", {})
        code, detail = said.get("Code") or "an error", said.get("Message") or "no reason given"
        raise AwsError(action, code, detail, status.get("HTTPStatusCode")) from error
    except (BotoCoreError, ResponseParserError) as error:
        code = type(error).__name__
        raise AwsError(action, code, str(error), 400 if code in _NEVER_SENT else None) from error
