"""`POST /actions/ACTION`, behind the dashboard's buttons. `AccessCheck` has seen the operator's token."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from roigate.daemon.http.auth import ACTIONS
from roigate.daemon.loop import Loop
from roigate.domain.actions import MAX_NAME, Operator
from roigate.domain.durations import parse_duration
from roigate.domain.errors import InputError, RoigateError
from roigate.operations import replies, requests
from roigate.operations.approvals import answer
from roigate.operations.logs import log
from roigate.wiring.app import App

_ONE_LINE = r"^[^\p{Cc}]*$"


class ActionForm(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME, pattern=_ONE_LINE)
    ]
    model: str | None = None
    """Only a pause and its end may leave it out, and are then of the whole fleet."""
    span: str = ""
    reason: str = Field("", max_length=requests.MAX_REASON, pattern=_ONE_LINE)
    recipe: str = ""
    to: str = ""
    serving: str | None = None
    proposal_id: int | None = None


def action_routes(loop: Loop) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post(ACTIONS + "{action}")
    def act(action: str, form: ActionForm, request: Request) -> dict[str, str]:
        if action == "sign-in":
            return {"detail": f"Signed in as {form.by}."}
        if action not in _ACTIONS:
            raise HTTPException(404, f"there is no such action: use one of {', '.join(_ACTIONS)}")
        by = Operator(form.by, f"dashboard at {request.client.host}" if request.client else "dashboard")
        try:
            reply = _ACTIONS[action](loop.app, form, by, loop.clock())
        except RoigateError as error:
            raise HTTPException(422 if isinstance(error, InputError) else 503, str(error)) from None
        log("operator", action=action, model=form.model, by=by.name, via=by.via)
        return {"detail": reply}

    return router


def _pause(app: App, form: ActionForm, by: Operator, now: datetime) -> str:
    span = parse_duration(form.span) if form.span.strip() else None
    until = requests.pause(app, _chosen(form), now, span, form.reason, by)
    return replies.after_pause(_chosen(form) or list(app.config.models), until)


def _resume(app: App, form: ActionForm, by: Operator, now: datetime) -> str:
    requests.resume(app, _chosen(form), now, by)
    return replies.after_resume(_chosen(form) or list(app.config.models))


def _retrain(app: App, form: ActionForm, by: Operator, now: datetime) -> str:
    model = _named(form)
    requested = requests.request_retrain(app, model, now, form.recipe or None, by)
    dry_run = requests.is_dry_run(app, now)
    return replies.after_retrain(model, app.config.models[model], requested=requested, dry_run=dry_run)


def _answer(app: App, form: ActionForm, by: Operator, now: datetime, *, approved: bool) -> str:
    if form.proposal_id is None:
        raise InputError("send the proposal_id of the proposal that you saw")
    model = _named(form)
    done = answer(
        app.config,
        app.ledger,
        model,
        now,
        approved=approved,
        by=by.name,
        via=by.via,
        proposal_id=form.proposal_id,
    )
    return replies.after_answer(done, app.config.models[model])


def _rollback(app: App, form: ActionForm, by: Operator, now: datetime) -> str:
    withdrawn, target = requests.request_rollback(app, _named(form), form.to or None, now, by, form.serving)
    return replies.after_rollback(withdrawn, target, dry_run=requests.is_dry_run(app, now))


def _chosen(form: ActionForm) -> list[str] | None:
    return None if form.model is None else [form.model]


def _named(form: ActionForm) -> str:
    if form.model is None:
        raise InputError("name the model")
    return form.model


_ACTIONS: dict[str, Callable[[App, ActionForm, Operator, datetime], str]] = {
    "pause": _pause,
    "resume": _resume,
    "retrain": _retrain,
    "approve": partial(_answer, approved=True),
    "reject": partial(_answer, approved=False),
    "rollback": _rollback,
}
