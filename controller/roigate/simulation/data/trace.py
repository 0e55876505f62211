"""A trace: the loss of every version that could have been trained, on every window from then on."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import InputError
from roigate.simulation.learners.base import Floats, Rows
from roigate.simulation.policies.oracle import reaches
from roigate.tables.table import Columns

FIELDS = ("trained_at", "window", "rows", "loss")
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

    def oracle_reach(self) -> dict[int, int]:
        return reaches(self.windows, max_cells=self.windows**2, max_versions=self.windows)

    def prepare(self, spans: dict[int, int], on_version: Callable[[], object]) -> None:
        """Every loss is known already."""

    def following(self, retrains: list[int]) -> Self:
        return self


def read_trace(table: Columns) -> Trace:
    trained_at, window, rows, loss = (table.numbers(name) for name in FIELDS)
    if not len(table):
        raise InputError(f"{table.path} has no rows. A trace has one for each version and window")

    def refuse(wrong: NDArray[np.bool_], why: str) -> None:
        if wrong.any():
            raise InputError(f"{table.where(int(wrong.argmax()))}: {why}")

    for name, values in zip(FIELDS, (trained_at, window, rows, loss), strict=True):
        refuse(np.isnan(values), f"{name} is missing; fill it in")
        refuse(abs(values) > MAX_LOSS, f"{name} must be a finite number, at most {MAX_LOSS:g}")
    for name, values in (("trained_at", trained_at), ("window", window)):
        refuse((values < 0) | (values % 1 != 0) | (values > 1e9), f"{name} must count windows: 0, 1, 2...")
    refuse(window < trained_at, "window is before trained_at; a version cannot serve before it is trained")
    refuse(rows <= 0, "rows must be more than 0")

    order = np.lexsort((window, trained_at))
    versions, windows = trained_at[order].astype(np.intp), window[order].astype(np.intp)
    again = np.zeros(len(table), dtype=bool)
    again[order[1:]] = (np.diff(versions) == 0) & (np.diff(windows) == 0)
    refuse(again, "this trained_at and window were given before; keep one of the two rows")
    count = int(windows.max()) + 1
    _require_every_cell(table.path, versions, windows, count)
    window_rows = rows[order[:count]]
    refuse(rows != window_rows[window.astype(np.intp)], "rows differs from version 0's for the same window")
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


def write_trace(path: Path, window_rows: list[float], by_version: Iterable[Floats]) -> None:
    """The file appears only once it is whole."""
    with TemporaryDirectory(dir=path.parent, prefix=".trace-") as folder:
        draft = Path(folder) / path.name
        with draft.open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(FIELDS)
            for version, losses in enumerate(by_version):
                cells = enumerate(losses.tolist(), version)
                writer.writerows((version, window, window_rows[window], loss) for window, loss in cells)
        draft.replace(path)
