"""Ridge regression. On classes it regresses their indicators."""

from typing import Annotated

import numpy as np
from pydantic import Field

from roigate.simulation.learners.base import Floats
from roigate.simulation.learners.linear import LinearLearner


class Ridge(LinearLearner):
    alpha: Annotated[float, Field(ge=1e-6)] = 1.0
    """The penalty on the squared coefficients of the standardised features."""

    def solve(self, xx: Floats, xy: Floats, kept: int | None) -> tuple[Floats, Floats]:
        identity = np.eye(xx.shape[-1])
        return np.linalg.solve(xx + self.alpha * identity, xy).astype(np.float64, copy=False), identity
