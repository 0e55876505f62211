"""`roigate retrain`, `pause`, `resume` and `rollback`."""

from typing import Annotated

import typer

from roigate.cli.operator import ByOption, operator
from roigate.cli.output import ConfigOption, JsonOption, ModelArgument, print_json, say
from roigate.domain.errors import InputError

Models = Annotated[
    list[str] | None,
    typer.Argument(metavar="[MODEL]...", help="If none is named, every model, and any added later."),
]


def retrain(
    model: ModelArgument,
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the policy's pick.")] = None,
    by: ByOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask for a retrain. The next tick launches it, if the guards allow within a day."""
    from roigate.operations import replies
    from roigate.operations.requests import is_dry_run, request_retrain
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        requested = request_retrain(app, model, utc_now(), recipe, operator(by))
        dry_run = is_dry_run(app, utc_now())
    if as_json:
        print_json({"model": model, "requested": requested})
    else:
        say(replies.after_retrain(model, app.config.models[model], requested=requested, dry_run=dry_run))


def pause(
    models: Models = None,
    span: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Resume after this long, such as 3d.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Shown in status.")] = "",
    by: ByOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Launch and promote nothing until resumed. Running jobs finish, and max_age still raises its alert."""
    from roigate.domain.durations import parse_duration
    from roigate.operations import replies, requests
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
        until = requests.pause(app, models, utc_now(), length, reason, operator(by))
        unused = None if app.ledger.has_decided() else str(app.ledger)
    if as_json:
        print_json({"paused": names, "until": None if length is None else until})
    else:
        say(replies.after_pause(names, until))
    if unused:
        say(f"No tick or gate has used {unused} yet. If one is running, it has another `state`.", error=True)


def resume(
    models: Models = None, by: ByOption = None, config: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """End a pause."""
    from roigate.operations import replies, requests
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        names = models or list(app.config.models)
        requests.resume(app, models, utc_now(), operator(by))
    if as_json:
        print_json({"resumed": names})
    else:
        say(replies.after_resume(names))


def rollback(
    model: ModelArgument,
    to: Annotated[
        str | None, typer.Option(metavar="VERSION", help="By default, the one that served before.")
    ] = None,
    by: ByOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put an earlier version back in service. No policy will serve the withdrawn one again."""
    from roigate.operations import replies
    from roigate.operations.requests import is_dry_run, request_rollback
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        withdrawn, target = request_rollback(app, model, to, utc_now(), operator(by))
        dry_run = is_dry_run(app, utc_now())
    if as_json:
        print_json({"model": model, "withdrawn": withdrawn, "to": target})
    else:
        say(replies.after_rollback(withdrawn, target, dry_run=dry_run))
