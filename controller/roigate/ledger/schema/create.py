"""Making a new ledger's tables as they are today, which is much quicker than running every migration."""

import secrets

from sqlalchemy import Connection, insert

from roigate.ledger.schema import evidence, gate_and_bills  # noqa: F401 - they add their tables
from roigate.ledger.schema.control import facts, metadata


def create_tables(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        for index in (index for table in metadata.tables.values() for index in table.indexes):
            index.dialect_options["postgresql"]["where"] = index.dialect_options["sqlite"]["where"]
    metadata.create_all(connection, checkfirst=False)
    connection.execute(insert(facts), {"name": "controller_id", "value": secrets.token_hex(8)})
