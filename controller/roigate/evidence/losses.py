"""The losses: what each prediction cost, given its label, and which predictions and labels make sense."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from roigate.domain.errors import InputError
from roigate.domain.records import MAX_NUMBER
from roigate.domain.settings.loss import LossOptions, no_such_loss
from roigate.evidence.values import Value, canonical, canonical_array, shown

Floats: TypeAlias = NDArray[np.float64]
Formula: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], Floats]
Check: TypeAlias = Callable[[Value], str | None]
"""Says what is wrong with a value, if anything."""

_SUREST = 1e-15
"""A probability of 0 or 1 is moved in by this much, so that one sure mistake is not an infinite loss."""


def _number(value: Value) -> str | None:
    if isinstance(value, str):
        return "is not a number"
    return None if abs(value) <= MAX_NUMBER else f"is not a finite number below {MAX_NUMBER:g}"


def any_value(value: Value) -> str | None:
    if isinstance(value, str):
        return None if value and "\0" not in value else "is blank or holds a NUL"
    return _number(value)


def _probability(value: Value) -> str | None:
    return None if not isinstance(value, str) and 0 <= value <= 1 else "is not a probability from 0 to 1"


def _class(value: Value) -> str | None:
    if not isinstance(value, str) and 0 < value < 1:
        return "looks like a probability, not a class; set loss_options.threshold"
    return any_value(value)


def _one_of(classes: Sequence[Value], mend: str) -> Check:
    fault = f"is not one of the classes {', '.join(map(shown, classes))}; {mend}"
    return lambda value: None if value in classes else fault


@dataclass(frozen=True, slots=True)
class Loss:
    name: str
    formula: Formula
    """Takes arrays of canonical values that have passed the checks."""
    check_prediction: Check = _number
    check_label: Check = _number
    options: LossOptions = LossOptions()  # noqa: RUF009
    source_hash: str = ""
    """Of a plugin's file."""

    def __call__(self, predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        """The loss of each row."""
        return self.formula(canonical_array(predictions), canonical_array(labels))

    def takes_classes(self, field: str) -> bool:
        """Whether a `prediction` or a `label` may be a class, and need not be a number."""
        return (self.check_label if field == "label" else self.check_prediction) not in (
            _number,
            _probability,
        )

    @property
    def definition(self) -> str:
        """Sums made under one definition mean nothing under another."""
        options = json.dumps(self.options.model_dump(exclude_none=True), sort_keys=True, default=str)
        return f"{self.source_hash or self.name} {options}"


def _absolute(options: LossOptions) -> Loss:
    return Loss("absolute", lambda predictions, labels: np.abs(predictions - labels))


def _squared(options: LossOptions) -> Loss:
    return Loss("squared", lambda predictions, labels: np.square(predictions - labels))


def _pinball(options: LossOptions) -> Loss:
    if (quantile := options.quantile) is None:
        raise InputError("the pinball loss needs loss_options.quantile, such as 0.9")

    def formula(predictions: Floats, labels: Floats) -> Floats:
        return np.maximum(quantile * (labels - predictions), (1 - quantile) * (predictions - labels))

    return Loss("pinball", formula)


def _two_classes(options: LossOptions) -> tuple[Value, Check]:
    if options.positive is None:
        return 1.0, _one_of([0.0, 1.0], "name the positive class in loss_options.positive")
    return canonical(options.positive), any_value


def _same(values: NDArray[Any], others: NDArray[Any] | Value) -> NDArray[np.bool_]:
    other = np.array(others, dtype=object) if isinstance(others, str) else others
    return np.asarray(values == other, dtype=bool)


def _log(options: LossOptions) -> Loss:
    positive, check_label = _two_classes(options)

    def formula(predictions: Floats, labels: NDArray[Any]) -> Floats:
        of_truth = np.where(_same(labels, positive), predictions, 1 - predictions)
        return np.asarray(-np.log(np.maximum(of_truth, _SUREST)))

    return Loss("log", formula, _probability, check_label)


def _zero_one(options: LossOptions) -> Loss:
    if (threshold := options.threshold) is None:
        if options.positive is not None:
            raise InputError("loss_options.positive needs loss_options.threshold")
        return Loss("zero-one", lambda said, true: (~_same(said, true)).astype(float), _class, any_value)
    positive, check_label = _two_classes(options)

    def formula(predictions: Floats, labels: NDArray[Any]) -> Floats:
        return np.asarray((predictions >= threshold) != _same(labels, positive), dtype=float)

    return Loss("zero-one", formula, _number, check_label)


def _cost_matrix(options: LossOptions) -> Loss:
    if not options.costs:
        raise InputError(
            "the cost-matrix loss needs loss_options.costs, by true class and then by predicted class, "
            "such as { 1 = { 0 = 40 }, 0 = { 1 = 2.5 } }"
        )
    costs = {
        (canonical(true), canonical(said)): cost
        for true, row in options.costs.items()
        for said, cost in row.items()
    }
    classes = list(dict.fromkeys(each for pair in costs for each in pair))
    for true, said in ((true, said) for true in classes for said in classes):
        if true != said and (true, said) not in costs:
            raise InputError(f"loss_options.costs lacks the cost of saying {shown(said)} for {shown(true)}")
    matrix = np.array([[costs.get((true, said), 0.0) for said in classes] for true in classes])
    known = _one_of(classes, "add it to loss_options.costs, or set loss_options.threshold for scores")

    def places(values: NDArray[Any]) -> NDArray[np.intp]:
        return np.asarray(np.argmax([_same(values, each) for each in classes], axis=0))

    if (threshold := options.threshold) is None:
        return Loss("cost-matrix", lambda said, true: matrix[places(true), places(said)], known, known)
    positive, _ = _two_classes(options)
    if len(classes) != 2 or positive not in classes:
        raise InputError("a threshold needs costs for two classes, one of them 1 or loss_options.positive")
    yes = classes.index(positive)

    def formula(scores: Floats, labels: NDArray[Any]) -> Floats:
        return np.asarray(matrix[places(labels), np.where(scores >= threshold, yes, 1 - yes)])

    return Loss("cost-matrix", formula, _number, known)


BUILT_IN: dict[str, tuple[Callable[[LossOptions], Loss], set[str]]] = {
    "absolute": (_absolute, set()),
    "squared": (_squared, set()),
    "zero-one": (_zero_one, {"threshold", "positive"}),
    "log": (_log, {"positive"}),
    "pinball": (_pinball, {"quantile"}),
    "cost-matrix": (_cost_matrix, {"costs", "threshold", "positive"}),
}


def make_loss(name: str, **options: Any) -> Loss:
    """A built-in loss. The options are the fields of LossOptions."""
    if name not in BUILT_IN:
        raise InputError(no_such_loss(name))
    build, allowed = BUILT_IN[name]
    given = {option: value for option, value in options.items() if value is not None}
    if unused := sorted(given.keys() - allowed):
        raise InputError(f"the {name} loss does not take loss_options.{unused[0]}; remove it")
    try:
        checked = LossOptions(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"loss_options.{fault['loc'][0]}: {fault['msg']}") from None
    return replace(build(checked), options=checked)
