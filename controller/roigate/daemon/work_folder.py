"""Keeping the ledger and `work_dir` in step, when the folder is moved."""

from pathlib import Path

from roigate.config.schema import Config
from roigate.ledger.database import SqlLedger

_FACT = "work_folder"


def follow_move(config: Config, ledger: SqlLedger) -> None:
    """Versions name their artifacts by whole paths, which go wrong when the folder that holds them moves."""
    here = config.work_folder
    with ledger.read() as tx:
        before = tx.metadata.get(_FACT)
    if before == str(here):
        return
    with ledger.write() as tx:
        for model in tx.models.all():
            for version in tx.versions.all(model):
                artifact = Path(version.artifact or "")
                moved = here.joinpath(*artifact.parts[-3:])
                if version.job_id and artifact.is_absolute() and not artifact.exists() and moved.is_dir():
                    tx.versions.set(model, version.name, artifact=str(moved))
        tx.metadata.set(_FACT, str(here))
