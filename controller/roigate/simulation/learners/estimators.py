"""Estimators of scikit-learn and river, as learners."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import InputError
from roigate.simulation.learners.base import Floats, Model


@dataclass(frozen=True, slots=True)
class Constant:
    """The model for a buffer in which the features or the target never change."""

    value: Floats

    def predict(self, x: Floats) -> Floats:
        return np.tile(self.value, (len(x), 1))


@dataclass(frozen=True, slots=True)
class Fitted:
    """An estimator, and the standardisation that its first rows gave."""

    learner: "Estimator"
    estimator: Any
    columns: NDArray[np.bool_]
    centre: Floats
    scale: Floats
    outputs: int

    def inputs(self, x: Floats) -> Floats:
        return ((x - self.centre) / self.scale)[:, self.columns]

    def predict(self, x: Floats) -> Floats:
        with self.learner.blamed():
            return self.learner.ask(self.estimator, self.inputs(x), self.outputs)


@dataclass(frozen=True)
class Estimator(ABC):
    """An estimator keeps its own statistics, so its summary is a working copy that learns every row."""

    kind: type
    parameters: Mapping[str, Any]
    buffer_rows: int | None = None

    @property
    @abstractmethod
    def incremental(self) -> bool: ...

    @property
    @abstractmethod
    def classifies(self) -> bool: ...

    @abstractmethod
    def teach(self, estimator: Any, x: Floats, y: Floats, *, afresh: bool) -> None: ...

    @abstractmethod
    def ask(self, estimator: Any, x: Floats, outputs: int) -> Floats: ...

    def build(self) -> Any:
        with self.blamed():
            return self.kind(**self.parameters)

    def fit(self, x: Floats, y: Floats) -> Model:
        varies = np.ptp(x, axis=0) > 0
        if not varies.any() or not np.ptp(y, axis=0).any():
            return Constant(y.mean(axis=0))
        # Columns for categories that have not appeared yet are left out, so that they cannot sway it.
        return self._taught(self._blank(x, y, varies), x, y, afresh=True)

    def update(self, model: Fitted | None, x: Floats, y: Floats) -> Fitted:
        model = model or self._blank(x, y, np.ones(x.shape[1], dtype=bool))
        return self._taught(model, x, y, afresh=False)

    def summarise(self, summary: Fitted | None, x: Floats, y: Floats) -> Fitted:
        return self.update(summary, x, y)

    def refresh(self, model: Fitted, summary: Fitted) -> Model:
        copy: Fitted = pickle.loads(pickle.dumps(summary))
        return copy

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report what the estimator raises as a fault of the choice of learner, and hush its warnings."""
        try:
            with catch_warnings(action="ignore"):
                yield
        except Exception as error:
            raise InputError(
                f"--learner: {self.kind.__name__} failed with {type(error).__name__}: {error}. "
                "Check its parameters, or give it more rows with --buffer-rows"
            ) from error

    def _blank(self, x: Floats, y: Floats, columns: NDArray[np.bool_]) -> Fitted:
        scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
        return Fitted(self, self.build(), columns, x.mean(axis=0), scale, y.shape[1])

    def _taught(self, model: Fitted, x: Floats, y: Floats, *, afresh: bool) -> Fitted:
        with self.blamed():
            self.teach(model.estimator, model.inputs(x), y, afresh=afresh)
        return model


class ScikitLearn(Estimator):
    def build(self) -> Any:
        _use_one_thread()
        return super().build()

    @property
    def incremental(self) -> bool:
        return hasattr(self.build(), "partial_fit")

    @property
    def classifies(self) -> bool:
        from sklearn.base import is_classifier

        return bool(is_classifier(self.build()))

    def teach(self, estimator: Any, x: Floats, y: Floats, *, afresh: bool) -> None:
        if afresh:
            estimator.fit(x, _labels(y))
        elif y.shape[1] > 1:
            estimator.partial_fit(x, _labels(y), classes=np.arange(y.shape[1]))
        else:
            estimator.partial_fit(x, _labels(y))

    def ask(self, estimator: Any, x: Floats, outputs: int) -> Floats:
        if outputs == 1:
            return np.asarray(estimator.predict(x), dtype=np.float64).reshape(-1, 1)
        scores = np.zeros((len(x), outputs))
        if hasattr(estimator, "predict_proba"):
            scores[:, estimator.classes_] = estimator.predict_proba(x)
        else:
            scores[np.arange(len(x)), estimator.predict(x)] = 1.0
        return scores


class River(Estimator):
    @property
    def incremental(self) -> bool:
        return True

    @property
    def classifies(self) -> bool:
        from river.base import Classifier

        return issubclass(self.kind, Classifier)

    def teach(self, estimator: Any, x: Floats, y: Floats, *, afresh: bool) -> None:
        if y.shape[1] > 2 and not estimator._multiclass:
            raise ValueError(f"it tells two classes apart, and the target has {y.shape[1]}")
        for row, label in zip(_records(x), _labels(y).tolist(), strict=True):
            estimator.learn_one(row, label)

    def ask(self, estimator: Any, x: Floats, outputs: int) -> Floats:
        if outputs == 1:
            return np.array([[estimator.predict_one(row)] for row in _records(x)], dtype=np.float64)
        scores = np.zeros((len(x), outputs))
        for position, row in enumerate(_records(x)):
            try:
                shares = estimator.predict_proba_one(row)
            except NotImplementedError:
                shares = {estimator.predict_one(row): 1.0}
            for label, share in shares.items():
                scores[position, int(label)] = share
        return scores


@cache
def _use_one_thread() -> None:
    """Versions are spread over the cores instead, and a metered time must not depend on what is idle."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)


def _labels(y: Floats) -> NDArray[Any]:
    return y[:, 0] if y.shape[1] == 1 else y.argmax(axis=1)


def _records(x: Floats) -> Iterator[dict[int, float]]:
    return (dict(enumerate(row.tolist())) for row in x)
