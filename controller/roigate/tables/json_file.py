"""Loads JSON Lines, JSON arrays, and objects that follow each other."""

from collections.abc import Collection
from dataclasses import replace
from itertools import accumulate

from roigate.tables.cells import MAX_COLUMNS, Cells, quoted
from roigate.tables.csv_file import read_lines
from roigate.tables.decode import MAX_LINE
from roigate.tables.parts import TablePart
from roigate.tables.table import folded


def load_json(cells: Cells, part: TablePart, expected: Collection[str]) -> Cells:
    run, by_line = cells.database.execute, part.plain.syntax == "json-lines"
    if by_line:
        source = read_lines(part.plain.path, {"body": "VARCHAR"}, "delim=chr(2), quote='', escape=''")
    else:
        layout = "array" if part.plain.syntax == "json-array" else "unstructured"
        source = (
            f"read_json_objects({part.listed}, format='{layout}', hive_partitioning=false, "
            f"maximum_object_size={4 * MAX_LINE})"
        )
    run(
        "CREATE TABLE objects AS SELECT CASE WHEN regexp_matches(body, '^\\s*[{]') AND json_valid(body) "
        "THEN body END AS body, NOT regexp_matches(body, '\\S') AS blank, file "
        f"FROM (SELECT #1::VARCHAR AS body, file_index AS file FROM {source})"
    )
    if not by_line:
        counts = dict(run("SELECT file, count(*) FROM objects GROUP BY file").fetchall())
        lines = accumulate((counts.get(file, 0) for file in range(len(part.paths))), initial=1)
        starts = [
            start._replace(line=line, unit="record") for start, line in zip(part.starts, lines, strict=False)
        ]
        cells = replace(cells, starts=starts)
    keys = run(
        "SELECT key FROM (SELECT rowid AS row, unnest(keys) AS key, generate_subscripts(keys, 1) AS place "
        "FROM (SELECT rowid, json_keys(body) AS keys FROM objects)) "
        f"GROUP BY key ORDER BY min(row * {MAX_COLUMNS} + place) LIMIT {MAX_COLUMNS + 1}"
    ).fetchall()
    cells.check_width(len(keys))
    pointers = [quoted("/" + key.replace("~", "~0").replace("/", "~1")) for (key,) in keys]
    spellings: dict[str, list[str]] = {}
    wanted = set(map(folded, expected))
    for at, (key,) in enumerate(keys):
        cell = f"found[{at + 1}]"
        if folded(key) in wanted:
            # The number 1.0 is 1, and the text "1.0" is not.
            whole = f"fits({cell}, '-?\\d{{1,15}}[.]0') AND json_type(body, {pointers[at]}) = 'DOUBLE'"
            cell = f"CASE WHEN ends_with({cell}, '.0') AND {whole} THEN {cell}[:-3] ELSE {cell} END"
        spellings.setdefault(folded(key), []).append(cell)
    columns = "".join(f", coalesce({', '.join(each)}) AS c{at}" for at, each in enumerate(spellings.values()))
    run(
        "CREATE TABLE fields AS SELECT line, CASE WHEN body IS NULL THEN 'not a JSON object' END AS fault"
        f"{columns} FROM (SELECT rowid + 1 AS line, body, "
        f"json_extract_string(body, [{', '.join(pointers) or quoted('/')}]) AS found FROM objects "
        "WHERE NOT coalesce(blank, false)); DROP TABLE objects; CREATE VIEW cells AS FROM fields"
    )
    first_spellings = {folded(key): key for (key,) in reversed(keys)}
    return replace(cells, names=[first_spellings[each] for each in spellings])
