"""A user's table inside DuckDB, as text. Everything after loading is the same for every kind of file."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import duckdb

from roigate.domain.errors import InputError
from roigate.domain.settings.file_format import FileFormat
from roigate.tables.files import TableFile

MAX_COLUMNS = 2_500


def quoted(text: str) -> str:
    """Text as an SQL literal."""
    return "'" + text.replace("\0", "").replace("'", "''") + "'"


class Start(NamedTuple):
    """Where a file's rows begin in a table of several files."""

    line: int
    file: TableFile
    line_in_file: int = 1
    unit: str = "line"


@dataclass(frozen=True, slots=True)
class Cells:
    """The relation `cells` has a row's `line`, any `fault` of shape, and column i of `names` as `c{i}`."""

    database: duckdb.DuckDBPyConnection
    name: str
    format: FileFormat
    names: list[str]
    delimiter: str | None = None
    """None if the file is not CSV."""
    doubles: frozenset[int] = frozenset()
    """Columns that were numbers already when loaded. Each is also in `cells` as `d{i}`, a DOUBLE."""
    float32s: frozenset[int] = frozenset()
    times: frozenset[int] = frozenset()
    """Columns that were dates or times already. Each is also in `cells` as `t{i}`, in its own type."""
    starts: Sequence[Start] = ()
    lacking: Mapping[str, str] = field(default_factory=dict)
    """For each column that only some of the files have, one that lacks it."""
    unrelated: bool = False
    """Whether the rows are of several files, none of which proves anything about another."""

    def one(self, query: str) -> tuple[Any, ...] | None:
        return next(iter(self.database.execute(f"{query} LIMIT 1").fetchall()), None)

    def where(self, line: int) -> str:
        start = self.starts[bisect_right(self.starts, line, key=lambda each: each.line) - 1]
        return f"{start.file.name}, {start.unit} {line - start.line + start.line_in_file}"

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise InputError(f"{self.name} has more than the limit of {MAX_COLUMNS:,} columns")
