"""A DuckDB database in a temporary folder, in which segments can be read as tables."""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roigate.domain.errors import TemporaryError
from roigate.evidence.expressions import literal
from roigate.ledger.evidence.rows.segments import NewSegment, RowKind, Segment, Segments

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_OF_ANY_ROW = {
    "key": "UBIGINT",
    "day": "BIGINT",
    "id": "VARCHAR",
    "time_us": "BIGINT",
    "value_number": "DOUBLE",
    "value_text": "VARCHAR",
    "delivery": "BIGINT",
    "received_day": "BIGINT",
}
COLUMNS: dict[RowKind, dict[str, str]] = {
    "labels": _OF_ANY_ROW,
    "predictions": _OF_ANY_ROW
    | {"label_id": "VARCHAR", "version": "VARCHAR", "shadow": "BOOLEAN", "weight": "DOUBLE"}
    | {"sample_rate": "DOUBLE"},
}
_SAME_IN_ALL_ROWS = ("delivery", "received_day", "sample_rate")
"""A line of JSON gives these once."""
_MEMORY_MB = 400


class Workspace:
    def __init__(self, database: "DuckDBPyConnection", folder: Path) -> None:
        self.database, self.folder, self._numbers = database, folder, count()

    def rows(self, query: str) -> list[Any]:
        return self.database.execute(query).fetchall()

    def stored(self, store: Segments, segments: Iterable[Segment]) -> list[bytes | Path]:
        bodies: list[bytes | Path] = []
        for segment in segments:
            if segment.parquet:
                bodies.append(path := self.folder / f"{segment.number}.parquet")
                if not path.exists():
                    path.write_bytes(store.body(segment))
            else:
                bodies.append(store.body(segment))
        return bodies

    def discard_stored(self) -> None:
        for path in self.folder.glob("*.parquet"):
            path.unlink()

    def scan(
        self, kind: RowKind, bodies: Iterable[bytes | Path | NewSegment], days: Collection[int] | None = None
    ) -> str:
        """A query for the rows of segments, with the kind's COLUMNS."""
        columns, plain = (
            COLUMNS[kind],
            [each.body if isinstance(each, NewSegment) else each for each in bodies],
        )
        queries = []
        if files := [literal(str(each)) for each in plain if isinstance(each, Path)]:
            source = f"read_parquet([{', '.join(files)}], hive_partitioning = false)"
            queries.append(f"SELECT {', '.join(columns)} FROM {source}")
        if lines := [each for each in plain if isinstance(each, bytes)]:
            queries.append(f"FROM {self._table_of_json(columns, lines)}")
        empty = f"SELECT {', '.join(f'NULL::{type} AS {name}' for name, type in columns.items())} LIMIT 0"
        query = " UNION ALL ".join(queries) or empty
        if days is None:
            return query
        ordered = sorted(days) or [0]
        within = f"day BETWEEN {ordered[0]} AND {ordered[-1]}"
        if ordered[-1] - ordered[0] >= len(ordered):
            within += f" AND day IN ({', '.join(map(str, ordered))})"
        return f"FROM ({query}) WHERE {within}"

    def _table_of_json(self, columns: dict[str, str], lines: list[bytes]) -> str:
        name = f"lines_{next(self._numbers)}"
        path = self.folder / f"{name}.json"
        path.write_bytes(b"\n".join(lines))
        once = dict.fromkeys(_SAME_IN_ALL_ROWS, "")
        types = ", ".join(f"{each}: '{type}{once.get(each, '[]')}'" for each, type in columns.items())
        fields = ", ".join(each if each in once else f"unnest({each}) AS {each}" for each in columns)
        self.database.execute(
            f"CREATE TABLE {name} AS SELECT {fields} FROM read_json({literal(str(path))}, "
            f"columns = {{{types}}}, format = 'newline_delimited', hive_partitioning = false, "
            f"maximum_object_size = {max(map(len, lines)) + 1024})"
        )
        path.unlink()
        return name


@contextmanager
def workspace(memory_mb: int = _MEMORY_MB, *, ordered: bool = True) -> Iterator[Workspace]:
    """Its memory is bounded: what does not fit goes to the folder."""
    import duckdb

    from roigate.tables.scratch import scratch_database

    try:
        with scratch_database(memory_mb, ordered=ordered) as (database, folder):
            yield Workspace(database, folder)
    except (duckdb.IOException, duckdb.OutOfMemoryException, OSError) as error:
        cause = str(error).partition("\n")[0][:300]
        raise TemporaryError(f"cannot work on raw rows in {tempfile.gettempdir()}: {cause}") from None
