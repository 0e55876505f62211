"""What an operator is told after an action, in the terminal and on the dashboard."""

from datetime import datetime

from roigate.domain.approvals import Approval
from roigate.domain.commands import command, shell_line
from roigate.domain.formatting import when
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import UNTIL_RESUMED
from roigate_policies.money import usd


def after_retrain(model: str, settings: ModelSettings, *, requested: bool, dry_run: bool) -> str:
    if not requested:
        return f"{model} is being trained already, so no other retrain was asked for."
    then = "The next tick launches it, if the guards allow."
    if dry_run:
        then = "This is a dry run, so it will be recorded and not launched."
    elif settings.train.external:
        then = "The gate will let its pipeline run, if the guards allow."
    return f"A retrain of {model} is requested. {then}"


def after_pause(models: list[str], until: datetime) -> str:
    return f"Paused {_listed(models)} until {'resumed' if until == UNTIL_RESUMED else when(until) + ' UTC'}."


def after_resume(models: list[str]) -> str:
    return f"Resumed {_listed(models)}."


def after_rollback(withdrawn: str, target: str, *, dry_run: bool) -> str:
    if dry_run:
        return f"{withdrawn} is withdrawn, but this is a dry run, so {target} will NOT be promoted."
    return f"{withdrawn} is withdrawn. The next tick promotes {target}, to serve until the next retrain."


def after_answer(done: Approval, settings: ModelSettings) -> str:
    what = f"a retrain of {done.model} for about {usd(done.price_usd)}"
    retrain = shell_line(command("retrain", done.model))
    then = f"None is proposed before {when(done.expires_at)} UTC, unless you run `{retrain}`."
    if done.step == "promote":
        what, then = f"promoting version {done.subject} of {done.model}", "That version is withdrawn."
    if done.status == "approved":
        actor = "The gate" if settings.train.external and done.step == "train" else "The next tick"
        then = f"{actor} acts on it, if the guards allow before {when(done.expires_at)} UTC."
    return f"{done.answered_by} {done.status} {what}. {then}"


def _listed(names: list[str]) -> str:
    return ", ".join(names) if 0 < len(names) <= 5 else f"{len(names)} models"
