"""Opens a table of any kind, in one file or many."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from roigate.domain.errors import InputError, RoigateError
from roigate.domain.settings.file_format import FileFormat
from roigate.tables.cells import Cells, quoted
from roigate.tables.csv_file import load_csv, view_csv
from roigate.tables.files import TableFile, TableFiles
from roigate.tables.json_file import load_json
from roigate.tables.merge import merged, partition_keys, with_partitions
from roigate.tables.parquet_file import load_parquet, view_parquet
from roigate.tables.parts import TablePart, parts_of
from roigate.tables.scratch import scratch_database

ONE_PASS_BYTES = 1 << 18
"""A smaller table gains too little from one pass to risk needing two."""


@contextmanager
def open_cells(
    path: Path | TableFiles,
    name: str,
    format: FileFormat,
    expected: Collection[str],
    *,
    memory_mb: int | None = None,
    parse: bool = False,
    one_pass: bool = False,
) -> Iterator[Cells]:
    """`expected` names tell the header from notes, and may be partitions. Past `memory_mb`, cells go to disk.

    With `parse`, plain numbers may lose their spelling, and `007` become `7`.
    With `one_pass`, a large table may be left unloaded, so its rows must be read by `Cells.store`.
    """
    table = path if isinstance(path, TableFiles) else TableFiles(name, [TableFile(path, name)])
    with scratch_database(memory_mb) as (database, folder):
        try:
            database.execute(
                f"SET TimeZone={quoted(format.timezone)};"
                "CREATE MACRO fits(text, pattern) AS regexp_full_match(text, pattern)"
            )
            cells = Cells(database, name, format, [], unrelated=table.unrelated and len(table.files) > 1)
            parts = parts_of(cells, table.files, folder, expected)

            def load() -> Cells:
                loaded = (_load(cells, part, expected, parse) for part in parts)
                return with_partitions(next(loaded) if len(parts) == 1 else merged(loaded), expected)

            whole = one_pass and len(parts) == 1 and not partition_keys(parts[0].starts, expected)
            yield (whole and _view(cells, parts[0], load)) or load()
        except duckdb.Error as error:
            copy = rf"{re.escape(str(folder))}/table-(\d+)"
            cause = re.sub(copy, lambda found: table.files[int(found[1])].name, str(error))
            cause = cause.partition("\n")[0][:300]
            ours = isinstance(error, duckdb.OutOfMemoryException) or "No space left" in cause
            raise (RoigateError if ours else InputError)(f"cannot read {name}: {cause}") from None


def _view(cells: Cells, part: TablePart, load: Callable[[], Cells]) -> Cells | None:
    cells = replace(cells, starts=part.starts)
    if sum(path.stat().st_size for path in part.paths or [part.plain.path]) < ONE_PASS_BYTES:
        return None
    if part.plain.syntax == "parquet":
        return view_parquet(cells, part, load)
    return view_csv(cells, part.plain, part.header, load) if part.header and not part.header.gap else None


def _load(cells: Cells, part: TablePart, expected: Collection[str], parse: bool) -> Cells:
    cells = replace(cells, starts=part.starts)
    if part.plain.syntax == "parquet":
        return load_parquet(cells, part, parse)
    cells = (
        load_csv(cells, part.plain, part.header, parse) if part.header else load_json(cells, part, expected)
    )
    for path in part.paths or [part.plain.path]:
        path.unlink()
    return cells
