"""The control loop's tables as they are today. Every change to them needs a migration.

A partial index gives only `sqlite_where`, since to name PostgreSQL here would import its dialect at every
start. `create_tables` applies the condition to both.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
    text,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Time(TypeDecorator[datetime]):
    """Microseconds since 1970, which both databases store and compare exactly, with no zone to get wrong."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: Any, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + int(value) * _MICROSECOND


Serial = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData()

facts = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("name", Text, primary_key=True),
    Column("created_at", Time, nullable=False),
    Column("revision", BigInteger, nullable=False, default=0),
    Column("decided_revision", BigInteger),
    Column("decided_at", Time),
    Column("due_at", Time),
    Column("config_hash", Text),
    Column("guard", Text),
    Column("last_outcome", Text, nullable=False, default=""),
    Column("paused_until", Time),
    Column("pause_reason", Text, nullable=False, default=""),
    Column("requested_at", Time),
    Column("wanted", Text),
    Column("staleness_usd_per_hour", Double, nullable=False, default=0.0),
    Column("policy", Text, nullable=False, default=""),
    Column("to_score", Text, nullable=False, default="[]"),
    Column("policy_state", Text, nullable=False, default="{}"),
    Column("rolled_back_at", Time),
    Column("requested_recipe", Text),
)

versions = Table(
    "versions",
    metadata,
    Column("model", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("trained_at", Time, nullable=False),
    Column("first_served_at", Time),
    Column("declared", Boolean, nullable=False, default=False),
    Column("cost_usd", Double),
    Column("artifact", Text),
    Column("job_id", Text),
    Column("withdrawn", Boolean, nullable=False, default=False),
    Column("recipe", Text),
    Column("rejection", Text),
    Column("tried", Boolean, nullable=False, server_default=false()),
    # The earliest evidence. `trained_at`, `first_served_at` and `declared` are derived: see version_dates.py.
    Column("seen_at", Time),
    Column("seen_serving_at", Time),
    # The date that it had when roigate first put it in service.
    Column("trained_by", Time),
    Index("versions_by_age", "model", "trained_at"),
)

deployments = Table(
    "deployments",
    metadata,
    Column("model", Text, primary_key=True),
    Column("serving_from", Time, primary_key=True),
    Column("version", Text, nullable=False),
)

_RUNNING = text("ended_at IS NULL")

jobs = Table(
    "jobs",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("ended_at", Time),
    Column("cost_usd", Double, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
    Index("jobs_by_id", "id", unique=True),
    Index("jobs_by_model", "model", "kind", "number"),
    Index("jobs_by_end", "ended_at", "model", "cost_usd"),
    # The last line of defence against a duplicate launch.
    Index("one_running_job", "model", "kind", unique=True, sqlite_where=_RUNNING),
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("model", Text, nullable=False),
    Column("time", Time, nullable=False),
    Column("body", Text, nullable=False),
    Column("first_window", BigInteger),
    Column("window_digests", LargeBinary, nullable=False),
    Column("inputs", LargeBinary, nullable=False),
    Index("decisions_by_model", "model", "id"),
    Index("decisions_by_time", "time"),
)

shown_windows = Table(
    "shown_windows",
    metadata,
    Column("model", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("window", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
)

_OPEN = text("closed_at IS NULL")

incidents = Table(
    "incidents",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("subject", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("opened_at", Time, nullable=False),
    Column("closed_at", Time),
    Index("one_open_incident", "subject", "kind", unique=True, sqlite_where=_OPEN),
)

approvals = Table(
    "approvals",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("model", Text, nullable=False),
    Column("step", Text, nullable=False),
    Column("body", Text, nullable=False),
    Index("approvals_by_model", "model", "step", "id"),
)

actions = Table(
    "actions",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("model", Text, nullable=False),
    Column("time", Time, nullable=False),
    Column("kind", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("via", Text, nullable=False),
    Index("actions_by_model", "model", "id"),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("channel", Text, primary_key=True),
    Column("incident", BigInteger, primary_key=True, autoincrement=False),
    # SQLite gives out an id again once retention has dropped its row, so the id alone names no incident.
    Column("opened_at", Time, primary_key=True, autoincrement=False),
    Column("recovered", Boolean, nullable=False),
)

_FAULTY = text("fault IS NOT NULL")

taken = Table(
    "taken",
    metadata,
    Column("source", Text, primary_key=True),
    # Bytes, because a file's name need not be text.
    Column("name", LargeBinary, primary_key=True),
    Column("mark", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("time", Time, nullable=False),
    Column("fault", Text),
    Column("rules", Text, nullable=False),
    Column("tries", Integer, nullable=False),
    Index("taken_by_time", "source", "time"),
    Index("taken_faults", "source", "time", sqlite_where=_FAULTY),
)
