"""What every engine offers: a model's tables as relations, and SQL over them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roigate.evidence.join import EvidenceRules
from roigate.evidence.query import Scope, repeated_sql

SCORE_COLUMNS = {
    "id": "VARCHAR",
    "label_id": "VARCHAR",
    "time_us": "BIGINT",
    "version": "VARCHAR",
    "value_number": "DOUBLE",
    "value_text": "VARCHAR",
    "weight": "DOUBLE",
}
"""Of the relation `ledger_shadows`: the predictions that score jobs made."""


@dataclass(frozen=True, slots=True)
class Span:
    """The times of the predictions to read, as `join.micros`. None is an open end."""

    start_us: int | None = None
    end_us: int | None = None

    def sql(self, time_us: str = "time_us") -> str:
        bounds = ((">=", self.start_us), ("<", self.end_us))
        return " AND ".join(f"{time_us} {sign} {us}" for sign, us in bounds if us is not None) or "TRUE"

    def overlaps(self, first_us: int, last_us: int) -> bool:
        return (self.start_us is None or last_us >= self.start_us) and (
            self.end_us is None or first_us < self.end_us
        )


class Engine(ABC):
    """One visit to a model's tables. After `select`, a query may name these, with checked values:

    table_predictions(id, label_id, time_us, version, value_number, value_text, shadow, weight, features)
    table_labels(id, value_number, value_text, time_us, part)
    ledger_shadows, with SCORE_COLUMNS
    """

    sees_changes = False
    """Whether `changed_from` knows what has changed, and need not assume it."""
    has_features = False

    def __init__(self, rules: EvidenceRules) -> None:
        self.rules = rules

    def changed_from(self, start_us: int) -> int | None:
        """Where a read must start that would otherwise start here. None if no row has changed."""
        return start_us

    @abstractmethod
    def select(self, span: Span, shadows: str) -> None:
        """Raises InputError for a bad row. `shadows` is a JSON list of objects with SCORE_COLUMNS."""

    @abstractmethod
    def rows(self, query: str) -> list[Any]:
        """`query` is in the part of DuckDB's SQL that other engines share."""

    @abstractmethod
    def statement(self, query: str, span: Span) -> str:
        """What `rows` would send, for people to read. No row is read."""

    @abstractmethod
    def unmatched_labels(self) -> int:
        """Also learns which labels a later read can leave out."""

    @abstractmethod
    def memo(self) -> str:
        """What the next visit is to be given, if the sums of this one are stored."""

    def committed(self) -> None:  # noqa: B027 - most engines keep nothing of their own
        """The sums and the memo are stored."""

    def repeated(self, relations: str) -> tuple[str, str]:
        """For `query.join_sql`. `relations` are those of `summing.relations_sql`."""
        return repeated_sql("all_predictions"), repeated_sql("all_labels")

    def plugin_sums(self, relations: str, scope: Scope) -> list[Any]:
        raise NotImplementedError

    def one_in(self, ids: int) -> str:
        """A cheap test that a fixed share of ids pass, to spare `sample_order` the rest of a large window."""
        return "TRUE"

    def sample_order(self, id: str) -> str:
        """Sorts as `keys.key_sql` does, so that every engine draws the rows that the ledger would."""
        return " || ".join(f"SUBSTRING(MD5({id}), {start}, 2)" for start in range(31, 19, -2))


def matches_query(labels: str = "table_labels", key: str = "") -> str:
    """By part: the labels without a prediction, the time of the last prediction, and the greatest lead."""
    return f"""
SELECT l.part, SUM(CASE WHEN p.time_us IS NULL THEN 1 ELSE 0 END), MAX(p.time_us), MAX(p.time_us - l.time_us)
FROM {labels} l LEFT JOIN table_predictions p ON {key}(COALESCE(p.label_id, p.id)) = {key}(l.id)
GROUP BY l.part"""


def common_tables(relations: Mapping[str, str], how: str = "NOT MATERIALIZED ") -> str:
    return ",\n".join(f"{name} AS {how}(\n{query}\n)" for name, query in relations.items())
