"""`roigate audit`: what adaptation cost and returned, and what to change."""

from typing import TYPE_CHECKING, Annotated, get_args

import typer

from roigate.cli.data_options import option
from roigate.cli.new_rows import sum_new_rows
from roigate.cli.output import ConfigOption, JsonOption, print_json, print_table, say

if TYPE_CHECKING:
    from roigate.audit.results import Audit, ModelAudit, Returns

DETAILED_MODELS = 3
LISTED_EPISODES = 8


def audit(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="One model, if not all.")] = None,
    html: Annotated[
        str | None, option("--html", "FILE", "Write one page with plots, to a path or s3://bucket/key.")
    ] = None,
    csv: Annotated[
        str | None, option("--csv", "FILE", "Write a row for each model, to a path or s3://bucket/key.")
    ] = None,
    output: Annotated[
        str | None, option("--output", "FOLDER", "Write dated JSON, CSV and HTML files, here or under s3://.")
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        option(
            "--fail-on",
            "KIND",
            "Exit 1 on these findings: slow-down, speed-up, cannot-tell, labels, blocked, failed, orphaned, "
            "or any. Repeatable.",
        ),
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Replay recorded decisions; exit 1 if any differ.")
    ] = False,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Report what retraining cost and returned, and whether to do it more or less often."""
    from roigate.cli.progress import stages
    from roigate.operations.audit import audit_fleet
    from roigate.reports.audit import export
    from roigate.wiring.app import utc_now
    from roigate.wiring.existing import ExistingLedgerApp

    failing = _kinds(fail_on or []) | {"mismatch"}
    with ExistingLedgerApp.from_file(config) as app, stages() as stage:
        names = list(app.config.models) if model is None else [model]
        sum_new_rows(app, names)
        found = audit_fleet(app, names, utc_now(), verify=verify, step=stage("Auditing", len(names)))
    region, written = app.config.aws.region, []
    # The files come first, since printing ends the process if the reader has gone, as `head` does.
    try:
        if output is not None:
            written += export.write_all(found, output, found.time, region)
        if html is not None:
            written.append(export.write(found, "html", html, region))
        if csv is not None:
            written.append(export.write(found, "csv", csv, region))
    finally:
        (print_json if json else _print)(found)
    for place in written:
        say(f"Wrote {place}", error=True)

    findings = [*found.findings, *(finding for each in found.models for finding in each.findings)]
    findings += found.verify.differences if found.verify else ()
    if met := sorted(failing.intersection(finding.kind for finding in findings)):
        say(f"The audit found: {', '.join(met)}", error=True)
        raise typer.Exit(1)


def _kinds(given: list[str]) -> set[str]:
    from roigate.audit.results import FindingKind
    from roigate.domain.errors import InputError

    known = get_args(FindingKind)
    kinds = {kind.strip().lower() for text in given for kind in text.split(",")}
    if unknown := kinds - {*known, "any"}:
        raise InputError(
            f"--fail-on: {min(unknown)!r} is not a finding; choose from {', '.join(known)} or any"
        )
    return set(known) if "any" in kinds else kinds


def _print(found: "Audit") -> None:
    from roigate.reports.audit import savings, tables

    if saved := savings.headline([model.savings for model in found.models]):
        say(f"{saved}\n")
    models = tables.by_saving(found)
    if len(models) != 1:
        say(f"{tables.headline(found)}\n")
    fleet = tables.fleet(models)
    print_table(fleet.header, fleet.rows, text_columns=fleet.text_columns)
    say(tables.LEGEND)
    if len(models) <= DETAILED_MODELS:
        for model in models:
            _print_model(model)
    else:
        say("`roigate audit MODEL` shows one model in full, and --html all of them.\n")
        for model in models:
            for finding in model.findings:
                if finding.kind not in tables.CHANGES:
                    say(f"{model.model}: {finding.kind}: {finding.message}")
    for finding in found.findings:
        say(f"\n{finding.kind}: {finding.message}")
    if found.verify:
        say(f"\n{tables.replay_line(found.verify)}")
        for finding in found.verify.differences:
            say(f"  {finding.message}")


def _print_model(model: "ModelAudit") -> None:
    from textwrap import fill

    from roigate.audit import summary
    from roigate.reports.audit import tables

    def paragraph(text: str, first: str = "  ") -> None:
        say(fill(text, 100, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False))

    say(f"\n{model.model}: {model.verdict}")
    paragraph(f"{model.summary} {summary.loss_values(model)}")
    say()
    for name, text in tables.details(model):
        paragraph(text, f"  {name:<19}")
    if any(episode.gain is not None for episode in model.returns.episodes):
        _print_episodes(model.returns, LISTED_EPISODES)
    _print_recipes(model.returns)
    remarks: list[tuple[str, str]] = [
        (finding.kind, finding.message) for finding in model.findings if finding.kind != model.verdict
    ]
    remarks += [("note", note) for note in model.notes]
    if remarks:
        say()
    for kind, text in remarks:
        paragraph(text, f"  {kind}: ")


def print_returns(returns: "Returns") -> None:
    """For `status` and `demo`, which show this part of an audit."""
    from roigate.reports.audit import tables
    from roigate_policies.money import usd

    if returns.episodes:
        _print_episodes(returns, 2 * LISTED_EPISODES)
    _print_recipes(returns)
    for name, text in tables.return_lines(returns):
        say(f"{name}: {text}.")
    if returns.break_even_loss_value is not None:
        say(f"Retraining has paid if a unit of loss costs over {usd(returns.break_even_loss_value)}.")


def _print_episodes(returns: "Returns", limit: int) -> None:
    from roigate.reports.audit import tables

    episodes, count = tables.episodes(returns, limit), len(returns.episodes)
    some = f"the last {limit} of {count}; " * (count > limit)
    say(f"\nEpisodes ({some}~ marks an estimate)\n{tables.RETURNS_LEGEND}")
    print_table(episodes.header, episodes.rows, text_columns=episodes.text_columns)


def _print_recipes(returns: "Returns") -> None:
    from roigate.reports.audit import tables

    if returns.recipes:
        recipes = tables.recipes(returns)
        say("\nWhat each recipe returned")
        print_table(recipes.header, recipes.rows, text_columns=recipes.text_columns)
