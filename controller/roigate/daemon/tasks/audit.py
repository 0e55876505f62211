"""Audits on the config's own schedule: one for each period, and one to catch up after downtime."""

from datetime import datetime

from roigate.domain.calendar import Schedule
from roigate.operations.logs import log
from roigate.wiring.app import App

_DONE = "audited_period"


def audit_if_due(app: App, now: datetime) -> None:
    """A period's files are named after it, so doing it again after a crash only replaces them."""
    config, settings = app.config, app.config.audit
    if settings.schedule is None:
        return
    period = Schedule(settings.schedule, settings.timezone).latest(now)
    with app.ledger.read() as tx:
        if tx.metadata.get(_DONE) == period.isoformat():
            return

    from roigate.operations.audit import audit_fleet
    from roigate.reports.audit.export import write_all

    folder = settings.output if settings.output.startswith("s3://") else str(config.folder / settings.output)
    written = write_all(audit_fleet(app, config.models, now), folder, period, config.aws.region)
    with app.ledger.write() as tx:
        tx.metadata.set(_DONE, period.isoformat())
    log("audited", period=period.isoformat(), files=written)
