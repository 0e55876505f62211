"""Partial least squares, and its recursive form (Qin, "Recursive PLS algorithms", 1998).

PLS depends on its rows only through X'X and X'Y. Qin's recursion carries those two forward as loadings,
scaled by a forgetting factor; here the summary carries them as they are. Latent variables are extracted by
the kernel method of Dayal and MacGregor (1997), which gives the same model as NIPALS.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from roigate.simulation.learners.base import Floats
from roigate.simulation.learners.linear import LinearLearner

# Below this share of the inputs' variance, a latent variable would fit rounding error.
_EXHAUSTED = 1e-10


class Pls(LinearLearner):
    residual: Annotated[float, Field(ge=0, lt=1)] = 0.01
    """Latent variables are added until the input residual is at most this share of the inputs' variance."""
    latent: Annotated[int, Field(ge=1)] | None = None
    """A fixed number of latent variables, instead."""

    def solve(self, xx: Floats, xy: Floats, kept: int | None) -> tuple[Floats, Floats]:
        features = xx.shape[-1]
        # A first model that found nothing to learn from does not bind those after it.
        fixed = kept or self.latent
        most = min(fixed or features, features)
        unexplained = np.einsum("...ii->...", xx)
        floor = _EXHAUSTED * unexplained
        enough = floor if fixed else np.maximum(floor, self.residual * unexplained)
        rotations = np.zeros((*xx.shape[:-2], most, features))
        loadings = np.zeros_like(rotations)
        slopes = np.zeros_like(xy)
        found = 0
        while found < most and (going := unexplained > enough).any():
            rotation = _strongest(xy)
            overlap = np.einsum("...ai,...i->...a", loadings[..., :found, :], rotation)
            rotation -= np.einsum("...ai,...a->...i", rotations[..., :found, :], overlap)
            projected = np.einsum("...ij,...j->...i", xx, rotation)
            variance = _dot(rotation, projected)
            inverse = _inverse(variance, going & (variance > floor))
            effect = np.einsum("...i,...ik->...k", rotation, xy) * inverse[..., None]
            slopes += rotation[..., :, None] * effect[..., None, :]
            xy = xy - projected[..., :, None] * effect[..., None, :]
            unexplained = np.where(inverse > 0, unexplained - _dot(projected, projected) * inverse, 0.0)
            rotations[..., found, :] = rotation
            loadings[..., found, :] = projected * inverse[..., None]
            found += 1
        return slopes, rotations[..., :found, :]


def _strongest(xy: Floats) -> Floats:
    """The unit direction among the inputs that varies most with the targets."""
    if xy.shape[-1] == 1:
        direction = xy[..., 0]
    else:
        _, vectors = np.linalg.eigh(xy.swapaxes(-1, -2) @ xy)
        direction = np.einsum("...ik,...k->...i", xy, vectors[..., -1])
    length = np.sqrt(_dot(direction, direction))
    return direction * _inverse(length, length > 0)[..., None]


def _dot(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...i->...", left, right))


def _inverse(values: Floats, where: NDArray[np.bool_]) -> Floats:
    return np.divide(1.0, values, out=np.zeros_like(values), where=where)
