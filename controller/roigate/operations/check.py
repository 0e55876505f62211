"""What `roigate check` looks at, beyond the config being valid."""

from collections.abc import Iterator
from datetime import datetime

from roigate.config.schema import Config
from roigate.control.candidates import observe_and_quote
from roigate.control.controller import Controller
from roigate.control.incidents import STALE_WINDOWS
from roigate.control.observe import Observation
from roigate.domain.calendar import last_due_window
from roigate.domain.checks import CheckResult, Level
from roigate.domain.decisions import DecisionContext
from roigate.domain.errors import InputError, RoigateError
from roigate.domain.labels import describe_strays
from roigate.domain.settings.model import ModelSettings
from roigate.operations.heartbeat import daemon_status
from roigate.operations.prices import refresh_prices
from roigate.operations.status import left_the_config
from roigate.wiring.app import App
from roigate.wiring.launchers import promote_job
from roigate.wiring.sources import make_source
from roigate_policies import Snapshot
from roigate_policies.money import usd

THIN_COVERAGE = 0.5
COVERED_WINDOWS = 30
_MODES = {True: "dry run: nothing will be launched", False: "live: jobs will be launched"}


def check_config(app: App) -> None:
    """Raise InputError for what could never run. The ledger is not opened."""
    config = app.config
    app.verify()
    for name, model in config.models.items():
        if fault := app.evidence_rules.fault(name):
            raise InputError(fault)
        try:
            app.sandbox.check(model.policy)
        except InputError as error:
            raise InputError(f"{config.path.name}: models.{name}.policy: {error}") from None
        for key, job in (model.jobs | {"promote": promote_job(model)}).items():
            try:
                if job is not None:
                    job.check(config.folder)
            except InputError as error:
                raise InputError(f"{config.path.name}: models.{name}.{key}.{error}") from None


def check_health(app: App, now: datetime) -> Iterator[CheckResult]:
    config = app.config
    dormant = app.ledger.why_dormant()
    with app.ledger.read() as tx:
        outdated = app.ingestor.outdated(tx)
        running, gone = daemon_status(app, tx, now), left_the_config(app, tx, now)
    yield CheckResult("ok", "config", f"{len(config.models)} model(s); {_MODES[config.dry_run]}")
    if running.dry_run != config.dry_run:
        yield CheckResult("warning", "daemon", f"the one that is running is {_MODES[running.dry_run]}")
    for subject, warning in (("daemon", running.warning), ("config", gone)):
        if warning:
            yield CheckResult("warning", subject, warning)
    if dormant:
        mend = "if no other will run again, put this one in charge with `roigate restore`"
        yield CheckResult("error", "ledger", f"{app.ledger} {dormant}: {mend}")
    else:
        yield CheckResult("ok", "ledger", str(app.ledger))
    try:
        refresh_prices(app, now)
    except RoigateError as error:
        yield CheckResult("error", "prices", str(error))
    yield from dict.fromkeys(_check_launchers(config, app.controller, now))
    for name in config.sources:
        try:
            yield from make_source(config, name, app.ledger.path).check()
        except Exception as error:  # An installed source may raise anything.
            yield CheckResult("error", f"sources.{name}", str(error))
    yield from (app.tables.check(name, now) for name in app.tables.models)
    for name in config.models:
        if name in outdated:
            yield CheckResult("warning", name, "its loss or window has changed: check again after a tick")
        else:
            yield from _check_model(app, name, now)


def _check_launchers(config: Config, controller: Controller, now: datetime) -> Iterator[CheckResult]:
    for name, launcher in config.launchers.items():
        # Only a dry run gets this far without them.
        if unset := config.aws.unset(launcher.aws_keys, name):
            yield CheckResult("warning", "aws", f"{unset}, so access to AWS was not tried")
        yield from controller.launcher(name).preflight(now)


def _check_model(app: App, name: str, now: datetime) -> Iterator[CheckResult]:
    settings = app.config.models[name]
    yield from _check_registry(name, settings)
    seen, context = observe_and_quote(app.controller, name, now)
    with app.ledger.read() as tx:
        last = last_due_window(now, settings.window, settings.label_delay)
        coverage = tx.trusted.coverage(name, last, COVERED_WINDOWS)
        unversioned = tx.evidence.unversioned(name)
    if unversioned:
        yield CheckResult(
            "warning",
            name,
            f"{unversioned:,.0f} predictions name no version, and are not counted: "
            "send `versions` records that say which one served at their time",
        )
    if settings.loss_value is None and settings.point_value is None:
        yield CheckResult(
            "warning", name, "no loss_value is set, so roigate reports but never retrains unasked"
        )
    if settings.policy == "periodic" and settings.schedule is None:
        yield CheckResult(
            "warning", name, "periodic has no interval: set schedule, or write periodic:every=N"
        )
    for level, message in (
        *_price(app.config, settings, context),
        *_evidence(settings, seen, context.snapshot, coverage),
    ):
        yield CheckResult(level, name, message)


def _check_registry(name: str, settings: ModelSettings) -> Iterator[CheckResult]:
    if (registry := settings.registry) is None:
        return
    from roigate.model_registry.mlflow import RegisteredModel

    model, subject = RegisteredModel(registry), f"models.{name}.registry"
    try:
        if aliased := model.aliased():
            yield CheckResult("ok", subject, f"{registry.name}@{registry.alias} is version {aliased}")
        else:
            lacks = (
                f"alias {registry.alias} on {registry.name}" if model.exists() else f"model {registry.name}"
            )
            yield CheckResult("warning", subject, f"MLflow has no {lacks} yet, so nothing is known to serve")
    except RoigateError as error:
        yield CheckResult("error", subject, str(error))


def _price(config: Config, settings: ModelSettings, context: DecisionContext) -> Iterator[tuple[Level, str]]:
    if (quote := context.quote) is None:
        yield (
            "warning" if settings.train.external else "error",
            f"a retrain has no price: {context.quote_error}",
        )
        return
    yield "ok", f"a retrain should cost {quote.describe()}"
    caps = [cap for cap in (settings.monthly_usd, config.budget.monthly_usd) if cap is not None]
    if caps and quote.worst_usd > min(caps):
        shorter = ", or cut timeout" if quote.usd <= min(caps) else ""
        yield "error", f"that worst case is over a month's {usd(min(caps))}: raise monthly_usd{shorter}"


def _evidence(
    settings: ModelSettings, seen: Observation, snapshot: Snapshot, coverage: float | None
) -> Iterator[tuple[Level, str]]:
    if coverage is None:
        mend = "run `roigate sync`" if settings.tables else "send records, or load them with `roigate ingest`"
        yield "warning", f"no evidence yet: {mend}"
        return
    recent, late = snapshot.windows[-COVERED_WINDOWS:], seen.labels
    labelled = f"{coverage:.0%} of the rows in the latest windows that are due have a label"
    yield "warning" if coverage < THIN_COVERAGE else "ok", labelled
    if late.note:
        yield "ok" if late.corrected and not late.unfair else "warning", late.note
    if seen.strays:
        yield "warning", describe_strays(seen.strays)
    if snapshot.missing_windows >= STALE_WINDOWS:
        lack = "too few labels" if late.waiting else "no labelled rows"
        yield "warning", f"the last {snapshot.missing_windows} windows that are due have {lack}"
    if settings.score is None and recent and all(len(window.losses) == 1 for window in recent):
        yield (
            "warning",
            "ROI_T needs the loss of earlier versions: add a score command, or send shadow records",
        )
