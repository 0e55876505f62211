"""Loads Parquet files that have one schema."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

from roigate.tables.cells import Cells, Unloaded
from roigate.tables.parts import TablePart

_NUMERIC = re.compile("DOUBLE|FLOAT|U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_SMALL_BYTES = 1 << 20


def view_parquet(cells: Cells, part: TablePart, load: Callable[[], Cells]) -> Cells:
    """Leave the files unloaded."""
    cells = load_parquet(cells, part, False)
    ((rows,),) = cells.database.execute(
        f"SELECT sum(num_rows) FROM parquet_file_metadata({part.listed})"
    ).fetchall()
    return replace(cells, unloaded=Unloaded(1, rows, load))


def load_parquet(cells: Cells, part: TablePart, parse: bool) -> Cells:
    run, source = cells.database.execute, f"read_parquet({part.listed}, hive_partitioning=false)"
    described = run(f"DESCRIBE FROM {source}").fetchall()
    cells.check_width(len(described))
    kinds = [kind for _, kind, *_ in described]
    doubles = frozenset(at for at, kind in enumerate(kinds) if _NUMERIC.fullmatch(kind))
    times = frozenset(at for at, kind in enumerate(kinds) if re.fullmatch(r"DATE|TIMESTAMP[\w ]*", kind))
    shown = [f"{_text(f'f{at}', kind)} AS c{at}" for at, kind in enumerate(kinds)]
    shown += [f"f{at}::DOUBLE AS d{at}" for at in doubles] + [f"f{at} AS t{at}" for at in times]
    fields = ", ".join(f"#{at + 1} AS f{at}" for at in range(len(kinds)))
    rows = f"SELECT row_number() OVER () AS line, {fields} FROM {source}"
    # Large files are read where they lie, and only the columns that are used.
    if parse or sum(path.stat().st_size for path in part.paths) < _SMALL_BYTES * len(part.paths):
        run(f"CREATE TABLE fields AS {rows}")
        rows = "FROM fields"
    run(f"CREATE VIEW cells AS SELECT line, NULL::VARCHAR AS fault, {', '.join(shown)} FROM ({rows})")
    counts = dict(run(f"SELECT file_name, num_rows FROM parquet_file_metadata({part.listed})").fetchall())
    lines = accumulate((counts[str(path)] for path in part.paths), initial=1)
    return replace(
        cells,
        names=[column[0] for column in described],
        starts=[
            start._replace(line=line, unit="row") for start, line in zip(part.starts, lines, strict=False)
        ],
        doubles=doubles,
        float32s=frozenset(at for at in doubles if kinds[at] == "FLOAT"),
        times=times,
    )


def _text(field: str, kind: str) -> str:
    """A number has no closing zeros. A float too large to be exact keeps them, and is known by them."""
    if kind.startswith(("STRUCT", "MAP")) or kind.endswith("]"):
        return f"to_json({field})::VARCHAR"
    if kind.startswith("DECIMAL") and not kind.endswith(",0)"):
        return f"regexp_replace({field}::VARCHAR, '[.]?0*$', '')"
    if kind in ("DOUBLE", "FLOAT"):
        exact = f"{field} % 1 = 0 AND abs({field}) < 2 ** 53"
        return f"CASE WHEN {exact} THEN {field}::BIGINT::VARCHAR ELSE {field}::VARCHAR END"
    return f"{field}::VARCHAR"
