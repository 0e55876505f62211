"""`roigate status`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roigate.cli.new_rows import sum_new_rows
from roigate.cli.output import ConfigOption, JsonOption, print_json, print_table, say
from roigate.domain.commands import shell_line
from roigate.domain.formatting import number, when

if TYPE_CHECKING:
    from roigate.operations.status import FleetStatus, ModelStatus
    from roigate.operations.troubles.trouble import Trouble

LISTED = 15


def status(
    model: Annotated[
        str | None, typer.Argument(help="Show this model's versions, returns and jobs too.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what was saved, each model's state, the month's spend and what needs you. Times are UTC."""
    from roigate.operations.status import fleet_status, with_savings
    from roigate.wiring.app import App, utc_now

    with App.from_file(config) as app:
        sum_new_rows(app, app.config.models if model is None else [model])
        fleet = fleet_status(app, utc_now(), model, versions=as_json or model is not None)
        fleet = with_savings(app, fleet)
    if as_json:
        print_json(fleet)
        return
    _print_savings(fleet)
    _print_fleet(fleet, whole=model is None)
    _print_troubles(fleet, config, notes=model is not None)
    if model is not None:
        _print_model(fleet.models[0])
        _print_actions(fleet)


def _print_savings(fleet: "FleetStatus") -> None:
    models = [each.savings for each in fleet.models if each.savings]
    if fleet.savings or any(each.since for each in models):
        from roigate.reports.audit.savings import headline

        if line := headline(models, fleet.savings, len(fleet.models)):
            say(line + f" As of {when(fleet.savings_time)}." * (fleet.savings_time != fleet.time))
    elif fleet.savings_time is None and not fleet.dry_run:
        say("The savings of so many models take a while to add up: run `roigate savings`.")


def _print_fleet(fleet: "FleetStatus", *, whole: bool) -> None:
    from roigate.domain.durations import format_duration
    from roigate_policies.money import dollars, usd

    cap = "no cap" if fleet.monthly_usd is None else f"a cap of {usd(fleet.monthly_usd)}"
    busy = f"{fleet.workers} of {fleet.max_workers} workers busy"
    ticked = f" Last tick: {when(fleet.last_tick)}." if fleet.last_tick else ""
    say(
        f"{'Dry run' if fleet.dry_run else 'Live'}. This month: {dollars(fleet.spent_usd)} spent and "
        f"{dollars(fleet.reserved_usd)} reserved, with {cap}. {busy}.{ticked}\n"
    )
    rows = [
        (
            each.model,
            each.condition + f" until {when(each.paused_until)}" * bool(each.paused_until),
            each.serving or "-",
            format_duration(fleet.time - each.trained_at) if each.trained_at else "-",
            "by " * each.next_by_max_age + when(each.next_retrain),
            dollars(each.month_usd),
        )
        for each in sorted(fleet.models, key=lambda each: each.urgency)
    ]
    if whole and fleet.unlisted_usd:
        rows.append(("(no longer in the config)", "-", "-", "-", "-", dollars(fleet.unlisted_usd)))
    print_table(
        ("model", "state", "serving", "newest's age", "next retrain", "this month"), rows, text_columns=3
    )
    notes = [
        f"{each.model}: {each.labels.note}"
        for each in fleet.models
        if each.labels.note and not any(each.labels.note in trouble.cause for trouble in each.troubles)
    ]
    if notes:
        more = [f"And {len(notes) - LISTED:,} more, which --json lists."] * (len(notes) > LISTED)
        say("\n" + "\n".join(notes[:LISTED] + more))


def _print_troubles(fleet: "FleetStatus", config: Path | None, *, notes: bool) -> None:
    """Every alert, but of what is less grave only so many. Gravest first."""
    from roigate.operations.troubles.trouble import SEVERITIES

    found = [("fleet", each) for each in fleet.troubles]
    found += [(model.model, each) for model in fleet.models for each in model.troubles]
    found = [pair for pair in found if notes or pair[1].kind != "no-comparison"]
    found.sort(key=lambda pair: SEVERITIES.index(pair[1].severity))
    listed = LISTED + sum(each.severity not in ("warning", "note") for _, each in found)
    for subject, trouble in found[:listed]:
        say(_describe(subject, trouble, config))
    if found[listed:]:
        say(f"\nAnd {len(found) - listed:,} more, which --json lists.")


def _describe(subject: str, trouble: "Trouble", config: Path | None) -> str:
    since = f" since {when(trouble.since)}" if trouble.since else ""
    step = f"{trouble.next_step} {shell_line(trouble.command, config) if trouble.command else ''}".strip()
    log = f"\n  Log: {trouble.log_place}" if trouble.log_place else ""
    return f"\n{trouble.severity}{since}: {subject}: {trouble.title}. {trouble.cause}{log}\n  Next: {step}"


def _print_actions(fleet: "FleetStatus") -> None:
    if fleet.actions:
        say("\nWhat operators did")
        rows = [
            (
                when(each.time),
                f"{each.kind}{' all' * (not each.model)} {each.detail}".strip(),
                each.actor,
                each.via,
            )
            for each in fleet.actions[:LISTED][::-1]
        ]
        print_table(("time", "action", "by", "from"), rows, text_columns=4)


def _print_model(model: "ModelStatus") -> None:
    from roigate_policies.money import dollars

    say(f"\n{model.headline}")
    if model.state in ("requested", "blocked", "held") and model.reason != model.headline:
        say(f"Last decision: {model.reason}")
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
        from roigate.cli.audit import print_returns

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
