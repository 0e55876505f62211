"""`roigate backup` and `roigate restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, print_json, say

if TYPE_CHECKING:
    from roigate.ledger.admin.backup import Copied, Place

_PAUSED = (
    "Every model is paused, since a backup knows nothing of what was spent after it. "
    "Lower budget.monthly_usd by that much for this month, then run `roigate resume`."
)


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

    with stages() as stage:
        copied = (backups.move if move else backups.back_up)(_state(config), backups.locate(target), stage)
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
    from roigate.ledger.database import shown

    state = _state(config)
    if backup is None:
        (dormant, paused), name = backups.take_charge(state), shown(state)
        if as_json:
            print_json({"target": name, "changed": dormant is not None, "paused": paused})
        else:
            say(f"{name} is {'now' if dormant else 'already'} in charge." + f"\n{_PAUSED}" * paused)
        return
    with stages() as stage:
        copied = backups.restore(backups.locate(backup), state, stage)
    if as_json:
        print_json(copied)
        return
    _show(copied)
    if copied.paused:
        say(_PAUSED)


def _state(path: Path | None) -> "Place":
    from roigate.config.load import load_config
    from roigate.ledger.database import parse_url

    config = load_config(path)
    return parse_url(config.state.get_secret_value(), config.folder)


def _show(copied: "Copied") -> None:
    rows = sum(copied.rows.values())
    say(f"Copied and checked {rows:,} rows of {len(copied.rows)} tables: {copied.source} to {copied.target}.")
    if copied.running_jobs:
        say(f"Jobs that were running: {copied.running_jobs}. The ledger in charge goes on following them.")
