"""Renaming a model, before or after its name is changed in the config."""

from datetime import datetime

from roigate.config.schema import Config, model_name
from roigate.domain.errors import InputError
from roigate.ledger.admin.rename import rename_model
from roigate.ledger.database import SqlLedger


def rename(
    config: Config, ledger: SqlLedger, old: str, new: str, now: datetime, *, discard_new_records: bool
) -> None:
    if old == new:
        raise InputError("the old and the new name are the same")
    if old in config.models and new in config.models:
        raise InputError(f"{old} and {new} are both in {config.path.name}: a model can have only one table")
    if old not in config.models and new not in config.models:
        raise InputError(f"neither {old[:130]!r} nor {new[:130]!r} is a model of {config.path.name}")
    try:
        model_name(new)
    except ValueError as error:
        raise InputError(str(error)) from None
    with ledger.write() as tx:
        ledger.refuse_dormant(tx)
        rename_model(tx, old, new, now, discard_new_records=discard_new_records)
