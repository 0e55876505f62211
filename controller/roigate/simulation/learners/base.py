"""What a learner can do. The five adaptation strategies are built from these verbs."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]


class Model(Protocol):
    def predict(self, x: Floats) -> Floats:
        """One row for each row of `x`, in the shape of the targets."""


class Learner(Protocol):
    """Targets have one column for a number, or one for each class, with a 1 under the true class."""

    @property
    def incremental(self) -> bool:
        """Whether it can do more than `fit`."""

    @property
    def buffer_rows(self) -> int | None:
        """The sliding window that it is usually rebuilt from, if it has one."""

    def fit(self, x: Floats, y: Floats) -> Model:
        """Build a model from these rows alone."""

    def update(self, model: Any | None, x: Floats, y: Floats) -> Model:
        """Move a model towards these rows, or start one. The model passed in may be changed."""

    def summarise(self, summary: Any | None, x: Floats, y: Floats) -> Any:
        """Add these rows to a summary, or start one. The summary passed in may be changed."""

    def refresh(self, model: Any, summary: Any) -> Model:
        """Build the model that follows `model` from a summary, and leave the summary as it is."""
