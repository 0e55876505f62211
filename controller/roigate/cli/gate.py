"""`roigate gate`: train or skip, for a pipeline that already exists."""

from typing import Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, ModelArgument, print_json, say
from roigate.domain.formatting import when

SKIP = 99
"""What Airflow's BashOperator takes as a skip."""


def gate(
    model: ModelArgument,
    slot: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="When this run was scheduled, in ISO 8601, if not now.", show_default=False
        ),
    ] = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Tell an existing pipeline whether to train: exit 0 to train, 99 to skip."""
    from datetime import UTC, datetime, timedelta

    from roigate.domain.errors import InputError
    from roigate.operations.gate import ask_by_config
    from roigate.wiring.app import utc_now
    from roigate_policies.money import usd

    now = utc_now()
    try:
        scheduled = None if slot is None else datetime.fromisoformat(slot)
    except ValueError:
        raise InputError(f"--slot: {slot!r} is not a time; write one such as 2026-03-02T03:00:00Z") from None
    if scheduled:
        scheduled = scheduled if scheduled.tzinfo else scheduled.replace(tzinfo=UTC)
        if not now - timedelta(days=3_650) < scheduled < now + timedelta(days=1):
            raise InputError(
                f"--slot: {slot} is in the future or over ten years ago; name this run's own time"
            )
    answer, alerts = ask_by_config(config, model, now, scheduled)
    if answer.model != model:
        say(f"warning: {model} was renamed to {answer.model}: use that name", error=True)
    for alert in alerts:
        say(f"alert: {answer.model}: {alert.message}", error=True)
    if json:
        print_json(answer)
    else:
        dry = "" if answer.binding else f"Dry run: the gate would {'train' if answer.advised else 'skip'}. "
        say(f"{'train' if answer.train else 'skip'}: {dry}{answer.reason}")
        facts = [f"Slot {when(answer.slot)} UTC{', answered before' if answer.repeated else ''}."]
        if answer.train and answer.recipe:
            facts.append(f"Recipe: {answer.recipe}.")
        if answer.train and answer.guard != "ledger":
            booked = answer.booked_usd
            facts.append(
                "Nothing is booked, for want of a price." if booked is None else f"Booked {usd(booked)}."
            )
        say(" ".join([*facts, f"Next slot {when(answer.next_slot)} UTC."]))
    raise typer.Exit(0 if answer.train else SKIP)
