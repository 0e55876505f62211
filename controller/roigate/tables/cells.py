"""A user's table inside DuckDB, as text. Everything after loading is the same for every kind of file."""

from dataclasses import dataclass
from typing import Any

import duckdb

from roigate.domain.errors import InputError
from roigate.domain.settings.file_format import FileFormat

MAX_COLUMNS = 2_500


def quoted(text: str) -> str:
    """Text as an SQL literal."""
    return "'" + text.replace("\0", "").replace("'", "''") + "'"


@dataclass(frozen=True, slots=True)
class Cells:
    """The relation `cells` has a row's `line`, any `fault` of shape, and column i of `names` as `c{i}`."""

    database: duckdb.DuckDBPyConnection
    name: str
    format: FileFormat
    names: list[str]
    unit: str = "line"
    delimiter: str | None = None
    """None if the file is not CSV."""
    doubles: frozenset[int] = frozenset()
    """Columns that were numbers already when loaded. Each is also in `cells` as `d{i}`, a DOUBLE."""

    def one(self, query: str) -> tuple[Any, ...] | None:
        return next(iter(self.database.execute(f"{query} LIMIT 1").fetchall()), None)

    def where(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise InputError(f"{self.name} has more than the limit of {MAX_COLUMNS:,} columns")
