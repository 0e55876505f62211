"""Calls to MLflow's REST API, signed in as MLflow's own client would be. No error quotes a credential."""

import json
import os
import ssl
import urllib.request
from base64 import b64encode
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode

from roigate import aws
from roigate.domain.errors import RoigateError, TemporaryError
from roigate.http import NoRedirects, why_unreachable

TIMEOUT_SECONDS = 10
MAX_REPLY_BYTES = 64 * 2**20


class RefusedByMlflowError(RoigateError):
    """Asking again will not help."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


def call(server: str, method: str, path: str, **arguments: Any) -> Any:
    """Raises TemporaryError for an outage, and where a person must mend the credentials."""
    url, body = f"{server.rstrip('/')}/api/2.0/mlflow/{path}", None
    if method == "GET":
        url += f"?{urlencode(arguments)}"
    else:
        body = json.dumps(arguments).encode()
    try:
        request = urllib.request.Request(url, body, _headers(method, url, body), method=method)
        handlers = [urllib.request.HTTPSHandler(context=_tls())] if url.startswith("https") else []
        with urllib.request.build_opener(NoRedirects, *handlers).open(
            request, timeout=TIMEOUT_SECONDS
        ) as reply:
            return json.loads(reply.read(MAX_REPLY_BYTES))
    except HTTPError as refusal:
        with refusal:
            raise _refusal(server, refusal) from None
    except json.JSONDecodeError:
        raise TemporaryError(f"{server} does not answer as MLflow does: check registry.mlflow") from None
    except (OSError, HTTPException, ValueError) as error:
        raise TemporaryError(f"MLflow at {server} cannot be reached ({why_unreachable(error)})") from None


def _refusal(server: str, refusal: HTTPError) -> RoigateError:
    said = f"MLflow at {server} answered HTTP {refusal.code}"
    if refusal.code in (401, 403):
        return TemporaryError(
            f"{said}: check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and _PASSWORD"
        )
    try:
        reply = json.loads(refusal.read(10_000))
        code, message = str(reply["error_code"]), str(reply.get("message"))[:300]
    except (OSError, ValueError, KeyError, TypeError):
        return TemporaryError(said)
    passing = refusal.code >= 500 or refusal.code == 429
    return (
        TemporaryError(f"{said}: {message}") if passing else RefusedByMlflowError(f"{said}: {message}", code)
    )


def _setting(name: str) -> str:
    return os.environ.get(f"MLFLOW_{name}", "").strip()


def _is_on(name: str) -> bool:
    return _setting(name).lower() in ("true", "1")


def _headers(method: str, url: str, body: bytes | None) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "User-Agent": "roigate"}
    if workspace := _setting("WORKSPACE"):
        headers["X-MLFLOW-WORKSPACE"] = workspace
    user, password = _setting("TRACKING_USERNAME"), _setting("TRACKING_PASSWORD")
    if _is_on("TRACKING_AWS_SIGV4"):
        return aws.signed_headers("execute-api", method, url, body, headers)
    if user and password:
        headers["Authorization"] = f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"
    elif token := _setting("TRACKING_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    return headers


def _tls() -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=_setting("TRACKING_SERVER_CERT_PATH") or None)
    if _is_on("TRACKING_INSECURE_TLS"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate := _setting("TRACKING_CLIENT_CERT_PATH"):
        context.load_cert_chain(certificate)
    return context
