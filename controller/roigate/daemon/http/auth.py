"""Who may talk to the daemon: holders of the token or, on loopback, anything but a foreign web page."""

import base64
import hmac
import ipaddress
from collections.abc import Collection
from contextlib import suppress

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from roigate.config.schema import Config, split_address
from roigate.domain.errors import InputError

MIN_TOKEN = 8


def check_exposure(config: Config) -> None:
    token = config.token and config.token.get_secret_value().strip()
    if config.token is not None and len(token or "") < MIN_TOKEN:
        raise InputError(f"token must have at least {MIN_TOKEN} characters; try `openssl rand -hex 24`")
    if not token and not _is_loopback(split_address(config.listen)[0]):
        raise InputError(
            f'listen = "{config.listen}" can be reached from other machines, so it needs a token: '
            "set ROIGATE_TOKEN, or listen on 127.0.0.1"
        )


def protect(api: FastAPI, config: Config) -> None:
    """Guard every route. Raises InputError for a config that would be open to the network."""
    check_exposure(config)
    token = config.token.get_secret_value().strip() if config.token else None
    api.add_middleware(AccessCheck, token=token, allowed_hosts=config.allowed_hosts)


class AccessCheck:
    def __init__(self, api: ASGIApp, token: str | None, allowed_hosts: Collection[str]) -> None:
        self._app, self._token = api, token
        self._allowed_hosts = {_host_name(host) for host in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, reads = headers.get("host", ""), scope["method"] in ("GET", "HEAD")
        if self._token is None:
            # A page can have its own name resolve to 127.0.0.1, but it cannot change the name it asks for.
            if not (_is_loopback(name := _host_name(host)) or name in self._allowed_hosts):
                return _refuse(403, "this daemon does not answer to that host name; see allowed_hosts")
        elif not (reads and scope["path"] == "/healthz"):
            offered = _offered_token(headers.get("authorization", ""))
            if not hmac.compare_digest(offered, self._token.encode()):
                # Basic makes a browser ask for the token, as the password.
                challenge = {"WWW-Authenticate": 'Basic realm="roigate"' if reads else "Bearer"}
                return _refuse(401, "send the token, as in `Authorization: Bearer TOKEN`", challenge)
        foreign = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        if not reads and (foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            return _refuse(403, "a web page of another origin may not write to this daemon")
        return None


def _refuse(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)


def _offered_token(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _host_name(host: str) -> str:
    """Without its port."""
    return (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
