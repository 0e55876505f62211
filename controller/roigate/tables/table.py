"""A user's table, read whole: one array for each column."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import InputError

ColumnKind = Literal["number", "time", "text"]


def folded(name: str) -> str:
    """A column's name without what people vary: case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\ufeff-]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_column(name: str, names: Iterable[str], source: str) -> str | None:
    matches = [each for each in names if folded(each) == folded(name)]
    exact = [each for each in matches if each == name]
    if len(exact or matches) > 1:
        raise InputError(f"{source}: {len(matches)} columns are called {name!r}; rename all but one")
    return next(iter(exact or matches), None)


def no_such_column(name: str, names: Sequence[str], source: str) -> str:
    near = difflib.get_close_matches(name, names, n=1)
    listed = ", ".join(each[:40] for each in names[:30]) + (", ..." if len(names) > 30 else "")
    hint = f" (did you mean {near[0]!r}?)" if near else ""
    return f"{source} has no column {name!r}{hint}. Its columns are: {listed}"


@dataclass(frozen=True, slots=True)
class Column:
    kind: ColumnKind
    readings: Mapping[ColumnKind, NDArray[Any] | str]
    """The values of each kind, or why the column cannot be read as that kind.

    A fault is raised when the column is used, so that one in a column nobody needs does no harm.
    """


@dataclass(frozen=True, slots=True)
class Columns:
    """Numbers are float64 with NaN, times UTC datetime64[us] with NaT, text objects with None."""

    path: str
    columns: Mapping[str, Column]
    lines: NDArray[np.int64]
    unit: str = "line"

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._read(name, self.kind(name))

    def get(self, name: str) -> str | None:
        """The column's name as the file spells it, if there is such a column."""
        return name if name in self.columns else match_column(name, self.columns, self.path)

    def find(self, name: str) -> str:
        found = self.get(name)
        if found is None:
            raise InputError(no_such_column(name, self.names, self.path))
        return found

    def kind(self, name: str) -> ColumnKind:
        return self.columns[self.find(name)].kind

    def holds_times(self, name: str) -> bool:
        """Whether every cell can be read as a time, as counts since 1970 can."""
        return not isinstance(self.columns[self.find(name)].readings.get("time", ""), str)

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self._read(name, "number")

    def times(self, name: str) -> NDArray[np.datetime64]:
        return self._read(name, "time")

    def where(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def rows(self, *names: str) -> list[dict[str, Any]]:
        """The named columns, or all, row by row: floats, aware datetimes and text, with None if missing."""
        lists = {name: self._listed(name) for name in names or self.names}
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]

    def _listed(self, name: str) -> list[Any]:
        values: list[Any] = self[name].tolist()
        if self.kind(name) == "time":
            return [value and value.replace(tzinfo=UTC) for value in values]
        return [value if value == value else None for value in values]

    def _read(self, name: str, kind: ColumnKind) -> NDArray[Any]:
        column = self.columns[self.find(name)]
        reading = column.readings.get(kind, f"{self.path}: column {name!r} does not hold {kind}s")
        if isinstance(reading, str):
            raise InputError(reading)
        return reading
