"""The losses: what each prediction cost, given its label, and which predictions and labels make sense."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from roigate.domain.errors import InputError
from roigate.domain.records import MAX_NUMBER, MAX_TEXT
from roigate.domain.settings.loss import LossOptions, no_such_loss
from roigate.evidence import probabilities
from roigate.evidence.expressions import Expression, InSql, OnArrays
from roigate.evidence.values import Value, as_truth, canonical, canonical_array, marks_unknown, shown

Floats: TypeAlias = NDArray[np.float64]
Rule: TypeAlias = Callable[[Any, Any, Any], Any]
"""Takes `OnArrays` or `InSql`, predictions and labels, and gives the loss of each row."""
Check: TypeAlias = Callable[[Value], str | None]
"""Says what is wrong with a value, if anything."""

_SUREST = 1e-15
"""A probability of 0 or 1 is moved in by this much, so that one sure mistake is not an infinite loss."""


def _number(value: Value) -> str | None:
    if isinstance(value, str):
        return "is not a number"
    return None if abs(value) <= MAX_NUMBER else f"is not a finite number below {MAX_NUMBER:g}"


def any_value(value: Value) -> str | None:
    if not isinstance(value, str):
        return _number(value)
    if len(value) > MAX_TEXT:
        return f"is longer than {MAX_TEXT} characters"
    return None if value and "\0" not in value else "is blank or holds a NUL"


def _probability(value: Value) -> str | None:
    return None if not isinstance(value, str) and 0 <= value <= 1 else "is not a probability from 0 to 1"


def _class(value: Value) -> str | None:
    if not isinstance(value, str) and 0 < value < 1:
        return "looks like a probability, not a class; set loss_options.threshold"
    return any_value(value)


def _one_of(classes: Sequence[Value], mend: str) -> Check:
    fault = f"is not one of the classes {', '.join(map(shown, classes))}; {mend}"
    known = set(map(as_truth, classes))
    return lambda value: None if as_truth(value) in known else fault


@dataclass(frozen=True)
class Loss:
    name: str
    rule: Rule
    check_prediction: Check = _number
    check_label: Check = _number
    options: LossOptions = LossOptions()  # noqa: RUF009
    source_hash: str = ""
    """Of a plugin's file."""
    kind: Literal["numbers", "classes", "scores", "ranking", "plugin"] = "numbers"
    """`scores` and `ranking` take a number that speaks for the positive class."""

    def __call__(self, predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        """The loss of each row."""
        return self.formula(canonical_array(predictions), canonical_array(labels))

    def formula(self, predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        """Takes arrays of canonical values that have passed the checks."""
        return np.asarray(self.rule(OnArrays, predictions, labels), dtype=np.float64)

    def sql(self, prediction: Expression, label: Expression) -> str:
        """The loss of a row, unless this is a plugin or a ranking metric."""
        if not self.takes_distributions:
            return str(self.rule(InSql, prediction, label).sql)
        of_truth = probabilities.probability_sql(prediction, label, self.classes)
        one, several = self.rule(InSql, prediction, label).sql, _surprisal(InSql, of_truth).sql
        return f"CASE WHEN {prediction.text} IS NULL THEN {one} ELSE {several} END"

    def read(self, field: str, outcome: object) -> tuple[Value | None, str | None]:
        """A record's `prediction` or `label` in its one spelling, and what is wrong with it, if anything.

        The value is None for a label that only says that the truth is not known.
        """
        value = None if outcome is None else canonical(outcome)
        if value is None or (field == "label" and self._is_no_label(value)):
            return None, None
        if not self.takes_distributions:
            fault = (self.check_label if field == "label" else self.check_prediction)(value)
        elif field == "label":
            fault = (self.check_label if self.classes else any_value)(value)
        elif probabilities.is_distribution(value):
            value = probabilities.normalised(str(value))
            fault = probabilities.distribution_fault(value, self.classes)
        else:
            fault = self.check_prediction(value)
        return value, fault and f"{field} {shown(value)} {fault} (the loss is {self.name})"

    def takes_classes(self, field: str) -> bool:
        """Whether a `prediction` or a `label` may be text, and need not be a number."""
        check = self.check_label if field == "label" else self.check_prediction
        return self.takes_distributions or check not in (_number, _probability)

    def counts_numbers(self, field: str) -> bool:
        """Whether each number is a class. If not, all numbers between two good ones are good."""
        return self.kind == "classes" or (field == "label" and self.kind in ("scores", "ranking"))

    @cached_property
    def takes_distributions(self) -> bool:
        return self.name == "log" and self.options.positive is None

    @cached_property
    def classes(self) -> list[Value]:
        """Those that the options list. Empty where they are learnt from the records."""
        named = self.options.classes or [
            name for true, row in (self.options.costs or {}).items() for name in (true, *row)
        ]
        return list(dict.fromkeys(map(canonical, named)))

    @property
    def positive(self) -> Value:
        return _positive(self.options)

    @property
    def definition(self) -> str:
        """Sums made under one definition mean nothing under another."""
        options = json.dumps(self.options.model_dump(exclude_none=True), sort_keys=True, default=str)
        return f"{self.source_hash or self.name} {options}"

    def _is_no_label(self, value: Value) -> bool:
        if not marks_unknown(value) or value in self.classes or value == self.positive:
            return False
        # A word such as `none` may be a class. That shows only once predictions name it, so it is kept.
        open_classes = self.kind in ("classes", "plugin") or self.takes_distributions
        return not (open_classes and not self.classes and isinstance(value, str) and value.isalpha())


def _absolute(options: LossOptions) -> Loss:
    return Loss("absolute", lambda on, said, true: on.abs(said - true))


def _squared(options: LossOptions) -> Loss:
    def rule(on: Any, said: Any, true: Any) -> Any:
        error = said - true
        return error * error

    return Loss("squared", rule)


def _pinball(options: LossOptions) -> Loss:
    if (quantile := options.quantile) is None:
        raise InputError("the pinball loss needs loss_options.quantile, such as 0.9")
    return Loss(
        "pinball", lambda on, said, true: on.maximum((true - said) * quantile, (said - true) * (1 - quantile))
    )


def _positive(options: LossOptions) -> Value:
    return 1.0 if options.positive is None else canonical(options.positive)


def _listed(options: LossOptions) -> Check | None:
    if not options.classes:
        return None
    known = _one_of([canonical(each) for each in options.classes], "add it to loss_options.classes")
    if options.positive is not None and known(_positive(options)):
        raise InputError("loss_options.positive is not one of loss_options.classes")
    return known


def _label_of_score(options: LossOptions, distributions: bool = False) -> Check:
    known = _listed(options)
    if options.positive is not None or (known and distributions):
        return known or any_value
    return _one_of([0.0, 1.0], "name the positive class in loss_options.positive")


def _surprisal(on: Any, probability: Any) -> Any:
    return on.log(on.maximum(probability, _SUREST)) * -1.0


def _log(options: LossOptions) -> Loss:
    def rule(on: Any, said: Any, true: Any) -> Any:
        return _surprisal(on, on.where(on.is_class(true, _positive(options)), said, 1 - said))

    return Loss("log", rule, _probability, _label_of_score(options, distributions=True), kind="scores")


def _zero_one(options: LossOptions) -> Loss:
    if (threshold := options.threshold) is None:
        if options.positive is not None:
            raise InputError("loss_options.positive needs loss_options.threshold")
        known = _listed(options)
        return Loss(
            "zero-one",
            lambda on, said, true: on.where(on.same(said, true), 0.0, 1.0),
            known or _class,
            known or any_value,
            kind="classes",
        )

    def rule(on: Any, said: Any, true: Any) -> Any:
        return on.where(on.same(said >= threshold, on.is_class(true, _positive(options))), 0.0, 1.0)

    return Loss("zero-one", rule, _number, _label_of_score(options), kind="scores")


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
    if len(set(map(as_truth, classes))) < len(classes):
        raise InputError("loss_options.costs has two spellings of true, or of false: rename one class")
    for true, said in ((true, said) for true in classes for said in classes):
        if true != said and (true, said) not in costs:
            raise InputError(f"loss_options.costs lacks the cost of saying {shown(said)} for {shown(true)}")
    known = _one_of(classes, "add it to loss_options.costs, or set loss_options.threshold for scores")
    threshold, positive = options.threshold, as_truth(_positive(options))
    if threshold is not None and (len(classes) != 2 or known(positive)):
        raise InputError("a threshold needs costs for two classes, one of them 1 or loss_options.positive")
    no, yes = (
        sorted(classes, key=lambda each: as_truth(each) == positive)[-2:] if classes[1:] else classes * 2
    )

    def given(on: Any, said: Any, true: Value) -> Any:
        if threshold is not None:
            return on.where(said >= threshold, costs.get((true, yes), 0.0), costs.get((true, no), 0.0))
        return on.first([(on.is_class(said, each), costs.get((true, each), 0.0)) for each in classes])

    def rule(on: Any, said: Any, true: Any) -> Any:
        return on.first([(on.is_class(true, each), given(on, said, each)) for each in classes])

    if threshold is None:
        return Loss("cost-matrix", rule, known, known, kind="classes")
    return Loss("cost-matrix", rule, _number, known, kind="scores")


def _ranking(name: str) -> Callable[[LossOptions], Loss]:
    def rule(*_: object) -> None:
        raise InputError(f"{name} ranks the rows of a window, and gives no loss for a single row")

    return lambda options: Loss(name, rule, _number, _label_of_score(options), kind="ranking")


BUILT_IN: dict[str, tuple[Callable[[LossOptions], Loss], set[str]]] = {
    "absolute": (_absolute, set()),
    "squared": (_squared, set()),
    "zero-one": (_zero_one, {"threshold", "positive", "classes"}),
    "log": (_log, {"positive", "classes"}),
    "pinball": (_pinball, {"quantile"}),
    "cost-matrix": (_cost_matrix, {"costs", "threshold", "positive"}),
    "auc": (_ranking("auc"), {"positive", "classes"}),
    "pr-auc": (_ranking("pr-auc"), {"positive", "classes"}),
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
