"""Metrics, for Prometheus to scrape and for CloudWatch. An unknown figure is left out, never zero."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import get_args

from roigate.config.schema import Config
from roigate.domain.errors import TemporaryError
from roigate.operations.fleet_cache import Overview, overview
from roigate.operations.status import ModelStatus, State
from roigate.wiring.app import App

CLOUDWATCH_HISTORY_SECONDS = 10.0
CLOUDWATCH_PERIOD = timedelta(seconds=55)
"""Under a minute, so that a tick each minute never just misses it."""
CLOUDWATCH_PER_MODEL = ("model_month_usd", "model_age_seconds", "model_saved_usd")

Labels = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Gauge:
    name: str
    meaning: str
    samples: Sequence[tuple[Labels, float]]


def publish_to_cloudwatch(app: App, now: datetime) -> None:
    """CloudWatch bills for each metric, so it gets those without labels unless asked for more."""
    settings = app.config.metrics
    if settings.cloudwatch_namespace is None:
        return
    with app.ledger.read() as tx:
        last = tx.metadata.get("cloudwatch.published_at")
    if last and timedelta(0) <= now - datetime.fromisoformat(last) < CLOUDWATCH_PERIOD:
        return
    from roigate.operations.aws import put_metrics

    seen = overview(app, now, CLOUDWATCH_HISTORY_SECONDS * settings.cloudwatch_per_model)
    values: list[tuple[str, Labels, float]] = [("heartbeat", {}, 1.0)]
    values += [(g.name, {}, value) for g in fleet_gauges(seen) for labels, value in g.samples if not labels]
    if settings.cloudwatch_per_model:
        chosen = [each for each in model_gauges(seen, app.config) if each.name in CLOUDWATCH_PER_MODEL]
        values += [(gauge.name, labels, value) for gauge in chosen for labels, value in gauge.samples]
    try:
        put_metrics(settings.cloudwatch_namespace, app.config.aws.region, values)
    except TemporaryError as error:
        raise TemporaryError(f"Metrics are not reaching CloudWatch: {error}") from None
    with app.ledger.write() as tx:
        tx.metadata.set("cloudwatch.published_at", now.isoformat())


def fleet_gauges(seen: Overview) -> Iterator[Gauge]:
    fleet, states = seen.fleet, Counter(model.state for model in seen.fleet.models)
    yield single_gauge("dry_run", "1 if nothing is launched.", fleet.dry_run)
    yield single_gauge("budget_usd", "The monthly cap.", fleet.monthly_usd)
    yield single_gauge("month_spent_usd", "The cost of the jobs that ended this UTC month.", fleet.spent_usd)
    yield single_gauge("month_reserved_usd", "The most that running jobs can cost.", fleet.reserved_usd)
    yield single_gauge("workers", "Train and score jobs that are running.", fleet.workers)
    yield single_gauge("max_workers", "The most that may run at once.", fleet.max_workers)
    yield single_gauge("open_incidents", "How many incidents are open.", len(fleet.alerts))
    yield Gauge(
        "models", "How many models are in each state.", [({"state": s}, states[s]) for s in get_args(State)]
    )
    incidents = [({"kind": each.kind, "model": each.subject}, 1.0) for each in fleet.alerts]
    yield Gauge("incident", "1 for each open incident. The fleet's own have no model.", incidents)


def model_gauges(seen: Overview, config: Config) -> Iterator[Gauge]:
    models, now = seen.fleet.models, seen.fleet.time

    def each(name: str, meaning: str, figure: Callable[[ModelStatus], float | None]) -> Gauge:
        known = [({"model": m.model}, value) for m in models if (value := figure(m)) is not None]
        return Gauge(f"model_{name}", meaning, known)

    def earned(field: str) -> Callable[[ModelStatus], float | None]:
        return lambda model: getattr(seen.earnings.get(model.model), field, None)

    def saved(field: str) -> Callable[[ModelStatus], float | None]:
        found = {name: each.savings for name, each in seen.earnings.items()}
        return lambda model: getattr(found.get(model.model), field, None)

    def max_age(model: ModelStatus) -> float | None:
        span = config.models[model.model].max_age
        return span.total_seconds() if span else None

    yield Gauge(
        "model_state", "1 for its state.", [({"model": m.model, "state": m.state}, 1.0) for m in models]
    )
    yield each("month_usd", "Spent or reserved this UTC month.", lambda m: m.month_usd)
    yield each("budget_usd", "Its own monthly cap.", lambda m: m.monthly_usd)
    yield each(
        "age_seconds",
        "The age of its newest version.",
        lambda m: (now - m.trained_at).total_seconds() if m.trained_at else None,
    )
    yield each("max_age_seconds", "Its max_age.", max_age)
    yield each("next_retrain_timestamp_seconds", "A forecast.", lambda m: timestamp(m.next_retrain))
    yield each("saved_usd", "Saved against its schedule since roigate took charge.", saved("total_usd"))
    yield each("saved_low_usd", "The low end of that estimate's 90% range.", saved("low_usd"))
    yield each("saved_high_usd", "The high end of that estimate's 90% range.", saved("high_usd"))
    yield each("saved_cash_usd", "The part of the saving that is cash.", saved("cash_usd"))
    yield each("retrains", "Versions that have served, after the first.", earned("retrains"))
    yield each("net_return_usd", "Gains over the version before, less all retrains.", earned("net_usd"))
    yield each("pooled_roi", "All gain over all cost. 1 is break-even.", earned("pooled_roi"))
    yield each("latest_roi", "ROI of the episode that is running.", earned("latest_roi"))


def single_gauge(name: str, meaning: str, value: float | None) -> Gauge:
    return Gauge(name, meaning, [] if value is None else [({}, float(value))])


def timestamp(time: datetime | None) -> float | None:
    return time.timestamp() if time else None
