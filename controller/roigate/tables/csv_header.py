"""Finds the delimiter and the header of a CSV file, below any title and notes."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from roigate.domain.errors import InputError
from roigate.domain.settings.file_format import FileFormat
from roigate.tables.table import folded

_LINES_SEEN = 200
_GAPS = (r"[ \t]{2,}|\t", r"(?:(?<!\d)|(?! \d\d?:\d\d))[ \t]+")
"""Wide gaps only, where values hold single spaces; or any but the one between a date and its clock time."""
_VALUE = re.compile(r"[-+]?[\d.,]*\d[\d\s.,:/TZ+eE-]*")


@dataclass(frozen=True, slots=True)
class Header:
    delimiter: str
    names: list[str]
    """One for each field of a row. An unnamed column's is empty."""
    last_line: int
    first_rows: list[list[str]]
    gap: str = ""
    """The pattern of the spaces that stand for the delimiter, where columns are lined up with them."""


@dataclass(frozen=True, slots=True)
class _Row:
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_values(self) -> bool:
        return any(_VALUE.fullmatch(cell) for cell in self.cells)


def find_header(path: Path, name: str, format: FileFormat, expected: Collection[str]) -> Header:
    skipped = (format.header_row or 1) - 1
    with path.open(encoding="utf-8", newline="") as file:
        lines = list(islice(file, skipped, skipped + _LINES_SEEN))
    delimiter = format.delimiter
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        delimiter, lines[0] = delimiter or declared[1], "\n"
    try:
        # A comma comes last, since it may be the decimal mark of a file split by another.
        splits = {each: _split(lines, each, skipped) for each in delimiter or "\t;|,"}
        if delimiter == " " or not (delimiter or any(_fit(rows)[0] for rows in splits.values())):
            splits |= {gap: _split([with_tabs(line, gap) for line in lines], "\t", skipped) for gap in _GAPS}
    except csv.Error as error:
        raise InputError(
            f"{name} is not a CSV file, or a quote near its top is never closed: {error}"
        ) from None
    delimiter = max(splits, key=lambda each: _fit(splits[each], aligned=each in _GAPS))
    rows = splits[delimiter]
    delimiter, gap = ("\t", delimiter) if delimiter in _GAPS else (delimiter, "")
    if not rows:
        raise InputError(f"{name} has no header" + (f" on line {skipped + 1}" if skipped else ""))
    at = 0 if format.header_row else _header_at(rows, {folded(each) for each in expected})
    header, below = rows[at], rows[at + 1 :]
    if not format.header_row and all(_VALUE.fullmatch(cell) for cell in header.cells if cell):
        raise InputError(
            f"{name}, line {header.last_line}: values where the column names should be. "
            "Add a header, or name its line with --header-row"
        )
    # R writes no name above its quoted row numbers.
    numbered = bool(below) and all(
        len(row.cells) == len(header.cells) + 1 and row.cells[0].isdigit() for row in below
    )
    row_names = numbered and lines[below[0].last_line - skipped - 1].startswith('"') and below[0].cells[-1]
    names = [""] * bool(row_names) + header.cells
    return Header(delimiter, names, header.last_line, [row.cells for row in below], gap)


def with_tabs(line: str, gap: str) -> str:
    """A line of aligned columns, with one tab for each gap outside quotes."""
    pattern, bare = f'("[^"]*")|{gap}', line.strip()
    parted = re.sub(pattern, lambda found: found[1] or "\t", bare) if '"' in bare else re.sub(gap, "\t", bare)
    return f"{parted or ' '}\n"


def _split(lines: list[str], delimiter: str, skipped: int) -> list[_Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = (_Row([cell.strip() for cell in cells], skipped + reader.line_num) for cells in reader)
    return [row for row in rows if row.filled]


def _usual(counts: Iterable[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def _fit(rows: list[_Row], aligned: bool = False) -> tuple[bool, int, int]:
    """Whether this split yields a header, and how many rows it gives the usual number of fields.

    Of two ways to part aligned columns that do equally well, the one that finds more columns is right.
    """
    width = _usual(len(row.cells) for row in rows if len(row.cells) > 1)
    alike = sum(len(row.cells) == width for row in rows)
    least = max(2, width if aligned else width - 1)
    named = any(len(row.cells) >= least and not row.has_values for row in rows[:50])
    # A single column of words has spaces too, but not in every row.
    if aligned and not (named and 3 * alike > 2 * len(rows)):
        return False, 0, 0
    fits = 3 * alike > len(rows) or (named and len(rows) < 20)
    return (named, alike, width * aligned) if fits else (False, 0, 0)


def _header_at(rows: list[_Row], expected: set[str]) -> int:
    usual = _usual(row.filled for row in rows[len(rows) // 2 :])
    wide = [at for at, row in enumerate(rows[:50]) if row.filled >= usual - 1 and 2 * row.filled > usual]
    matches = [len(expected & {folded(cell) for cell in row.cells}) for row in rows[:50]]
    if max(matches) > 1:
        return matches.index(max(matches))
    if known := [at for at in wide if matches[at]]:
        return known[0]
    data = next((at for at in wide if rows[at].has_values and rows[at].filled >= usual), None)
    above = [at for at in wide if data is not None and at < data]
    return max(above, key=lambda at: rows[at].filled) if above else next(iter(wide), 0)
