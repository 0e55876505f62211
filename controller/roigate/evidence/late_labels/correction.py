"""Estimates for the windows that still lack labels, as far as they can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean, pstdev

from roigate.evidence.late_labels.coverage import NEARLY
from roigate.evidence.late_labels.development import Development, LossEstimate
from roigate.evidence.late_labels.matrix import (
    Matrix,
    WindowMatrices,
    is_timed,
    total_weight,
    with_label,
)
from roigate_policies import Window

MIN_COMPLETE = 3
"""The fewest complete windows to learn from."""
_BREAK = 3.0
"""In standard deviations of the complete windows' loss, taken to be at least `_LEAST_NOISE` of it."""
_LEAST_NOISE = 0.1


class Corrector:
    """Learns from the `complete` windows. `matrices` holds those and the young ones, by index."""

    def __init__(
        self, complete: Sequence[Window], matrices: Mapping[int, WindowMatrices], *, defaulted: bool
    ) -> None:
        self._complete = [window for window in complete if window.index in matrices]
        self._matrices, self._defaulted = matrices, defaulted
        self._own: dict[str, Development | None] = {}
        self.served: Matrix = served_cells(self._complete, matrices)
        self._pooled = Development(self.served, defaulted=defaulted)

    @cached_property
    def timed(self) -> bool:
        return bool(with_label(self.served)) and is_timed(self.served)

    def usual_lag(self, share: float = NEARLY) -> int:
        return self._pooled.age_when(share)

    def by_lags(self, young: Sequence[Window], now: int) -> list[Window]:
        """The young windows from the oldest on, for as long as the labels' times allow an estimate."""
        if len(self._complete) < MIN_COMPLETE or not self.timed:
            return []
        # Labels may have been exported a while ago, in the course of the last window that they name.
        latest = max(
            index + cell.lag
            for index, each in self._matrices.items()
            for matrix in each.by_version.values()
            for cell in matrix
            if cell.lag is not None
        )
        through = now - 1 if latest >= now - 1 else latest - 1
        corrected = []
        for window in young:
            if (estimate := self._by_lags(window, through - window.index)) is None:
                break
            corrected.append(estimate)
        return corrected

    def proven_break(self, young: Sequence[Window]) -> list[Window]:
        """The latest run of young windows whose labels in hand already show far more loss than is usual.

        One such window is a spike. So is a short run with many windows after it.
        """
        if len(self._complete) < MIN_COMPLETE or any(cell.loss < 0 for cell in self.served):
            return []
        rates = [window.loss / (self._matrices[window.index].weight or 1.0) for window in self._complete]
        usual = fmean(rates)
        margin = _BREAK * max(pstdev(rates), _LEAST_NOISE * usual)
        filled, proven = [], []
        for window in young:
            if window.index not in self._matrices:
                break
            matrix = self._matrices[window.index].by_version[window.served]
            estimate = self._pooled.by_usual_mix(matrix)
            filled.append(self._estimated(window, {window.served: estimate}))
            if min(estimate.rate - usual, self._pooled.proven_excess(matrix)) > margin:
                proven.append(len(filled) - 1)
        for before, first in enumerate(proven[:-1]):
            run = filled[first : proven[-1] + 1]
            if len(proven) - before >= 2 / 3 * len(run):
                return run if len(young) - 1 - proven[-1] <= 2 * len(run) else []
        return []

    def _by_lags(self, window: Window, age: int) -> Window | None:
        """All versions are corrected or none, since one left out would seem to have lost its lead."""
        found = self._matrices.get(window.index)
        if found is None or (len(window.losses) == 1 and len(self._complete[-1].losses) > 1):
            return None
        estimates = {}
        for version in window.losses:
            matrix = found.by_version.get(version, [])
            shadow = version != window.served
            # Rows that a score job drew from the labelled ones say nothing of the others.
            if not is_timed(matrix) or (shadow and total_weight(matrix) < NEARLY * found.weight):
                return None
            development = self._development(version) if len(window.losses) > 1 else None
            # With no classes, all rests on how loss grows with lag, in which versions differ.
            if development is None and shadow and not any(cell.predicted for cell in matrix):
                return None
            if (estimate := (development or self._pooled).by_lags(matrix, age)) is None:
                return None
            estimates[version] = estimate
        return self._estimated(window, estimates)

    def _development(self, version: str) -> Development | None:
        if version not in self._own:
            found = (self._matrices[window.index] for window in self._complete)
            own = [
                matrix
                for each in found
                if total_weight(matrix := each.by_version.get(version, [])) >= NEARLY * each.weight
            ]
            cells = (cell for matrix in own for cell in matrix)
            enough = len(own) >= MIN_COMPLETE
            self._own[version] = Development(cells, defaulted=self._defaulted) if enough else None
        return self._own[version]

    def _estimated(self, window: Window, estimates: Mapping[str, LossEstimate]) -> Window:
        weight = self._matrices[window.index].weight
        coverage = fmean(each.coverage for each in self._complete)
        return replace(
            window,
            losses={version: estimate.rate * weight for version, estimate in estimates.items()},
            labelled=max(estimates[window.served].known * coverage * window.rows, 1.0),
            labelled_aside=0.0,
        )


def served_cells(windows: Sequence[Window], matrices: Mapping[int, WindowMatrices]) -> Matrix:
    return [
        cell
        for window in windows
        if window.index in matrices
        for cell in matrices[window.index].by_version[window.served]
    ]
