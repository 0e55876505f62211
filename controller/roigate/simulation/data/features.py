"""Columns turned into numbers. What a row becomes depends only on that row and the rows before it."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roigate.simulation.learners.base import Floats, Rows

MAX_CATEGORIES = 50
_WITH_UNIT = re.compile(r"[^\w]{0,3}\d[\d.,]{0,20} ?\D{0,8}|[A-Z]{3} [-\d.,]{1,20}")


def codes(values: NDArray[Any]) -> tuple[Rows, list[Any]]:
    """Each value's position among the distinct values, and those in order of first appearance."""
    listed = values.tolist()
    positions = {value: position for position, value in enumerate(dict.fromkeys(listed))}
    return np.fromiter(map(positions.__getitem__, listed), np.intp, len(listed)), list(positions)


def from_numbers(values: Floats) -> list[NDArray[Any]]:
    """A gap is filled with the mean so far, and flagged in a second feature."""
    missing = np.isnan(values)
    if not missing.any():
        return [values]
    mean_so_far = np.nancumsum(values) / np.maximum(np.cumsum(~missing), 1)
    return [np.where(missing, mean_so_far, values), missing]


def are_measurements(texts: NDArray[Any]) -> bool:
    """Whether text is really numbers with a unit. As categories they would tell nothing."""
    sample = set(texts[:1_000].tolist()) - {None}
    return sum(bool(_WITH_UNIT.fullmatch(text)) for text in sample) > max(MAX_CATEGORIES, 0.9 * len(sample))


def from_text(values: NDArray[Any]) -> list[NDArray[Any]]:
    """An indicator for each category, from its second appearance on, so that identifiers get none."""
    spellings, names = codes(values)
    positions = codes(np.array([name and " ".join(name.casefold().split()) for name in names]))[0][spellings]
    positions[np.unique(positions, return_index=True)[1]] = -1
    repeated, second_rows = np.unique(positions, return_index=True)
    earliest = repeated[1:][second_rows[1:].argsort()][:MAX_CATEGORIES]
    return [positions == category for category in earliest]
