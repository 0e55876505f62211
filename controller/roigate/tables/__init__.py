"""The one reader of users' tables: CSV, JSON Lines, JSON arrays and Parquet, also gzipped."""

from roigate.tables.read import read_columns, read_rows

__all__ = ["read_columns", "read_rows"]
