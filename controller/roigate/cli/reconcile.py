"""`roigate reconcile`: estimated against billed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roigate.cli.file_options import FileOptions
from roigate.cli.option_groups import with_option_groups
from roigate.cli.output import ConfigOption, JsonOption, print_json, print_table, say
from roigate.domain.formatting import counted

if TYPE_CHECKING:
    from roigate.operations.import_bills import Reconciliation

LISTED = 20


@with_option_groups
def reconcile(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Every file of a FOCUS cost export. With none, show what has been imported.",
            show_default=False,
        ),
    ] = None,
    config: ConfigOption = None,
    json: JsonOption = False,
    *,
    file_options: FileOptions,
) -> None:
    """Match a FOCUS cost export to jobs, and correct their costs and later quotes."""
    from roigate.operations.import_bills import import_bills, imported_bills
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        found = (
            import_bills(app.ledger, files, file_options.format(), utc_now())
            if files
            else imported_bills(app.ledger)
        )
    if json:
        print_json(found)
    elif found.periods:
        _print(found)
    else:
        say("No bill has been imported. Name the files of a FOCUS cost export.")


def _print(found: "Reconciliation") -> None:
    from roigate_policies.money import usd

    print_table(
        ("period", "account", "whole bill", "jobs", "unattributed", "not roigate's"),
        (
            (
                f"{each.start:%Y-%m-%d} to {each.end:%Y-%m-%d}",
                each.account or "-",
                *map(usd, (each.total_usd, each.matched_usd, each.unattributed_usd, each.other_usd)),
            )
            for each in found.periods
        ),
        text_columns=2,
    )
    say()
    if not found.jobs:
        say("No job is on this bill. Matching needs ResourceId, or the cost allocation tag roigate:job.")
    else:
        jobs = sorted(found.jobs, key=lambda job: -abs((job.billed_usd or 0.0) - job.estimated_usd))
        print_table(
            ("job", "model", "bill", "estimated", "billed"),
            (
                (
                    job.job,
                    job.model,
                    "applied"
                    if job.applied
                    else "no charge found"
                    if job.billed_usd is None
                    else "may be partial",
                    usd(job.estimated_usd),
                    usd(job.billed_usd),
                )
                for job in jobs[:LISTED]
            ),
            text_columns=3,
        )
        if len(jobs) > LISTED:
            say(f"These are the {LISTED} largest differences of {len(jobs):,} jobs. --json lists all.")
        applied = sum(job.applied for job in jobs)
        say(
            f"\nBilled {usd(found.billed_usd)} for {counted(applied, 'job')} "
            f"estimated at {usd(found.estimated_usd)}."
        )
        if found.unbilled_usd >= 0.005:
            say(
                f"Another {usd(found.unbilled_usd)} of their traffic and addresses stays as estimated: "
                "AWS bills those to a NAT gateway or a network interface, not to the job."
            )
    unattributed = sorted(
        (each for period in found.periods for each in period.unattributed), key=lambda each: -each.usd
    )
    if unattributed:
        say(f"\n{usd(found.unattributed_usd)} carries roigate's tags and belongs to no job in the ledger:")
        rows = (
            (each.resource or "-", each.model or "-", each.job or "-", usd(each.usd))
            for each in unattributed[:LISTED]
        )
        print_table(("resource", "model tag", "job tag", "billed"), rows, text_columns=3)
