"""PostgreSQL as the engine. All queries of a read see one snapshot, and none can write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from roigate.domain.errors import InputError, RoigateError
from roigate.domain.settings.records import RecordSettings
from roigate.domain.settings.tables import TableSettings
from roigate.engines.base import SCORE_COLUMNS
from roigate.engines.columns import ColumnType
from roigate.engines.warehouse import Warehouse
from roigate.evidence.join import EvidenceRules

_TYPES: dict[str, ColumnType] = {"float4": "float32", "float8": "float"}
_TYPES |= dict.fromkeys(("int2", "int4", "int8", "numeric"), "exact")
_TYPES |= dict.fromkeys(("date", "timestamp", "timestamptz"), "time")
_SETTINGS = {
    # The planner has no statistics for common tables. It takes them for tiny, and would loop over them.
    "enable_nestloop": "off",
    "jit": "off",
    # A table that is being rewritten is locked, and a read of it would wait without a word.
    "lock_timeout": "5min",
    "work_mem": "128MB",
    "DateStyle": "ISO",
    "extra_float_digits": "1",
    "standard_conforming_strings": "on",
}


@contextmanager
def open_postgresql(
    tables: TableSettings, records: RecordSettings, rules: EvidenceRules, memo: str
) -> Iterator["PostgresEngine"]:
    options = _options(tables)
    try:
        with psycopg.connect(**options) as connection:
            connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
            for name, value in (_SETTINGS | {"TimeZone": records.format.timezone}).items():
                connection.execute("SELECT set_config(%s, %s, true)", (name, value))
            yield PostgresEngine(connection, tables, records, rules, memo)
    except psycopg.Error as error:
        cause = " ".join((error.diag.message_primary or str(error)).split())
        cause = cause.replace(options["password"], "***") if options.get("password") else cause
        kind = InputError if isinstance(error, psycopg.ProgrammingError | psycopg.DataError) else RoigateError
        raise kind(f"PostgreSQL: {cause[:400]}") from None


def _options(tables: TableSettings) -> dict[str, Any]:
    """The message never quotes the address, which may hold a password."""
    address = tables.engine.get_secret_value() if tables.engine else ""
    try:
        options = conninfo_to_dict(address)
    except psycopg.Error:
        options = None
    # With a bare @ or / in it, part of the password is taken for a host, a port or a database, and shown.
    if options is None or any("@" in str(options.get(key, "")) for key in ("host", "port", "dbname")):
        raise InputError(
            "tables.engine is not a PostgreSQL URL: write postgresql://user@host/database, "
            "and escape any @, / or % in a password as %40, %2F or %25"
        )
    return {"connect_timeout": 10, "keepalives_idle": 60, "application_name": "roigate", **options}


class PostgresEngine(Warehouse):
    dialect, scan_once = "postgres", "MATERIALIZED "
    functions: ClassVar = {
        "MICROS": "CAST(EXTRACT(EPOCH FROM x) * 1000000 AS BIGINT)",
        "BINARY_ORDER": 'x COLLATE "C"',
    }

    def __init__(self, connection: psycopg.Connection[Any], *arguments: Any) -> None:
        self._connection = connection
        super().__init__(*arguments)

    def run(self, statement: str) -> list[Any]:
        # Binary results need the extended protocol, which takes one statement and no more.
        return self._connection.execute(statement.encode(), binary=True).fetchall()

    def types(self, statement: str) -> dict[str, ColumnType]:
        columns = self._connection.execute(statement.encode(), binary=True).description or []
        return {
            each.name: "nested"
            if each.type_display.endswith("[]")
            else _TYPES.get(each.type_display.partition("(")[0], "text")
            for each in columns
        }

    def shadows_sql(self, json_literal: str) -> str:
        columns = ", ".join(
            f"{name} {type.replace('DOUBLE', 'FLOAT8')}" for name, type in SCORE_COLUMNS.items()
        )
        return f"SELECT * FROM json_to_recordset({json_literal}) AS s({columns})"
