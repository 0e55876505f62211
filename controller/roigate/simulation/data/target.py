"""The target of a stream, and the loss of a model's outputs on it."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import InputError
from roigate.evidence.losses import Loss, make_loss
from roigate.evidence.values import Value, as_array, canonical, canonical_array, shown
from roigate.simulation.data.features import codes
from roigate.simulation.learners.base import Floats, Rows
from roigate_policies.specs import parse_spec

MAX_CLASSES = 100
_ON_CLASSES = ("zero-one", "log", "cost-matrix")
# A linear model's scores can reach 0 and 1, where the log loss would be decided by a handful of rows.
_MIN_PROBABILITY = 1e-3


@dataclass(frozen=True, slots=True)
class Target:
    y: Floats
    """One column for a number, or an indicator for each class."""
    classes: tuple[Value, ...]
    """In order of first appearance. Empty for a number."""
    loss_spec: str

    @property
    def loss(self) -> Loss:
        return parse_loss(self.loss_spec)

    def losses(self, outputs: Floats, start: int) -> Floats:
        """The loss of each row of a model's outputs, for the rows from `start` on. Models may be stacked."""
        loss, y = self.loss, self.y[start : start + outputs.shape[-2]]
        if not self.classes:
            losses = loss.formula(outputs[..., 0], y[:, 0])
        else:
            losses = self._class_losses(loss, outputs, y.argmax(axis=1))
        if not np.isfinite(losses.sum()):
            raise InputError("--learner: its predictions are not finite numbers; lower its learning rate")
        return losses

    def _class_losses(self, loss: Loss, outputs: Floats, true: Rows) -> Floats:
        classes = as_array(self.classes)
        if loss.name == "log" or loss.options.threshold is not None:
            score = outputs[..., self.classes.index(_positive(loss))]
            return loss.formula(score.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY), classes[true])
        costs = _costs(self.loss_spec, self.classes)
        # argmax() along so short an axis takes several times as long.
        losses: Floats = costs[0, true]
        best = outputs[..., 0]
        for said in range(1, len(classes)):
            losses = np.where(outputs[..., said] > best, costs[said, true], losses)
            best = np.maximum(best, outputs[..., said])
        return losses


def read_target(values: NDArray[Any], name: str, loss_spec: str | None) -> Target:
    """Without a named loss, text or two distinct numbers are classes under zero-one; the rest absolute."""
    values = canonical_array(values)
    if loss_spec is None:
        loss_spec = "zero-one" if values.dtype == object or len(np.unique(values)) == 2 else "absolute"
    loss = parse_loss(loss_spec)
    if loss.name not in _ON_CLASSES:
        if values.dtype == object:
            raise InputError(f"the {loss.name} loss needs numbers and {name} holds text; use --loss zero-one")
        return Target(values[:, None], (), loss_spec)
    positions, classes = codes(values)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"the {loss.name} loss needs 2 to {MAX_CLASSES} classes, and {name} has {len(classes):,}. "
            "Check --target, or for numbers use --loss absolute"
        )
    for label in classes:
        if fault := loss.check_label(label):
            raise InputError(
                f"--loss: {name} {shown(label)} {fault}".replace("loss_options.", f"{loss.name}:")
            )
    if (loss.name == "log" or loss.options.threshold is not None) and _positive(loss) not in classes:
        raise InputError(f"--loss: {name} never holds the positive class {shown(_positive(loss))}")
    return Target(np.eye(len(classes))[positions], tuple(classes), loss_spec)


@cache
def parse_loss(text: str) -> Loss:
    """A loss as in `squared`, `pinball:quantile=0.9` or `cost-matrix:costs=({"1": {"0": 40}, ...})`."""
    try:
        spec = parse_spec(text)
        options = {key: json.loads(v) if key == "costs" else v for key, v in spec.parameters.items()}
    except ValueError as error:
        raise InputError(
            f"--loss {text[:200]!r}: write NAME or NAME:KEY=VALUE, with costs as JSON"
        ) from error
    try:
        return make_loss(spec.name, **options)
    except InputError as error:
        raise InputError(f"--loss: {error}".replace("loss_options.", f"{spec.name}:")) from error


@cache
def _costs(loss_spec: str, classes: tuple[Value, ...]) -> Floats:
    """The loss by the class that was said, and then by the true one."""
    said, true = (each.ravel() for each in np.meshgrid(*[as_array(classes)] * 2, indexing="ij"))
    return parse_loss(loss_spec).formula(said, true).reshape(len(classes), -1)


def _positive(loss: Loss) -> Value:
    return 1.0 if loss.options.positive is None else canonical(loss.options.positive)
