"""Reads a table whole, for simulation, price lists and cost exports."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import InputError
from roigate.domain.settings.file_format import FileFormat
from roigate.tables.cells import Cells
from roigate.tables.column_names import named_cell
from roigate.tables.numbers import NO_VALUE, Numbers, NumberSql, is_missing, trimmed
from roigate.tables.open import open_cells
from roigate.tables.table import Column, ColumnKind, Columns, folded
from roigate.tables.times import LOOKS_LIKE_TIME, time_reading

_SAMPLE = 2_000
_CLOCK = r"\d\d?[.]\d\d[.]\d\d"
_LOOKS_LIKE_NUMBER = r"(?i)[-+(]?[\d.,]*\d[\d.,\s]*[-)]?|[-+]?inf(inity)?"


def read_columns(
    path: Path | str,
    format: FileFormat | None = None,
    *,
    expected: Collection[str] = (),
    time: str | None = None,
) -> Columns:
    """Read every column as the numbers, times or text that it holds.

    Names that are `expected`, such as the target's, help to tell the header from notes above it.
    `time` may be made of other columns, as `Date + Time` is. It is then added, and they hold its times too.
    """
    with open_cells(Path(path), str(path), format or FileFormat(), expected, parse=True) as cells:
        numbers = Numbers(cells)
        lines, plain = _lines_and_plain_numbers(
            cells, numbers.points_are_decimal and not cells.format.missing
        )
        columns = [_recognise(numbers, at, plain.get(f"c{at}")) for at in range(len(cells.names))]
        table, parts = _table(cells, columns, lines), set[str]()
        if time is None or (table.get(time) and table.kind(time) != "text"):
            return table
        if (cell := named_cell(cells, time, parts)) is None:
            return table
        times = _values(cells, time, cell, time_reading(cells, cell), np.datetime64("NaT"))
        joined = dict.fromkeys([*parts, table.get(time) or time], Column("time", {"time": times}))
        return replace(table, columns={**table.columns, **joined})


def read_rows(
    path: Path | str,
    format: FileFormat | None = None,
    *,
    numbers: Collection[str] = (),
    times: Collection[str] = (),
    texts: Collection[str] | None = None,
) -> Columns:
    """Read the named columns, where the table has them, as numbers and times, and the rest as text.

    Given `texts`, a column that is named nowhere is left unread.
    """
    kinds: dict[str, ColumnKind] = {folded(name): "text" for name in texts or ()}
    kinds |= {folded(name): "number" for name in numbers}
    kinds |= {folded(name): "time" for name in times}
    with open_cells(
        Path(path), str(path), format or FileFormat(), [*numbers, *times], memory_mb=256
    ) as cells:
        lines, _ = _lines_and_plain_numbers(cells, False)
        reader, columns = Numbers(cells), []
        for at, name in enumerate(cells.names):
            kind = kinds.get(folded(name), "text")
            wanted = texts is None or folded(name) in kinds
            columns.append(Column(kind, {kind: _read(reader, at, kind)} if wanted else {}))
        return _table(cells, columns, lines)


def _table(cells: Cells, columns: list[Column], lines: NDArray[np.int64]) -> Columns:
    named = dict(zip(cells.names, columns, strict=True))
    for name, count in Counter(cells.names).items():
        if count > 1:
            fault = f"{cells.name}: {count} columns are called {name!r}; rename all but one"
            named[name] = Column("text", dict.fromkeys(("number", "time", "text"), fault))
    return Columns(cells.name, named, lines, cells.starts[0].unit)


def _lines_and_plain_numbers(
    cells: Cells, cast: bool
) -> tuple[NDArray[np.int64], dict[str, NDArray[np.float64]]]:
    """One pass settles most columns: those in which each cell is a plain finite number, or empty."""
    if fault := cells.one("SELECT line, fault FROM cells WHERE fault IS NOT NULL"):
        raise InputError(f"{cells.where(fault[0])}: {fault[1]}")
    tried = [_plain_number(cells, at) for at in range(len(cells.names)) if cast]
    # A cast that fails is slow, so a column of words or times is known by its first cell.
    first = cells.one(f"SELECT {', '.join(tried)} FROM cells") if tried else None
    casts = "".join(f", {sql} AS c{at}" for at, sql in enumerate(tried) if not first or first[at] != np.inf)
    # Unlike execute(), sql() streams its result, and so does not hold a second copy of the table.
    arrays: dict[str, Any] = cells.database.sql(f"SELECT line::BIGINT AS line{casts} FROM cells").fetchnumpy()
    lines = np.asarray(arrays.pop("line"))
    return lines, {
        cell: np.require(values, requirements="W")
        for cell, values in arrays.items()
        if not np.isinf(values).any()
    }


def _plain_number(cells: Cells, at: int) -> str:
    """NaN for an empty cell, and infinity for one that needs a closer look."""
    if at in cells.doubles:
        return f"coalesce(d{at}, 'nan'::DOUBLE)"
    return (
        f"CASE WHEN c{at} IS NULL OR c{at} = '' THEN 'nan'::DOUBLE WHEN contains(c{at}, '_') "
        f"THEN 'inf'::DOUBLE ELSE coalesce(try_cast(c{at} AS DOUBLE), 'inf'::DOUBLE) END"
    )


def _recognise(numbers: Numbers, at: int, plain: NDArray[np.float64] | None) -> Column:
    cells, name, cell = numbers.cells, numbers.cells.names[at], f"c{at}"
    if plain is None:
        timely = f"avg((fits({cell}, '{LOOKS_LIKE_TIME}') AND NOT clock)::INT) > 0.5"
        if cells.one(f"SELECT {timely} FROM {_sample(cell, numbers.missing(cell))}") == (True,):
            return Column("time", {"time": _read(numbers, at, "time")})
        reading = numbers.reading(cell)
        present, numeric, distinct_numbers = (
            cells.one(
                f"SELECT count(*), count(*) FILTER (numeric), count(DISTINCT {cell}) FILTER (numeric) "
                f"FROM (SELECT {cell}, fits({trimmed(cell)}, '{_LOOKS_LIKE_NUMBER}') AND NOT clock "
                f"OR {reading.value} IS NOT NULL AS numeric FROM {_sample(cell, reading.missing)})"
            )
            or (0,) * 3
        )
        # A stray word among measurements is a fault. Among a few codes (1, 2, 3+) it is one more category.
        strays = present - numeric
        fault = _first_fault(cells, name, cell, reading) if strays else None
        values = fault or _values(cells, name, cell, reading, np.nan)
        if isinstance(values, str) and 50 * strays > present and (distinct_numbers < 12 or strays > numeric):
            return Column("text", {"text": _read(numbers, at, "text"), "number": values})
    else:
        values = plain
    readings: dict[ColumnKind, NDArray[Any] | str] = {"number": values}
    if not isinstance(values, str) and (cells.format.date_format == "excel" or (values[:1] > 1e7).any()):
        readings["time"] = _read(numbers, at, "time")
    return Column("number", readings)


def _sample(cell: str, missing: str) -> str:
    return (
        f"(SELECT {cell}, fits({cell}, '{_CLOCK}') AS clock FROM cells WHERE NOT {missing} LIMIT {_SAMPLE})"
    )


def _read(numbers: Numbers, at: int, kind: ColumnKind) -> NDArray[Any] | str:
    cells, name, cell = numbers.cells, numbers.cells.names[at], f"c{at}"
    if kind == "number":
        return _values(cells, name, cell, numbers.reading(cell), np.nan)
    if kind == "time":
        return _values(cells, name, cell, time_reading(cells, cell), np.datetime64("NaT"))
    missing = is_missing(cell, (*(NO_VALUE if cells.delimiter else ()), *cells.format.missing))
    text = NumberSql(f"CASE WHEN NOT {missing} THEN nfc_normalize({trimmed(cell)}) END", missing, "''")
    return _values(cells, name, cell, text, None)


def _values(cells: Cells, name: str, cell: str, reading: NumberSql, gap: object) -> NDArray[Any] | str:
    """The column, or the message for its first bad cell."""
    fetched: Any = cells.database.sql(f"SELECT {reading.value} AS value FROM cells").fetchnumpy()["value"]
    gaps = np.ma.getmaskarray(fetched)
    if gaps.any() and (fault := _first_fault(cells, name, cell, reading)):
        return fault
    values = np.array(fetched, dtype=object if gap is None else None)
    values[gaps] = gap
    return values


def _first_fault(cells: Cells, name: str, cell: str, reading: NumberSql) -> str | None:
    bad = cells.one(
        f"SELECT line, {cell}, {reading.fault} FROM cells "
        f"WHERE CASE WHEN {reading.value} IS NULL THEN NOT {reading.missing} ELSE false END"
    )
    return f"{cells.where(bad[0])}: {name} {bad[1][:60]!r} {bad[2]}" if bad else None
