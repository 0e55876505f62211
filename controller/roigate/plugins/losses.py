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
from roigate.evidence.losses import BUILT_IN, Floats, Loss, any_value, make_loss


def load_loss(name: str, options: LossOptions | None = None, folder: Path = Path()) -> Loss:
    """A file is looked for in `folder`, and defines `loss(predictions, labels, **options)`."""
    options = options or LossOptions()
    function = None if name in BUILT_IN else _plugin(name, folder)
    if function is None:
        return make_loss(name, **options.model_dump())
    if unused := options.model_dump(exclude_none=True, exclude={"plugin"}):
        raise InputError(f"a plugin does not take loss_options.{min(unused)}; put it in loss_options.plugin")

    def formula(predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        try:
            losses = np.asarray(function(predictions, labels, **options.plugin or {}), dtype=np.float64)
        except (Exception, SystemExit) as error:
            raise InputError(f"the loss {name} raised {type(error).__name__}: {error}") from None
        if losses.shape != predictions.shape or not (np.abs(losses) <= MAX_NUMBER).all():
            raise InputError(f"the loss {name} must return one finite number for each row")
        return losses

    source = hashlib.sha256((folder / name).read_bytes()).hexdigest() if name.endswith(".py") else ""
    return Loss(name, formula, any_value, any_value, options, source)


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
