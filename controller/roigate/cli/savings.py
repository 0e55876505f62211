"""`roigate savings`: what roigate saved against the team's own schedule."""

from typing import TYPE_CHECKING, Annotated

import typer

from roigate.cli.data_options import option
from roigate.cli.new_rows import sum_new_rows
from roigate.cli.output import ConfigOption, JsonOption, print_json, print_table, say

if TYPE_CHECKING:
    from datetime import datetime

    from roigate.audit.savings.results import ModelSavings
    from roigate.operations.savings import SavingsReport

_HEADER = ("model", "since", "retrains", "scheduled", "cash saved", "loss avoided", "saved", "90% range")


def savings(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="One model, if not all.")] = None,
    since: Annotated[
        str | None,
        option("--since", "TIME", "An ISO 8601 time, or a span such as 90d. Else when roigate took charge."),
    ] = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Show what was saved against each model's schedule: in cash, and in estimated loss."""
    from roigate.cli.progress import stages
    from roigate.operations.savings import fleet_savings
    from roigate.wiring.app import App, utc_now

    now = utc_now()
    start = None if since is None else _start(since, now)
    with App.from_file(config) as app, stages() as stage:
        names = list(app.config.models) if model is None else [model]
        sum_new_rows(app, names)
        report = fleet_savings(app, names, now, start, stage("Comparing", len(names)))
    if json:
        print_json(report)
    else:
        _print(report)


def _start(text: str, now: "datetime") -> "datetime":
    from contextlib import suppress
    from datetime import UTC, datetime

    from roigate.domain.calendar import ORIGIN
    from roigate.domain.durations import parse_duration
    from roigate.domain.errors import InputError

    start = None
    with suppress(InputError):
        start = now - parse_duration(text)
    with suppress(ValueError, OverflowError):
        start = datetime.fromisoformat(text.strip())
        start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
    if start is None:
        raise InputError(f"--since: {text[:80]!r} is not a time; write one such as 2026-03-02, or 90d")
    if start > now:
        raise InputError(f"--since: {text} is in the future; name an earlier time")
    return max(start, ORIGIN)


def _print(report: "SavingsReport") -> None:
    from roigate.reports.audit.savings import headline

    compared = [each for each in report.models if each.retrains is not None]
    if report.total:
        say(f"{headline(report.models)}\n")
    if compared:
        print_table(_HEADER, map(_row, compared), text_columns=2)
        say("Positive is saved. Cash is what the scheduled retrains would have cost, less all that was paid.")
        say("~ marks an estimate: the schedule's versions were never trained, so their loss is not measured.")
    remarks: dict[str, list[str]] = {}
    for each in report.models:
        for remark in filter(None, (each.missing, *each.notes)):
            remarks.setdefault(remark, []).append(each.model)
    if compared and remarks:
        say()
    for remark, names in remarks.items():
        say(f"{', '.join(names[:3])}{f' and {len(names) - 3:,} more' * (len(names) > 3)}: {remark}")
    if not any(each.since for each in report.models):
        say("To compare past retrains with the schedule, add --since.")


def _row(each: "ModelSavings") -> tuple[str, ...]:
    from roigate.audit.summary import roughly
    from roigate.reports.audit.savings import span_usd
    from roigate_policies.money import usd

    return (
        each.model,
        f"{each.since:%Y-%m-%d}",
        f"{each.retrains:,}",
        f"{each.scheduled_retrains:,}",
        usd(each.cash_usd),
        *("unknown" if x is None else f"~{roughly(x)}" for x in (each.loss_usd, each.total_usd)),
        span_usd(each),
    )
