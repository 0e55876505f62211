"""Portable SQL that turns a warehouse table's typed columns into the fields of predictions or labels."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from roigate.domain.calendar import ORIGIN
from roigate.domain.errors import InputError
from roigate.domain.identifiers import MAX_EXACT_FLOAT, ROUNDED, WHOLE_NUMBER
from roigate.domain.records import EARLIEST, LATEST, MAX_TEXT
from roigate.domain.settings.records import RecordSettings
from roigate.evidence.expressions import listed, literal
from roigate.evidence.join import micros
from roigate.evidence.losses import Loss
from roigate.evidence.values import PLAIN_NUMBER
from roigate.sources.files.record_fields import NO, YES
from roigate.tables.numbers import NO_VALUE
from roigate.tables.table import match_column, no_such_column
from roigate.tables.times import ISO_TIME

ColumnType = Literal["float32", "float", "exact", "time", "nested", "text"]
_NUMBERS = ("float32", "float", "exact")
_MAX_EXACT = {"float": MAX_EXACT_FLOAT, "float32": 2**24}
_BLANKS = literal(" \t\xa0")
_NO_TEXT, _NO_NUMBER = "CAST(NULL AS VARCHAR)", "CAST(NULL AS DOUBLE)"


@dataclass(frozen=True, slots=True)
class TypedColumn:
    sql: str
    type: ColumnType

    @property
    def text(self) -> str:
        """Trimmed, and NULL if blank."""
        cell = f"TO_JSON({self.sql})" if self.type == "nested" else self.sql
        return f"NULLIF(TRIM(CAST({cell} AS VARCHAR), {_BLANKS}), '')"

    @property
    def number(self) -> str:
        """NULL for NaN, and for text that is not a plain number."""
        if self.type not in _NUMBERS:
            return f"CASE WHEN {_fits(self.text, PLAIN_NUMBER)} THEN CAST({self.text} AS DOUBLE) END"
        # By way of its text, a single-precision 0.1 stays 0.1.
        cell = f"CAST({self.sql} AS VARCHAR)" if self.type == "float32" else self.sql
        return f"NULLIF(CAST({cell} AS DOUBLE), CAST('NaN' AS DOUBLE))"


class TableColumns:
    """`MICROS(time)`, the microseconds since 1970, is left for the dialect to spell."""

    def __init__(
        self,
        kind: Literal["predictions", "labels"],
        types: Mapping[str, ColumnType],
        settings: RecordSettings,
        loss: Loss,
    ) -> None:
        self._kind, self._types, self._settings, self._loss = kind, types, settings, loss
        self._names: Mapping[str, str] = getattr(settings.columns, kind)
        self._faults: dict[str, str] = {}
        self._time = self._field("time", required=kind == "predictions")
        self._fields = {"id": self._name("id", required=True), "time_us": self._time_us(), **self._value()}
        self.has_features = False
        if kind == "predictions":
            self._fields |= {name: self._name(name, required=False) for name in ("label_id", "version")}
            self._fields |= {"shadow": self._shadow(), "weight": self._weight(), "features": self._features()}
            self._faults["a shadow must name its version"] = (
                f"{self._fields['shadow']} AND {self._fields['version']} IS NULL"
            )

    def query(self, source: str, start: datetime | None, end: datetime | None, partition: str | None) -> str:
        """The fields, with a value as `value_number` or else as its `spelling`, and any `fault`.

        The bounds are put on the bare columns, so that indexes and partitions serve. They are two days
        wide of the mark, which is more than any zone's offset.
        """
        fault = " ".join(f"WHEN {test} THEN {literal(what)}" for what, test in self._faults.items())
        fields = ",\n  ".join(f"{sql} AS {name}" for name, sql in self._fields.items())
        bounded = [self._time] if self._time else []
        bounded += [self._column(partition, "tables.partition_by")] if partition else []
        bounds = [
            f"({column.sql} {sign} '{time + timedelta(days=days):%Y-%m-%d}' OR {column.sql} IS NULL)"
            for column in bounded
            for sign, time, days in ((">=", start, -2), ("<", end, 2))
            if time is not None
        ]
        if partition and bounded[-1].type not in ("time", "text"):
            raise InputError(
                f"tables.partition_by: {partition!r} must hold dates, or text such as 2025-03-31"
            )
        within = " AND ".join(bounds) or "TRUE"
        return f"SELECT {fields},\n  CASE {fault} END AS fault\nFROM {source} WHERE {within}"

    def _field(self, name: str, required: bool) -> TypedColumn | None:
        if not required and name not in self._names:
            return self._find(name)
        return self._column(self._names.get(name, name), f"records.columns.{self._kind}.{name}")

    def _column(self, name: str, key: str) -> TypedColumn:
        if found := self._find(name):
            return found
        lacks = no_such_column(name, list(self._types), f"the table of {self._kind}")
        raise InputError(f"{lacks}. Name the column in {key}, or make it in a SELECT")

    def _find(self, name: str) -> TypedColumn | None:
        """A column, two joined as in `shop + date`, or the first with a value of `a | b`."""
        if found := match_column(name, self._types, f"the table of {self._kind}"):
            return TypedColumn('"' + found.replace('"', '""') + '"', self._types[found])
        if "|" in name:
            choices = [column.text for each in name.split("|") if (column := self._find(each.strip()))]
            return TypedColumn(f"COALESCE({', '.join(choices)})", "text") if choices else None
        left, plus, right = name.partition("+")
        if plus and (first := self._find(left)) and (second := self._find(right)):
            return TypedColumn(f"({_name_sql(first)} || ' ' || {_name_sql(second)})", "text")
        return None

    def _name(self, name: str, required: bool) -> str:
        if (column := self._field(name, required)) is None:
            return _NO_TEXT
        sql = column.text if name == "version" and column.type == "text" else _name_sql(column)
        sql = f"NULLIF(NULLIF({sql}, 'NaN'), 'nan')"
        if column.type in _MAX_EXACT:
            self._faults[f"{name} {ROUNDED}"] = f"ABS({column.number}) >= {_MAX_EXACT[column.type]}"
        self._faults[f"{name} is longer than {MAX_TEXT} characters"] = f"LENGTH({column.text}) > {MAX_TEXT}"
        if required:
            self._faults[f"{name} is empty"] = f"{sql} IS NULL"
        return f"BINARY_ORDER({sql})"

    def _time_us(self) -> str:
        if (column := self._time) is None:
            return "CAST(NULL AS BIGINT)"
        if column.type not in ("time", "text"):
            raise InputError(f"the time of the {self._kind} is not a date or a time: convert it in a SELECT")
        time = f"CAST({column.sql} AS TIMESTAMPTZ)"
        if column.type == "text":
            time = f"CASE WHEN {_fits(column.sql, ISO_TIME)} THEN {time} END"
            self._faults["time is not written as 2025-03-31T14:00:00Z; convert it in a SELECT"] = (
                f"{column.text} IS NOT NULL AND NOT {_fits(column.sql, ISO_TIME)}"
            )
        time_us = f"(MICROS({time}) - {round(ORIGIN.timestamp() * 1e6)})"
        self._faults[f"time is outside the years {EARLIEST.year} to {LATEST.year}"] = (
            f"{time_us} NOT BETWEEN {micros(EARLIEST)} AND {micros(LATEST) - 1}"
        )
        if self._kind == "predictions":
            self._faults["time is empty"] = f"{time_us} IS NULL"
        return time_us

    def _value(self) -> dict[str, str]:
        field = self._kind[:-1]
        column = self._column(self._names.get(field, field), f"records.columns.{self._kind}.{field}")
        if column.type == "exact" and self._loss.takes_classes(field):
            # A code may be too long for a float.
            column = TypedColumn(f"CAST({column.sql} AS VARCHAR)", "text")
        number, present = column.number, self._present(column)
        spelling = (
            _NO_TEXT if column.type in _NUMBERS else f"CASE WHEN {number} IS NULL THEN {column.text} END"
        )
        if self._settings.format.missing:
            number, spelling = (f"CASE WHEN {present} THEN {each} END" for each in (number, spelling))
        if field == "prediction":
            self._faults["prediction is empty"] = f"{number} IS NULL AND {spelling} IS NULL"
        return {"value_number": number, "spelling": spelling}

    def _present(self, column: TypedColumn, markers: tuple[str, ...] = ()) -> str:
        """A marker such as -200 also stands for -200.0."""
        marked = [each.strip().lower() for each in (*markers, *self._settings.format.missing)]
        numbers = [float(each) for each in marked if each.lstrip("-").replace(".", "", 1).isdecimal()]
        test = f"LOWER({column.text}) NOT IN ({listed(['', *marked])})"
        return f"{test} AND COALESCE({column.number} NOT IN ({listed(numbers)}), TRUE)" if numbers else test

    def _optional_number(self, name: str, column: TypedColumn) -> str:
        if column.type not in _NUMBERS:
            self._faults[f"{name} is not a number"] = (
                f"{self._present(column, NO_VALUE)} AND {column.number} IS NULL"
            )
        if not self._settings.format.missing:
            return column.number
        return f"CASE WHEN {self._present(column)} THEN {column.number} END"

    def _shadow(self) -> str:
        if (column := self._field("shadow", required=False)) is None:
            return "FALSE"
        word = f"LOWER({_name_sql(column)})"
        self._faults["shadow is not true or false"] = (
            f"{self._present(column, NO_VALUE)} AND {word} NOT IN {YES} AND {word} NOT IN {NO}"
        )
        return f"COALESCE({word} IN {YES}, FALSE)"

    def _weight(self) -> str:
        if (column := self._field("weight", required=False)) is None:
            return literal(1.0)
        weight = f"COALESCE({self._optional_number('weight', column)}, 1)"
        self._faults["weight is not from 0 to 1e15"] = f"{weight} NOT BETWEEN 0 AND 1e15"
        return weight

    def _features(self) -> str:
        self.has_features = True
        if names := self._settings.features:
            numbers = (self._optional_number(name, self._column(name, "records.features")) for name in names)
            pairs = (
                f"{literal(json.dumps(name) + ':')} || COALESCE(CAST({number} AS VARCHAR), 'null')"
                for name, number in zip(names, numbers, strict=True)
            )
            return "CONCAT('{', " + ", ',', ".join(pairs) + ", '}')"
        column = self._field("features", required=False)
        self.has_features = column is not None
        return column.text if column else _NO_TEXT


def _fits(text: str, pattern: str) -> str:
    return f"REGEXP_MATCHES({text}, {literal(f'^({pattern})$')})"


def _name_sql(column: TypedColumn) -> str:
    """The rule of `domain/identifiers.py`."""
    if column.type in _MAX_EXACT:
        whole = f"{column.sql} = FLOOR({column.sql}) AND ABS({column.sql}) < {MAX_EXACT_FLOAT}"
        return f"CASE WHEN {whole} THEN CAST(CAST({column.sql} AS BIGINT) AS VARCHAR) ELSE {column.text} END"
    text = column.text
    whole = f"{text} LIKE '%.%0' AND {_fits(text, WHOLE_NUMBER)}"
    return f"CASE WHEN {whole} THEN SPLIT_PART({text}, '.', 1) ELSE {text} END"
