"""How a window's labels and loss develop with its age, learnt from complete windows, and what that predicts.

A row is in a predicted class, which is known at once, and in a true class, which is known after a lag whose
distribution depends on both. So the unlabelled rows of each predicted class are shared out among the true
classes, and given the loss that such rows turned out to have.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import fsum, sqrt
from typing import TypeAlias

from roigate.evidence.late_labels.matrix import CLEAR, Matrix, MatrixCell, lag_width, total_weight

MIN_ARRIVED = 0.25
"""Of every true class but one, which is then known as the rest. With less, the estimate is mostly noise."""
MIN_EXPECTED_ROWS = 5
_ENOUGH_ROWS = 30
_FEW_ROWS = 5
_UNEXPLAINED = 0.25

Label: TypeAlias = str | None
"""None is the class of rows that get `default_label`."""


@dataclass(slots=True)
class Amounts:
    rows: float = 0.0
    weight: float = 0.0
    loss: float = 0.0

    def add(self, cell: "MatrixCell | Amounts", share: float = 1.0) -> None:
        self.rows += share * cell.rows
        self.weight += share * cell.weight
        self.loss += share * cell.loss

    @property
    def mean(self) -> float:
        return self.loss / self.weight if self.weight > 0 else 0.0


@dataclass(frozen=True, slots=True)
class LossEstimate:
    rate: float
    """Loss per unit of weight."""
    known: float
    """The share of a complete window's information that it rests on."""


class Development:
    """`defaulted` says that rows with no label are a class of their own, and not missing."""

    def __init__(self, complete: Iterable[MatrixCell], *, defaulted: bool) -> None:
        self._lags: dict[tuple[str | None, Label], dict[int, Amounts]] = defaultdict(dict)
        self._final: dict[str, dict[Label, Amounts]] = defaultdict(lambda: defaultdict(Amounts))
        self._all: dict[str, Amounts] = defaultdict(Amounts)
        self._labelled = Amounts()
        for cell in complete:
            self._all[cell.predicted].add(cell)
            if cell.label is not None or defaulted:
                self._final[cell.predicted][cell.label].add(cell)
                self._labelled.add(cell)
            if cell.lag is not None:
                for predicted in (cell.predicted, None):
                    self._lags[predicted, cell.label].setdefault(cell.lag, Amounts()).add(cell)

    def age_when(self, share: float) -> int:
        """The lag by which that share of each class's labels has come."""
        ages = [0]
        for (predicted, _), lags in self._lags.items():
            if predicted is None:
                left = share * fsum(each.weight for each in lags.values())
                for lag in sorted(lags):
                    if (left := left - lags[lag].weight) <= 0:
                        ages.append(lag + lag_width(lag) - 1)
                        break
        return max(ages)

    def by_lags(self, matrix: Matrix, age: int) -> LossEstimate | None:
        """From the labels with a lag up to `age`. None if they are too few, or come unlike before."""
        loss = weight = expected_rows = 0.0
        known, seen = 1.0, _seen(matrix, age)
        for predicted, whole in _by_predicted(matrix).items():
            final, found = self._classes(predicted), seen[predicted]
            if not final:
                if whole.weight > 0.05 * total_weight(matrix):
                    return None
                continue
            size = whole.weight * self._coverage(predicted)
            splits = {label: self._split(predicted, label, age) for label in final.keys() | found.keys()}
            arrived = {label: _arrived(*split) for label, split in splits.items()}
            usual = fsum(each.weight for each in final.values())
            ranked = sorted(arrived[label] for label in final if final[label].weight >= 0.001 * usual)
            known = min(known, ranked[min(1, len(ranked) - 1)])
            if known < MIN_ARRIVED:
                return None
            sizes = _class_sizes({label: found[label].weight for label in arrived}, arrived, size)
            per_row = whole.weight / whole.rows
            for label, (early, late) in splits.items():
                have, share = found[label], arrived[label]
                due, chance = sizes[label] * share, sqrt(sizes[label] * share * per_row)
                if abs(due - have.weight) > _UNEXPLAINED * have.weight + CLEAR * chance:
                    return None
                typical = final.get(label, have).mean
                loss += have.loss + (sizes[label] - have.weight) * _late_mean(have, early, late, typical)
                expected_rows += size / per_row * share * final[label].weight / usual if label in final else 0
            weight += fsum(sizes.values())
        return LossEstimate(loss / weight, known) if expected_rows >= MIN_EXPECTED_ROWS else None

    def by_usual_mix(self, matrix: Matrix) -> LossEstimate:
        """With no lags to go by: the unlabelled rows make each class up to its usual share and loss."""
        loss = weight = in_hand = 0.0
        seen = _seen(matrix, None)
        for predicted, whole in _by_predicted(matrix).items():
            final, found = self._classes(predicted), seen[predicted]
            have = fsum(each.weight for each in found.values())
            size = max(whole.weight * self._coverage(predicted), have)
            usual = fsum(each.weight for each in final.values())
            short = {c: max(size * each.weight / usual - found[c].weight, 0.0) for c, each in final.items()}
            scale = (size - have) / (fsum(short.values()) or 1.0)
            for label in found.keys() | final.keys():
                each, missing = found[label], short.get(label, 0.0) * scale
                # Large losses may be the first to be labelled, so they are not taken to stand for the rest.
                loss += max(each.loss, (each.weight + missing) * final.get(label, each).mean)
                weight += each.weight + missing
                in_hand += each.loss
        return LossEstimate(loss / weight if weight else 0.0, min(in_hand / loss, 1.0) if loss > 0 else 0.0)

    def proven_excess(self, matrix: Matrix) -> float:
        """Per unit of weight: how far the loss in hand passes all that its classes usually come to."""
        excess: dict[Label, float] = defaultdict(float)
        size = fsum(whole.weight * self._coverage(each) for each, whole in _by_predicted(matrix).items())
        for cell in matrix:
            if cell.label is not None and size:
                excess[cell.label] += cell.loss / size
        for final in self._final.values():
            for label, each in final.items():
                excess[label] -= each.loss / (self._labelled.weight or 1.0)
        return fsum(max(each, 0.0) for each in excess.values())

    def _classes(self, predicted: str) -> dict[Label, Amounts]:
        return {label: each for label, each in self._final.get(predicted, {}).items() if each.weight > 0}

    def _coverage(self, predicted: str) -> float:
        """The share of a predicted class that is labelled in the end."""
        whole = self._all.get(predicted)
        if whole is None or whole.weight <= 0:
            return self._labelled.weight / (fsum(each.weight for each in self._all.values()) or 1.0)
        return fsum(each.weight for each in self._classes(predicted).values()) / whole.weight

    def _split(self, predicted: str, label: Label, age: int) -> tuple[Amounts, Amounts]:
        """Complete windows' labels that had come by `age`, and the others."""
        early, late = Amounts(), Amounts()
        lags = self._lags.get((predicted, label), {})
        own = fsum(each.rows for each in lags.values()) >= _ENOUGH_ROWS
        for lag, each in (lags if own else self._lags.get((None, label), {})).items():
            share = min(max((age + 1 - lag) / lag_width(lag), 0.0), 1.0)
            early.add(each, share)
            late.add(each, 1 - share)
        if not own:
            # The whole class tells when labels come, but its loss is that of other predictions.
            early.rows = late.rows = 0.0
        return early, late


