"""The daemon's HTTP application."""

from dataclasses import replace
from importlib.metadata import version

import msgspec
from fastapi import FastAPI, Response

from roigate.daemon.dashboard.actions import action_routes
from roigate.daemon.dashboard.routes import dashboard_routes
from roigate.daemon.http.auth import protect
from roigate.daemon.http.records import record_routes
from roigate.daemon.loop import Loop


def create_app(loop: Loop, demo_notice: str = "") -> FastAPI:
    # FastAPI's own documentation pages load scripts from a CDN, so only the OpenAPI file is served.
    api = FastAPI(
        title="roigate",
        version=version("roigate"),
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @api.head("/healthz", include_in_schema=False)
    @api.get("/healthz", responses={503: {"description": "No tick has succeeded for three intervals."}})
    async def healthz() -> Response:
        """200 while ticks succeed."""
        health = loop.health()
        if health.error and loop.app.config.token:
            # Anyone may ask, and the cause can name the database, its host and its role.
            health = replace(health, error="see the daemon's log")
        return Response(msgspec.json.encode(health), 200 if health.ok else 503, media_type="application/json")

    protect(api, loop.app.config)
    api.include_router(record_routes(loop))
    api.include_router(action_routes(loop))
    api.include_router(dashboard_routes(loop, demo_notice))
    return api
