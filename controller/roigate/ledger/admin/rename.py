"""Giving a model a new name in every table. The tables are read from the database, so none is missed."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Column, Connection, MetaData, Table, Text, bindparam, delete, exists, select, update

from roigate.domain.errors import InputError
from roigate.domain.state import UNTIL_RESUMED
from roigate.ledger.repositories.models import RENAMED
from roigate.ledger.repositories.version_starts import write_starts
from roigate.ledger.transaction import SqlTransaction

_NAMED_OTHERWISE = {"models": "name", "incidents": "subject"}
"""Every other table calls the column `model`."""


def rename_model(tx: SqlTransaction, old: str, new: str, now: datetime, *, discard_new_records: bool) -> None:
    """What the ledger has under `new` is kept too, since the config may have been changed first."""
    states = tx.models.all()
    if old not in states:
        raise InputError(
            f"the ledger has no model {old[:130]!r}: `roigate status` names those that have left"
        )
    if states[old].pause_reason.startswith(RENAMED):
        raise InputError(f"{old} cannot be renamed, since {states[old].pause_reason}")
    _refuse_busy(tx, old, new)
    schema = MetaData()
    schema.reflect(tx.connection)
    _keep_one_stream(tx.connection, schema, old, new, discard_new_records)
    tx.incidents.report(new, dict.fromkeys(tx.incidents.open_kinds(new) & tx.incidents.open_kinds(old)), now)
    for table in schema.sorted_tables:
        if (column := table.c.get(_NAMED_OTHERWISE.get(table.name, "model"))) is not None:
            _drop_clashes(tx.connection, column, old, new)
            _rename_in_bodies(tx.connection, column, old, new)
            tx.connection.execute(update(table).where(column == old).values({column: new}))
    tx.jobs.note_rename(old, new)
    # So that a daemon reads its running jobs again, and the spend files outdate a ledger from before this.
    for job in {job.id: job for job in (*tx.jobs.running(), tx.jobs.last_paid()) if job}.values():
        tx.jobs.update(job)

    pauses = [states[name] for name in (old, new) if name in states]
    pause = max(
        (each for each in pauses if not each.pause_reason.startswith(RENAMED)),
        key=lambda each: max(each.paused_until or now, now),
    )
    tx.models.touch(new, paused_until=pause.paused_until, pause_reason=pause.pause_reason)
    # A config that still has the old name would otherwise start it afresh, with a budget of its own.
    tx.models.add([old], now)
    tx.models.touch(old, paused_until=UNTIL_RESUMED, pause_reason=RENAMED + new, last_outcome="renamed")


def _refuse_busy(tx: SqlTransaction, old: str, new: str) -> None:
    busy = tx.jobs.busy()
    if kind := next((kind for model, kind in busy if model == old and (new, kind) in busy), None):
        raise InputError(f"{old} and {new} both have a {kind} job running: wait until one has ended")
    if name := next((name for name in (old, new) if tx.evidence.loading(name)), None):
        raise InputError(
            f"a file of records is being loaded for {name}: let `ingest` or a tick finish it first"
        )


def _keep_one_stream(connection: Connection, schema: MetaData, old: str, new: str, discard: bool) -> None:
    """Evidence hangs on the number of a model's stream, and two streams cannot be merged."""
    streams = schema.tables["streams"]
    named = select(streams.c.model, streams.c.number).where(streams.c.model.in_([old, new]))
    numbers = {row.model: row.number for row in connection.execute(named)}
    if len(numbers) < 2:
        return
    tables = [table for table in schema.sorted_tables if "stream" in table.c]

    def has_evidence(name: str) -> bool:
        return any(
            connection.scalar(select(exists().where(table.c.stream == numbers[name]))) for table in tables
        )

    dropped = new if discard or not has_evidence(new) else old
    if dropped == old and has_evidence(old):
        raise InputError(
            f"records have come for {new} already, and cannot be merged with those of {old}: pass "
            "--discard-new-records to drop them, and load them again with `roigate ingest`"
        )
    for table in tables:
        connection.execute(delete(table).where(table.c.stream == numbers[dropped]))
    connection.execute(delete(streams).where(streams.c.model == dropped))
    # SQLite gives the number to the next stream.
    write_starts(connection, numbers[dropped], [])


def _drop_clashes(connection: Connection, column: Column[Any], old: str, new: str) -> None:
    """Where both names have a row with the same key, such as one version sent twice, the old one's stays."""
    table, twin = column.table, column.table.alias()
    for key in _keys(table):
        if column.name in key:
            same = [twin.c[name] == table.c[name] for name in key if name != column.name]
            clash = exists().where(twin.c[column.name] == old, *same)
            connection.execute(delete(table).where(column == new, clash))


def _keys(table: Table) -> Iterator[list[str]]:
    yield table.primary_key.columns.keys()
    for index in table.indexes:
        partial = any(
            key.endswith("_where") and value is not None for key, value in index.dialect_kwargs.items()
        )
        if index.unique and not partial:
            yield index.columns.keys()


def _rename_in_bodies(connection: Connection, column: Column[Any], old: str, new: str) -> None:
    """Jobs, decisions and the like are stored as JSON, which names the model again."""
    table = column.table
    if "body" not in table.c or not isinstance(table.c.body.type, Text):
        return
    key, changes = list(table.primary_key.columns), []
    named = select(table.c.body, *key).where(column == old, table.c.body.contains('"model"'))
    for text, *values in connection.execute(named).all():
        body = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        if "model" in body:
            row = {f"key_{each.name}": value for each, value in zip(key, values, strict=True)}
            changes.append({"body": msgspec.json.encode(body | {"model": new}).decode(), **row})
    if changes:
        connection.execute(
            update(table).where(*(each == bindparam(f"key_{each.name}") for each in key)), changes
        )