def _by_predicted(matrix: Matrix) -> dict[str, Amounts]:
    found: dict[str, Amounts] = defaultdict(Amounts)
    for cell in matrix:
        found[cell.predicted].add(cell)
    return {predicted: each for predicted, each in found.items() if each.weight > 0}


def _seen(matrix: Matrix, age: int | None) -> dict[str, dict[Label, Amounts]]:
    found: dict[str, dict[Label, Amounts]] = defaultdict(lambda: defaultdict(Amounts))
    for cell in matrix:
        if cell.label is not None and (age is None or (cell.lag or 0) <= age):
            found[cell.predicted][cell.label].add(cell)
    return found


def _arrived(early: Amounts, late: Amounts) -> float:
    return early.weight / (early.weight + late.weight) if early.weight > 0 else 0.0


def _late_mean(have: Amounts, early: Amounts, late: Amounts, typical: float) -> float:
    """The loss of a row still to be labelled: as such rows had, moved by how the early ones differ now."""
    if early.rows + late.rows <= 0:
        return have.mean if have.rows >= _FEW_ROWS else typical
    if have.rows < _FEW_ROWS or early.weight <= 0:
        return late.mean
    # A change may add to each loss or multiply it. Whichever moves the estimate less is assumed.
    passed_on = min(late.mean / early.mean, 1.0) if early.mean > 0 and late.mean >= 0 else 1.0
    return late.mean + (have.mean - early.mean) * passed_on


def _class_sizes(
    have: Mapping[Label, float], arrived: Mapping[Label, float], size: float
) -> dict[Label, float]:
    """The likeliest sizes of classes that add up to `size`, given what has come of each.

    They are have / (1 - k * (1 - arrived)) for one k, which is 1 where labels come just as they used to.
    """
    slowest = min(arrived, key=lambda label: (arrived[label], str(label)))
    most_missing = 1 - arrived[slowest]
    missing = [(weight, (1 - arrived[label]) / (most_missing or 1.0)) for label, weight in have.items()]
    low, high = 0.0, 1.0
    for _ in range(30 if len(missing) > 1 else 0):
        middle = (low + high) / 2
        if sum(weight / (1 - middle * share) for weight, share in missing) < size:
            low = middle
        else:
            high = middle
    sizes = {label: weight / (1 - low * share) for label, (weight, share) in zip(have, missing, strict=True)}
    sizes[slowest] += max(size - fsum(sizes.values()), 0.0)
    return sizes
