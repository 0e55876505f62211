"""Savings against the schedule, read from the ledger."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import msgspec

from roigate.audit.savings.results import NOT_IN_CHARGE, FleetSavings, ModelSavings, add_up
from roigate.config.load import model_settings
from roigate.domain.durations import format_duration
from roigate.ledger.repositories.takeover import took_charge
from roigate.ledger.transaction import SqlTransaction
from roigate.wiring.app import App

MAX_QUICK_MODELS, QUICK_SECONDS = 20, 0.6
"""Past so many models, or this much processor time, `status` shows the stored total."""
STORE_EVERY = timedelta(days=1)
_STORED = "savings"


@dataclass(frozen=True, slots=True, kw_only=True)
class SavingsReport:
    time: datetime
    total: FleetSavings | None
    models: tuple[ModelSavings, ...]
    """Empty in a total that the daemon stored."""


def model_savings(
    app: App, tx: SqlTransaction, name: str, now: datetime, since: datetime | None = None
) -> ModelSavings:
    model_settings(app.config, name)
    if since is None and took_charge(tx.connection, name) is None:
        return ModelSavings(model=name, since=None, missing=NOT_IN_CHARGE)
    from roigate.audit.savings.compare import compare
    from roigate.operations.audit import read_history

    found, kept = compare(read_history(app, tx, name, now), since), app.config.retention
    if since is None or since >= now - kept:
        return found
    note = f"Scoring and failed jobs are kept for {format_duration(kept)}, so older ones are not counted."
    return replace(found, notes=(*found.notes, note))


def fleet_savings(
    app: App,
    names: Iterable[str],
    now: datetime,
    since: datetime | None = None,
    step: Callable[[], object] = lambda: None,
) -> SavingsReport:
    models = []
    for name in names:
        with app.ledger.read() as tx:
            models.append(model_savings(app, tx, name, now, since))
        step()
    return SavingsReport(time=now, total=add_up(models), models=tuple(models))


def quick_savings(app: App, tx: SqlTransaction, names: list[str], now: datetime) -> SavingsReport | None:
    """Or, where that would take long, the total that the daemon last stored. None if there is none."""
    stored, models = _stored(tx), list[ModelSavings]()
    if len(names) > MAX_QUICK_MODELS:
        return stored
    deadline = time.thread_time() + QUICK_SECONDS
    for name in names:
        if models and time.thread_time() > deadline:
            return stored
        models.append(model_savings(app, tx, name, now))
    return SavingsReport(time=now, total=add_up(models), models=tuple(models))


def store_savings(app: App, now: datetime) -> None:
    """Once a day, for `status` in a fleet whose histories take too long to read."""
    if len(app.config.models) < 2:
        return
    with app.ledger.read() as tx:
        stored = _stored(tx)
    if stored is None or not timedelta(0) <= now - stored.time < STORE_EVERY:
        report = replace(fleet_savings(app, app.config.models, now), models=())
        with app.ledger.write() as tx:
            tx.metadata.set(_STORED, msgspec.json.encode(report).decode())


def _stored(tx: SqlTransaction) -> SavingsReport | None:
    text = tx.metadata.get(_STORED)
    return None if text is None else msgspec.json.decode(text, type=SavingsReport)
