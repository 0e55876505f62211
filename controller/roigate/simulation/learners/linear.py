"""What ridge and partial least squares share: both are solved from moments, singly or in batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from roigate.simulation.learners.base import Floats, Rows
from roigate.simulation.learners.moments import Moments, Summary, buffer_moments, moments


@dataclass(frozen=True, slots=True)
class Linear:
    """A linear model, or a stack of them."""

    weights: Floats
    """One row for each feature, then the intercepts."""
    centre: Floats
    inverse_scale: Floats
    """0 for a feature that was constant in training, which the model then ignores."""
    directions: Floats
    """The directions among standardised features that the model uses, one in each row."""
    rows: Floats
    """How many rows it stands for."""

    def predict(self, x: Floats) -> Floats:
        return apply(self.weights, x)


def apply(weights: Floats, x: Floats) -> Floats:
    return x @ weights[..., :-1, :] + weights[..., -1:, :]


class LinearLearner(BaseModel, ABC):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    forgetting: Annotated[float, Field(gt=0, le=1)] | None = None
    """Per row, in a summary. By default it remembers about as many rows as the first training had."""
    scale: bool = True
    """Standardise each feature by the rows being learnt from."""

    @property
    def incremental(self) -> bool:
        return True

    @property
    def buffer_rows(self) -> int | None:
        return None

    @abstractmethod
    def solve(self, xx: Floats, xy: Floats, kept: int | None) -> tuple[Floats, Floats]:
        """Coefficients and directions from X'X and X'Y. `kept` fixes the number of directions."""

    def fit(self, x: Floats, y: Floats) -> Linear:
        return self._solved(moments(x, y), x.shape[1], None)

    def update(self, model: Linear | None, x: Floats, y: Floats) -> Linear:
        """The correction that best fits these rows, held back by the rows that the model stands for."""
        if model is None:
            return self.fit(x, y)
        axes = (model.directions * model.inverse_scale).T
        scores = np.hstack([(x - model.centre) @ axes, np.ones((len(x), 1))])
        inertia = model.rows * np.eye(scores.shape[1])
        step = np.linalg.solve(scores.T @ scores + inertia, scores.T @ (y - model.predict(x)))
        slopes = axes @ step[:-1]
        return replace(model, weights=model.weights + np.vstack([slopes, step[-1] - model.centre @ slopes]))

    def summarise(self, summary: Summary | None, x: Floats, y: Floats) -> Summary:
        if summary is None:
            return Summary.of(x, y, self.forgetting or 1 - 1 / max(len(x), 2))
        return summary.plus(x, y)

    def refresh(self, model: Linear, summary: Summary) -> Linear:
        """The number of directions stays as it was chosen for the first model."""
        return self._solved(summary.moments, len(model.centre), len(model.directions))

    def fit_many(self, x: Floats, y: Floats, starts: Rows, ends: Rows) -> Floats:
        """The weights that `fit` gives on the rows from each start to its end."""
        return self._weights(buffer_moments(x, y, starts, ends), x.shape[1], None)

    def refresh_many(self, model: Linear, summary: Summary, x: Floats, y: Floats, ends: Rows) -> Floats:
        """The weights that `refresh` gives once the rows up to each end are in the summary."""
        return self._weights(summary.growing(x, y, ends), x.shape[1], len(model.directions))

    def _weights(self, batches: Iterable[Moments], features: int, kept: int | None) -> Floats:
        return np.concatenate([self._solved(batch, features, kept).weights for batch in batches])

    def _solved(self, sums: Moments, features: int, kept: int | None) -> Linear:
        mean, scatter, spread = sums.centred()
        centre, spread = mean[..., :features], spread[..., :features]
        variance = spread / sums.weight[..., None] if self.scale else np.ones_like(spread)
        inverse = np.divide(1.0, np.sqrt(variance), out=np.zeros_like(spread), where=spread > 0)
        xx = np.einsum("...i,...j->...ij", inverse, inverse)
        xx *= scatter[..., :features, :features]
        slopes, directions = self.solve(xx, scatter[..., :features, features:] * inverse[..., None], kept)
        slopes = slopes * inverse[..., None]
        intercepts = mean[..., None, features:] - centre[..., None, :] @ slopes
        return Linear(np.concatenate([slopes, intercepts], axis=-2), centre, inverse, directions, sums.weight)
