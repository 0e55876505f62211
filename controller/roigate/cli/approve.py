"""`roigate approve` and `reject`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from roigate.cli.output import ConfigOption, JsonOption, ModelArgument, print_json, say
from roigate.domain.formatting import when

StepOption = Annotated[
    Literal["train", "promote"] | None, typer.Option(help="Which to answer, if both are waiting.")
]
ByOption = Annotated[str | None, typer.Option(metavar="NAME", help="Who answers. Your login name if unset.")]


def approve(
    model: ModelArgument,
    step: StepOption = None,
    by: ByOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Allow the retrain or promotion that is waiting.

    It is done once, at about that price, under the guards.
    """
    _answer(model, step, by, config, approved=True, as_json=as_json)


def reject(
    model: ModelArgument,
    step: StepOption = None,
    by: ByOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Refuse what is waiting. No retrain is proposed for a week, and a refused version is withdrawn."""
    _answer(model, step, by, config, approved=False, as_json=as_json)


def _answer(
    model: str,
    step: Literal["train", "promote"] | None,
    by: str | None,
    config: Path | None,
    *,
    approved: bool,
    as_json: bool,
) -> None:
    from roigate.operations.approvals import answer
    from roigate.wiring.app import App, utc_now
    from roigate_policies.money import usd

    with App.from_file(config) as app:
        who = (by or _login_name())[:128]
        done = answer(app.config, app.ledger, model, utc_now(), approved=approved, by=who, step=step)
        actor = (
            "The gate"
            if app.config.models[model].train.external and done.step == "train"
            else "The next tick"
        )
    if as_json:
        return print_json(done)
    what = f"a retrain of {model} for about {usd(done.price_usd)}"
    then = f"None is proposed before {when(done.expires_at)} UTC, unless you run `roigate retrain {model}`."
    if done.step == "promote":
        what, then = f"promoting version {done.subject} of {model}", "That version is withdrawn."
    if approved:
        then = f"{actor} acts on it, if the guards allow before {when(done.expires_at)} UTC."
    return say(f"{who} {done.status} {what}. {then}")


def _login_name() -> str:
    import getpass
    import os

    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
