"""`roigate rename`."""

from typing import Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, print_json, say


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The name that the ledger knows.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The name to go by from now on.")],
    discard_new_records: Annotated[
        bool, typer.Option("--discard-new-records", help="Drop records that have come for NEW already.")
    ] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a model's history, spend and pause a new name, before or after you change it in the config."""
    from roigate.operations.rename import rename as rename_model
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        rename_model(app.config, app.ledger, old, new, utc_now(), discard_new_records=discard_new_records)
    if as_json:
        print_json({"old": old, "new": new})
        return
    say(f"Renamed {old} to {new}, with its history, spend and pause.")
    if old in app.config.models:
        say(f"Now change the name in {app.config.path.name}. Until then the model is not retrained.")
    say("Send a running daemon SIGHUP, and have your records and pipelines use the new name.")
