"""The operations that a loss is written in, once. They work on arrays, or spell the same loss in SQL."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roigate.evidence.values import TRUTH_WORDS, Value, as_truth


def literal(value: Value | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("\0", "").replace("'", "''") + "'"
    # A bare 0.9 is a DECIMAL to most engines.
    return f"CAST('{float(value)!r}' AS DOUBLE)"


def listed(values: Iterable[Value]) -> str:
    return ", ".join(map(literal, values))


@dataclass(frozen=True, slots=True)
class Expression:
    """SQL for a number or a condition. A prediction or a label also has SQL for its text."""

    sql: str
    text: str = "NULL"

    def _with(self, operator: str, other: "Expression | float") -> "Expression":
        return Expression(f"({self.sql} {operator} {_sql(other)})")

    def __sub__(self, other: "Expression | float") -> "Expression":
        return self._with("-", other)

    def __rsub__(self, other: float) -> "Expression":
        return Expression(literal(other)) - self

    def __mul__(self, other: "Expression | float") -> "Expression":
        return self._with("*", other)

    def __ge__(self, other: float) -> "Expression":
        return self._with(">=", other)


def _sql(operand: Expression | float) -> str:
    return operand.sql if isinstance(operand, Expression) else literal(operand)


class OnArrays:
    abs, log, maximum, where = np.abs, np.log, np.maximum, staticmethod(np.where)

    @staticmethod
    def same(these: Any, those: Any) -> Any:
        return np.asarray(these == those, dtype=bool)

    @staticmethod
    def is_class(values: Any, wanted: Value) -> Any:
        """True and false are matched in each of their spellings."""
        wanted = as_truth(wanted)
        if values.dtype != object:
            return np.zeros(values.shape, bool) if isinstance(wanted, str) else values == wanted
        return np.isin(
            values, np.array([each for each in set(values.flat) if as_truth(each) == wanted], object)
        )

    @staticmethod
    def first(choices: Sequence[tuple[Any, Any]]) -> Any:
        """The value beside the first condition that holds."""
        return np.select([condition for condition, _ in choices], [value for _, value in choices])


class InSql:
    @staticmethod
    def abs(number: Expression) -> Expression:
        return Expression(f"ABS({number.sql})")

    @staticmethod
    def log(number: Expression) -> Expression:
        return Expression(f"LN({number.sql})")

    @staticmethod
    def maximum(one: Expression, other: Expression | float) -> Expression:
        return Expression(f"GREATEST({one.sql}, {_sql(other)})")

    @staticmethod
    def where(condition: Expression, yes: Expression | float, no: Expression | float) -> Expression:
        return Expression(f"CASE WHEN {condition.sql} THEN {_sql(yes)} ELSE {_sql(no)} END")

    @staticmethod
    def same(these: Expression, those: Expression) -> Expression:
        return Expression(f"COALESCE({these.sql} = {those.sql}, {these.text} = {those.text}, FALSE)")

    @staticmethod
    def is_class(values: Expression, wanted: Value) -> Expression:
        wanted = as_truth(wanted)
        if isinstance(wanted, str):
            return Expression(f"COALESCE({values.text} = {literal(wanted)}, FALSE)")
        words = [word for word, truth in TRUTH_WORDS.items() if truth == wanted]
        spelled = f"LOWER({values.text}) IN ({listed(words)}), " if words else ""
        return Expression(f"COALESCE({values.sql} = {literal(wanted)}, {spelled}FALSE)")

    @staticmethod
    def first(choices: Sequence[tuple[Expression, Expression | float]]) -> Expression:
        return Expression(f"CASE {' '.join(f'WHEN {c.sql} THEN {_sql(value)}' for c, value in choices)} END")
