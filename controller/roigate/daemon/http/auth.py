"""Who may talk to the daemon: holders of the token or, on loopback, anything but a foreign web page.

An operator's actions need a token of their own, wherever the daemon listens.
"""

import base64
import hmac
import ipaddress
from collections.abc import Collection
from contextlib import suppress

from fastapi import FastAPI
from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from roigate.config.schema import Config, split_address
from roigate.domain.errors import InputError

MIN_TOKEN = 8
ACTIONS = "/actions/"
MAX_ACTION_BYTES = 16_384


def check_exposure(config: Config) -> None:
    token, operator_token = _value(config.token), _value(config.operator_token)
    for key, value in (("token", token), ("operator_token", operator_token)):
        if value is not None and len(value) < MIN_TOKEN:
            raise InputError(f"{key} must have at least {MIN_TOKEN} characters; try `openssl rand -hex 24`")
    if operator_token and operator_token == token:
        raise InputError("operator_token must differ from token, which every sender of records holds")
    if operator_token and not (operator_token.isascii() and operator_token.isprintable()):
        raise InputError("operator_token must be ASCII, for a browser to send it; try `openssl rand -hex 24`")
    if not token and not _is_loopback(split_address(config.listen)[0]):
        raise InputError(
            f'listen = "{config.listen}" can be reached from other machines, so it needs a token: '
            "set ROIGATE_TOKEN, or listen on 127.0.0.1"
        )


def protect(api: FastAPI, config: Config) -> None:
    """Guard every route. Raises InputError for a config that would be open to the network."""
    check_exposure(config)
    api.add_middleware(
        AccessCheck,
        token=_value(config.token),
        operator_token=_value(config.operator_token),
        allowed_hosts=config.allowed_hosts,
    )


class AccessCheck:
    def __init__(
        self, api: ASGIApp, token: str | None, operator_token: str | None, allowed_hosts: Collection[str]
    ) -> None:
        self._app, self._token, self._operator_token = api, token, operator_token
        self._allowed_hosts = {_host_name(host) for host in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, reads = headers.get("host", ""), scope["method"] in ("GET", "HEAD")
        acts = not reads and scope["path"].startswith(ACTIONS)
        if self._token is None:
            # A page can have its own name resolve to 127.0.0.1, but it cannot change the name it asks for.
            if not (_is_loopback(name := _host_name(host)) or name in self._allowed_hosts):
                return _refuse(403, "this daemon does not answer to that host name; see allowed_hosts")
        elif not (acts or (reads and scope["path"] == "/healthz")):
            offered = _offered_token(headers.get("authorization", ""))
            if not (_matches(offered, self._token) or (reads and _matches(offered, self._operator_token))):
                # Basic makes a browser ask for the token, as the password.
                challenge = {"WWW-Authenticate": 'Basic realm="roigate"' if reads else "Bearer"}
                return _refuse(401, "send the token, as in `Authorization: Bearer TOKEN`", challenge)
        foreign = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        site = headers.get("sec-fetch-site")
        # A proxy may rewrite Host, and no page can forge what the browser says of its site.
        foreign = foreign and not (acts and site == "same-origin")
        if not reads and (foreign or site in ("cross-site", "same-site")):
            return _refuse(403, "a web page of another origin may not write to this daemon")
        return self._refusal_to_act(headers) if acts else None

    def _refusal_to_act(self, headers: Headers) -> Response | None:
        """Never 401, which would make a browser forget the password that it reads pages with."""
        if self._operator_token is None:
            return _refuse(403, "this daemon takes no actions: start it with ROIGATE_OPERATOR_TOKEN set")
        # Not as a password, which a browser adds to the requests of any page.
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        if not (
            scheme.lower() == "bearer" and _matches(offered.strip().encode("latin-1"), self._operator_token)
        ):
            return _refuse(403, "that is not the operator's token")
        if int(headers.get("content-length", MAX_ACTION_BYTES + 1)) > MAX_ACTION_BYTES:
            return _refuse(413, f"send a Content-Length of at most {MAX_ACTION_BYTES:,} bytes")
        return None


def _value(secret: SecretStr | None) -> str | None:
    return None if secret is None else secret.get_secret_value().strip()


def _matches(offered: bytes, token: str | None) -> bool:
    return token is not None and hmac.compare_digest(offered, token.encode())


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
