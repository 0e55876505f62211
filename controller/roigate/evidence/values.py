"""One spelling for each prediction and label: `1`, `1.0`, `"1"`, `[1]` and `true` are the same class."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

Value: TypeAlias = float | str
PLAIN_NUMBER = r"[-+]?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?"
_NUMBER = re.compile(rf"{PLAIN_NUMBER}|[-+]?(nan|inf(inity)?)", re.I)
_ONE_ELEMENT = re.compile(r"""\[+\s*(?:"([^"]*)"|'([^']*)'|([^][,\s"']+))\s*\]+""")
_BOOLEANS = {"true": 1.0, "false": 0.0}
TRUTH_WORDS = {"t": 1.0, "y": 1.0, "yes": 1.0, "f": 0.0, "n": 0.0, "no": 0.0}
"""In any case. They are stored as written, since among many classes T and Y are two letters."""
UNKNOWN_MARKS = frozenset(
    {"", "?", "??", "???", "-", "--", "\\n", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "nil", "[]"}
    | {"none", "unknown", "unk", "undefined", "missing", "pending", "tbd", "unlabeled", "unlabelled"}
    | {"(null)", "<null>", "(none)", "(blank)", "n.a.", "not available", "not known"}
)


def canonical(outcome: object) -> Value:
    """A float where it is a number, else its text. Codes too long for a float stay text."""
    if isinstance(outcome, list | dict):
        outcome = msgspec.json.encode(outcome).decode()
    if not isinstance(outcome, str):
        return float(outcome)  # type: ignore[arg-type]
    text = outcome.strip()
    if text.startswith("[") and (single := _ONE_ELEMENT.fullmatch(text)):
        text = single[single.lastindex or 0].strip()
    if _NUMBER.fullmatch(text):
        return float(text)
    return _BOOLEANS.get(text.lower(), unicodedata.normalize("NFC", text))


def as_truth(value: Value) -> Value:
    """1 or 0 for a word that stands for true or false, and any other value as it is."""
    return TRUTH_WORDS.get(value.lower(), value) if isinstance(value, str) else value


def marks_unknown(value: Value) -> bool:
    """Whether it is one of the usual ways to write that a label is not known."""
    return value.lower() in UNKNOWN_MARKS if isinstance(value, str) else value != value


def class_name(value: Value) -> str:
    """The text that `canonical` reads as this value."""
    return value if isinstance(value, str) else repr(value + 0.0).removesuffix(".0")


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
