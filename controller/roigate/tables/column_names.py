"""From what a user calls a column to the SQL of its cells."""

import re

from roigate.tables.cells import Cells, quoted
from roigate.tables.numbers import trimmed
from roigate.tables.table import match_column


def named_cell(cells: Cells, column: str, used: set[str]) -> str | None:
    """A column, two joined as in `Date + Time`, the first with a value of `a | b`, or a key inside one.

    `request.rows[0].id` looks inside objects and lists, and inside text that holds JSON.
    The file's columns that it draws on are added to `used`.
    """
    if found := match_column(column, cells.names, cells.name):
        used.add(found)
        return f"c{cells.names.index(found)}"
    if "|" in column:
        choices = [cell for each in column.split("|") if (cell := named_cell(cells, each.strip(), used))]
        filled = ", ".join(f"nullif({cell}, '')" for cell in choices)
        return f"coalesce({filled})" if choices else None
    left, plus, right = column.partition("+")
    if plus and (first := named_cell(cells, left, used)) and (second := named_cell(cells, right, used)):
        return f"({trimmed(first)} || ' ' || {trimmed(second)})"
    outer, *keys = re.sub(r"\[(\d+)\]", r".\1", column.strip()).split(".")
    if not (keys and (cell := named_cell(cells, outer, used))):
        return None
    # One key at a time, so that a value that is JSON text is parsed again.
    for key in keys:
        cell = f"json_extract_string({cell}, {quoted('/' + key.replace('~', '~0').replace('/', '~1'))})"
    return f"rtrim(try({cell}), chr(10) || chr(13))"
