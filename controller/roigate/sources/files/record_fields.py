"""SQL that turns a table's columns into the fields of one kind of record."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from roigate.domain.errors import InputError
from roigate.domain.records import Kind
from roigate.evidence.losses import Loss
from roigate.tables.cells import Cells, quoted
from roigate.tables.column_names import named_cell
from roigate.tables.numbers import NO_VALUE, Numbers, NumberSql, is_missing, trimmed
from roigate.tables.table import no_such_column
from roigate.tables.times import time_reading

_YES, _NO = "('true', '1', '1.0', '1,0', 'yes', 'y', 't')", "('false', '0', '0.0', '0,0', 'no', 'n', 'f')"


@dataclass(frozen=True, slots=True)
class Field:
    value: str
    fault: str
    """NULL for a good row."""


@dataclass
class Fields:
    cells: Cells
    kind: Kind
    names: Mapping[str, str]
    loss: Loss
    used: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._numbers = Numbers(self.cells)

    def read(self, name: str, required: bool) -> Field | None:
        """None for an optional field that the table lacks."""
        column = self.names.get(name, name)
        cell = named_cell(self.cells, column, self.used)
        if cell is not None:
            return self._field(column, cell, self._reading(name, cell), required)
        if required or name in self.names:
            raise InputError(
                f"{no_such_column(column, self.cells.names, self.cells.name)}. Say which holds the {name}, "
                f"with --column {name}=NAME or in the model's records.columns.{self.kind}"
            )
        return None

    def features(self, columns: tuple[str, ...]) -> Field:
        pairs, faults = [], []
        for column in columns:
            cell = named_cell(self.cells, column, self.used)
            if cell is None:
                raise InputError(
                    f"records.features: {no_such_column(column, self.cells.names, self.cells.name)}"
                )
            feature = self._field(column, cell, self._numbers.reading(cell), required=False)
            pairs.append(f"{quoted(column)}, {feature.value}")
            faults.append(feature.fault)
        return Field(f"json_object({', '.join(pairs)})", f"coalesce({', '.join(faults)})")

    def _reading(self, name: str, cell: str) -> NumberSql:
        text, blank = trimmed(cell), is_missing(cell, ())
        if name in ("time", "serving_from"):
            reading = time_reading(self.cells, cell)
            return replace(reading, value=f"({reading.value})::VARCHAR || 'Z'")
        if name == "shadow":
            value = f"CASE WHEN lower({text}) IN {_YES} THEN true WHEN lower({text}) IN {_NO} THEN false END"
            return NumberSql(value, blank, "'is not true or false'")
        if name == "features":
            return NumberSql(
                f"CASE WHEN json_valid({cell}) THEN {cell}::JSON END", blank, "'is not a JSON object'"
            )
        if name == "id" and cell in {f"c{at}" for at in self.cells.doubles}:
            # pandas turns whole numbers into floats once a column has had a gap. Past 2**53 it rounds them.
            rounded = f"regexp_matches({cell}, '[.e]') AND abs(d{cell[1:]}) >= 2 ** 53"
            value = f"CASE WHEN NOT ({rounded}) THEN regexp_replace(nullif({cell}, 'nan'), '[.]0$', '') END"
            return NumberSql(value, blank, "'is not a usable id: store the column as text or whole numbers'")
        if name in ("id", "version", "artifact"):
            rounded = f"contains({cell}, 'E+') AND fits({text}, '\\d([.,]\\d+)?E\\+\\d+')"
            fault = "'was rounded by a spreadsheet; export the column as text'"
            return NumberSql(f"CASE WHEN NOT ({rounded}) THEN nullif({text}, '') END", blank, fault)
        if name in ("prediction", "label") and self.loss.takes_classes(name):
            missing = is_missing(
                cell, (*(NO_VALUE if self.cells.delimiter else ()), *self.cells.format.missing)
            )
            if self._numbers.commas_are_decimal:
                text = f"coalesce(({self._numbers.reading(cell).value})::VARCHAR, {text})"
            return NumberSql(f"CASE WHEN NOT {missing} THEN {text} END", missing, "''")
        reading = self._numbers.reading(cell)
        # An absent weight or cost has a default, but NaN is the trace of a failed computation.
        nan = f"coalesce(lower({text}) = 'nan', false)"
        fault = f"CASE WHEN {nan} THEN 'is not a finite number' ELSE {reading.fault} END"
        return NumberSql(reading.value, f"({reading.missing} AND NOT {nan})", fault)

    @staticmethod
    def _field(column: str, cell: str, reading: NumberSql, required: bool) -> Field:
        shown = f"{quoted(column + ' ')} || '''' || left({cell}, 60) || ''' '"
        absent = f"CASE WHEN {is_missing(cell, ())} THEN {quoted(column + ' is empty')} "
        absent += f"ELSE {shown} || 'stands for a missing value' END"
        return Field(
            reading.value,
            f"CASE WHEN {reading.value} IS NOT NULL THEN NULL WHEN {reading.missing} "
            f"THEN {absent if required else 'NULL'} ELSE {shown} || {reading.fault} END",
        )
