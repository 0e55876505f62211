"""Reads large, tidy files in one pass, where the reader that takes any file needs several.

It knows only cells that can mean one thing. At any other it gives up, and that reader alone decides.
"""

import re
from collections.abc import Mapping
from typing import Any

from roigate.domain.calendar import ORIGIN
from roigate.domain.records import EARLIEST, LATEST, MAX_NUMBER, MAX_TEXT, RECORD_TYPES
from roigate.domain.settings.records import RecordSettings
from roigate.evidence.expressions import listed, literal
from roigate.evidence.join import micros
from roigate.evidence.losses import Loss
from roigate.ledger.evidence.rows.segments import RowKind
from roigate.sources.files.record_fields import NO, YES
from roigate.tables.files import TableFile
from roigate.tables.table import folded
from roigate.tables.times import ISO_TIME

MIN_BYTES = 1 << 18
"""Smaller files are read faster together."""
_GIVE_UP = "error('not tidy')"
_HEADER = re.compile(rb"\w[\w -]*(,\w[\w -]*)+\r?\n")
_INTEGER = re.compile("U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_DEFAULTS = {"time": "NULL", "label_id": "NULL", "version": "NULL", "shadow": "false", "weight": "1"}


def tidy_query(
    database: Any, file: TableFile, kind: RowKind, settings: RecordSettings, loss: Loss
) -> str | None:
    """A query for the file's rows, which raises at the first cell that is not plain. None if it is no use.

    The database's time zone must be that of the settings.
    """
    plain_format = not settings.format.model_dump(exclude_defaults=True, exclude={"timezone"})
    if (
        not plain_format
        or (settings.features and kind == "predictions")
        or re.search(r"[*?\[]", str(file.path))
    ):
        return None
    if file.path.stat().st_size < MIN_BYTES or (source := _source(database, file)) is None:
        return None
    reader, types = source
    names: Mapping[str, str] = getattr(settings.columns, kind)
    columns, partitions = [folded(name) for name in types], set(map(folded, file.partitions))
    fields, value, parsed = dict(_DEFAULTS), kind[:-1], []
    for field in RECORD_TYPES[kind].__struct_fields__:
        column = folded(names.get(field, field))
        required = field in ("id", value, *names) or (field, kind) == ("time", "predictions")
        if column not in columns and column not in partitions and not required:
            continue
        if column in partitions or columns.count(column) != 1:
            return None
        name, type = list(types.items())[columns.index(column)]
        cell = '"' + name.replace('"', '""') + '"'
        if (found := _reading(field, cell, type, settings, loss)) is None:
            return None
        blank = "NULL" if field == "label" else _DEFAULTS.get(field, _GIVE_UP)
        blank = _GIVE_UP if (field, kind) == ("time", "predictions") else blank
        parsed.append(f"{found[1]} AS v_{field}, {cell} AS c_{field}")
        plain = f"WHEN {found[0]} THEN v_{field}"
        fields[field] = f"CASE {plain} WHEN c_{field} IS NULL THEN {blank} ELSE {_GIVE_UP} END"
    checked = ", ".join(f"{sql} AS f_{name}" for name, sql in fields.items())
    rows = f"SELECT {checked} FROM (SELECT {', '.join(parsed)} FROM {reader})"
    shown = f"f_id AS id, f_time AS time_us, f_{value} AS value_number, NULL AS value_text"
    if kind == "labels":
        return f"SELECT {shown} FROM ({rows}) WHERE f_label IS NOT NULL"
    shadow = f"CASE WHEN f_shadow AND f_version IS NULL THEN {_GIVE_UP} ELSE f_shadow END"
    return (
        f"SELECT {shown}, f_label_id AS label_id, f_version AS version, {shadow} AS shadow, "
        f"f_weight AS weight, NULL AS features FROM ({rows})"
    )


def _source(database: Any, file: TableFile) -> tuple[str, dict[str, str]] | None:
    """The table function, and the type of each column."""
    with file.path.open("rb") as raw:
        top = raw.readline(1 << 16)
    path = literal(str(file.path.absolute()))
    if top.startswith(b"PAR1"):
        reader = f"read_parquet({path}, hive_partitioning = false)"
        return reader, {row[0]: row[1] for row in database.execute(f"DESCRIBE FROM {reader}").fetchall()}
    if not _HEADER.fullmatch(top) or len(set(names := top.decode().strip().split(","))) < len(names):
        return None
    types = dict.fromkeys(names, "VARCHAR")
    options = (
        "auto_detect = false, header = true, delim = ',', quote = '\"', escape = '\"', strict_mode = true"
    )
    return f"read_csv({path}, columns = {types}, {options}, hive_partitioning = false)", types


def _reading(
    field: str, column: str, type: str, settings: RecordSettings, loss: Loss
) -> tuple[str, str] | None:
    """SQL for whether the cell `c_{field}` and its value `v_{field}` are plain, and for that value."""
    is_text, is_integer = type == "VARCHAR", bool(_INTEGER.fullmatch(type))
    cell, value = f"c_{field}", f"v_{field}"
    if field in ("id", "label_id", "version"):
        if is_integer:
            return f"{cell} IS NOT NULL", f"{column}::VARCHAR"
        odd = " OR ".join(f"ends_with({cell}, chr({code}))" for code in (9, 32, 160))
        # Digits before a point or a plus may be a number that was rounded, or has another spelling.
        odd += f" OR ((contains({cell}, '.') OR contains({cell}, '+')) AND {cell} < 'A')"
        odd += f" OR contains({cell}, chr(0)) OR {cell} IN ('nan', 'NaN') OR strlen({cell}) > {MAX_TEXT}"
        return (f"{cell} >= '0' AND {cell} < '{{' AND NOT ({odd})", column) if is_text else None
    if field == "time":
        time = _epoch_us(column, type, settings.format.timezone)
        in_range = f"{value} BETWEEN {micros(EARLIEST)} AND {micros(LATEST) - 1}"
        return (in_range, f"{time} - {round(ORIGIN.timestamp() * 1e6)}") if time else None
    if field == "shadow":
        word = f"lower({column}::VARCHAR)"
        return (
            f"{value} IS NOT NULL",
            f"CASE WHEN {word} IN {YES} THEN true WHEN {word} IN {NO} THEN false END",
        )
    if field == "features" or not (is_text or is_integer or type == "DOUBLE"):
        return None
    number = f"try_cast({column} AS DOUBLE)"
    if field != "weight" and loss.counts_numbers(field):
        classes = [float(each) for each in range(100) if not loss.read(field, each)[1]]
        spelt = [f"{each:.{places}f}" for each in classes for places in (0, 1)]
        return (f"{cell} IN ({listed(spelt if is_text else classes)})", number) if classes else None
    low, high = 0.0, 1e15
    if field != "weight":
        low, high = (0.0, 1.0) if loss.read(field, MAX_NUMBER)[1] else (-MAX_NUMBER, MAX_NUMBER)
    return f"{value} BETWEEN {low:e} AND {high:e}" + f" AND NOT contains({cell}, '_')" * is_text, number


def _epoch_us(column: str, type: str, zone: str) -> str | None:
    zoned = f"epoch_us(try_cast({column} AS TIMESTAMPTZ))"
    if type == "VARCHAR":
        # Times in UTC need no zone's rules, which are slow.
        patterns = ["____-__-_____:__:__Z", *["____-__-_____:__:__"] * (zone == "UTC")]
        usual = " OR ".join(f"{column} LIKE '{each}'" for each in patterns)
        return (
            f"CASE WHEN {usual} THEN epoch_us(try_cast({column} AS TIMESTAMP)) "
            f"WHEN regexp_full_match({column}, '{ISO_TIME}') THEN {zoned} END"
        )
    if type == "TIMESTAMP" and zone == "UTC":
        return f"epoch_us({column})"
    return zoned if type.startswith(("TIMESTAMP", "DATE")) else None
