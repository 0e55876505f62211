"""Versions fitted on a stream, each tested on the windows after it. Fitted once, for all who ask."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from roigate.domain.errors import InputError
from roigate.simulation.learners.base import Floats
from roigate.simulation.learners.linear import LinearLearner, apply
from roigate.simulation.parallel import parallel_map
from roigate.simulation.policies.linear_losses import linear_losses
from roigate.simulation.policies.oracle import horizons
from roigate.simulation.strategies.strategies import Trained, Trainer

# What the oracle may spend: multiplications for a linear model; predictions and fits for an estimator.
LINEAR_PRODUCTS = 500_000_000
ESTIMATOR_PREDICTIONS = 1_500_000
ESTIMATOR_FITS = 256
MAX_CELLS = 5_000_000
KEPT_MODELS = 12
ROWS_AT_ONCE = 16_384


@dataclass(kw_only=True)
class FittedVersions:
    """Version `t` knows the labels of the windows up to `t - 1 - label_delay`, and no later row."""

    trainer: Trainer
    window_rows: int
    label_delay: int = 0
    jobs: int | None = None
    lineage: list[int] | None = None
    """The windows retrained in, where a version depends on those before it."""
    _losses: dict[int, Floats] = field(default_factory=dict, init=False)
    _models: OrderedDict[int, Trained] = field(default_factory=OrderedDict, init=False)
    _drifts: dict[tuple[int, int], dict[str, float]] = field(default_factory=dict, init=False)

    @cached_property
    def edges(self) -> list[int]:
        """The first row of each window, and the end of the last."""
        start, rows = self.trainer.first_rows + self.label_delay * self.window_rows, len(self.trainer.stream)
        return [*range(start, rows, self.window_rows), rows]

    @property
    def windows(self) -> int:
        return len(self.edges) - 1

    def rows(self, window: int) -> float:
        return self.edges[window + 1] - self.edges[window]

    def loss(self, trained_at: int, window: int) -> float:
        known, age = self._losses.get(trained_at), window - trained_at
        if known is None or age >= len(known):
            # Look ahead, since a version that is asked about once is usually asked about again.
            known = self.losses(trained_at, min(2 * age + 4, self.windows - trained_at))
        return known.item(age)

    def losses(self, trained_at: int, count: int) -> Floats:
        known = self._losses.get(trained_at, np.empty(0))
        if count > len(known):
            more = self._tested(trained_at, trained_at + len(known), trained_at + count)
            known = self._losses[trained_at] = np.concatenate([known, more])
        return known[:count]

    def oracle_horizons(self) -> dict[int, int] | None:
        if self.trainer.strategy.path_dependent:
            return None
        stream = self.trainer.stream
        if isinstance(self.trainer.learner, LinearLearner):
            rows, fits = LINEAR_PRODUCTS // (max(stream.x.shape[1], 10) * stream.y.shape[1]), self.windows
        else:
            rows, fits = ESTIMATOR_PREDICTIONS, ESTIMATOR_FITS
        return horizons(self.windows, max_cells=min(rows // self.window_rows, MAX_CELLS), max_versions=fits)

    def prepare(self, spans: dict[int, int], on_version: Callable[[], object]) -> None:
        if self.trainer.batched:
            # Losses that were saved in a trace stay as they are, to the last digit.
            self._losses = linear_losses(self.trainer.stream, self._weights, self.edges, spans) | self._losses
        wanted = list(spans.items())
        for (version, _), losses in zip(wanted, self._in_parallel(wanted), strict=True):
            self._losses[version] = losses
            on_version()

    def whole_trace(self, on_version: Callable[[], object]) -> Iterator[Floats]:
        """Each version's losses, from its own window to the last."""
        if self.trainer.strategy.path_dependent:
            raise InputError(
                f"--save-trace: under the {self.trainer.strategy.name} strategy a version depends on those "
                "before it, so no one trace holds for all policies. Use summary-batch or nonincremental"
            )
        whole = [(version, self.windows - version) for version in range(self.windows)]
        for version, losses in enumerate(self._in_parallel(whole)):
            # A trace grows as the square of its windows, so a long one is not kept.
            if self.windows**2 <= 2 * MAX_CELLS:
                self._losses[version] = losses
            on_version()
            yield losses

    def following(self, retrains: list[int]) -> "FittedVersions":
        return replace(self, lineage=retrains) if self.trainer.strategy.path_dependent else self

    def drift(self, tests: Sequence[str], trained_at: int, window: int) -> dict[str, float]:
        """P-values for a window's features against the latest rows that a version learnt from."""
        if (trained_at, window) not in self._drifts:
            end = self._end(trained_at)
            reference = slice(max(end - (self.trainer.buffer_rows or self.trainer.first_rows), 0), end)
            current = slice(*self.edges[window : window + 2])
            self._drifts[trained_at, window] = self.trainer.stream.drift(reference, current, tests)
        return self._drifts[trained_at, window]

    def _in_parallel(self, wanted: list[tuple[int, int]]) -> Iterator[Floats]:
        linear = isinstance(self.trainer.learner, LinearLearner)
        return parallel_map(self._from_start, wanted, 1 if linear else self.jobs)

    def _from_start(self, wanted: tuple[int, int]) -> Floats:
        version, span = wanted
        known = self._losses.get(version, np.empty(0))[:span]
        return np.concatenate([known, self._tested(version, version + len(known), version + span)])

    def _tested(self, version: int, first_window: int, stop_window: int) -> Floats:
        stream, sums = self.trainer.stream, [np.empty(0)]
        step = max(ROWS_AT_ONCE // self.window_rows, 1)
        for window in range(first_window, stop_window, step):
            start, stop = self.edges[window], self.edges[min(window + step, stop_window)]
            losses = stream.target.losses(self._predict(version, stream.x[start:stop]), start)
            sums.append(np.add.reduceat(losses, np.arange(0, stop - start, self.window_rows)))
        return np.concatenate(sums)

    def _predict(self, version: int, x: Floats) -> Floats:
        if self.trainer.batched:
            return apply(self._weights[version], x)
        return self._trained(version).model.predict(x)

    @cached_property
    def _weights(self) -> Floats:
        ends = self.trainer.first_rows + self.window_rows * np.arange(1, self.windows)
        return next(self.trainer.weights([ends]))

    def _trained(self, version: int) -> Trained:
        if version not in self._models:
            self._models[version] = self._train(version)
            if len(self._models) > KEPT_MODELS:
                self._models.popitem(last=False)
        self._models.move_to_end(version)
        return self._models[version]

    def _train(self, version: int) -> Trained:
        if not version or not self.trainer.strategy.keeps_model:
            return self.trainer.advance(self._first, self._end(version)) if version else self._first
        ancestor = max((kept for kept in self._models if kept < version), default=0)
        trained = deepcopy(self._models.get(ancestor, self._first))
        # A summary takes the windows one by one, so that a version is the same whichever were made before.
        path = range(version + 1) if self.lineage is None else self.lineage
        for step in path[bisect_left(path, ancestor + 1) : bisect_left(path, version + 1)]:
            trained = self.trainer.advance(trained, self._end(step))
        return trained

    @cached_property
    def _first(self) -> Trained:
        return self.trainer.first()

    def _end(self, version: int) -> int:
        return self.trainer.first_rows + version * self.window_rows
