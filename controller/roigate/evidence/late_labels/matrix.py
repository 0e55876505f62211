"""A version's rows in a window, by predicted class, label and lag: a confusion matrix that is filling up."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import fsum, sqrt
from typing import TypeAlias

import msgspec

CLEAR = 4.0
"""Standard errors. Each window is tested again and again, so two would not do."""
LAG_BITS = 4
"""Only so many of a lag's top bits are kept."""


class MatrixCell(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The rows of one predicted class and one true class whose labels took equally long."""

    predicted: str
    """Empty where the loss has no classes, or there are very many."""
    label: str | None
    """None while no label has been sent, even if the default label stands in."""
    lag: int | None
    """Windows from the prediction's time to the label's, if it has one. See `lag_width`."""
    rows: float
    weight: float
    loss: float

    def scaled(self, sample_rate: float) -> "MatrixCell":
        """With the weight and the loss of the whole traffic."""
        return msgspec.structs.replace(self, weight=self.weight / sample_rate, loss=self.loss / sample_rate)


Matrix: TypeAlias = list[MatrixCell]


@dataclass(frozen=True, slots=True)
class WindowMatrices:
    by_version: Mapping[str, Matrix]
    """Its cells are `scaled`."""
    weight: float
    """Of all that was served in the window."""


def lag_width(lag: int) -> int:
    """How many lags share the cell that begins at `lag`."""
    return 1 << max(lag.bit_length() - LAG_BITS, 0)


def total_weight(cells: Iterable[MatrixCell]) -> float:
    return fsum(cell.weight for cell in cells)


def with_label(cells: Iterable[MatrixCell]) -> Matrix:
    return [cell for cell in cells if cell.label is not None]


def is_timed(cells: Iterable[MatrixCell]) -> bool:
    """Whether nearly all of the labels say when they came."""
    labelled = with_label(cells)
    return total_weight(cell for cell in labelled if cell.lag is None) <= 0.1 * total_weight(labelled)


def class_gap(sample: Matrix, population: Matrix, by: str) -> float:
    """The most by which a class's share differs between the two, among differences that are not chance.

    `by` is "predicted" or "label".
    """
    (rows, found), (_, expected) = _shares(sample, by), _shares(population, by)
    if not (found and expected):
        return 0.0
    gaps = [0.0]
    for name in found.keys() | expected.keys():
        share = expected.get(name, 0.0)
        gap = abs(found.get(name, 0.0) - share)
        if gap > CLEAR * sqrt(share * (1 - share) / rows) + 1 / rows:
            gaps.append(gap)
    return max(gaps)


def least_class_ratio(sample: Matrix, population: Matrix) -> float:
    """The least ratio of a label's share in the sample to that in the population, allowing for chance."""
    (rows, found), (_, expected) = _shares(sample, "label"), _shares(population, "label")
    ratios = (
        (found.get(name, 0.0) + 2 * sqrt(share / rows)) / share for name, share in expected.items() if share
    )
    return min(ratios, default=1.0) if found else 1.0


def only_events(cells: Matrix) -> bool:
    """Whether one class alone is labelled, although the unlabelled rows are plainly not all of that class."""
    labelled = with_label(cells)
    rows, labels = _shares(labelled, "label")
    if len(labels) != 1 or "" in labels or rows < 30:
        return False
    rarely_predicted = "1" in labels and _shares(cells, "predicted")[1].get("1", 0.0) < 0.5
    return rarely_predicted or class_gap(labelled, cells, "predicted") > 0


def _shares(cells: Matrix, by: str) -> tuple[float, dict[str | None, float]]:
    rows: dict[str | None, float] = defaultdict(float)
    for cell in cells:
        rows[getattr(cell, by)] += cell.rows
    total = fsum(rows.values())
    return total, {name: count / total for name, count in rows.items() if count > 0}
