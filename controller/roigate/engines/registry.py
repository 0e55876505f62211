"""Opens the engine that a model's `tables` name. Its client is imported only then."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from roigate.domain.errors import InputError
from roigate.domain.settings.records import RecordSettings
from roigate.domain.settings.tables import EngineName, TableSettings

if TYPE_CHECKING:
    from roigate.engines.base import Engine
    from roigate.evidence.join import EvidenceRules

_EXTRAS: dict[EngineName, tuple[str, str]] = {
    "postgresql": ("postgres", "psycopg"),
    "spark": ("spark", "pyspark"),
}


def check_installed(tables: TableSettings) -> None:
    if tables.engine_name in _EXTRAS:
        extra, client = _EXTRAS[tables.engine_name]
        if missing := [module for module in (client, "sqlglot") if find_spec(module) is None]:
            raise InputError(f'tables.engine needs {" and ".join(missing)}: run pip install ".[{extra}]"')


def open_engine(
    tables: TableSettings,
    records: RecordSettings,
    rules: "EvidenceRules",
    memo: str,
    *,
    base: Path,
    cache: Path,
    aws_region: str,
) -> AbstractContextManager["Engine"]:
    """Relative addresses start at `base`. `cache` is a folder of the model's own."""
    check_installed(tables)
    if tables.engine_name == "postgresql":
        from roigate.engines.postgresql import open_postgresql

        return open_postgresql(tables, records, rules, memo)
    if tables.engine_name == "spark":
        from roigate.engines.spark import open_spark

        return open_spark(tables, records, rules, memo)
    from roigate.engines.file_parts import TableListing
    from roigate.engines.files import open_files

    predictions, labels = (
        TableListing(each, base, aws_region) for each in (tables.predictions, tables.labels)
    )
    return open_files({"predictions": predictions, "labels": labels}, cache, records, rules, memo)
