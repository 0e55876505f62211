"""SQL that reads ids and versions, by the rule of `domain/identifiers.py`."""

from roigate.domain.identifiers import MAX_EXACT_FLOAT, ROUNDED, WHOLE_NUMBER
from roigate.tables.cells import Cells, quoted
from roigate.tables.numbers import NumberSql, is_missing, trimmed

_MAX_EXACT_FLOAT32 = 2**24
_FROM_SPREADSHEET = r"\d([.,]\d+)?E\+\d+"
_FROM_FLOAT = r"-?(\d{16,}\.0|\d\.\d+[eE]\+?\d\d+|\de\+\d\d+)"


def id_sql(text: str) -> str:
    """`17.0` as `17`. Most cells are spared the pattern."""
    bare = f"regexp_replace({text}, {quoted(f'^{WHOLE_NUMBER}$')}, '\\1')"
    return f"(CASE WHEN ends_with({text}, '0') AND contains({text}, '.') THEN {bare} ELSE {text} END)"


def name_reading(cells: Cells, cell: str, *, is_id: bool) -> NumberSql:
    """A version that is text keeps a closing `.0`: the ledger knows by which spelling it goes."""
    text = trimmed(cell)
    # pandas writes a gap in a column of numbers as NaN. Other markers, such as NA, may be real names.
    missing = is_missing(cell, ("nan",))
    spreadsheet = f"fits({text}, '{_FROM_SPREADSHEET}')"
    rounded = f"(fits({text}, '{_FROM_FLOAT}') AND abs(try_cast({text} AS DOUBLE)) >= {MAX_EXACT_FLOAT})"
    spelt = id_sql(text) if is_id else text
    value = (
        f"CASE WHEN contains({cell}, '.') OR contains({cell}, '+') "
        f"THEN CASE WHEN NOT ({spreadsheet} OR {rounded}) THEN {spelt} END "
        f"WHEN {cell} <> 'nan' AND {cell} <> 'NaN' THEN {trimmed(cell, blank_is_null=True)} END"
    )
    if cell in {f"c{at}" for at in cells.float32s}:
        value = f"CASE WHEN abs(try_cast({cell} AS DOUBLE)) < {_MAX_EXACT_FLOAT32} THEN {value} END"
    fault = (
        f"CASE WHEN {spreadsheet} THEN 'was rounded by a spreadsheet; export the column as text' "
        f"ELSE {quoted(f'is not a usable id. It {ROUNDED}')} END"
    )
    return NumberSql(value, missing, fault)
