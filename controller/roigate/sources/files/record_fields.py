"""SQL that turns a table's columns into the fields of one kind of record."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from roigate.domain.errors import InputError
from roigate.domain.records import Kind
from roigate.evidence.losses import Loss
from roigate.tables.cells import Cells, quoted
from roigate.tables.column_names import named_cell
from roigate.tables.identifiers import name_reading
from roigate.tables.numbers import NO_VALUE, Numbers, NumberSql, is_missing, trimmed
from roigate.tables.table import no_such_column
from roigate.tables.times import time_reading

YES, NO = "('true', '1', '1.0', '1,0', 'yes', 'y', 't')", "('false', '0', '0.0', '0,0', 'no', 'n', 'f')"


@dataclass(frozen=True, slots=True)
class Field:
    value: str
    fault: str
    """NULL for a good row."""
    absent: str = "NULL"
    """The same, for rows whose value is known to be NULL. It spares computing the value twice."""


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
        cell = self._cell(column, required or name in self.names)
        if cell is not None:
            # A row without a label is no fault: the label has not come yet.
            return self._field(column, cell, self._reading(name, cell), required and name != "label")
        if required or name in self.names:
            names = list(dict.fromkeys([*self.cells.names, *self.cells.starts[0].file.partitions]))
            raise InputError(
                f"{no_such_column(column, names, self.cells.name)}. Say which holds the {name}, "
                f"with --column {name}=NAME or in the model's records.columns.{self.kind}"
            )
        return None

    def features(self, columns: tuple[str, ...]) -> Field:
        pairs, faults = [], []
        for column in columns:
            cell = self._cell(column, True)
            if cell is None:
                raise InputError(
                    f"records.features: {no_such_column(column, self.cells.names, self.cells.name)}"
                )
            feature = self._field(column, cell, self._numbers.reading(cell), required=False)
            pairs.append(f"{quoted(column)}, {feature.value}")
            faults.append(feature.fault)
        fault = f"coalesce({', '.join(faults)})"
        return Field(f"CASE WHEN {fault} IS NULL THEN json_object({', '.join(pairs)}) END", fault, fault)

    def _cell(self, column: str, in_every_file: bool) -> str | None:
        drawn_on: set[str] = set()
        cell = named_cell(self.cells, column, drawn_on)
        if in_every_file and "|" not in column and (lacked := drawn_on & self.cells.lacking.keys()):
            raise InputError(
                f"{self.cells.lacking[min(lacked)]} has no column {min(lacked)!r}, as other files do"
            )
        self.used |= drawn_on
        return cell

    def _reading(self, name: str, cell: str) -> NumberSql:
        text = trimmed(cell)
        unknown = is_missing(cell, (*NO_VALUE, *self.cells.format.missing))
        if name in ("time", "serving_from"):
            return time_reading(self.cells, cell)
        if name == "shadow":
            value = f"CASE WHEN lower({text}) IN {YES} THEN true WHEN lower({text}) IN {NO} THEN false END"
            return NumberSql(value, unknown, "'is not true or false'")
        if name == "features":
            return NumberSql(
                f"CASE WHEN NOT {unknown} AND json_valid({cell}) THEN {cell}::JSON END",
                unknown,
                "'is not a JSON object'",
            )
        if name in ("id", "label_id", "version"):
            return name_reading(self.cells, cell, is_id=name != "version")
        if name in ("artifact", "recipe"):
            return NumberSql(f"CASE WHEN NOT {unknown} THEN {text} END", unknown, "''")
        if name in ("prediction", "label") and self.loss.takes_classes(name):
            missing = is_missing(
                cell, (*(NO_VALUE if self.cells.delimiter else ()), *self.cells.format.missing)
            )
            if self._numbers.commas_are_decimal:
                text = f"coalesce(({self._numbers.reading(cell).value})::VARCHAR, {text})"
            return NumberSql(f"CASE WHEN NOT {missing} THEN {text} END", missing, "''")
        return self._numbers.reading(cell)

    @staticmethod
    def _field(column: str, cell: str, reading: NumberSql, required: bool) -> Field:
        shown = f"{quoted(column + ' ')} || '''' || left({cell}, 60) || ''' '"
        absent = f"CASE WHEN {is_missing(cell, ())} THEN {quoted(column + ' is empty')} "
        absent += f"ELSE {shown} || 'stands for a missing value' END"
        why = f"CASE WHEN {reading.missing} THEN {absent if required else 'NULL'} "
        why += f"ELSE {shown} || {reading.fault} END"
        return Field(reading.value, f"CASE WHEN {reading.value} IS NULL THEN {why} END", why)
