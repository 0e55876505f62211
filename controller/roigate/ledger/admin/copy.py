"""Copies every table of a ledger into an empty database, and checks the copy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, LargeBinary, MetaData, Table, Text, func, inspect, select, sql

from roigate.domain.errors import RoigateError
from roigate.ledger import migrations, postgresql

Progress = Callable[[str, int], Callable[[], object]]
"""Starts a stage of so many steps, and returns what to call after each."""
Page = Sequence[Sequence[Any]]

_PAGE_BYTES = 16 << 20
_PAGE_ROWS = 5_000


def copy_tables(source: Connection, target: Connection, progress: Progress) -> dict[str, int]:
    """Both are inside a transaction, and `target` has no tables. Returns the rows of each table."""
    migrations.upgrade(target, migrations.stored_format(source) or "head")
    if target.dialect.name == "postgresql":
        postgresql.sort_text_by_bytes(target)
    # What the migrations made, so that no table depends on its module having been imported.
    made = MetaData()
    made.reflect(target)
    _compare_columns(source, made)
    return {table.name: _copy(source, target, table, progress) for table in made.sorted_tables}


def check_file(copy: Connection) -> dict[str, int]:
    """Of a copy that SQLite made. Returns the rows of each table."""
    if (verdict := copy.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()) != "ok":
        raise RoigateError(f"the copy is damaged: {verdict}")
    names = inspect(copy).get_table_names()
    return {name: copy.scalar(select(func.count()).select_from(sql.table(name))) or 0 for name in names}


def _compare_columns(source: Connection, made: MetaData) -> None:
    found = inspect(source)
    for table in made.sorted_tables:
        if {column["name"] for column in found.get_columns(table.name)} != set(table.columns.keys()):
            raise RoigateError(f"the table {table.name} does not have the columns that roigate gave it")


def _copy(source: Connection, target: Connection, table: Table, progress: Progress) -> int:
    sized = [
        func.max(func.length(each)) for each in table.columns if isinstance(each.type, Text | LargeBinary)
    ]
    rows, *longest = source.execute(select(func.count(), *sized).select_from(table)).one()
    page_rows = max(1, min(_PAGE_ROWS, _PAGE_BYTES // (1 + sum(filter(None, longest)))))
    pages = -(-rows // page_rows)
    step = progress(table.name, 2 * pages) if pages > 1 else int
    target.execute(table.delete())
    # An index is built faster at the end than row by row.
    for index in table.indexes:
        index.drop(target)
    written = 0
    for page in _pages(source, table, page_rows, step):
        _insert(target, table, page)
        written += _checksum([page])
    for index in table.indexes:
        index.create(target)
    if target.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, serial.name)
        target.execute(select(func.setval(sequence, func.coalesce(func.max(serial), 0) + 1, False)))
    counted = target.scalar(select(func.count()).select_from(table))
    if (counted, _checksum(_pages(target, table, page_rows, step))) != (rows, written):
        raise RoigateError(f"the copy of the table {table.name} differs from the original")
    return int(rows)


def _pages(connection: Connection, table: Table, rows: int, step: Callable[[], object]) -> Iterator[Page]:
    # As plain SQL, so that neither database's types are applied to the other's values.
    query = f"SELECT {_names(table)} FROM {table.name}"
    with connection.exec_driver_sql(query, execution_options={"yield_per": rows}) as result:
        while page := result.fetchmany(rows):
            yield list(map(tuple, page))
            step()


def _insert(target: Connection, table: Table, page: Page) -> None:
    if target.dialect.name == "sqlite":
        marks = ", ".join("?" * len(table.columns))
        target.exec_driver_sql(f"INSERT INTO {table.name} ({_names(table)}) VALUES ({marks})", page)
        return
    cursor: Any = target.connection.cursor()
    with cursor, cursor.copy(f"COPY {table.name} ({_names(table)}) FROM STDIN") as copy:
        for row in page:
            copy.write_row(row)


def _checksum(pages: Iterable[Page]) -> int:
    """The same in any order of rows, and for SQLite's 1 as for PostgreSQL's true."""
    return sum(sum(map(hash, page)) for page in pages)


def _names(table: Table) -> str:
    return ", ".join(f'"{column.name}"' for column in table.columns)
