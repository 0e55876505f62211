"""Learners by name: `ridge`, `pls:latent=3` or `sklearn.svm.SVR:C=10`."""

import inspect
from ast import literal_eval
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError

from roigate.domain.errors import InputError
from roigate.simulation.learners.base import Learner
from roigate.simulation.learners.estimators import Estimator, River, ScikitLearn
from roigate.simulation.learners.linear import LinearLearner
from roigate.simulation.learners.pls import Pls
from roigate.simulation.learners.ridge import Ridge
from roigate_policies.specs import parse_spec


@dataclass(frozen=True, slots=True)
class _Preset:
    regressor: str | None
    classifier: str
    classifier_parameters: Mapping[str, Any] = field(default_factory=dict)
    buffer_rows: int | None = None


_OWN: Mapping[str, type[LinearLearner]] = {"ridge": Ridge, "pls": Pls}
_PRESETS = {
    "gradient-boosting": _Preset(
        "sklearn.ensemble.HistGradientBoostingRegressor", "sklearn.ensemble.HistGradientBoostingClassifier"
    ),
    "random-forest": _Preset(
        "sklearn.ensemble.RandomForestRegressor", "sklearn.ensemble.RandomForestClassifier", buffer_rows=4096
    ),
    "naive-bayes": _Preset(None, "river.naive_bayes.GaussianNB"),
    "hoeffding-tree": _Preset(
        "river.tree.HoeffdingTreeRegressor", "river.tree.HoeffdingTreeClassifier", {"leaf_prediction": "nb"}
    ),
    "hoeffding-adaptive-tree": _Preset(
        "river.tree.HoeffdingAdaptiveTreeRegressor",
        "river.tree.HoeffdingAdaptiveTreeClassifier",
        {"leaf_prediction": "nb"},
    ),
}
NAMES = (*_OWN, *_PRESETS)


def make_learner(text: str, *, classes: bool) -> Learner:
    """The learner that `text` names, for a target of classes or of numbers."""
    try:
        spec = parse_spec(text)
    except ValueError as error:
        raise InputError(f"--learner {text[:200]!r}: write NAME or NAME:KEY=VALUE,KEY=VALUE") from error
    name = spec.name.lower().replace("_", "-")
    if name in _OWN:
        return _own(name, spec.parameters)
    parameters = {key: _value(value) for key, value in spec.parameters.items()}
    if preset := _PRESETS.get(name):
        path = preset.classifier if classes or not preset.regressor else preset.regressor
        defaults = preset.classifier_parameters if classes else {}
        learner = _estimator(path, {**defaults, **parameters}, preset.buffer_rows)
    elif "." in name:
        learner = _estimator(spec.name, parameters, None)
    else:
        raise InputError(
            f"there is no learner {spec.name!r}. Use one of {', '.join(NAMES)}, or the import path of a "
            "scikit-learn or river estimator, such as sklearn.linear_model.Lasso"
        )
    if learner.classifies != classes:
        raise InputError(
            f"{spec.name} predicts {'numbers' if classes else 'classes'}, and the target is being read as "
            f"{'classes' if classes else 'numbers'}. Choose another learner, or pass --loss "
            f"{'absolute' if classes else 'zero-one'}"
        )
    return learner


def _own(name: str, parameters: Mapping[str, str]) -> Learner:
    try:
        return _OWN[name].model_validate(parameters)
    except ValidationError as error:
        faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        known = ", ".join(_OWN[name].model_fields)
        raise InputError(f"--learner {name}: {faults}. Its parameters are {known}") from error


def _estimator(path: str, parameters: dict[str, Any], buffer_rows: int | None) -> Estimator:
    package = path.partition(".")[0]
    if package in ("sklearn", "river") and find_spec(package) is None:
        raise InputError(
            f"the learner {path} needs the {package} extra. In roigate's folder, run: "
            f'pip install ".[{package}]"'
        )
    try:
        kind = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--learner {path} cannot be imported: {error}") from error
    if not isinstance(kind, type) or not (hasattr(kind, "predict") or hasattr(kind, "predict_one")):
        raise InputError(f"--learner {path} is not the class of a scikit-learn or river predictor")
    # One seed throughout: a version must be the same whichever process fits it.
    seeds = {key: 0 for key in ("random_state", "seed") if key in inspect.signature(kind).parameters}
    learner = (River if hasattr(kind, "learn_one") else ScikitLearn)(kind, seeds | parameters, buffer_rows)
    learner.build()
    return learner


def _value(text: str) -> Any:
    try:
        return literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text
