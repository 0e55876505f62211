"""SQL that reads numbers as people write them: `1.234,5`, `1 234.5`, `(12)`, `TRUE`."""

from dataclasses import dataclass
from functools import cached_property

from roigate.domain.errors import InputError
from roigate.tables.cells import Cells, quoted

NO_VALUE = ("na", "n/a", "#n/a", "<na>", "null", "\\n", "nan", "nat")
"""Never a class either."""
_NO_NUMBER = (*NO_VALUE, "none", "-nan", "?", "-", "--", ".")
_TWO_WAYS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_GAP = r"[ '’\xa0\x{202f}\x{2009}]"  # noqa: RUF001


@dataclass(frozen=True, slots=True)
class NumberSql:
    """How to read a column, in SQL. `value` is NULL where the cell is missing or has a `fault`."""

    value: str
    missing: str
    fault: str


def trimmed(cell: str, *, blank_is_null: bool = False) -> str:
    # trim() decodes every character, which takes longer than all else that is done to a cell.
    ends = " OR ".join(f"ends_with({cell}, chr({code}))" for code in (9, 32, 160))
    bare = f"trim({cell}, chr(9) || chr(32) || chr(160))"
    bare = f"nullif({bare}, '')" if blank_is_null else bare
    return f"(CASE WHEN {cell} < '!' OR {cell} >= chr(127) OR {ends} THEN {bare} ELSE {cell} END)"


def is_missing(cell: str, markers: tuple[str, ...]) -> str:
    listed = ", ".join(quoted(marker.strip().lower()) for marker in ("", *markers))
    return f"coalesce(lower({trimmed(cell)}) IN ({listed}), true)"


def _pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"(\d+|[1-9]\d{{0,2}}(({group}|{_GAP})\d{{3}})+)"
    return rf"[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"


def _signed(cell: str) -> str:
    """The cell without a dollar sign, and with its minus in front, however accountants wrote it."""
    plain = f"regexp_replace(replace({trimmed(cell)}, chr(8722), '-'), '^([-(]?)[$] ?', '\\1')"
    return f"regexp_replace({plain}, '^(?:\\((.+)\\)|([\\d.,]+)-)$', '-\\1\\2')"


@dataclass(frozen=True)
class Numbers:
    cells: Cells

    def missing(self, cell: str) -> str:
        return is_missing(cell, (*_NO_NUMBER, *self.cells.format.missing))

    def reading(self, cell: str) -> NumberSql:
        markers, missing = self.cells.format.missing, self.missing(cell)
        plain = f"try_cast({cell} AS DOUBLE)"
        ambiguous = "false"
        if cell in {f"c{at}" for at in self.cells.doubles - self.cells.float32s}:
            value = plain = f"d{cell[1:]}"
        elif self.points_are_decimal and not self.cells.has_row(
            f"CASE WHEN {plain} IS NULL THEN NOT {missing} ELSE contains({cell}, '_') END"
        ):
            value = plain
        else:
            decimal = self.cells.format.decimal or self._mark_of_column(cell)
            text = _signed(cell)
            if decimal is None:
                two_ways = _TWO_WAYS if self.cells.delimiter == ";" else _TWO_WAYS.replace("[.,]", ",")
                ambiguous = f"fits({text}, {quoted(two_ways)})"
            value = f"CASE WHEN {ambiguous} THEN NULL ELSE {self._parsed(text, decimal or '.')} END"
        # A marker such as -200 also stands for -200.0 and -200,0.
        marked = "".join(
            f" OR coalesce({value} = try_cast({quoted(marker.replace(',', '.'))} AS DOUBLE), false)"
            for marker in markers
        )
        return NumberSql(
            f"CASE WHEN isfinite({value}) AND NOT (false{marked}) THEN {value} END",
            f"({missing}{marked})",
            f"CASE WHEN {ambiguous} THEN 'may hold a decimal mark or a thousands mark; set --decimal . or "
            f"--decimal , (`decimal` in the config)' WHEN isinf({plain}) THEN 'is not a finite number' "
            f"WHEN starts_with({trimmed(cell)}, '[') THEN 'is not a number, but a list. Name one element, "
            "as in --column prediction=scores[0]' "
            "ELSE 'is not a number. If it stands for a missing value, name it with --missing' END",
        )

    @cached_property
    def points_are_decimal(self) -> bool:
        """Whether a cell such as 1.234 can be taken at its face."""
        if self.cells.format.decimal or self.cells.delimiter in (",", None) or self.cells.doubles:
            return self.cells.format.decimal != ","
        return self._mark_of_file == "."

    @property
    def commas_are_decimal(self) -> bool:
        return not self.points_are_decimal and (self.cells.format.decimal or self._mark_of_file) == ","

    def _mark_of_column(self, cell: str) -> str | None:
        if not self.cells.one(f"SELECT 1 FROM cells WHERE contains({cell}, '.') OR contains({cell}, ',')"):
            return "."
        return self._mark_in([cell]) or self._mark_of_file

    @cached_property
    def _mark_of_file(self) -> str | None:
        return self._mark_in([f"c{at}" for at in range(len(self.cells.names))], "(FROM cells LIMIT 50000)")

    def _mark_in(self, columns: list[str], rows: str = "cells") -> str | None:
        """The decimal mark, by the cells that can be read in one way only."""
        point, comma = (f"fits(text, {quoted(_pattern(mark))})" for mark in ".,")
        found = self.cells.one(
            f"SELECT count(*) FILTER ({point} AND NOT {comma}), count(*) FILTER ({comma} AND NOT {point}) "
            f"FROM (SELECT {_signed('cell')} AS text FROM (SELECT unnest([{', '.join(columns)}]) AS cell "
            f"FROM {rows}) WHERE contains(cell, '.') OR contains(cell, ','))"
        )
        points, commas = found or (0, 0)
        if self.cells.unrelated:
            if commas:
                raise InputError(f"{self.cells.name} must be read one by one, unless `decimal` is set")
            return None
        return None if points == commas else "." if points > commas else ","

    @staticmethod
    def _parsed(text: str, decimal: str) -> str:
        bare = f"replace(regexp_replace({text}, '[^0-9eE+{decimal}-]', '', 'g'), ',', '.')"
        return (
            f"CASE WHEN fits({text}, {quoted(_pattern(decimal))}) THEN try_cast({bare} AS DOUBLE) "
            f"WHEN lower({text}) = 'true' THEN 1 WHEN lower({text}) = 'false' THEN 0 END"
        )
