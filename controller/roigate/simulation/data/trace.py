"""A trace: the loss of every version that could have been trained, on every window from then on."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import InputError
from roigate.simulation.learners.base import Floats, Rows
from roigate.simulation.policies.oracle import horizons
from roigate.tables.table import Columns

FIELDS: tuple[str, ...] = ("trained_at", "window", "rows", "loss")
RECIPE = "recipe"
"""A further column, in a trace of several ways to retrain."""
MAX_RECIPES = 32
MAX_LOSS = 1e100


@dataclass(frozen=True, slots=True)
class Trace:
    window_rows: list[float]
    by_version: list[Floats]
    """Each version's losses, from its own window to the last."""

    @property
    def windows(self) -> int:
        return len(self.window_rows)

    def rows(self, window: int) -> float:
        return self.window_rows[window]

    def loss(self, trained_at: int, window: int) -> float:
        return float(self.by_version[trained_at][window - trained_at])

    def losses(self, trained_at: int, count: int) -> Floats:
        return self.by_version[trained_at][:count]

    def oracle_horizons(self) -> dict[int, int]:
        return horizons(self.windows, max_cells=self.windows**2, max_versions=self.windows)

    def prepare(self, spans: dict[int, int], on_version: Callable[[], object]) -> None:
        """Every loss is known already."""

    def following(self, retrains: list[int]) -> Self:
        return self


def read_trace(table: Columns) -> Trace:
    """The trace of a file that has one way to retrain."""
    cells = _checked_cells(table)
    if table.get(RECIPE) and len(found := _recipe_rows(table)) > 1:
        example = " ".join(f"--recipe {name}=1" for name in list(found)[:3])
        raise InputError(
            f"{table.path} holds {len(found)} recipes. Name each one to use with its price, in times "
            f"--retrain-cost, and the default first: {example}"
        )
    return _trace(table, cells, np.arange(len(table)), table.path)


def read_recipe_traces(table: Columns, names: Sequence[str]) -> dict[str, Trace]:
    """One trace for each of these recipes. In all of them, version 0 is that of the first."""
    cells, found = _checked_cells(table), _recipe_rows(table)
    for name in names:
        if name not in found:
            listed = ", ".join(each[:40] for each in list(found)[:30])
            raise InputError(f"--recipe {name}: {table.path} has no such recipe. Its recipes are: {listed}")
    is_first = cells[0] == 0
    shared = found[names[0]] & is_first
    return {
        name: _trace(
            table,
            cells,
            np.flatnonzero(shared | found[name] & ~is_first),
            f"{table.path}, for recipe {name},",
        )
        for name in names
    }


def _recipe_rows(table: Columns) -> dict[str, NDArray[np.bool_]]:
    """Which rows are of each recipe, in the file's order."""
    values = table[RECIPE].tolist()
    _refuse(
        table,
        np.array([value is None or value != value for value in values]),
        "recipe is missing; fill it in",
    )
    distinct = dict.fromkeys(values)
    if len(distinct) > MAX_RECIPES:
        raise InputError(f"{table.path} has {len(distinct):,} recipes, and the limit is {MAX_RECIPES}")
    return {
        f"{each:.15g}" if isinstance(each, float) else str(each): table[RECIPE] == each for each in distinct
    }


def _refuse(table: Columns, wrong: NDArray[np.bool_], why: str, rows: Rows | None = None) -> None:
    if wrong.any():
        first = wrong.argmax()
        raise InputError(f"{table.where(int(first if rows is None else rows[first]))}: {why}")


def _checked_cells(table: Columns) -> list[Floats]:
    """The columns of `FIELDS`."""
    trained_at, window, rows, _ = cells = [table.numbers(name) for name in FIELDS]
    if not len(table):
        raise InputError(f"{table.path} has no rows. A trace has one for each version and window")
    refuse = partial(_refuse, table)
    for name, values in zip(FIELDS, cells, strict=True):
        refuse(np.isnan(values), f"{name} is missing; fill it in")
        refuse(abs(values) > MAX_LOSS, f"{name} must be a finite number, at most {MAX_LOSS:g}")
    for name, values in (("trained_at", trained_at), ("window", window)):
        refuse((values < 0) | (values % 1 != 0) | (values > 1e9), f"{name} must count windows: 0, 1, 2...")
    refuse(window < trained_at, "window is before trained_at; a version cannot serve before it is trained")
    refuse(rows <= 0, "rows must be more than 0")
    return cells


def _trace(table: Columns, cells: list[Floats], chosen: Rows, source: str) -> Trace:
    """The trace that the `chosen` rows of the table make."""
    trained_at, window, rows, loss = (column[chosen] for column in cells)
    order = np.lexsort((window, trained_at))
    versions, windows = trained_at[order].astype(np.intp), window[order].astype(np.intp)
    again = np.zeros(len(chosen), dtype=bool)
    again[order[1:]] = (np.diff(versions) == 0) & (np.diff(windows) == 0)
    _refuse(table, again, "this trained_at and window were given before; keep one of the two rows", chosen)
    count = int(windows.max()) + 1
    _require_every_cell(source, versions, windows, count)
    window_rows = rows[order[:count]]
    differs = rows != window_rows[window.astype(np.intp)]
    _refuse(table, differs, "rows differs from version 0's for the same window", chosen)
    return Trace(window_rows.tolist(), np.split(loss[order], np.flatnonzero(np.diff(versions)) + 1))


def _require_every_cell(path: str, versions: Rows, windows: Rows, count: int) -> None:
    """In sorted order, each cell must be followed by the next, until the last version's only cell."""
    wraps = windows == count - 1
    due_version = np.append(0, versions + wraps)
    due_window = np.append(0, np.where(wraps, versions + 1, windows + 1))
    gaps = (due_version != np.append(versions, count)) | (due_window != np.append(windows, count))
    if gaps.any():
        first = gaps.argmax()
        raise InputError(
            f"{path} has no row for trained_at {due_version[first]}, window {due_window[first]}. A trace "
            f"needs every version's loss on every window from its own to the last ({count - 1}), from 0"
        )


def write_trace(
    path: Path, window_rows: list[float], by_version: Iterable[Floats] | Mapping[str, Iterable[Floats]]
) -> None:
    """`by_version` may be by recipe first. The file appears only once it is whole."""
    parts: list[tuple[tuple[str, ...], Iterable[Floats]]]
    if isinstance(by_version, Mapping):
        header, parts = (*FIELDS, RECIPE), [((name,), each) for name, each in by_version.items()]
    else:
        header, parts = FIELDS, [((), by_version)]
    with TemporaryDirectory(dir=path.parent, prefix=".trace-") as folder:
        draft = Path(folder) / path.name
        with draft.open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(header)
            for recipe, versions in parts:
                for version, losses in enumerate(versions):
                    cells = enumerate(losses.tolist(), version)
                    writer.writerows((version, at, window_rows[at], loss, *recipe) for at, loss in cells)
        draft.replace(path)
