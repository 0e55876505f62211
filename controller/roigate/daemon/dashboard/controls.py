"""What an operator can do from a page: a form for one who is signed in, and commands for the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from roigate.audit.history import History
from roigate.control.serving.approval import alert_kind
from roigate.domain.actions import ActionKind
from roigate.domain.commands import Command, command
from roigate.domain.decisions import DecisionEntry
from roigate.domain.formatting import when
from roigate.domain.state import VersionEntry
from roigate.operations.status import FleetStatus, ModelStatus
from roigate.operations.troubles.trouble import Trouble
from roigate_policies.money import dollars


@dataclass(frozen=True, slots=True, kw_only=True)
class Control:
    title: str
    note: str = ""
    actions: Sequence[ActionKind] = ()
    """A button for each. With none, `note` says why."""
    fields: Mapping[str, object]
    """Sent with the form: what the operator was shown, and what it concerns."""
    choice: str = ""
    """The field that takes one of `options`."""
    options: Sequence[tuple[str, str]] = ()
    """Values with their labels."""
    commands: Sequence[Command] = ()


def of_fleet(fleet: FleetStatus) -> list[Control]:
    paused = [model.state == "paused" for model in fleet.models]
    return [_pause(None)] * (not all(paused)) + [_resume(None)] * any(paused)


def of_model(
    status: ModelStatus, history: History, versions: Sequence[VersionEntry], last: DecisionEntry | None
) -> list[Control]:
    """`versions` are those that the page lists, newest first."""
    pause = _resume if status.state == "paused" else _pause
    return [pause(status.model), _retrain(history, last), _rollback(status, history, versions)]


def of_proposal(status: ModelStatus, trouble: Trouble) -> Control | None:
    """None unless that trouble is a proposal that waits."""
    proposal = next((each for each in status.waiting if alert_kind(each.step) == trouble.kind), None)
    if proposal is None:
        return None
    actions: tuple[ActionKind, ...] = ("approve", "reject")
    return Control(
        title="Approve or reject",
        actions=actions,
        fields={"model": proposal.model, "proposal_id": proposal.id},
        commands=[command(each, proposal.model, proposal=proposal.id) for each in actions],
    )


def _pause(model: str | None) -> Control:
    return Control(
        title="Pause" if model else "Pause every model",
        note="Nothing is launched or promoted. Running jobs finish.",
        actions=["pause"],
        fields={"model": model},
        commands=[command("pause", model)],
    )


def _resume(model: str | None) -> Control:
    return Control(
        title="Resume" if model else "Resume every model",
        note="Ends the pause.",
        actions=["resume"],
        fields={"model": model},
        commands=[command("resume", model)],
    )


def _retrain(history: History, last: DecisionEntry | None) -> Control:
    model, recipes = history.model, history.settings.all_recipes
    price = ""
    if last and last.quote:
        how = f" by the recipe {last.decision.recipe or history.default_recipe}" * bool(recipes)
        price = f" One{how} was last quoted at {dollars(last.quote.usd)}."
    moment = "at your pipeline's next run" if history.settings.train.external else "now"
    return Control(
        title="Retrain",
        note=f"Asks for a retrain {moment}, within the budget.{price}",
        actions=["retrain"],
        fields={"model": model},
        choice="recipe" if recipes else "",
        options=[("", "The policy's pick"), *((name, name) for name in recipes)],
        commands=[command("retrain", model, recipe=recipe) for recipe in (None, *recipes)],
    )


def _rollback(status: ModelStatus, history: History, versions: Sequence[VersionEntry]) -> Control:
    fields = {"model": status.model, "serving": status.serving}
    others = [each for each in versions if each.name != status.serving]
    others.sort(key=lambda each: each.withdrawn or each.first_served_at is None)
    if not history.settings.can_promote:
        note = "roigate cannot change what serves, since the model has no promote command."
        return Control(title="Roll back", note=note, fields=fields)
    if not (others and status.serving):
        return Control(title="Roll back", note="There is no other version to go back to.", fields=fields)
    return Control(
        title="Roll back",
        note=f"Withdraws {status.serving}. The version that you choose serves until the next retrain.",
        actions=["rollback"],
        fields=fields,
        choice="to",
        options=[("", "Choose a version"), *((each.name, _label(each)) for each in others)],
        commands=[command("rollback", status.model, to=each.name) for each in others],
    )


def _label(version: VersionEntry) -> str:
    served = f"served from {when(version.first_served_at)}" if version.first_served_at else "never served"
    fate = "rejected" if version.rejection else "withdrawn" if version.withdrawn else served
    return f"{version.name} ({fate})"
