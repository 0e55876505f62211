"""From what a user calls a column to the SQL of its cells."""

from roigate.tables.cells import Cells, quoted
from roigate.tables.numbers import trimmed
from roigate.tables.table import match_column


def named_cell(cells: Cells, column: str, used: set[str]) -> str | None:
    """A column, or two joined as in `Date + Time`, or a key inside one as in `request.id`.

    The file's columns that it draws on are added to `used`.
    """
    if found := match_column(column, cells.names, cells.name):
        used.add(found)
        return f"c{cells.names.index(found)}"
    left, plus, right = column.partition("+")
    if plus and (first := named_cell(cells, left, used)) and (second := named_cell(cells, right, used)):
        return f"({trimmed(first)} || ' ' || {trimmed(second)})"
    outer, dot, inner = column.partition(".")
    if dot and (cell := named_cell(cells, outer, used)):
        return f"try(json_extract_string({cell}, {quoted('/' + inner.replace('.', '/'))}))"
    return None
