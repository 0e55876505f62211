"""Work that goes with each tick but must never delay or stop one."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial

from roigate.control.budget import expiry_time
from roigate.control.incidents import FLEET
from roigate.daemon.metrics import publish_to_cloudwatch
from roigate.daemon.tasks.audit import audit_if_due
from roigate.daemon.tasks.model_registry import follow_registries, tag_registries
from roigate.daemon.tasks.retention import apply_retention
from roigate.daemon.tasks.tables import sync_tables
from roigate.domain.errors import LedgerError, RoigateError
from roigate.domain.formatting import counted
from roigate.operations.alerts.delivery import deliver
from roigate.operations.ingest.poll import poll_sources
from roigate.operations.input_watch import watch_inputs
from roigate.operations.logs import log
from roigate.operations.prices import refresh_prices
from roigate.operations.savings import store_savings
from roigate.wiring.app import App

BackgroundTask = Callable[[App, datetime], object]


def catch_up_records(app: App, now: datetime) -> None:
    with app.ledger.read() as tx:
        trusted = expiry_time(tx, now)
    if errors := app.ingestor.catch_up(trusted):
        raise RoigateError(
            f"The records of {counted(len(errors), 'model')} are held: {next(iter(errors.values()))}"
        )


BEFORE: dict[str, BackgroundTask] = {
    "price-feed": lambda app, now: refresh_prices(app.prices, now),
    "registries": follow_registries,
    "records": catch_up_records,
    "files": partial(poll_sources, "files"),
    "queues": partial(poll_sources, "queue"),
    "table-sync": lambda app, now: sync_tables(app.tables, now),
}
"""`roigate tick` does these before it decides. The daemon does every task in a thread of its own."""

AFTER: dict[str, BackgroundTask] = {
    "retention": lambda app, now: apply_retention(app.config, app.ledger, now),
    "registry-tags": tag_registries,
    "inputs": lambda app, now: watch_inputs(app.config.models, app.ledger, now),
    "audit": audit_if_due,
    "savings": store_savings,
    "webhook-alerts": lambda app, now: deliver("webhook", app.config.alerts, app.ledger, now),
    "sns-alerts": lambda app, now: deliver("sns", app.config.alerts, app.ledger, now),
    "cloudwatch": publish_to_cloudwatch,
}


def run_task(name: str, task: BackgroundTask, app: App, now: datetime) -> None:
    """A failure becomes an incident named after the task, which closes when the task next works."""
    trouble = None
    try:
        task(app, now)
    except Exception as error:
        trouble = str(error)
        log(
            "task failed",
            logging.ERROR,
            stack=not isinstance(error, RoigateError),
            task=name,
            error=trouble,
        )
    with suppress(LedgerError):
        with app.ledger.read() as tx:
            standing = name in tx.incidents.open_kinds(FLEET)
        if trouble or standing:
            with app.ledger.write() as tx:
                tx.incidents.report(FLEET, {name: trouble}, now)
