"""Seeded streams with a known drift, for the demo, the tests and a first try of `simulate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from roigate.domain.errors import InputError

Drift = Literal["none", "abrupt", "gradual", "incremental", "recurring", "covariate"]

RECURRING_TURNS = 6


@dataclass(frozen=True, slots=True)
class Phase:
    """A stretch of a stream. It starts from the concept that the phase before it ended on.

    none         nothing changes
    abrupt       a new concept takes over at the middle row
    gradual      each row follows the old concept or the new one, the new one ever more often
    incremental  the concept moves a little with every row
    recurring    the old concept and a new one take turns, three each
    covariate    the inputs move and the concept stays, so retraining gains nothing
    """

    drift: Drift
    rows: int
    size: float = 1.0
    """The angle in radians between the concepts, or for `covariate` the shift in standard deviations."""


@dataclass(frozen=True, slots=True)
class Generated:
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    phase: NDArray[np.intp]
    """For each row, the position of its phase."""


def generate(
    phases: Sequence[Phase], *, features: int = 5, noise: float = 0.1, classify: bool = False, seed: int = 0
) -> Generated:
    """Normal inputs and a linear target of unit variance plus `noise`; with `classify`, its sign as 0 or 1.

    A concept is a direction in input space. Drift turns it, so the task stays equally hard throughout.
    """
    if features < 2 or not phases or any(phase.rows < 1 for phase in phases):
        raise InputError("a generated stream needs at least two features, and at least one row in each phase")
    random = np.random.default_rng(seed)
    concept = _unit(random.standard_normal(features))
    centre = np.zeros(features)
    inputs, targets = [], []
    for phase in phases:
        aside = random.standard_normal(features)
        aside = _unit(aside - (aside @ concept) * concept)
        x = centre + random.standard_normal((phase.rows, features))
        angle = phase.size * _progress(phase, random)
        if phase.drift == "covariate":
            # Moving at right angles to the concept leaves the target's distribution alone too.
            x[phase.rows // 2 :] += phase.size * aside
            centre = centre + phase.size * aside
        inputs.append(x)
        y = np.cos(angle) * (x @ concept) + np.sin(angle) * (x @ aside)
        targets.append(y + noise * random.standard_normal(phase.rows))
        concept = np.cos(angle[-1]) * concept + np.sin(angle[-1]) * aside
    y = np.concatenate(targets)
    return Generated(
        x=np.concatenate(inputs),
        y=(y > 0).astype(np.float64) if classify else y,
        phase=np.repeat(np.arange(len(phases)), [phase.rows for phase in phases]),
    )


def _progress(phase: Phase, random: np.random.Generator) -> NDArray[np.float64]:
    """For each row, how far it is from the old concept (0) to the new one (1)."""
    row = np.arange(phase.rows)
    match phase.drift:
        case "none" | "covariate":
            return np.zeros(phase.rows)
        case "abrupt":
            return (row >= phase.rows // 2).astype(np.float64)
        case "gradual":
            return (random.random(phase.rows) < (row + 1) / phase.rows).astype(np.float64)
        case "incremental":
            return (row + 1) / phase.rows
        case "recurring":
            return (row * RECURRING_TURNS // phase.rows % 2).astype(np.float64)
    raise InputError(f"{phase.drift!r} is not a kind of drift: choose from {', '.join(get_args(Drift))}")


def _unit(vector: NDArray[np.float64]) -> NDArray[np.float64]:
    return vector / np.linalg.norm(vector)
