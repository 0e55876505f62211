"""`roigate retrain`, `pause`, `resume` and `rollback`."""

from typing import Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, ModelArgument, print_json, say
from roigate.domain.errors import InputError
from roigate.domain.formatting import when

Models = Annotated[
    list[str] | None,
    typer.Argument(metavar="[MODEL]...", help="If none is named, every model, and any added later."),
]


def retrain(
    model: ModelArgument,
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the policy's pick.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask for a retrain. The next tick launches it, if the guards allow within a day."""
    from roigate.operations.requests import is_dry_run, request_retrain
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        requested, dry_run = request_retrain(app, model, utc_now(), recipe), is_dry_run(app, utc_now())
    if as_json:
        print_json({"model": model, "requested": requested})
    elif not requested:
        say(f"{model} is being trained already, so no other retrain was asked for.")
    elif dry_run:
        say(f"A retrain of {model} is requested. This is a dry run, so it will be recorded and not launched.")
    elif app.config.models[model].train.external:
        say(f"A retrain of {model} is requested. The gate will let its pipeline run, if the guards allow.")
    else:
        say(f"A retrain of {model} is requested. The next tick launches it, if the guards allow.")


def pause(
    models: Models = None,
    span: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Resume after this long, such as 3d.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Shown in status.")] = "",
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Launch and promote nothing until resumed. Running jobs finish, and max_age still raises its alert."""
    from roigate.domain.durations import parse_duration
    from roigate.operations import requests
    from roigate.wiring.app import App, utc_now

    length = None if span is None else parse_duration(span)
    try:
        app = App.from_file(config)
    except InputError as error:
        if (running := requests.behind_bad_config(config, utc_now())) is None:
            raise
        say(f"warning: {error}\nThe daemon runs on its old config, and is paused all the same.", error=True)
        app = running
    with app:
        names = models or list(app.config.models)
        until = requests.pause(app, models, utc_now(), length, reason[:500])
        unused = None if app.ledger.has_decided() else str(app.ledger)
    if as_json:
        print_json({"paused": names, "until": None if length is None else until})
    else:
        say(f"Paused {_listed(names)} until {'resumed' if length is None else when(until) + ' UTC'}.")
    if unused:
        say(f"No tick or gate has used {unused} yet. If one is running, it has another `state`.", error=True)


def resume(models: Models = None, config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """End a pause."""
    from roigate.operations import requests
    from roigate.wiring.app import App

    with App.from_file(config) as app:
        names = models or list(app.config.models)
        requests.resume(app, models)
    if as_json:
        print_json({"resumed": names})
    else:
        say(f"Resumed {_listed(names)}.")


def rollback(
    model: ModelArgument,
    to: Annotated[
        str | None, typer.Option(metavar="VERSION", help="By default, the one that served before.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put an earlier version back in service. No policy will serve the withdrawn one again."""
    from roigate.operations.requests import is_dry_run, request_rollback
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        withdrawn, target = request_rollback(app, model, to, utc_now())
        dry_run = is_dry_run(app, utc_now())
    if as_json:
        print_json({"model": model, "withdrawn": withdrawn, "to": target})
    elif dry_run:
        say(f"{withdrawn} is withdrawn, but this is a dry run, so {target} will NOT be promoted.")
    else:
        say(f"{withdrawn} is withdrawn. The next tick promotes {target}, to serve until the next retrain.")


def _listed(names: list[str]) -> str:
    return ", ".join(names) if 0 < len(names) <= 5 else f"{len(names)} models"
