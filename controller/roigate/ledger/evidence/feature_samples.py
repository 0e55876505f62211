"""A bounded sample of each window's features: the ids of lowest hash, whatever their order of arrival."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Connection, bindparam, delete, literal, select, type_coerce

from roigate.domain.calendar import window_of, window_start
from roigate.domain.records import EARLIEST, Prediction
from roigate.ledger.schema.control import Time
from roigate.ledger.schema.evidence import feature_samples
from roigate.ledger.upsert import upsert

ROWS_PER_WINDOW = 256
_COLUMNS = feature_samples.c
_IN_WINDOW = (_COLUMNS.stream == bindparam("stream"), _COLUMNS.number == bindparam("number"))
_LAST_PLACE = (
    select(_COLUMNS.rank).where(*_IN_WINDOW).order_by(_COLUMNS.rank).offset(ROWS_PER_WINDOW - 1).limit(1)
)
_DROP = delete(feature_samples).where(*_IN_WINDOW, _COLUMNS.rank == bindparam("rank"))
_TRIM = delete(feature_samples).where(*_IN_WINDOW, _COLUMNS.rank > _LAST_PLACE.scalar_subquery())


def sample_features(
    connection: Connection, stream: int, length: timedelta, records: Iterable[Prediction]
) -> None:
    rows = ((each.id, each.time, each.features) for each in records if each.features and not each.shadow)
    _keep(connection, stream, length, rows)


def resample_some(connection: Connection, stream: int, length: timedelta, limit: int) -> bool:
    """Move rows that were kept under another length of window, and say whether more may be left."""
    # Counted from before the earliest time, since SQL rounds a negative quotient up.
    first = window_of(EARLIEST, length)
    since = type_coerce(_COLUMNS.time - literal(window_start(first, length), Time), BigInteger)
    misplaced = since // literal(
        length // timedelta(microseconds=1), BigInteger
    ) != _COLUMNS.number - literal(first, BigInteger)
    rows = connection.execute(
        select(feature_samples).where(_COLUMNS.stream == stream, misplaced).limit(limit)
    ).all()
    if rows:
        connection.execute(
            _DROP, [{"stream": stream, "number": row.number, "rank": row.rank} for row in rows]
        )
        _keep(connection, stream, length, ((row.id, row.time, msgspec.Raw(row.features)) for row in rows))
    return len(rows) == limit


def _keep(
    connection: Connection, stream: int, length: timedelta, rows: Iterable[tuple[str, datetime, Any]]
) -> None:
    windows: dict[int, dict[int, tuple[str, datetime, Any]]] = defaultdict(dict)
    for row in rows:
        rank = int.from_bytes(hashlib.blake2b(row[0].encode(), digest_size=7).digest())
        windows[window_of(row[1], length)][rank] = row
    for number, ranked in windows.items():
        key = {"stream": stream, "number": number}
        last_place = connection.scalar(_LAST_PLACE, key)
        entering = [
            {**key, "rank": rank, "id": id, "time": time, "features": msgspec.msgpack.encode(features)}
            for rank, (id, time, features) in sorted(ranked.items())[:ROWS_PER_WINDOW]
            if last_place is None or rank <= last_place
        ]
        if entering:
            upsert(connection, feature_samples, entering)
            connection.execute(_TRIM, key)
