"""Windows in which every row has a label, and yet one class has not come.

So it looks when a row counts as good until its chargeback comes, or when a feed of events stops.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import fsum, sqrt

from roigate.evidence.late_labels.matrix import CLEAR, Matrix, is_timed, with_label
from roigate_policies import Window

POOLED = 8
"""The oldest windows that show what is usual, and the most of the newest that are tested together."""
_MIN_EXPECTED = 20
_GONE, _GONE_IF_LATE, _BACK = 0.1, 0.5, 0.9
"""Shares of a class's usual labels. Its labels' times may show that it comes later than the others."""
_RUN = 3


@dataclass(frozen=True, slots=True)
class MissingClass:
    name: str
    windows: int
    """How many of the newest lack it."""


def find_missing_class(
    windows: Sequence[Window], cells_of: Callable[[Sequence[Window]], Matrix], *, defaulted: bool
) -> MissingClass | None:
    """A steady class that the newest windows have nearly lost, although the model goes on predicting it."""
    if len(windows) < 2 * POOLED:
        return None

    def read(some: Sequence[Window]) -> Matrix:
        return cells_of(some) if defaulted else with_label(cells_of(some))

    usual, newest = read(windows[:POOLED]), [read(windows[-count:]) for count in (POOLED, 2)]
    for name in sorted({cell.label for cell in usual if cell.label}):
        share = _GONE_IF_LATE if _comes_later(name, usual) else _GONE
        counts = (_found_and_expected(name, cells, usual, defaulted) for cells in newest)
        if any(_is_gone(*each, share) for each in counts) and _is_steady(name, windows[:POOLED], read):
            for end in range(len(windows) - 1, POOLED, -1):
                found, expected = _found_and_expected(name, read(windows[end - _RUN : end]), usual, defaulted)
                if found and found >= _BACK * expected:
                    break
            # The run that had its labels may end in a window that has only some of them.
            return MissingClass(name, len(windows) - end + 1)
    return None


def _is_steady(name: str, windows: Sequence[Window], read: Callable[[Sequence[Window]], Matrix]) -> bool:
    """A class that comes in bursts is often absent for a while."""
    shares = [
        (fsum(cell.rows for cell in cells if cell.label == name), fsum(cell.rows for cell in cells))
        for cells in (read([window]) for window in windows)
    ]
    usual = fsum(found for found, _ in shares) / fsum(rows for _, rows in shares)
    return all(found >= usual * rows / 2 - 2 * sqrt(usual * rows) for found, rows in shares)


def _is_gone(found: float, expected: float, share: float) -> bool:
    return expected >= _MIN_EXPECTED and found <= min(share * expected, expected - CLEAR * sqrt(expected))


def _found_and_expected(name: str, cells: Matrix, usual: Matrix, defaulted: bool) -> tuple[float, float]:
    """Fewer are expected where the class is predicted less. If it never is, only events are expected."""
    rows, usual_rows = (fsum(cell.rows for cell in each) for each in (cells, usual))
    said, usually_said = (fsum(c.rows for c in each if c.predicted == name) for each in (cells, usual))
    found, usually_found = (fsum(c.rows for c in each if c.label == name) for each in (cells, usual))
    growth = min(rows / usual_rows, said / usually_said) if usually_said else rows / usual_rows * defaulted
    return found, usually_found * growth


def _comes_later(name: str, cells: Matrix) -> bool:
    if not is_timed(cells):
        return False
    rows, lags = Counter[bool](), Counter[bool]()
    for cell in with_label(cells):
        rows[cell.label == name] += round(cell.rows)
        lags[cell.label == name] += round(cell.rows) * (cell.lag or 0)
    return bool(rows[False]) and lags[True] / max(rows[True], 1) > lags[False] / rows[False] + 1
