"""`roigate approve` and `reject`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from roigate.cli.operator import ByOption, operator
from roigate.cli.output import ConfigOption, JsonOption, ModelArgument, print_json, say

StepOption = Annotated[
    Literal["train", "promote"] | None, typer.Option(help="Which to answer, if both are waiting.")
]
ProposalOption = Annotated[
    int | None,
    typer.Option(metavar="NUMBER", help="Answer only this proposal, and not one that replaced it."),
]


def approve(
    model: ModelArgument,
    step: StepOption = None,
    proposal: ProposalOption = None,
    by: ByOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Allow the retrain or promotion that is waiting.

    It is done once, at about that price, under the guards.
    """
    _answer(model, step, proposal, by, config, approved=True, as_json=as_json)


def reject(
    model: ModelArgument,
    step: StepOption = None,
    proposal: ProposalOption = None,
    by: ByOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Refuse what is waiting. No retrain is proposed for a week, and a refused version is withdrawn."""
    _answer(model, step, proposal, by, config, approved=False, as_json=as_json)


def _answer(
    model: str,
    step: Literal["train", "promote"] | None,
    proposal: int | None,
    by: str | None,
    config: Path | None,
    *,
    approved: bool,
    as_json: bool,
) -> None:
    from roigate.operations.approvals import answer
    from roigate.operations.replies import after_answer
    from roigate.wiring.app import App, utc_now

    who = operator(by)
    with App.from_file(config) as app:
        done = answer(
            app.config,
            app.ledger,
            model,
            utc_now(),
            approved=approved,
            by=who.name,
            via=who.via,
            step=step,
            proposal_id=proposal,
        )
    if as_json:
        print_json(done)
    else:
        say(after_answer(done, app.config.models[model]))
