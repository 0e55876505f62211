"""What a model is doing now, in a sentence or two. Its last decision may have been overtaken since."""

from datetime import datetime

from roigate.control.observe import Observation, is_requested
from roigate.domain.decisions import DecisionEntry
from roigate.domain.formatting import when
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import UNTIL_RESUMED
from roigate.operations.troubles.trouble import sentence


def headline(seen: Observation, settings: ModelSettings, last: DecisionEntry | None, now: datetime) -> str:
    events = (_pause(seen, now), _rollback(seen, now), _retrain(seen, settings, now))
    if told := " ".join(filter(None, events)):
        return told
    if last is None:
        return "No tick has looked at it yet."
    if last.decision.guard == "pause":
        return "The pause is over. The next tick decides again."
    job = seen.trainings[0] if seen.trainings else None
    if job and job.status == "failed" and job.created_at >= seen.versions[-1].trained_at:
        since = "" if is_overtaken(seen, last) else f" {last.decision.reason}"
        return f"The retrain of {when(job.created_at)} UTC failed.{since}"
    return _since_decision(seen, last) if is_overtaken(seen, last) else last.decision.reason


def is_overtaken(seen: Observation, last: DecisionEntry) -> bool:
    """Whether a retrain has been made, or another version has taken over, since that decision."""
    launched = last.job_id is not None and last.quote is not None and last.quote.launches
    return launched or last.serving != seen.serving or last.decision.guard == "training"


def _pause(seen: Observation, now: datetime) -> str:
    state = seen.state
    if state.paused_until is None or not state.paused(now):
        return ""
    end = "it is resumed" if state.paused_until == UNTIL_RESUMED else f"{when(state.paused_until)} UTC"
    return sentence(f"Paused until {end}" + f": {state.pause_reason}" * bool(state.pause_reason))


def _rollback(seen: Observation, now: datetime) -> str:
    state = seen.state
    if state.rolled_back_at is None or seen.versions[-1].trained_at > state.rolled_back_at:
        return ""
    if state.wanted:
        return f"Rolling back from {seen.serving} to {state.wanted}, which is not in service yet."
    if seen.serving_version.withdrawn:
        return f"Version {seen.serving} was withdrawn at {when(state.rolled_back_at)} UTC, but still serves."
    time = when(state.rolled_back_at)
    return f"Rolled back to {seen.serving} at {time} UTC. It serves until the next retrain."


def _retrain(seen: Observation, settings: ModelSettings, now: datetime) -> str:
    state = seen.state
    if seen.trainings and (job := seen.trainings[0]).status == "running":
        return f"Training version {job.version}{_by(job.recipe)}, since {when(job.created_at)} UTC."
    if is_requested(state, settings, now):
        return f"A retrain{_by(state.requested_recipe)} was requested at {when(state.requested_at)} UTC."
    if state.wanted and not state.rolled_back_at:
        return f"Version {state.wanted} is waiting to replace {seen.serving}."
    return ""


def _since_decision(seen: Observation, last: DecisionEntry) -> str:
    newest = seen.versions[-1]
    if newest.name == last.serving or (last.decision.serve and not last.job_id):
        return f"Version {seen.serving} serves now, in place of {last.serving}."
    fate = "is not in service"
    if newest.rejection or newest.name == seen.serving:
        fate = "was rejected" if newest.rejection else "is serving"
    return f"Retrained{_by(newest.recipe)} at {when(newest.trained_at)} UTC. Version {newest.name} {fate}."


def _by(recipe: str | None) -> str:
    return f" by the recipe {recipe}" if recipe else ""
