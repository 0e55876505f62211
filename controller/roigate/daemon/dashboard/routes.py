"""The dashboard's addresses, and `/metrics`. Links are relative, so a proxy may serve them under a path."""

import gzip
import hashlib
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from roigate.daemon.dashboard import cells, controls
from roigate.daemon.dashboard.fleet import fleet_page
from roigate.daemon.http.prometheus import scrape
from roigate.daemon.loop import Loop
from roigate.domain.commands import shell_line
from roigate.domain.errors import InputError, LedgerError
from roigate.domain.formatting import counted, when
from roigate.reports.blocks import Text
from roigate.reports.page import asset, content_policy, templates

FASTEST_REFRESH_SECONDS, SLOWEST_REFRESH_SECONDS = 2.0, 60.0
_PACKAGE = "roigate.daemon.dashboard"
_OWN_FILES = ("dashboard.css", "refresh.js", "operate.js", "logs.js")
_SHARED_FILES = ("page.css", "plots.js", "plotly.js")
_HELPERS = {
    "counted": counted,
    "when": when,
    "model_address": cells.model_address,
    "severity_tones": cells.SEVERITY_TONES,
    "proposal_control": controls.of_proposal,
}
_HEADERS = {
    "Content-Security-Policy": content_policy(scripts="'self'", styles="'self'")
    + "; connect-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def dashboard_routes(loop: Loop, demo_notice: str = "") -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def page(template: str, build: Callable[[], dict[str, Any]]) -> Response:
        config, status = loop.app.config, 200
        try:
            content = build()
        except (InputError, LedgerError) as error:
            status = 404 if isinstance(error, InputError) else 503
            title = "No such model" if status == 404 else "The ledger cannot be read"
            template, content = "error.html", {"title": title, "blocks": [Text(str(error), "bad")]}
        seconds = min(max(config.tick.total_seconds(), FASTEST_REFRESH_SECONDS), SLOWEST_REFRESH_SECONDS)
        frame = {
            **_HELPERS,
            "now": loop.clock(),
            "health": loop.health(),
            "dry_run": config.dry_run,
            "can_sign_in": config.operator_token is not None,
            "demo_notice": demo_notice,
            "static": _address,
            "shell": partial(shell_line, config=config.path),
            "refresh_seconds": FASTEST_REFRESH_SECONDS / 2 if content.get("unfinished") else seconds,
        }
        html = templates(_PACKAGE).get_template(template).render(frame | content)
        return HTMLResponse(html.encode(errors="replace"), status, _HEADERS)

    @router.get("/")
    def fleet(find: str = "", sort: str = "") -> Response:
        return page("fleet.html", lambda: fleet_page(loop.app, loop.clock(), find, sort))

    # In the query, since browsers and proxies rewrite the slashes and dots of a path.
    @router.get("/model")
    def model(name: str = "", more: str = "") -> Response:
        from roigate.daemon.dashboard.model import model_page

        return page("model.html", lambda: model_page(loop.app, name, loop.clock(), more=bool(more)))

    @router.get("/static/{name}")
    def static(name: str, request: Request) -> Response:
        if name not in (*_OWN_FILES, *_SHARED_FILES):
            return Response(status_code=404)
        headers = {
            **_HEADERS,
            "Cache-Control": "private, max-age=31536000, immutable",
            "Vary": "Accept-Encoding",
        }
        kind = "text/css" if name.endswith(".css") else "text/javascript"
        if "gzip" in request.headers.get("accept-encoding", ""):
            return Response(_zipped(name), 200, {**headers, "Content-Encoding": "gzip"}, kind)
        return Response(_text(name), 200, headers, kind)

    @router.get("/metrics")
    def metrics() -> Response:
        return Response(scrape(loop), media_type="text/plain; version=0.0.4; charset=utf-8")

    return router


def _text(name: str) -> str:
    if name in _SHARED_FILES:
        return asset(name)
    return files(_PACKAGE).joinpath(f"static/{name}").read_text(encoding="utf-8")


@cache
def _zipped(name: str) -> bytes:
    return gzip.compress(_text(name).encode(), compresslevel=3)


@cache
def _address(name: str) -> str:
    """It changes with the content, so a browser may keep the file for good."""
    return f"static/{name}?v={hashlib.sha256(_text(name).encode()).hexdigest()[:12]}"
