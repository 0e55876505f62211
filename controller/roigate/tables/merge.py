"""Makes one table of parts whose columns differ, and adds the columns that partition folders give."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from roigate.domain.errors import InputError
from roigate.tables.cells import Cells, Start
from roigate.tables.table import folded, match_column


def merged(parts: Iterable[Cells]) -> Cells:
    """Each part is in the relation `cells` when it is yielded. Columns are matched by name."""
    places: dict[str, int] = {}
    names: list[str] = []
    seen: list[Cells] = []
    starts: list[Start] = []
    float32s, above = set[int](), 0
    for part in parts:
        run, name = part.database.execute, part.starts[0].file.name
        if not seen:
            run("CREATE TABLE merged (line BIGINT, fault VARCHAR)")
        elif part.delimiter != seen[0].delimiter:
            raise InputError(f"{starts[0].file.name} and {name} have different delimiters: load them apart")
        for column in part.names:
            match_column(column, [each.strip() for each in part.names], name)
            if folded(column) not in places:
                places[folded(column)] = len(names)
                run(f"ALTER TABLE merged ADD COLUMN c{len(names)} VARCHAR")
                names.append(column)
        part.check_width(len(names))
        columns = "".join(f", c{at} AS c{places[folded(each)]}" for at, each in enumerate(part.names))
        run(f"INSERT INTO merged BY NAME SELECT line + {above} AS line, fault{columns} FROM cells")
        starts += [each._replace(line=each.line + above) for each in part.starts]
        above = max(starts[-1].line, (part.one("SELECT max(line) FROM merged") or (0,))[0] or 0)
        float32s |= {places[folded(part.names[at])] for at in part.float32s}
        seen.append(part)
        run("DROP VIEW cells; DROP TABLE IF EXISTS fields; DROP TABLE IF EXISTS tidy")
    run("CREATE VIEW cells AS FROM merged")
    lacking = {
        names[places[key]]: part.starts[0].file.name
        for part in seen
        for key in places.keys() - set(map(folded, part.names))
        if part.names
    }
    none = frozenset[int]()
    return replace(
        seen[0],
        names=names,
        starts=starts,
        lacking=lacking,
        float32s=frozenset(float32s),
        doubles=none,
        times=none,
    )


def partition_keys(starts: Sequence[Start], expected: Collection[str]) -> list[str]:
    """The `expected` columns that folders give."""
    wanted = {folded(name) for each in expected for name in (each, *each.replace("|", "+").split("+"))}
    return sorted(wanted.intersection(key for partitions in _partitions(starts) for key in partitions))


def _partitions(starts: Sequence[Start]) -> list[dict[str, str | None]]:
    return [{folded(key): value for key, value in each.file.partitions.items()} for each in starts]


def with_partitions(cells: Cells, expected: Collection[str]) -> Cells:
    """Only `expected` columns are added, since each costs a copy. A value in the file itself comes first."""
    found, keys = _partitions(cells.starts), partition_keys(cells.starts, expected)
    if not keys:
        return cells
    names, own = list(cells.names), [folded(name) for name in cells.names]
    replaced, added, lacking = ["line AS line"], "", dict(cells.lacking)
    for number, key in enumerate(keys, 1):
        if key in own:
            replaced.append(f"coalesce(c{own.index(key)}, folders[{number}]) AS c{own.index(key)}")
            continue
        added += f", folders[{number}] AS c{len(names)}"
        names.append(key)
        if without := [start for start, each in zip(cells.starts, found, strict=True) if key not in each]:
            lacking[key] = without[0].file.name
    # Of files that start on one line, only the last has rows.
    values = {
        start.line: [each.get(key) for key in keys] for start, each in zip(cells.starts, found, strict=True)
    }
    files = json.dumps([{"first_line": line, "folders": folders} for line, folders in values.items()])
    cells.database.execute(
        f"CREATE TABLE partitioned AS SELECT cells.* REPLACE ({', '.join(replaced)}){added} FROM cells "
        "ASOF JOIN (SELECT unnest(from_json(?, ?), max_depth := 2)) ON line >= first_line ORDER BY line",
        [files, json.dumps([{"first_line": "BIGINT", "folders": ["VARCHAR"]}])],
    )
    cells.database.execute("CREATE OR REPLACE VIEW cells AS FROM partitioned")
    return replace(cells, names=names, lacking=lacking)
