"""A prediction that gives each class a probability: a JSON object by class, or a list in order of class."""

from collections.abc import Sequence

import msgspec

from roigate.evidence.expressions import Expression, InSql
from roigate.evidence.values import Value, canonical, class_name

MAX_CLASSES = 1_000
_DECODER = msgspec.json.Decoder(dict[str, float] | list[float])
_ROUNDING = 0.05
"""Probabilities are often logged to two places."""


def is_distribution(value: Value) -> bool:
    return isinstance(value, str) and value.startswith(("{", "["))


def _decoded(text: str) -> dict[str, float] | list[float] | None:
    # Python and numpy print `{'a': 0.7}` and `[0.7 0.3]`.
    for attempt in (text, text.replace("'", '"') if text[0] == "{" else f"[{','.join(text[1:-1].split())}]"):
        try:
            return _DECODER.decode(attempt)
        except msgspec.DecodeError:
            continue
    return None


def normalised(text: str) -> str:
    """Compact JSON with each class in its one spelling, or the text as it is if it cannot be read."""
    found = _decoded(text)
    if isinstance(found, dict):
        found = dict(sorted((class_name(canonical(name)), share) for name, share in found.items()))
    return text if found is None else msgspec.json.encode(found).decode()


def distribution_fault(text: str, classes: Sequence[Value]) -> str | None:
    found = _decoded(text)
    if not found or len(found) > MAX_CLASSES:
        return f"is not a probability, nor an object or a list of up to {MAX_CLASSES:,} of them"
    shares = list(found.values()) if isinstance(found, dict) else found
    # An object may name only the likeliest classes.
    least = 0 if isinstance(found, dict) else 1 - _ROUNDING
    if min(shares) < 0 or max(shares) > 1 or not least <= sum(shares) <= 1 + _ROUNDING:
        return "does not hold probabilities that add up to 1"
    if isinstance(found, dict) and any('"' in name or "\\" in name for name in found):
        return "has a quote or a backslash in a class; send a list, and set loss_options.classes"
    if isinstance(found, list) and classes and len(found) != len(classes):
        return f"has {len(found)} probabilities, and loss_options.classes has {len(classes)} classes"
    return None


def classes_of(text: str, classes: Sequence[Value]) -> list[str]:
    """The names of the classes that a checked distribution is over."""
    found = _decoded(text) or []
    return list(found if isinstance(found, dict) else map(class_name, classes or range(len(found))))


def name_sql(value: Expression) -> str:
    """SQL for `values.class_name`."""
    whole = f"{value.sql} = FLOOR({value.sql}) AND ABS({value.sql}) < 1e15"
    return (
        f"COALESCE({value.text}, CASE WHEN {whole} THEN CAST(CAST({value.sql} AS BIGINT) AS VARCHAR) "
        f"ELSE CAST({value.sql} AS VARCHAR) END)"
    )


def probability_sql(prediction: Expression, label: Expression, classes: Sequence[Value]) -> Expression:
    """The probability that a distribution gives the label: 0 for a class that it leaves out.

    It cuts the text, since no function that takes a JSON key from a column is common to all engines.
    """
    place = f"CASE WHEN {label.sql} BETWEEN 0 AND {MAX_CLASSES} THEN {label.sql} END"
    if classes:
        place = InSql.first([(InSql.is_class(label, each), at) for at, each in enumerate(classes)]).sql
    by_name = f"SPLIT_PART(SPLIT_PART({prediction.text}, '\"' || {name_sql(label)} || '\":', 2), ',', 1)"
    by_place = f"SPLIT_PART({prediction.text}, ',', CAST({place} AS INTEGER) + 1)"
    found = (
        f"CASE WHEN SUBSTRING({prediction.text}, 1, 1) = '{{' THEN REPLACE({by_name}, '}}', '') "
        f"ELSE REPLACE(REPLACE({by_place}, '[', ''), ']', '') END"
    )
    return Expression(f"COALESCE(CAST(NULLIF(TRIM({found}), '') AS DOUBLE), 0)")
