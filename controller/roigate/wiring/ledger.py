"""From a config to its ledger."""

import os

from roigate.config.schema import Config
from roigate.domain.errors import DormantError
from roigate.ledger.admin.spend_files import SpendFiles
from roigate.ledger.database import SqlLedger
from roigate.ledger.urls import file_of, parse_url


def spend_files(config: Config) -> SpendFiles:
    return SpendFiles(
        config_path=config.path,
        work_folder=config.work_folder,
        live=not config.dry_run,
        from_variable=any(name.upper() == "ROIGATE_STATE" for name in os.environ),
    )


def open_ledger(config: Config, kind: type[SqlLedger] = SqlLedger) -> SqlLedger:
    state = config.state.get_secret_value()
    file = file_of(parse_url(state, config.folder))
    # Version 0.1.0 left only this empty file to show that it had spent.
    mark = file and config.work_folder / f"{file.name}.spent"
    if file and mark and os.path.exists(mark) and not (os.path.exists(file) and file.stat().st_size):  # noqa: PTH110
        raise DormantError(
            f"the ledger {file} is gone, and {mark} shows spending from it, so nothing is spent. Put it "
            "back, or run `roigate restore BACKUP`. If it is lost for good, run `roigate init --new-ledger`"
        )
    return kind(state, config.folder, spend_files=spend_files(config))
