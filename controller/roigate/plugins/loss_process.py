"""Runs a loss plugin in a child process, so that it cannot hang or crash the daemon."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import BrokenLossError, InputError
from roigate.domain.formatting import counted
from roigate.domain.settings.loss import LossOptions
from roigate.evidence.losses import Floats, Loss
from roigate.plugins.breaker import Breaker
from roigate.plugins.losses import load_loss, plugin_loss, source_hash
from roigate.plugins.process import PluginProcess, ProcessLost

ROWS_PER_CALL = 10_000
"""So that the timeout does not depend on the size of a load."""


class LossProcess:
    """The models that have the same plugin share one, whatever their options."""

    def __init__(self, name: str, folder: Path, process: PluginProcess) -> None:
        self.source = source_hash(name, folder)
        self._name, self._folder, self._process = name, folder.resolve(), process
        self._breaker, self._lock = Breaker(), threading.Lock()

    def load(self, options: LossOptions) -> None:
        """It waits for as long as that takes. Raises InputError."""
        with self._lock:
            try:
                self._load(options, patient=True)
            except ProcessLost as error:
                raise InputError(f"the loss {self._name} {error}") from None

    def loss(self, model: str, options: LossOptions) -> Loss:
        return plugin_loss(self._name, partial(self._losses, model, options), options, self.source)

    def hang(self, model: str) -> str | None:
        """What went wrong, if the plugin hung or crashed when it last had the model's rows."""
        return f"the loss {self._name}: {self._breaker.cause}" if model in self._breaker.suspects else None

    def close(self) -> None:
        self._process.interrupt()
        # A thread that holds the lock is waiting for the child, and clears up after it.
        if self._lock.acquire(blocking=False):
            self._process.stop()
            self._lock.release()

    def _load(self, options: LossOptions, *, patient: bool = False) -> str:
        """Returns the name under which the child keeps it."""
        spec = options.model_dump_json()
        make = partial(_formula, self._name, options, self._folder, self.source)
        self._process.load(spec, make, patient=patient)
        return spec

    def _losses(
        self, model: str, options: LossOptions, _: object, predictions: NDArray[Any], labels: NDArray[Any]
    ) -> Floats:
        found = np.empty(len(predictions))
        try:
            with self._lock, self._breaker.asking(model, datetime.now(UTC)):
                try:
                    spec = self._load(options)
                except InputError as error:
                    raise ProcessLost(f"could not be loaded again ({error})") from None
                for start in range(0, len(found), ROWS_PER_CALL):
                    rows = slice(start, start + ROWS_PER_CALL)
                    doing = f"working on {counted(len(found[rows]), 'row')}"
                    found[rows] = self._process.call(spec, (predictions[rows], labels[rows]), doing)
        except ProcessLost as error:
            raise BrokenLossError(f"the loss {self._name} {error}") from None
        return found


def _formula(name: str, options: LossOptions, folder: Path, source: str) -> Callable[..., Floats]:
    """In the child. One that replaces another must run the same code, or the sums would mix two losses."""
    loss = load_loss(name, options, folder)
    if loss.source_hash != source:
        raise InputError(f"{name} has been edited: reload the daemon")
    return loss.formula
