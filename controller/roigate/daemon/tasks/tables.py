"""Reading the tables of each model that is due."""

from datetime import datetime

from roigate.wiring.app import App


def sync_tables(app: App, now: datetime) -> None:
    for name in app.tables.models:
        app.tables.sync_if_due(name, now)
