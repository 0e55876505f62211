"""The one reader of users' tables: CSV, JSON Lines, JSON arrays and Parquet, also gzipped."""
