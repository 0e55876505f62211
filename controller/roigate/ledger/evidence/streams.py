"""A model's row in `streams`."""

from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from roigate.ledger.schema.evidence import streams

_STREAM = select(streams).where(streams.c.model == bindparam("model"))


def stream_of(connection: Connection, model: str) -> Any:
    """None until the model has had a record."""
    return connection.execute(_STREAM, {"model": model}).first()


def change_stream(connection: Connection, number: int, **changes: Any) -> None:
    connection.execute(update(streams).where(streams.c.number == number).values(changes))
