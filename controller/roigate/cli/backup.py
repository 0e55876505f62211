"""`roigate backup` and `roigate restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, print_json, say

if TYPE_CHECKING:
    from roigate.ledger.admin.backup import Copied, Place
    from roigate.ledger.admin.spend_files import SpendFiles


def backup(
    target: Annotated[str, typer.Argument(help="A new file, or the URL of an empty PostgreSQL database.")],
    move: Annotated[
        bool,
        typer.Option("--move", help="Put the copy in charge, and retire this ledger. Stop daemons first."),
    ] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the ledger, even while it is in use, to a file or to PostgreSQL, and check the copy."""
    from roigate.cli.progress import stages
    from roigate.ledger.admin import backup as backups

    (state, files), place = ledger_of(config), backups.locate(target)
    with stages() as stage:
        copied = backups.move(state, place, stage, files) if move else backups.back_up(state, place, stage)
    if as_json:
        print_json(copied)
        return
    _show(copied)
    if move:
        say("The copy is now in charge, and the old ledger takes no more records. Point `state` at the copy.")


def restore(
    backup: Annotated[
        str | None,
        typer.Argument(help="A backup's file or URL. Leave it out if `state` already points at the backup."),
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a backup or other copy in charge, at `state`. Its original must never run again."""
    from roigate.cli.progress import stages
    from roigate.ledger.admin import backup as backups
    from roigate.ledger.urls import shown

    state, files = ledger_of(config)
    if backup is None:
        (dormant, carried_usd), name = backups.take_charge(state, files), shown(state)
        changed = dormant is not None
        if as_json:
            print_json({"target": name, "changed": changed, "paused": changed, "carried_usd": carried_usd})
        else:
            say(
                f"{name} is now in charge.\n{_paused(carried_usd)}"
                if changed
                else f"{name} is already in charge."
            )
        return
    with stages() as stage:
        copied = backups.restore(backups.locate(backup), state, stage, files)
    if as_json:
        print_json(copied)
        return
    _show(copied)
    say(_paused(copied.carried_usd))


def ledger_of(path: Path | None) -> "tuple[Place, SpendFiles]":
    from roigate.config.load import load_config
    from roigate.ledger.urls import parse_url
    from roigate.wiring.ledger import spend_files

    config = load_config(path)
    return parse_url(config.state.get_secret_value(), config.folder), spend_files(config)


def carried_over(usd: float) -> str:
    from roigate_policies.money import dollars

    known = f"The {dollars(usd)} that this machine knows was spent meanwhile counts in its month's budget. "
    lacking = f"If {'more' if usd else 'anything'} was spent this month that the ledger lacks"
    return f"{known * bool(usd)}{lacking}, lower budget.monthly_usd by that much."


def _paused(carried_usd: float) -> str:
    return (
        "Every model is paused, since a copy knows nothing of what came after it. "
        f"{carried_over(carried_usd)} Then run `roigate resume`."
    )


def _show(copied: "Copied") -> None:
    rows = sum(copied.rows.values())
    say(f"Copied and checked {rows:,} rows of {len(copied.rows)} tables: {copied.source} to {copied.target}.")
    if copied.running_jobs:
        say(f"Jobs that were running: {copied.running_jobs}. The ledger in charge goes on following them.")
