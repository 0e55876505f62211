"""Puts rows into PostgreSQL tables."""

import psycopg
from psycopg import sql

TYPES = {"time": "timestamptz", "shadow": "boolean", "weight": "float8", "size": "numeric"}


def run(url, statement):
    with psycopg.connect(url) as connection:
        connection.execute(statement)


def insert(url, table, fields, rows, **types):
    """Makes the table if need be. A column is text unless its type is given."""
    name, types = sql.Identifier(table), TYPES | types
    columns = sql.SQL(", ".join(f'"{field}" {types.get(field, "text")}' for field in fields))
    with psycopg.connect(url) as connection:
        connection.execute(sql.SQL("CREATE TABLE IF NOT EXISTS {} ({})").format(name, columns))
        with connection.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(name)) as copy:
            for row in rows:
                copy.write_row([row.get(field) for field in fields])
