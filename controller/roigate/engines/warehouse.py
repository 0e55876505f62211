"""An engine that has tables of its own. It is sent the same queries as DuckDB, in its dialect."""

import json
import re
from abc import abstractmethod
from datetime import datetime
from typing import Any, ClassVar

import msgspec
import sqlglot
from sqlglot import exp

from roigate.domain.calendar import ORIGIN
from roigate.domain.errors import InputError
from roigate.domain.settings.records import RecordSettings
from roigate.domain.settings.tables import TableSettings
from roigate.engines.base import Engine, Span, common_tables, matches_query
from roigate.engines.columns import ColumnType, TableColumns
from roigate.evidence.expressions import literal
from roigate.evidence.join import MICROSECOND, EvidenceRules
from roigate.evidence.probabilities import is_distribution
from roigate.evidence.values import Value
from roigate.ledger.evidence.rows.segments import ROW_KINDS, RowKind

MAX_SPELLINGS = 20_000
_IS_QUERY = re.compile(r"(\s|--[^\n]*\n|/\*.*?\*/|\()*(select|with)\s", re.IGNORECASE | re.DOTALL)
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)')


class LabelMemo(msgspec.Struct):
    unmatched: int = 0
    lead_us: int = 0
    """The most by which a label's time was seen to precede its prediction's."""


