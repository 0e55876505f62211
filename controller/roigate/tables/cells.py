"""A user's table inside DuckDB, as text. Everything after loading is the same for every kind of file."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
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
class Unloaded:
    """Of a large table that is still in its file, in the hope that one pass over it will be enough."""

    first_line: int
    rows: int
    """If each line is a row."""
    load: Callable[[], "Cells"]
    assumed_absent: list[str] = field(default_factory=list)
    """Conditions that no row may meet, for the pass to count."""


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
    unloaded: Unloaded | None = None
    """If set, the relation has no `line`, and only `store` may read its rows."""

    def has_row(self, condition: str) -> bool:
        """An unloaded table is taken to have none, which `store` then checks."""
        if self.unloaded is None:
            return self.one(f"SELECT 1 FROM cells WHERE {condition}") is not None
        self.unloaded.assumed_absent.append(condition)
        return False

    def store(self, name: str, columns: Callable[["Cells"], tuple[str, str]]) -> tuple["Cells", int]:
        """Make the relation `name` of each row's `line` and more, and return the table and its size.

        `columns` gives SQL for values to add to each row, and for what to keep. It is asked again if an
        unloaded table turns out to need loading.
        """
        if self.unloaded is None:
            added, kept = columns(self)
            query = f"SELECT line, {kept} FROM (SELECT *, {added} FROM cells)"
            ((rows,),) = self.database.execute(f"CREATE TABLE {name} AS {query}").fetchall()
            self.database.execute("DROP TABLE IF EXISTS fields")
            return self, rows
        with suppress(duckdb.InvalidInputException):
            added, kept = columns(self)
            broken = "".join(f"WHEN {each} THEN error('') " for each in self.unloaded.assumed_absent)
            checked = f"cells WHERE CASE {broken}ELSE true END" if broken else "cells"
            query = f"SELECT {kept} FROM (SELECT *, {added} FROM {checked})"
            ((rows,),) = self.database.execute(f"CREATE TABLE {name}_rows AS {query}").fetchall()
            if rows == self.unloaded.rows:
                line = f"rowid + {self.unloaded.first_line}"
                self.database.execute(f"CREATE VIEW {name} AS SELECT {line} AS line, * FROM {name}_rows")
                return self, rows
        self.database.execute(
            f"DROP TABLE IF EXISTS {name}_rows; DROP TABLE IF EXISTS fields; DROP VIEW cells"
        )
        return self.unloaded.load().store(name, columns)

    def one(self, query: str) -> tuple[Any, ...] | None:
        return next(iter(self.database.execute(f"{query} LIMIT 1").fetchall()), None)

    def where(self, line: int) -> str:
        start = self.starts[bisect_right(self.starts, line, key=lambda each: each.line) - 1]
        return f"{start.file.name}, {start.unit} {line - start.line + start.line_in_file}"

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise InputError(f"{self.name} has more than the limit of {MAX_COLUMNS:,} columns")
