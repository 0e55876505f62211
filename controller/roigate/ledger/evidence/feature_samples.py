"""A bounded sample of each window's served rows: the ids of lowest hash, whatever their order of arrival.

Features are kept as they arrive, for the sampled rows alone. Predictions and labels are added by summing.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, TypeAlias

import msgspec
import numpy as np
from sqlalchemy import BigInteger, Connection, bindparam, delete, literal, select, type_coerce

from roigate.domain.calendar import window_of, window_start
from roigate.domain.records import EARLIEST
from roigate.evidence.join import EvidenceRules
from roigate.evidence.query import Scope, window_sql
from roigate.ledger.evidence.rows.days import windows_of_day
from roigate.ledger.evidence.rows.keys import key_sql, keys_of
from roigate.ledger.evidence.rows.workspace import Workspace
from roigate.ledger.schema.control import Time
from roigate.ledger.schema.evidence import feature_samples
from roigate.ledger.upsert import upsert

FeatureRow: TypeAlias = tuple[str, datetime, Any]
"""A prediction's id, time and features."""
ROWS_PER_WINDOW = 256
RECENT_WINDOWS = 100
"""Of a history that is loaded at once, earlier windows are sampled only if they have features."""
_COLUMNS = feature_samples.c
_IN_WINDOW = (_COLUMNS.stream == bindparam("stream"), _COLUMNS.number == bindparam("number"))
_LAST_PLACE = (
    select(_COLUMNS.rank).where(*_IN_WINDOW).order_by(_COLUMNS.rank).offset(ROWS_PER_WINDOW - 1).limit(1)
)
_DROP = delete(feature_samples).where(*_IN_WINDOW, _COLUMNS.rank == bindparam("rank"))
_TRIM = delete(feature_samples).where(*_IN_WINDOW, _COLUMNS.rank > _LAST_PLACE.scalar_subquery())


def sample_windows(
    connection: Connection,
    stream: int,
    work: Workspace,
    rules: EvidenceRules,
    scope: Scope,
    joined: str,
    last_day: int,
) -> dict[int, bytes]:
    """By window, JSON for `EvidenceReader.features`. `joined` is the `join_sql` of the workspace."""
    in_scope = _COLUMNS.number.between(scope.first_window, scope.last_window)
    ranks = connection.scalars(select(_COLUMNS.rank).where(_COLUMNS.stream == stream, in_scope)).all()
    last = min(windows_of_day(last_day, rules.window_us)[1], scope.last_window)
    # A day may hold many windows, and the newest rows be early in it.
    first = windows_of_day(last_day, rules.window_us)[0] - RECENT_WINDOWS
    if first > last and not ranks:
        return {}
    keys = (
        f"SELECT unnest(min(key, {ROWS_PER_WINDOW})) FROM main.predictions WHERE NOT shadow AND "
        f"time_us >= {first * rules.window_us} GROUP BY {window_sql('time_us', rules.window_us)}"
    )
    if ranks:
        work.database.register("with_features", {"key": np.array(ranks, np.uint64)})
        keys += " UNION ALL FROM with_features"
    label_keys = f"SELECT coalesce({key_sql('label_id')}, key) FROM predictions"
    row = f"json_array({key_sql('id')}, version, said_number, said_text, true_number, true_text)"
    found = work.rows(
        f"WITH predictions AS MATERIALIZED (FROM main.predictions WHERE key IN ({keys})), "
        f"labels AS (FROM main.labels WHERE key IN ({label_keys})), {joined} "
        f"SELECT window_index, '[' || string_agg({row}) || ']' FROM pairs "
        "WHERE served AND id IN (SELECT id FROM predictions) GROUP BY window_index"
    )
    return {number: body.encode() for number, body in found}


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
        keep_features(connection, stream, length, [(r.id, r.time, msgspec.Raw(r.features)) for r in rows])
    return len(rows) == limit


def keep_features(connection: Connection, stream: int, length: timedelta, rows: Sequence[FeatureRow]) -> None:
    windows: dict[int, dict[int, tuple[str, datetime, Any]]] = defaultdict(dict)
    for row, rank in zip(rows, keys_of([row[0] for row in rows]).tolist(), strict=True):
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
