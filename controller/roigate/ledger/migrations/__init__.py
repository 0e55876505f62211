"""Bringing a ledger to the current format. Each file in `versions/` is named after its revision."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from roigate.domain.errors import InputError
from roigate.ledger.schema.create import create_tables

_FOLDER = Path(__file__).parent
_VERSION_TABLE = (
    "CREATE TABLE alembic_version "
    "(version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))"
)


def known_formats() -> list[str]:
    return sorted(path.name[:4] for path in (_FOLDER / "versions").glob("[0-9]*.py"))


def stored_format(connection: Connection) -> str | None:
    """None for an empty database. Answered without Alembic, which is slow to import."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    stored: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return stored


def is_current(stored: str | None) -> bool:
    if stored is None:
        return False
    known = known_formats()
    if stored not in known:
        raise InputError(
            f"the ledger is in format {stored}, and this roigate knows formats up to {known[-1]}: "
            "upgrade roigate, or point `state` at a database of its own"
        )
    return stored == known[-1]


def upgrade(connection: Connection, format: str = "head") -> None:
    latest = known_formats()[-1]
    if format in ("head", latest) and stored_format(connection) is None:
        create_tables(connection)
        connection.exec_driver_sql(_VERSION_TABLE)
        connection.execute(text("INSERT INTO alembic_version VALUES (:latest)"), {"latest": latest})
    else:
        run_migrations(connection, format)


def run_migrations(connection: Connection, format: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, format)
