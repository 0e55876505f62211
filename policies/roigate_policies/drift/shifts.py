"""Large, sudden and lasting changes in a model's inputs, such as a new unit or a feed that went blank.

Real inputs differ significantly from one day to the next, so p-values would alarm every day. Here a block of
rows is compared with the range that the blocks before it kept to.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.float64]

MIN_BLOCK_ROWS = 16
MIN_REFERENCE, MAX_REFERENCE = 7, 28
"""Blocks."""
_DEVIATIONS = 2.0
_RANGES = 1.0
_FACTOR = 20.0
_SHARE = 0.4
_FEW_VALUES = 5

ShiftKind = Literal["missing", "size", "values", "stuck", "share"]
_KINDS: tuple[ShiftKind, ...] = ("missing", "size", "values", "stuck", "share")
_MISSING, _QUARTILES, _SIZE, _LARGEST, _MEAN, _SD, _DISTINCT = 0, slice(1, 4), 4, 5, 6, 7, 8
_ROWS: dict[ShiftKind, int] = {"missing": _MISSING, "size": _SIZE, "stuck": _DISTINCT, "share": _MEAN}


@dataclass(frozen=True, slots=True)
class Shift:
    column: int
    since: int
    """The place of the first block that shows it. So do all later ones."""
    kind: ShiftKind
    before: float
    now: float
    """By kind: the share missing, the median size of values other than 0, the quartile that moved most,
    the number of distinct values, or the mean."""


def lasting_shifts(
    summarised: Sequence[Floats], shares: Collection[int] = (), earliest: int = 0
) -> list[Shift]:
    """The shifts that the last block still shows, and that began in block `earliest` or later.

    It takes what `summarise` gives for each block, oldest first. The columns in `shares` are 1 where a row
    is of some class, and 0 elsewhere.
    """
    import numpy as np

    found: dict[int, Shift] = {}
    if len(summarised) <= MIN_REFERENCE:
        return []
    with _allowing_empty_columns():
        summaries = np.array(summarised)
        is_share = np.isin(np.arange(summaries.shape[2]), list(shares))
        for start in range(max(earliest, MIN_REFERENCE), len(summaries)):
            reference = summaries[max(start - MAX_REFERENCE, 0) : start]
            shifted = _shifted(reference, summaries[start:], is_share)
            for column in np.flatnonzero(shifted.any(axis=0).all(axis=0)).tolist():
                kind = _KINDS[shifted[:, -1, column].argmax()]
                before, now = np.nanmedian(reference[:, :, column], axis=0), summaries[-1, :, column]
                row = _ROWS.get(kind, 1 + int(np.nan_to_num(np.abs(now - before)[1:4]).argmax()))
                found.setdefault(column, Shift(column, start, kind, float(before[row]), float(now[row])))
    return [found[column] for column in sorted(found)]


def summarise(block: Floats) -> Floats:
    """The statistics of each column, from rows by columns with NaN for a missing value."""
    import numpy as np

    sizes = np.where(block == 0, np.nan, np.abs(block))
    quartiles = _quantiles(block, (0.25, 0.5, 0.75))
    (size,) = _quantiles(sizes, (0.5,))
    # One wild row must not hide all later shifts behind its variance.
    clipped = np.clip(block, *_quantiles(block, (0.02, 0.98)))
    with _allowing_empty_columns():
        moments = np.nanmean(block, axis=0), np.nanstd(clipped, axis=0)
        missing, largest = np.isnan(block).mean(axis=0), np.nanmax(sizes, axis=0)
    distinct = (np.diff(np.sort(block, axis=0), axis=0) > 0).sum(axis=0) + 1
    return np.array([missing, *quartiles, size, largest, *moments, distinct])


def _allowing_empty_columns() -> AbstractContextManager[None]:
    """A column with no value in a block has NaN for statistics, which compares as no shift."""
    return warnings.catch_warnings(action="ignore", category=RuntimeWarning)


def _quantiles(block: Floats, levels: Sequence[float]) -> Floats:
    """NaN for a column with only a few values. `np.nanquantile` takes a hundred times as long."""
    import numpy as np

    counts = (~np.isnan(block)).sum(axis=0)
    places = np.rint(np.outer(levels, np.maximum(counts - 1, 0))).astype(int)
    return np.where(counts >= _FEW_VALUES, np.take_along_axis(np.sort(block, axis=0), places, 0), np.nan)


def _shifted(reference: Floats, later: Floats, is_share: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """By kind, later block and column."""
    import numpy as np

    low, high = np.nanmin(reference, axis=0), np.nanmax(reference, axis=0)
    beyond = np.maximum(later - high, low - later)
    sd = np.sqrt(np.nanmean(reference[:, _SD] ** 2, axis=0) + np.nanvar(reference[:, _MEAN], axis=0))
    # A flag, a month or a rare event is the same all through most blocks, and then changes by its nature.
    varies = np.quantile(reference[:, _DISTINCT], 0.1, axis=0) > 2
    margin = np.maximum(_DEVIATIONS * sd, _RANGES * (high - low)[_QUARTILES].max(axis=0))
    kinds = (
        later[:, _MISSING] > np.median(reference[:, _MISSING], axis=0) + _SHARE,
        (later[:, _SIZE] > _FACTOR * high[_LARGEST]) | (varies & (_FACTOR * later[:, _LARGEST] < low[_SIZE])),
        varies & (beyond[:, _QUARTILES] > margin).any(axis=1),
        (later[:, _DISTINCT] == 1) & (later[:, _MISSING] < _SHARE) & (low[_DISTINCT] >= _FEW_VALUES),
    )
    share = is_share & (beyond[:, _MEAN] > np.clip(_RANGES * (high - low)[_MEAN], _SHARE / 2, _SHARE))
    return np.array([*(kind & ~is_share for kind in kinds), share])
