"""Loads a CSV file. Blank rows, comments, rules, repeated headers and a closing total are not data."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import duckdb

from roigate.domain.errors import InputError
from roigate.tables.cells import Cells, Unloaded, quoted
from roigate.tables.csv_header import Header, with_tabs
from roigate.tables.decode import MAX_LINE, PlainFile

_SPARE_FIELDS = 3
# Eight digits or more may be a time, whose spelling matters.
_PLAIN = re.compile(r"(-?\d{1,7}(\.\d+)?([eE][-+]?\d+)?)?")
_SURE_POINT = re.compile(r"-?\d+\.(\d?|\d{3,})[1-9]")
_TOO_MANY = "more fields than the header; put quotes around a value that holds the delimiter"


def read_lines(path: Path, types: dict[str, str], options: str) -> str:
    """A read_csv() that guesses nothing."""
    return (
        f"read_csv({quoted(str(path))}, auto_detect=false, header=false, new_line='\\n', "
        f"hive_partitioning=false, max_line_size={4 * MAX_LINE}, buffer_size={5 * MAX_LINE}, "
        f"columns={types}, {options})"
    )


def view_csv(cells: Cells, plain: PlainFile, header: Header, load: Callable[[], Cells]) -> Cells:
    """Leave the file unloaded, on the assumption that each line below the header is a whole row of data."""
    cells.check_width(len(header.names))
    named = {f"f{at}": name for at, name in enumerate(header.names) if name}
    fields = [f"f{at}" for at in range(len(header.names))]
    _blank_out(plain.path, header.last_line)
    options = f"{_dialect(header)}, skip={header.last_line}, nullstr=chr(1)"
    source = read_lines(plain.path, dict.fromkeys(fields, "VARCHAR"), options)
    columns = ", ".join(f"{field} AS c{at}" for at, field in enumerate(named))
    cells.database.execute(f"CREATE VIEW cells AS SELECT NULL::VARCHAR AS fault, {columns}, * FROM {source}")
    untidy = [_is_filler(fields, named), _is_total(next(iter(named))), f"{list(named)[-1]} IS NULL"]
    unloaded = Unloaded(header.last_line + 1, plain.lines - header.last_line, load, untidy)
    return replace(cells, names=list(named.values()), delimiter=header.delimiter, unloaded=unloaded)


def load_csv(cells: Cells, plain: PlainFile, header: Header, parse: bool) -> Cells:
    cells.check_width(len(header.names))
    named = {f"f{at}": name for at, name in enumerate(header.names) if name}
    fields = [f"f{at}" for at in range(len(header.names) + _SPARE_FIELDS)]
    if header.gap:
        _replace_gaps(plain.path, header)
    _blank_out(plain.path, header.last_line)
    cells = replace(cells, names=list(named.values()), delimiter=header.delimiter)
    options = f"{_dialect(header)}, parallel={not plain.quotes}"
    if parse and (tidy := _load_tidy(cells, plain, header, options)):
        return tidy
    # An empty field is '', so that NULL shows a row that is too short.
    options += ", null_padding=true, nullstr=chr(1)"
    source = read_lines(plain.path, dict.fromkeys(fields, "VARCHAR"), options)
    try:
        cells.database.execute(f"CREATE TABLE fields AS FROM {source}")
    except duckdb.InvalidInputException as error:
        if not (row := re.search(r"Error on Line: (\d+)", str(error))):
            raise
        cause = _TOO_MANY if "Expected Number of Columns" in str(error) else "a quote is out of place"
        raise InputError(f"{cells.where(int(row[1]))}: {cause}") from None
    line = _line_of_row(cells, fields, plain.lines)
    last = list(named)[-1]
    beyond = fields[len(header.names) :]
    not_data, below = _not_data(cells, fields, named), f"rowid >= {header.last_line}"
    # Both tests read every column, so they are made once, and not in each later query.
    if line != "rowid + 1" or cells.one(f"SELECT 1 FROM fields WHERE {below} AND ({not_data})"):
        cells.database.execute(
            f"CREATE OR REPLACE TABLE fields AS SELECT * EXCLUDE (skipped) FROM (SELECT {line} AS line, "
            f"{not_data} AS skipped, * FROM fields) WHERE NOT skipped"
        )
        line, below = "line", "true"
    cells.database.execute(
        f"CREATE VIEW cells AS SELECT {line} AS line, "
        f"CASE WHEN {last} IS NULL THEN 'fewer fields than the header' "
        f"WHEN {beyond[0]} IS NOT NULL AND regexp_matches(concat({', '.join(beyond)}), '\\S') "
        f"THEN {quoted(_TOO_MANY)} END AS fault, "
        f"{', '.join(f'{field} AS c{at}' for at, field in enumerate(named))} "
        f"FROM fields WHERE {below}"
    )
    return cells


def _dialect(header: Header) -> str:
    return f"delim={quoted(header.delimiter)}, quote='\"', escape='\"'"


def _load_tidy(cells: Cells, plain: PlainFile, header: Header, options: str) -> Cells | None:
    """Parse numbers while reading, which is three times as fast. None if anything in the file is untidy."""
    if not _has_decimal_points(header, cells.format.decimal) or cells.format.missing or not all(header.names):
        return None
    first_cells = enumerate(zip(*header.first_rows, strict=False))
    doubles = {at for at, column in first_cells if any(column) and all(map(_PLAIN.fullmatch, column))}
    types = {f"f{at}": "DOUBLE" if at in doubles else "VARCHAR" for at in range(len(header.names))}
    if not doubles or max(doubles) >= len(types):
        return None
    source = read_lines(plain.path, types, f"{options}, skip={header.last_line}")
    try:
        cells.database.execute(f"CREATE TABLE tidy AS FROM {source}")
    except (duckdb.InvalidInputException, duckdb.ConversionException):
        return None
    odd = " AND ".join(f"f{at} IS NULL" for at in doubles)
    odd += "" if 0 in doubles else f" OR starts_with(f0, '#') OR {_is_total('f0')}"
    if cells.one(f"SELECT count(*) FROM tidy WHERE ({odd}) IS NOT TRUE") != (plain.lines - header.last_line,):
        cells.database.execute("DROP TABLE tidy")
        return None
    columns = [f"f{at} AS c{at}" for at in range(len(types)) if at not in doubles]
    # The ".0" that a cast adds would pass for proof of the file's decimal mark.
    columns += [f"regexp_replace(f{at}::VARCHAR, '[.]0$', '') AS c{at}, f{at} AS d{at}" for at in doubles]
    cells.database.execute(
        f"CREATE VIEW cells AS SELECT rowid + {header.last_line + 1} AS line, NULL::VARCHAR AS fault, "
        f"{', '.join(columns)} FROM tidy"
    )
    return replace(cells, doubles=frozenset(doubles))


def _has_decimal_points(header: Header, decimal: str | None) -> bool:
    """Where commas do not part the fields, a point may group thousands, unless the first rows rule it out."""
    if decimal or header.delimiter == ",":
        return decimal != ","
    seen = [cell for row in header.first_rows for cell in row]
    return any(map(_SURE_POINT.fullmatch, seen)) and not any("," in cell for cell in seen)


def _is_total(field: str) -> str:
    # Most cells are spared the pattern.
    starts = " OR ".join(
        f"{field} >= '{low}' AND {field} < '{high}'" for low, high in ("su", "gh", "SU", "GH")
    )
    return f"(CASE WHEN {starts} THEN fits({field}, '(?i)(grand )?(totals?|sum):?\\s*') ELSE false END)"


def _replace_gaps(path: Path, header: Header) -> None:
    with path.open(encoding="utf-8") as lines, path.with_suffix(".tabs").open("w", encoding="utf-8") as copy:
        copy.writelines(with_tabs(line, header.gap) for line in lines)
    path.with_suffix(".tabs").replace(path)


def _blank_out(path: Path, lines: int) -> None:
    """Overwrite the header and all above it with spaces, so that a stray quote in a title does no harm."""
    with path.open("r+b") as file:
        blanks = b"".join(b" " * (len(file.readline()) - 1) + b"\n" for _ in range(lines))
        file.seek(0)
        file.write(blanks)


def _line_of_row(cells: Cells, fields: list[str], lines: int) -> str:
    if cells.one("SELECT count(*) FROM fields") == (lines,):
        return "rowid + 1"
    text = f"concat({', '.join(fields)})"
    breaks = f"length({text}) - length(replace({text}, chr(10), ''))"
    read, last = cells.one(f"SELECT count(*) + sum({breaks}), last({breaks}) FROM fields") or (0, 0)
    if (read or 0) < lines:
        # DuckDB takes the rest of the file for one field, and drops it without a word.
        raise InputError(f"{cells.where((read or 1) - (last or 0))}: a quote is never closed")
    return f"rowid + 1 + coalesce(sum({breaks}) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0)"


def _is_filler(fields: list[str], named: dict[str, str]) -> str:
    """A blank row, a rule, a comment or a repeated header."""
    last = list(named)[-1]
    blank = f"fits(concat({', '.join(fields)}), '[\\s\\xa0\\x1a=_-]*')"
    comment = f"starts_with(f0, '#') AND (starts_with(f0, '# ') OR coalesce({last}, '') = '')"
    header = " AND ".join(f"trim({field}) = {quoted(name)}" for field, name in list(named.items())[:8])
    # Most rows start with a digit or a letter, and are spared the tests.
    return (
        f"CASE WHEN f0 >= '0' AND f0 < '{{' AND NOT (f0 >= '=' AND f0 < '>' OR f0 >= '_' AND f0 < '`') "
        f"AND NOT starts_with(f0, {quoted(named.get('f0', ''))}) THEN false "
        f"ELSE coalesce({blank} OR ({comment}) OR ({header}), false) END"
    )


def _not_data(cells: Cells, fields: list[str], named: dict[str, str]) -> str:
    first, skipped = next(iter(named)), _is_filler(fields, named)
    total = cells.one(f"SELECT min(rowid), count(*) FROM fields WHERE {_is_total(first)}")
    if total and total[1] == 1 and not cells.one(f"FROM fields WHERE rowid > {total[0]} AND NOT ({skipped})"):
        return f"rowid = {total[0]} OR {skipped}"
    return skipped
