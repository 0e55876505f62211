"""`roigate sync`: read a model's tables and its registry now."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from roigate.cli.output import ConfigOption, JsonOption, print_json, say
from roigate.domain.errors import InputError, RoigateError
from roigate.domain.formatting import counted, when

if TYPE_CHECKING:
    from roigate.engines.sync import SyncResult


def sync(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="A model of the config.", show_default="all")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Read all history again, and accept that rows have gone.")
    ] = False,
    show_query: Annotated[
        bool, typer.Option("--show-query", help="Print the query for the sums, and do not run it.")
    ] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sum the predictions and labels in each model's `tables`, and read its `registry`."""
    from dataclasses import asdict

    from roigate.config.load import model_settings
    from roigate.operations.sync import sync_model
    from roigate.wiring.app import App, utc_now

    reports: list[dict[str, Any]] = []
    errors: list[RoigateError] = []
    with App.from_file(config) as app:
        named = app.config.models if model is None else {model: model_settings(app.config, model)}
        names = [name for name, each in named.items() if each.tables or (each.registry and not show_query)]
        if not names:
            raise InputError(
                f"there is nothing to sync: add [models.{model or 'NAME'}.tables] to {app.config.path.name}, "
                "or load records with `roigate ingest`"
            )
        for name in names:
            if show_query:
                reports.append({"model": name, "query": app.tables.statement(name, utc_now(), full=full)})
                lines = [f"-- {name}", f"{reports[-1]['query']};"]
            else:
                result, failures = sync_model(app, name, utc_now(), full=full)
                errors += [type(error)(f"{name}: {error}") for error in failures]
                error = "; ".join(map(str, failures)) or None
                reports.append({"model": name, **(asdict(result) if result else {}), "error": error})
                lines = _summary(name, result) if result else [f"{name}: read its registry."] * (not failures)
            for line in () if as_json else lines:
                say(line)
    if as_json:
        print_json({"models": reports})
    if errors:
        kind = InputError if all(isinstance(error, InputError) for error in errors) else RoigateError
        raise kind("\n".join(map(str, errors)))


def _summary(name: str, result: "SyncResult") -> list[str]:
    if not result.changed:
        return [f"{name}: no file has changed."]
    since = f" from {when(result.since)} UTC on" if result.since else ""
    lines = [
        f"{name}: summed {result.predictions:,} predictions, {result.labelled:,} of them labelled, "
        f"in {counted(result.windows, 'window')}{since}."
    ]
    if result.unmatched_labels:
        lines.append(f"Labels whose id no prediction has: {result.unmatched_labels:,}.")
    if result.unversioned:
        lines.append(
            f"Predictions with no version yet: {result.unversioned:,}. They count once "
            f"`roigate ingest {name} --versions FILE` says what served then."
        )
    return lines
