"""Makes segments: of records in Python, or of a table in DuckDB."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from roigate.domain.records import Label, Prediction
from roigate.evidence.expressions import literal
from roigate.evidence.join import DAY_US, micros
from roigate.ledger.evidence.rows.keys import NO_DAY, DayNumbers, Keys, entries_of, key_sql, keys_of, merged
from roigate.ledger.evidence.rows.segments import SEGMENT_ROWS, NewSegment, RowKind
from roigate.ledger.evidence.rows.workspace import COLUMNS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Filing: TypeAlias = Callable[[Keys], DayNumbers]
"""Gives the day under which each label goes."""
SLICE_ROWS = 1 << 20
"""As many as are worked on at once."""
_PARQUET = (
    "PARQUET_VERSION v2, COMPRESSION zstd, COMPRESSION_LEVEL 1, DICTIONARY_SIZE_LIMIT 2048, "
    "WRITE_BLOOM_FILTER false"
)
IDENTITY_SQL = f"CASE WHEN shadow THEN xor(key, {key_sql('version')}) ELSE key END"
"""Predictions that share it may repeat or replace each other. A shadow does not share its served row's."""


def _entries(identities: Keys, keys: Keys, label_keys: Keys, days: DayNumbers) -> Keys:
    """A prediction is found by its identity, and by links from its id and its label's id."""
    by_id, by_label = keys != identities, label_keys != keys
    links = entries_of(keys[by_id], days[by_id], True), entries_of(label_keys[by_label], days[by_label], True)
    return merged([entries_of(identities, days), *links])


def _line(records: Sequence[Any], values: list[Any], keys: Keys, days: DayNumbers, **columns: Any) -> bytes:
    columns |= {"key": keys.tolist(), "day": days.tolist(), "id": [each.id for each in records]}
    if str in set(map(type, values)):
        columns["value_text"] = [each if type(each) is str else None for each in values]
        values = [None if type(each) is str else each for each in values]
    return msgspec.json.encode(columns | {"value_number": values})


def pack_predictions(
    records: Sequence[Prediction], times_us: list[int], sample_rate: float, delivery: int, today: int
) -> NewSegment:
    keys, days = keys_of([each.id for each in records]), np.array(times_us) // DAY_US
    columns: dict[str, list[Any]] = {
        "time_us": times_us,
        "version": [each.version for each in records],
        "shadow": [each.shadow for each in records],
        "weight": [each.weight for each in records],
    }
    identities = label_keys = keys
    if any(columns["shadow"]):
        identities = np.where(
            columns["shadow"], keys ^ keys_of([each.version or "" for each in records]), keys
        )
    if any(label_ids := [each.label_id for each in records]):
        columns["label_id"], label_keys = label_ids, keys_of([each.label_id or each.id for each in records])
    constants = {"sample_rate": sample_rate, "delivery": delivery, "received_day": today}
    body = _line(records, [each.prediction for each in records], keys, days, **columns, **constants)
    return NewSegment("predictions", len(records), _entries(identities, keys, label_keys, days), body, today)


def pack_labels(records: Sequence[Label], filing: Filing, delivery: int, today: int) -> NewSegment:
    days = filing(keys := keys_of([each.id for each in records]))
    times_us = [each.time and micros(each.time) for each in records]
    values = [each.label for each in records]
    body = _line(records, values, keys, days, time_us=times_us, delivery=delivery, received_day=today)
    return NewSegment("labels", len(records), merged([entries_of(keys, days)]), body, today)


def pack_table(
    database: "DuckDBPyConnection",
    table: str,
    kind: RowKind,
    filing: Filing,
    folder: Path,
    constants: Mapping[str, str] = MappingProxyType({}),
) -> list[NewSegment]:
    """It uses up the table, which has the kind's COLUMNS. Each segment gets a run of days.

    The table may lack the columns that are in `constants`, as SQL. They are dear to copy from table to table.
    """
    wanted = "key, received_day"
    if kind == "predictions":
        label_key = f"CASE WHEN label_id IS NULL THEN key ELSE {key_sql('label_id')} END"
        wanted += f", day, {IDENTITY_SQL} AS identity, {label_key} AS label_key"
    whole = "".join(f", {sql} AS {name}" for name, sql in constants.items())
    found: dict[str, NDArray[Any]] = database.execute(
        f"SELECT {wanted} FROM (SELECT *{whole} FROM {table})"
    ).fetchnumpy()
    keys = found["key"]
    if not len(keys):
        return []
    days = found["day"] if kind == "predictions" else filing(keys)
    # A stable sort of 16-bit numbers takes linear time.
    narrow = (days - days.min()).astype(np.uint16) if np.ptp(days) < 2**16 else days
    parts = np.array_split(np.argsort(narrow, kind="stable"), -(-len(keys) // SEGMENT_ROWS))
    numbers = np.empty(len(keys), np.int32)
    for number, rows in enumerate(parts):
        numbers[rows] = number
    columns = {name: "day" if name == "day" else constants.get(name, name) for name in COLUMNS[kind]}
    paths = _write_parts(database, table, columns, days, numbers, Path(tempfile.mkdtemp(dir=folder)))
    segments = []
    for path, rows in zip(paths, parts, strict=True):
        own = keys[rows]
        others = (found["identity"][rows], found["label_key"][rows]) if kind == "predictions" else (own, own)
        entries = _entries(others[0], own, others[1], days[rows])
        received = found["received_day"][rows]
        oldest = received[days[rows] == NO_DAY].min(initial=received.max())
        segments.append(NewSegment(kind, len(rows), entries, path, int(oldest)))
    return segments


def _write_parts(
    database: "DuckDBPyConnection",
    table: str,
    columns: Mapping[str, str],
    days: DayNumbers,
    parts: NDArray[Any],
    folder: Path,
) -> list[Path]:
    """One file for each part. COPY with PARTITION_BY takes twice as long."""
    from roigate.tables.scratch import second_connection

    database.register("filed", {"day": days, "part": parts})
    varying = ", ".join(name for name, sql in columns.items() if name == sql != "day")
    written = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    database.execute(f"CREATE TABLE parted AS SELECT {varying}, filed.* FROM {table} POSITIONAL JOIN filed")
    database.unregister("filed")
    database.execute(f"DROP TABLE {table}")

    def write(part: int) -> Path:
        path, rows = folder / f"{part}.parquet", f"SELECT {written} FROM parted WHERE part = {part}"
        with second_connection(database) as cursor:
            cursor.execute(f"COPY ({rows}) TO {literal(str(path))} ({_PARQUET})").fetchall()
        return path

    with ThreadPoolExecutor(2) as pool:
        paths = list(pool.map(write, range(parts.max() + 1)))
    database.execute("DROP TABLE parted")
    return paths
