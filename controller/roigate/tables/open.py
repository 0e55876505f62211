"""Opens a table of any kind."""

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from roigate.domain.errors import InputError, RoigateError
from roigate.domain.settings.file_format import FileFormat
from roigate.tables.cells import MAX_COLUMNS, Cells, quoted
from roigate.tables.csv_file import load_csv, read_lines
from roigate.tables.decode import MAX_LINE, PlainFile, copy_plain
from roigate.tables.table import folded

_NUMERIC = re.compile("DOUBLE|FLOAT|U?(TINYINT|SMALLINT|INTEGER|BIGINT)")


@contextmanager
def open_cells(
    path: Path,
    name: str,
    format: FileFormat,
    expected: Collection[str],
    *,
    memory_mb: int | None = None,
    parse: bool = False,
) -> Iterator[Cells]:
    """`expected` names help to tell the header from notes. Past `memory_mb`, cells go to disk.

    With `parse`, plain numbers may lose their spelling, and `007` become `7`.
    """
    with tempfile.TemporaryDirectory(prefix="roigate-") as folder:
        plain = copy_plain(path, name, Path(folder, "table"), format.encoding)
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(Path(folder, "spill")),
        }
        if memory_mb:
            config |= {"memory_limit": f"{memory_mb}MB", "threads": 1}
        with closing(duckdb.connect(config=config)) as database:
            try:
                database.execute(
                    f"SET enable_progress_bar=false; SET TimeZone={quoted(format.timezone)};"
                    "CREATE MACRO fits(text, pattern) AS regexp_full_match(text, pattern)"
                )
                cells = Cells(database, name, format, [])
                if plain.syntax == "csv":
                    cells = load_csv(cells, plain, expected, parse)
                elif plain.syntax == "parquet":
                    cells = _load_parquet(cells, plain, parse)
                else:
                    cells = _load_json(cells, plain)
                plain.path.unlink()
                yield cells
            except duckdb.Error as error:
                cause = str(error).replace(str(plain.path), name).partition("\n")[0][:300]
                ours = isinstance(error, duckdb.OutOfMemoryException) or "No space left" in cause
                raise (RoigateError if ours else InputError)(f"cannot read {name}: {cause}") from None


def _load_parquet(cells: Cells, plain: PlainFile, parse: bool) -> Cells:
    source = f"read_parquet({quoted(str(plain.path))}, hive_partitioning=false)"
    described = cells.database.execute(f"DESCRIBE FROM {source}").fetchall()
    cells.check_width(len(described))
    numeric = frozenset(at for at, (_, kind, *_) in enumerate(described) if _NUMERIC.fullmatch(kind))
    stored, shown = [], []
    for at, (_, kind, *_) in enumerate(described):
        field = f"to_json(#{at + 1})" if kind.startswith(("STRUCT", "MAP")) else f"#{at + 1}"
        stored.append(f"{field}{'' if parse and at in numeric else '::VARCHAR'} AS f{at}")
        shown.append(f"f{at}::VARCHAR AS c{at}" + f", f{at}::DOUBLE AS d{at}" * (at in numeric))
    cells.database.execute(
        f"CREATE TABLE fields AS SELECT {', '.join(stored)} FROM {source};"
        "CREATE VIEW cells AS SELECT rowid + 1 AS line, NULL::VARCHAR AS fault, "
        f"{', '.join(shown)} FROM fields"
    )
    return replace(cells, names=[column[0] for column in described], unit="row", doubles=numeric)


def _load_json(cells: Cells, plain: PlainFile) -> Cells:
    if plain.syntax == "json-lines":
        source = read_lines(plain.path, {"body": "VARCHAR"}, "delim=chr(2), quote='', escape=''")
    else:
        layout = "array" if plain.syntax == "json-array" else "unstructured"
        source = (
            f"read_json_objects({quoted(str(plain.path))}, format='{layout}', hive_partitioning=false, "
            f"maximum_object_size={4 * MAX_LINE})"
        )
    cells.database.execute(
        "CREATE TABLE objects AS SELECT CASE WHEN regexp_matches(body, '^\\s*[{]') AND json_valid(body) "
        "THEN body END AS body, NOT regexp_matches(body, '\\S') AS blank "
        f"FROM (SELECT #1::VARCHAR AS body FROM {source})"
    )
    keys = cells.database.execute(
        "SELECT key FROM (SELECT rowid AS row, unnest(keys) AS key, generate_subscripts(keys, 1) AS place "
        "FROM (SELECT rowid, json_keys(body) AS keys FROM objects)) "
        f"GROUP BY key ORDER BY min(row * {MAX_COLUMNS} + place) LIMIT {MAX_COLUMNS + 1}"
    ).fetchall()
    cells.check_width(len(keys))
    spellings: dict[str, list[int]] = {}
    for at, (key,) in enumerate(keys):
        spellings.setdefault(folded(key), []).append(at)
    pointers = ", ".join(quoted("/" + key.replace("~", "~0").replace("/", "~1")) for (key,) in keys)
    columns = "".join(
        f", coalesce({', '.join(f'found[{at + 1}]' for at in places)}) AS c{column}"
        for column, places in enumerate(spellings.values())
    )
    cells.database.execute(
        f"CREATE TABLE cells AS SELECT line, CASE WHEN broken THEN 'not a JSON object' END AS fault{columns} "
        "FROM (SELECT rowid + 1 AS line, body IS NULL AS broken, "
        f"json_extract_string(body, [{pointers or quoted('/')}]) AS found FROM objects "
        "WHERE NOT coalesce(blank, false)); DROP TABLE objects"
    )
    names = [keys[places[0]][0] for places in spellings.values()]
    return replace(cells, names=names, unit="line" if plain.syntax == "json-lines" else "record")
