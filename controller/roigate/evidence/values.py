"""One spelling for each prediction and label: `1`, `1.0`, `"1"` and `true` are the same class."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Value: TypeAlias = float | str
_NUMBER = re.compile(
    r"[-+]?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?|[-+]?(nan|inf(inity)?)", re.I
)
_TRUTH = {"true": 1.0, "false": 0.0}


def canonical(outcome: object) -> Value:
    """A float where it is a number, else its text. Codes too long for a float stay text."""
    if not isinstance(outcome, str):
        return float(outcome)  # type: ignore[arg-type]
    text = outcome.strip()
    if _NUMBER.fullmatch(text):
        return float(text)
    return _TRUTH.get(text.lower(), unicodedata.normalize("NFC", text))


def as_array(values: Sequence[Value]) -> NDArray[Any]:
    """Canonical values as float64, or as objects if some are text."""
    return np.array(values, dtype=object if str in set(map(type, values)) else np.float64)


def canonical_array(outcomes: NDArray[Any]) -> NDArray[Any]:
    if outcomes.dtype.kind in "fiub":
        return outcomes.astype(np.float64, copy=False)
    listed = outcomes.tolist()
    spelled = {outcome: canonical(outcome) for outcome in set(listed)}
    return as_array([spelled[outcome] for outcome in listed])


def shown(value: Value) -> str:
    return repr(value[:60]) if isinstance(value, str) else f"{value:.15g}"
