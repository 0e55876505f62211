"""Reading the tables of each model that is due."""

from datetime import datetime

from roigate.wiring.tables import ModelTables


def sync_tables(tables: ModelTables, now: datetime) -> None:
    for name in tables.models:
        tables.sync_if_due(name, now)
