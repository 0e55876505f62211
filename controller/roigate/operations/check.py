"""What `roigate check` looks at, beyond the config being valid."""

from collections.abc import Iterator
from datetime import datetime

from roigate.config.schema import Config
from roigate.control.candidates import observe_and_quote
from roigate.control.controller import Controller
from roigate.domain.checks import CheckResult, Level
from roigate.domain.decisions import DecisionContext
from roigate.domain.errors import InputError, RoigateError
from roigate.domain.formatting import counted
from roigate.domain.settings.model import ModelSettings
from roigate.operations.heartbeat import daemon_status
from roigate.operations.prices import refresh_prices
from roigate.operations.troubles import setup
from roigate.operations.troubles.fleet import left_the_config
from roigate.wiring.app import App
from roigate.wiring.launchers import promote_job
from roigate.wiring.sources import make_source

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
        running, gone = daemon_status(app.config, tx, now), left_the_config(tx, config.models, now)
    yield CheckResult("ok", "config", f"{counted(len(config.models), 'model')}; {_MODES[config.dry_run]}")
    if running.dry_run != config.dry_run:
        yield CheckResult("warning", "daemon", f"the one that is running is {_MODES[running.dry_run]}")
    for subject, warning in (
        ("daemon", running.warning),
        ("config", gone and f"{gone.cause} {gone.next_step}"),
    ):
        if warning:
            yield CheckResult("warning", subject, warning)
    if dormant:
        mend = "if no other will run again, put this one in charge with `roigate restore`"
        yield CheckResult("error", "ledger", f"{app.ledger} {dormant}: {mend}")
    else:
        yield CheckResult("ok", "ledger", str(app.ledger))
    try:
        refresh_prices(app.prices, now)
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
    for cause in app.ingestor.sum_new_rows([name], now).values():
        yield CheckResult("warning", name, f"its newest rows cannot be summed: {cause}")
    seen, context = observe_and_quote(app.controller, name, now)
    with app.ledger.read() as tx:
        coverage = setup.label_coverage(tx, name, settings, now)
        evidence = list(setup.of_evidence(tx, seen, settings, coverage, now))
    kinds = {each.kind for each in evidence}
    for warning in setup.of_settings(settings):
        yield CheckResult("warning", name, str(warning))
    for level, message in _price(app.config, settings, context):
        yield CheckResult(level, name, message)
    if coverage is not None and "few-labels" not in kinds:
        yield CheckResult("ok", name, setup.describe_coverage(coverage))
    if seen.labels.note:
        yield CheckResult("warning" if "late-labels" in kinds else "ok", name, seen.labels.note)
    yield from (CheckResult("warning", name, str(each)) for each in evidence if each.kind != "late-labels")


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
    for warning in setup.of_price(quote, settings.monthly_usd, config.budget.monthly_usd):
        yield "error", str(warning)