class Warehouse(Engine):
    dialect: ClassVar[str]
    functions: ClassVar[dict[str, str]]
    """Its own SQL for `MICROS` and `BINARY_ORDER`, around the column `x`."""
    scan_once: ClassVar[str] = ""
    """What makes it work out a common table once, if anything does."""

    def __init__(
        self, tables: TableSettings, records: RecordSettings, rules: EvidenceRules, memo: str
    ) -> None:
        super().__init__(rules)
        self._tables, self._memo = tables, msgspec.json.decode(memo or "{}", type=LabelMemo)
        self._sources = {kind: self._source(getattr(tables, kind)) for kind in ROW_KINDS}
        self._columns = {
            kind: TableColumns(
                kind, self.types(f"SELECT * FROM (\n{source}\n) s LIMIT 0"), records, rules.loss
            )
            for kind, source in self._sources.items()
        }
        self.has_features = self._columns["predictions"].has_features
        self._span, self._relations = Span(), dict[str, str]()

    @abstractmethod
    def run(self, statement: str) -> list[Any]:
        """`statement` is in the engine's own dialect."""

    @abstractmethod
    def types(self, statement: str) -> dict[str, ColumnType]: ...

    @abstractmethod
    def shadows_sql(self, json_literal: str) -> str:
        """In its own dialect, the rows of a JSON list of objects with `base.SCORE_COLUMNS`."""

    def select(self, span: Span, shadows: str) -> None:
        self._define(span)
        self._define_values({kind: self._spellings(kind) for kind in ROW_KINDS})
        if shadows != "[]":
            self._relations["ledger_shadows"] = self.shadows_sql(
                exp.Literal.string(shadows).sql(self.dialect)
            )

    def rows(self, query: str) -> list[Any]:
        return self.run(self._whole(query))

    def statement(self, query: str, span: Span) -> str:
        self._define(span)
        self._define_values({kind: {} for kind in ROW_KINDS})
        return self._whole(query, pretty=True)

    def unmatched_labels(self) -> int:
        """Only a read of everything can count them, since a label may be for an earlier window."""
        for _, unmatched, _, lead_us in self.rows(matches_query()):
            whole = self._span.start_us is None
            self._memo.unmatched = int(unmatched if whole else min(unmatched, self._memo.unmatched))
            self._memo.lead_us = max(self._memo.lead_us, lead_us or 0)
        return self._memo.unmatched

    def memo(self) -> str:
        return msgspec.json.encode(self._memo).decode()

    def _source(self, text: str) -> str:
        """A SELECT is sent as it was written. Each part of a table's name is quoted."""
        if _IS_QUERY.match(text):
            return text.strip().rstrip(";")
        parts = ["".join(found).replace('""', '"') for found in _NAME_PART.findall(text.strip())]
        return "SELECT * FROM " + ".".join(exp.to_identifier(p, quoted=True).sql(self.dialect) for p in parts)

    def _define(self, span: Span) -> None:
        # The user's own queries come first, so that no name of ours hides one of their tables.
        self._span, self._relations = span, {f"roigate_{kind}": sql for kind, sql in self._sources.items()}
        start, end = (
            None if us is None else ORIGIN + us * MICROSECOND for us in (span.start_us, span.end_us)
        )
        labels_from: datetime | None = (
            start and start - self._memo.lead_us * MICROSECOND - self._tables.lookback
        )
        queries = {
            "predictions": self._columns["predictions"].query(
                "roigate_predictions", start, end, self._tables.partition_by
            ),
            "labels": self._columns["labels"].query("roigate_labels", labels_from, None, None),
        }
        self._relations |= {f"read_{kind}": self._translated(query, True) for kind, query in queries.items()}

    def _spellings(self, kind: RowKind) -> dict[str, Value | None]:
        """Checks every row. Each text is read by the rule for records, and returned if that changes it."""
        field, loss = kind[:-1], self.rules.loss
        each_class = "value_number" if loss.counts_numbers(field) else "CAST(NULL AS DOUBLE)"
        found = self.rows(
            "SELECT fault, spelling, MIN(value_number), MAX(value_number), MIN(id), COUNT(*) FROM ("
            f"SELECT r.*, {each_class} AS class_number FROM read_{kind} r) c "
            "GROUP BY fault, spelling, class_number "
            f"ORDER BY fault NULLS LAST, LENGTH(spelling) NULLS FIRST LIMIT {MAX_SPELLINGS + 1}"
        )
        changed: dict[str, Value | None] = {}
        for fault, spelling, least, greatest, id, rows in found:
            more = f" and {rows - 1:,} more rows" if rows > 1 else ""
            if fault:
                raise InputError(f"the table of {kind}, id {id!r}{more}: {fault}")
            for sent in (spelling, least, greatest):
                value, fault = loss.read(field, sent)
                if fault:
                    raise InputError(f"the table of {kind}: {fault}")
                if isinstance(sent, str) and value != sent and not _reads_alike(sent, value):
                    changed[sent] = value
        if len(found) > MAX_SPELLINGS and (changed or not loss.takes_distributions):
            raise InputError(
                f"the table of {kind} has over {MAX_SPELLINGS:,} different texts or classes as its {field}. "
                "Give numbers as numbers, and probabilities as plain JSON, if need be in a SELECT"
            )
        return changed

    def _define_values(self, spellings: dict[RowKind, dict[str, Value | None]]) -> None:
        for kind, changed in spellings.items():
            number, text = "value_number", "spelling"
            if numbers := {sent: value for sent, value in changed.items() if isinstance(value, float)}:
                number = f"CASE spelling {_cases(numbers)} ELSE value_number END"
            if texts := {sent: value if isinstance(value, str) else None for sent, value in changed.items()}:
                text = f"CASE spelling {_cases(texts)} ELSE spelling END"
            rest, kept = "label_id, version, shadow, weight, features", self._span.sql()
            if kind == "labels":
                rest, kept = "0 AS part", f"{number} IS NOT NULL OR {text} IS NOT NULL"
            self._relations[f"table_{kind}"] = self._translated(
                f"SELECT id, time_us, {number} AS value_number, {text} AS value_text, {rest} "
                f"FROM read_{kind} WHERE {kept}",
                pretty=True,
            )

    def _whole(self, query: str, pretty: bool = False) -> str:
        tables = [
            common_tables({name: sql}, self.scan_once if name.startswith("table_") else "")
            for name, sql in self._relations.items()
        ]
        own = self._translated(query, pretty)
        return "WITH " + ",\n".join(tables) + f"\nSELECT * FROM (\n{own}\n) result" if tables else own

    def _translated(self, query: str, pretty: bool) -> str:
        tree = sqlglot.parse_one(query, read="duckdb")
        for table in () if self.scan_once else tree.find_all(exp.CTE):
            table.set("materialized", None)
        for call in reversed(list(tree.find_all(exp.Anonymous))):
            if template := self.functions.get(call.name):
                spelt = exp.paren(sqlglot.parse_one(template, read=self.dialect))
                for column in list(spelt.find_all(exp.Column)):
                    if column.name == "x":
                        column.replace(exp.paren(call.expressions[0]))
                call.replace(spelt)
        return tree.sql(self.dialect, pretty=pretty, unsupported_level=sqlglot.ErrorLevel.IGNORE)


def _cases(values: dict[str, Any]) -> str:
    return " ".join(f"WHEN {literal(sent)} THEN {literal(value)}" for sent, value in values.items())


def _reads_alike(sent: str, value: Value | None) -> bool:
    """Whether the query can take a distribution as it was written."""
    if not (isinstance(value, str) and is_distribution(value)):
        return False
    try:
        found = json.loads(sent)
        keyed = isinstance(found, list) or all(f'"{name}":' in sent for name in found)
        return keyed and "\n" not in sent and found == json.loads(value)
    except ValueError:
        return False
