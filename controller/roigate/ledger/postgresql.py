"""What the ledger asks of PostgreSQL, whatever the server's own defaults are."""

import re
from enum import IntEnum
from functools import partial
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from roigate.domain.errors import InputError
from roigate.ledger.schema.control import metadata

FROZEN_SECONDS = 60.0
"""A session that holds a lock and has been silent for this long is ended by whoever wants the lock."""
POOL_SIZE, POOL_OVERFLOW = 5, 15

_SETTINGS = {
    # Each end sees within about 15 seconds that the other's machine has gone without closing its socket.
    "tcp_keepalives_idle": "6",
    "tcp_keepalives_interval": "3",
    "tcp_keepalives_count": "3",
    # psycopg prepares a statement that it has run five times, and the server may then keep a plan that it
    # made while the table was nearly empty.
    "plan_cache_mode": "force_custom_plan",
}
_DEFAULTS = {
    "application_name": "roigate",
    "connect_timeout": 10,
    "keepalives_idle": 6,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_LOCK_NOT_AVAILABLE = "55P03"
# Advisory locks span a database, so the schema is part of the key: each schema can hold a ledger.
_SCHEMA = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"


class Lock(IntEnum):
    WRITE = 0x726F6901
    LEADER = 0x726F6902

    @property
    def key(self) -> str:
        return f"{self.value}, {_SCHEMA}::int"

    @property
    def holder(self) -> str:
        """A query for the id of the server process that holds it."""
        return (
            "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 "
            f"AND classid = {self.value} AND objid = {_SCHEMA} "
            "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        )


def make_engine(url: URL, lock_wait_seconds: float) -> Engine:
    arguments = {name: value for name, value in _DEFAULTS.items() if name not in url.query}
    arguments["client_encoding"] = "utf8"
    if len(url.normalized_query.get("host", ())) > 1 and "target_session_attrs" not in url.query:
        arguments["target_session_attrs"] = "read-write"
    try:
        engine = create_engine(
            url,
            connect_args=arguments,
            # At any stricter level a writer's snapshot would date from before it waited for its turn.
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_size=POOL_SIZE,
            max_overflow=POOL_OVERFLOW,
            pool_timeout=lock_wait_seconds,
        )
    except ImportError:
        raise InputError(
            'PostgreSQL needs an extra: in the roigate folder, pip install ".[postgres]"'
        ) from None
    event.listen(engine, "connect", partial(_prepare, lock_wait_seconds))
    return engine


def is_missing(error: BaseException | None) -> bool:
    """A failure to connect carries no error code."""
    return re.search(r'database ".*" does not exist', str(error)) is not None


def _prepare(lock_wait_seconds: float, connection: Any, _: object) -> None:
    """Settings are made once connected, since PgBouncer refuses a client that sends any at start-up."""
    encoding = connection.info.parameter_status("server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise InputError(f"the database is in {encoding}, which cannot hold every id: create it as UTF8")
    connection.execute("SELECT set_config('lock_timeout', %s, false)", [f"{lock_wait_seconds * 1000:.0f}"])
    # What the URL's `options` or PGOPTIONS set is left alone.
    connection.execute(
        "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) AS ours (name, value) "
        "JOIN pg_settings USING (name) WHERE source <> 'client'",
        [list(_SETTINGS), list(_SETTINGS.values())],
    )
    # `off` acknowledges a commit before it is on disk. Every other level is the operator's to choose.
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()


def begin_write(connection: Connection) -> None:
    """Wait for the turn to write, which lasts until the transaction ends."""
    take = f"SELECT pg_advisory_xact_lock({Lock.WRITE.key})"
    try:
        connection.exec_driver_sql(take)
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
            raise
        connection.rollback()
        if not end_frozen_holder(connection, Lock.WRITE):
            raise
        connection.exec_driver_sql(take)


def end_frozen_holder(connection: Connection, lock: Lock) -> bool:
    """The kernel of a paused process still answers keep-alives, so the server would wait for ever.

    The server's own idle timeouts do not do: they do not run in the middle of a pipelined batch.
    """
    ended = connection.exec_driver_sql(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid IN ({lock.holder}) "
        "AND usename = current_user AND wait_event_type = 'Client' "
        f"AND state_change < clock_timestamp() - interval '{FROZEN_SECONDS} seconds'"
    )
    return bool(ended.scalar())


def sort_text_by_bytes(connection: Connection) -> None:
    """As SQLite does. Ties then break alike on both, and no upgrade of a locale can spoil an index."""
    changes = connection.exec_driver_sql(
        "SELECT 'ALTER TABLE ' || quote_ident(table_name) || ' ' || "
        "string_agg('ALTER ' || quote_ident(column_name) || ' TYPE text COLLATE \"C\"', ', ') "
        "FROM information_schema.columns WHERE table_schema = current_schema() AND data_type = 'text' "
        "AND collation_name IS NULL AND table_name = ANY(%s) GROUP BY table_name",
        (list(metadata.tables),),
    )
    for change in changes.scalars().all():
        connection.exec_driver_sql(change)
