"""From a `[sources.NAME]` table to its source."""

from pathlib import Path

from roigate.config.schema import Config
from roigate.sources.base import Source, SourceContext
from roigate.sources.registry import source_type


def make_source(config: Config, name: str, ledger_file: Path | None) -> Source:
    # Closing any handle on SQLite's files would drop the locks that this process holds on them.
    files = [
        Path(f"{ledger_file}{suffix}") for suffix in ("", "-wal", "-shm", "-journal", "-spent") if ledger_file
    ]
    context = SourceContext(
        name=name,
        folder=config.folder,
        models=config.models.keys(),
        aws_region=config.aws.region,
        own_paths=[config.path, config.work_folder, *files],
    )
    settings = config.sources[name]
    return source_type(settings.type).build(settings, context)
