"""The one place where the controller makes clients of AWS."""

import threading
from functools import cache
from typing import Any

from roigate.domain.errors import TemporaryError

# A session is not thread-safe, though the clients that it makes are.
_making = threading.Lock()


def client(service: str, region: str, *, read_seconds: float, attempts: int) -> Any:
    """Raises botocore's errors."""
    from botocore.config import Config
    from botocore.exceptions import NoCredentialsError

    retries = {"mode": "standard", "total_max_attempts": attempts}
    config = Config(connect_timeout=min(read_seconds, 3), read_timeout=read_seconds, retries=retries)
    with _making:
        # A client made without credentials never looks again, and those of an instance's role can be late.
        if _session().get_credentials() is None:
            raise NoCredentialsError
        return _session().client(service, region_name=region, config=config)


@cache
def _session() -> Any:
    import boto3

    return boto3.Session()


def signed_headers(
    service: str, method: str, url: str, body: bytes | None, headers: dict[str, str]
) -> dict[str, str]:
    """The headers of a request of our own, with a Signature Version 4. Raises TemporaryError."""
    import boto3
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.exceptions import BotoCoreError

    request = AWSRequest(method, url, headers, body)
    try:
        session = boto3.Session()
        SigV4Auth(session.get_credentials(), service, session.region_name or "us-east-1").add_auth(request)
    except BotoCoreError as error:
        raise TemporaryError(f"the request cannot be signed: {error}") from None
    return dict(request.headers)
