"""What operators ask for. Each is only noted here: the next tick carries it out, under the guards."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from roigate.config.load import bare_config, model_settings
from roigate.control.incidents import FLEET
from roigate.control.observe import observe
from roigate.domain.actions import PROGRAM, Operator
from roigate.domain.errors import InputError, RoigateError
from roigate.domain.formatting import when
from roigate.domain.state import UNTIL_RESUMED, Pause
from roigate.ledger.existing import ExistingLedger
from roigate.operations.heartbeat import daemon_status
from roigate.wiring.app import App, utc_now
from roigate.wiring.ledger import open_ledger

MAX_REASON = 500


def is_dry_run(app: App, now: datetime) -> bool:
    """Of the process that will carry a request out, which may run on another config than this one."""
    with app.ledger.read() as tx:
        return daemon_status(app.config, tx, now).dry_run


def behind_bad_config(path: Path | None, now: datetime) -> App | None:
    """The ledger of a daemon that spends on under its old config, so that it can still be paused."""
    with suppress(RoigateError):
        bare = bare_config(path)
        with open_ledger(bare, ExistingLedger) as ledger, ledger.read() as tx:
            if daemon_status(bare, tx, now).daemon:
                return App(bare_config(path, tx.models.all()))
    return None


def request_retrain(
    app: App, model: str, now: datetime, recipe: str | None = None, by: Operator = PROGRAM
) -> bool:
    """False if a training job is running already, since asking twice must not launch twice."""
    recipes = model_settings(app.config, model).all_recipes
    if recipe is not None and recipe not in recipes:
        known = f"its recipes are {', '.join(recipes)}" if recipes else f"add [models.{model}.recipes.NAME]"
        raise InputError(f"{model} has no recipe {recipe[:70]!r}: {known}")
    with app.ledger.write() as tx:
        app.ledger.refuse_dormant(tx)
        if any(job.status == "running" for job in tx.jobs.latest(model, "train", 1)):
            return False
        tx.models.touch(model, requested_at=now, requested_recipe=recipe)
        tx.actions.add(model, "retrain", by, now, f"by the recipe {recipe}" if recipe else "")
    return True


def pause(
    app: App,
    models: list[str] | None,
    now: datetime,
    span: timedelta | None,
    reason: str,
    by: Operator = PROGRAM,
) -> datetime:
    """With no `models`, the whole fleet, and so also those that are added or renamed later."""
    until = UNTIL_RESUMED if span is None else now + span
    _set_pause(app, models, Pause(until, reason[:MAX_REASON]), by, now)
    return until


def resume(app: App, models: list[str] | None, now: datetime | None = None, by: Operator = PROGRAM) -> None:
    _set_pause(app, models, None, by, now or utc_now())


def request_rollback(
    app: App,
    model: str,
    target: str | None,
    now: datetime,
    by: Operator = PROGRAM,
    seen_serving: str | None = None,
) -> tuple[str, str]:
    """Withdraw the serving version in favour of `target`, or of the one before it. Returns both names.

    `seen_serving` is the one that the operator saw, so that a later one is not withdrawn unseen.
    """
    settings = model_settings(app.config, model)
    if not settings.can_promote:
        raise InputError(
            f"models.{model} has no promote command, so roigate cannot change what serves: add one, "
            "or roll back yourself and send a versions record"
        )
    with app.ledger.write() as tx:
        app.ledger.refuse_dormant(tx)
        seen = observe(tx, model, settings, now, history=1)
        serving, known = seen.serving, {version.name: version for version in tx.versions.all(model)}
        if seen_serving not in (None, serving):
            raise InputError(f"{serving} has taken over since you looked: choose again")
        if target is None:
            past = [each.version for each in tx.versions.deployments(model) if each.serving_from <= now]
            served = [
                name for name, each in known.items() if each.first_served_at and name not in seen.names.all
            ]
            served += past
            target = next((n for n in reversed(served) if n != serving and not known[n].withdrawn), None)
        if target is None:
            raise InputError(f"no other version of {model} has served: name one with --to")
        if target not in known:
            raise InputError(f"{model} has no version {target!r}: `roigate status {model}` lists them")
        if target == serving:
            raise InputError(f"{target} is serving already")
        tx.versions.set(model, serving, withdrawn=True)
        tx.versions.set(model, target, withdrawn=False, rejection=None)
        tx.models.touch(model, wanted=target, rolled_back_at=now)
        tx.actions.add(model, "rollback", by, now, f"from {serving} to {target}")
    return serving, target


def _set_pause(app: App, models: list[str] | None, pause: Pause | None, by: Operator, now: datetime) -> None:
    for model in models or ():
        model_settings(app.config, model)
    with app.ledger.write() as tx:
        app.ledger.refuse_dormant(tx)
        if not models:
            tx.models.pause_fleet(pause)
        for model in models or ():
            tx.models.touch(
                model, paused_until=pause and pause.until, pause_reason=pause.reason if pause else ""
            )
        for model in models or [FLEET]:
            tx.actions.add(model, "pause" if pause else "resume", by, now, _terms(pause) if pause else "")


def _terms(pause: Pause) -> str:
    end = "resumed" if pause.until == UNTIL_RESUMED else f"{when(pause.until)} UTC"
    return f"until {end}" + f": {pause.reason}" * bool(pause.reason)
