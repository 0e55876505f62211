"""Finds a loss by its name: a built-in, a Python file, or an entry point in the group `roigate.losses`."""

import hashlib
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import InputError
from roigate.domain.records import MAX_NUMBER
from roigate.domain.settings.loss import LOSS_PLUGINS, LossOptions
from roigate.evidence.losses import BUILT_IN, Floats, Loss, Rule, any_value, make_loss

_PROBES = (
    ([0.9, 0.2, 0.6, 0.35, 0.7], [1.0, 0.0, 0.0, 1.0, 1.0]),
    ([12.0, 3.0, 40.0, 7.0, 2.0], [9.0, 4.0, 15.0, 7.0, 6.0]),
)


class BatchDependentError(InputError):
    """A plugin's loss for a row depends on the other rows."""


def load_loss(name: str, options: LossOptions | None = None, folder: Path = Path()) -> Loss:
    """A file is looked for in `folder`, and defines `loss(predictions, labels, **options)`."""
    options = options or LossOptions()
    function = None if name in BUILT_IN else _plugin(name, folder)
    if function is None:
        return make_loss(name, **options.model_dump())
    if unused := options.model_dump(exclude_none=True, exclude={"plugin"}):
        raise InputError(f"a plugin does not take loss_options.{min(unused)}; put it in loss_options.plugin")

    def losses(predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        try:
            found = function(predictions.copy(), labels.copy(), **options.plugin or {})
            found = np.asarray(found, dtype=np.float64)
        except (Exception, SystemExit) as error:
            raise InputError(f"the loss {name} raised {type(error).__name__}: {error}") from None
        if found.shape != predictions.shape or not (np.abs(found) <= MAX_NUMBER).all():
            raise InputError(f"the loss {name} must return one finite number for each row")
        return found

    def rule(_: object, predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        found = losses(predictions, labels)
        # A few rows alone, and then together in another order, must get the losses that they had.
        some = np.unique(np.linspace(0, len(found) - 1, 5, dtype=int))[::-1]
        for rows in [*some[:, None], some] if len(found) > 1 else []:
            try:
                again = losses(predictions[rows], labels[rows])
            except InputError:
                again = np.full(len(rows), np.nan)
            if not np.allclose(again, found[rows], rtol=1e-6, atol=1e-12):
                raise BatchDependentError(
                    f"the loss {name} gives a row another loss in another batch of rows, so its sums would "
                    "depend on how records arrive. Compute each row's loss from that row alone. For ranks, "
                    'use loss = "auc" or "pr-auc"'
                )
        return found

    for predictions, labels in _PROBES:
        try:
            with np.errstate(all="ignore"):
                rule(None, np.array(predictions), np.array(labels))
        except BatchDependentError:
            raise
        except InputError:
            continue  # It may be meant for other values, and is checked again on the real ones.
    return plugin_loss(name, rule, options, source_hash(name, folder))


def plugin_loss(name: str, rule: Rule, options: LossOptions, source: str) -> Loss:
    return Loss(name, rule, any_value, any_value, options, source, kind="plugin")


def source_hash(name: str, folder: Path) -> str:
    """Empty unless the loss is a file that can be read."""
    try:
        return hashlib.sha256((folder / name).read_bytes()).hexdigest() if name.endswith(".py") else ""
    except (OSError, ValueError):
        return ""


def _plugin(name: str, folder: Path) -> Callable[..., Any] | None:
    from importlib.metadata import entry_points

    try:
        if name.endswith(".py"):
            function = runpy.run_path(str(folder / name)).get("loss")
        elif points := entry_points(group=LOSS_PLUGINS, name=name):
            function = points[name].load()
        else:
            return None
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load the loss {name}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise InputError(f"{name} must define a function loss(predictions, labels)")
    return function  # type: ignore[no-any-return]
