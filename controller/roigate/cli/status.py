"""`roigate status`."""

from typing import TYPE_CHECKING, Annotated

import typer

from roigate.cli.audit import print_returns
from roigate.cli.output import ConfigOption, JsonOption, print_json, print_table, say
from roigate.domain.formatting import number, when

if TYPE_CHECKING:
    from roigate.operations.status import FleetStatus, ModelStatus

LISTED = 15


def status(
    model: Annotated[
        str | None, typer.Argument(help="Show this model's versions, returns and jobs too.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what was saved, each model's state, the month's spend and open alerts. Times are UTC."""
    from roigate.operations.status import fleet_status, with_savings
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        fleet = fleet_status(app, utc_now(), model, versions=as_json or model is not None)
        fleet = with_savings(app, fleet)
    if as_json:
        print_json(fleet)
        return
    _print_savings(fleet)
    _print_fleet(fleet)
    if model is not None:
        _print_model(fleet.models[0])


def _print_savings(fleet: "FleetStatus") -> None:
    from roigate.reports.audit.savings import headline

    models = [each.savings for each in fleet.models if each.savings]
    if line := headline(models, fleet.savings, len(fleet.models)):
        say(line + f" As of {when(fleet.savings_time)}." * (fleet.savings_time != fleet.time))
    elif fleet.savings_time is None and not fleet.dry_run:
        say("The savings of so many models take a while to add up: run `roigate savings`.")


def _print_fleet(fleet: "FleetStatus") -> None:
    from roigate.domain.durations import format_duration
    from roigate.domain.labels import describe_strays
    from roigate_policies.money import dollars, usd

    cap = "no cap" if fleet.monthly_usd is None else f"a cap of {usd(fleet.monthly_usd)}"
    busy = f"{fleet.workers} of {fleet.max_workers} workers busy"
    if fleet.dormant:
        say(f"Dormant: this ledger {fleet.dormant}. Nothing is retrained from it until `roigate restore`.")
    if f"{fleet.month:%Y-%m}" != f"{fleet.time:%Y-%m}":
        say(f"The clock has leapt. Until it is believed, spending is counted since {when(fleet.month)}.")
    for warning in fleet.warnings:
        say(warning)
    ticked = f" Last tick: {when(fleet.last_tick)}." if fleet.last_tick else ""
    say(
        f"{'Dry run' if fleet.dry_run else 'Live'}. This month: {dollars(fleet.spent_usd)} spent and "
        f"{dollars(fleet.reserved_usd)} reserved, with {cap}. {busy}.{ticked}\n"
    )
    rows = [
        (
            each.model,
            each.state,
            each.serving or "-",
            format_duration(fleet.time - each.trained_at) if each.trained_at else "-",
            when(each.next_retrain),
            dollars(each.month_usd),
        )
        for each in fleet.models
    ]
    print_table(
        ("model", "state", "serving", "newest's age", "next retrain", "this month"), rows, text_columns=3
    )
    notes = [f"{each.model}: {each.labels.note}" for each in fleet.models if each.labels.note]
    notes += [f"{m.model}: {describe_strays(m.stray_versions)}" for m in fleet.models if m.stray_versions]
    if notes:
        more = [f"And {len(notes) - LISTED:,} more, which --json lists."] * (len(notes) > LISTED)
        say("\n" + "\n".join(notes[:LISTED] + more))
    for alert in fleet.alerts:
        say(f"\nalert since {when(alert.opened_at)}: {alert.subject or 'fleet'}: {alert.message}")


def _print_model(model: "ModelStatus") -> None:
    from roigate_policies.money import dollars

    say(f"\n{model.reason}" + (f" Paused because: {model.pause_reason}" if model.pause_reason else ""))
    if model.versions:
        count = len(model.versions)
        say("\nVersions" + (f" (the last {LISTED} of {count}; --json lists all)" if count > LISTED else ""))
        rows = [
            (
                each.version + (" (rejected)" if each.rejection else " (withdrawn)" * each.withdrawn),
                when(each.first_served_at),
                "-" if each.predictions is None else f"{each.predictions:,.0f}",
                "-" if each.labelled is None else f"{each.labelled:,.0f}",
                "-" if each.loss is None else number(each.loss),
            )
            for each in model.versions[-LISTED:]
        ]
        print_table(("version", "first served", "predictions", "labelled", "summed loss"), rows)
    if model.returns and (model.returns.episodes or model.returns.unserved_usd):
        print_returns(model.returns)
    if model.approvals:
        say("\nApprovals")
        answers = [
            (each.step, each.status, each.answered_by or "-", when(each.asked_at), when(each.answered_at))
            for each in model.approvals[-LISTED:]
        ]
        print_table(("step", "status", "by", "asked", "answered"), answers, text_columns=3)
    if model.jobs:
        say("\nLatest training jobs")
        jobs = [
            (
                job.id,
                f"{job.status}: {job.error}"[:60].removesuffix(": "),
                when(job.created_at),
                dollars(job.cost_usd),
            )
            for job in model.jobs[-LISTED:]
        ]
        print_table(("job", "status", "opened", "cost"), jobs, text_columns=2)
