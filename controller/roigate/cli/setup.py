"""`roigate init` and `roigate check`."""

from pathlib import Path
from typing import Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, print_json, say
from roigate.domain.errors import InputError


def init(
    new_ledger: Annotated[
        bool, typer.Option("--new-ledger", help="Write no config, but start a ledger in place of a lost one.")
    ] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a starter config. It never overwrites one."""
    if new_ledger:
        _start_ledger(config, as_json)
        return
    path = config or Path("roigate.toml")
    try:
        with path.open("x") as file:
            file.write(Path(__file__).with_name("starter.toml").read_text())
    except FileExistsError:
        raise InputError(f"{path} exists already: edit it, or pass --config with another path") from None
    except FileNotFoundError:
        raise InputError(f"the folder {path.parent} does not exist: create it first") from None
    if as_json:
        print_json({"config": str(path)})
    else:
        say(f"Wrote {path}. Name your model in it, then run `roigate check`.")


def _start_ledger(config: Path | None, as_json: bool) -> None:
    from roigate.cli.backup import carried_over, ledger_of
    from roigate.ledger.admin.backup import start_afresh
    from roigate.ledger.urls import shown

    state, files = ledger_of(config)
    carried_usd = start_afresh(state, files)
    if as_json:
        print_json({"ledger": shown(state), "carried_usd": carried_usd})
    else:
        say(f"Started a new ledger at {shown(state)}. {carried_over(carried_usd)}")


def check(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Test the config, evidence, sources and AWS access. Exit 2 for a bad config, 1 for any other error."""
    from roigate.operations.check import check_config, check_health
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        check_config(app)
        findings = list(check_health(app, utc_now()))
    sound = all(finding.level != "error" for finding in findings)
    if as_json:
        print_json({"ok": sound, "findings": findings})
    else:
        for finding in findings:
            say(f"{finding.level:<8} {finding.subject}: {finding.message}")
    raise typer.Exit(0 if sound else 1)
