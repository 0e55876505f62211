"""What counts as an incident. Each function maps a kind to its message, or to None when all is well.

A kind that is left out stays as it is.
"""

from collections.abc import Sequence

from roigate.control.serving import rejection
from roigate.domain.decisions import Decision, DecisionContext, Funds, PolicyResult
from roigate.domain.durations import format_duration
from roigate.domain.formatting import counted, when
from roigate_policies.money import usd

FLEET = ""
"""The subject of incidents that concern no one model."""

STALE_WINDOWS = 3
BUDGET_NEAR = 0.8

Troubles = dict[str, str | None]


def of_model(context: DecisionContext, advice: PolicyResult, decision: Decision) -> Troubles:
    snapshot = context.snapshot
    age = snapshot.now - context.aged_from
    found: Troubles = dict.fromkeys(("policy-error", "no-price", "stale-evidence", "model-budget", "clock"))
    if advice.error:
        found["policy-error"] = f"The policy failed, so the model is held: {advice.error}"
    if context.quote is None and (context.valued or context.requested):
        found["no-price"] = f"A retrain has no price, so none is launched: {context.quote_error}"
    if snapshot.missing_windows >= STALE_WINDOWS:
        found["stale-evidence"] = (
            f"The last {snapshot.missing_windows} windows that are due have no labelled rows, or too few. "
            "Check that records are arriving, and that label_delay is long enough."
        )
    if decision.guard == "model-budget":
        found["model-budget"] = decision.reason
    if -age > snapshot.window_length:
        found["clock"] = (
            f"The newest version is dated {format_duration(-age)} from now, so its age cannot be judged. "
            "Check this machine's clock and the times in the records."
        )
    under_way = snapshot.training or (decision.retrain and context.quote and context.quote.launches)
    if not context.overdue:
        found["overdue"] = None
    elif not under_way:
        why = decision.reason if not decision.retrain else "roigate advises one, and is not set to launch it."
        found["overdue"] = f"Past max_age at {format_duration(age)} old, and no retrain has started. {why}"
    found["serving-old"] = None if context.overdue else _serving_past_max_age(context)
    return found | _of_versions(context, decision)


def _of_versions(context: DecisionContext, decision: Decision) -> Troubles:
    snapshot, bad, futility = context.snapshot, context.regression, context.futility
    found: Troubles = dict.fromkeys(("version-worse", "retrains-wasted"))
    if bad and bad.action == "alert":
        found["version-worse"] = f"{bad.describe()} roigate will not roll it back by itself."
    if futility and futility.stopped and (not futility.harmless or decision.guard == "wasted-retrains"):
        found["retrains-wasted"] = (
            f"roigate has stopped paying for retrains until {when(futility.until)} UTC, because "
            f"{futility.why}. Check the training and its data, and run `roigate retrain {snapshot.model}`."
        )
    if context.sound_at is None and snapshot.serving == snapshot.newest.name:
        found[rejection.ALERT] = None
    return found


def advised_retrain(context: DecisionContext, decision: Decision) -> str | None:
    quote = context.quote_for(decision.recipe)
    if not decision.retrain or quote is None or quote.launches:
        return None
    how = f" by the recipe {decision.recipe}" if decision.recipe else ""
    return f"A retrain{how} for about {usd(quote.usd)} is advised, and not launched. {decision.reason}"


def _serving_past_max_age(context: DecisionContext) -> str | None:
    """A newer version that was rolled back, or never deployed, keeps the `max-age` guard quiet."""
    snapshot, max_age = context.snapshot, context.max_age
    serving = next(version for version in snapshot.versions if version.name == snapshot.serving)
    age = (snapshot.window - serving.trained_at) * snapshot.window_length
    # A deployment takes time to show in the evidence.
    lag = (snapshot.label_delay + snapshot.training_windows + 2) * snapshot.window_length
    if context.promoting and max_age and age > max_age and snapshot.age:
        waiting = f"{context.promoting} is still waiting to be promoted."
        return f"{serving.name} is serving at {format_duration(age)} old, past max_age. {waiting}"
    if max_age is None or age - lag <= max_age:
        return None
    return f"{serving.name} is serving at {format_duration(age)} old, past max_age. A newer version exists."


def of_fleet(funds: Funds, held: Sequence[str]) -> Troubles:
    found: Troubles = dict.fromkeys(("budget-near", "budget-reached"))
    used = f"{usd(funds.committed_usd)} of this month's {usd(funds.monthly_usd)} is spent or reserved"
    if funds.monthly_usd and funds.committed_usd >= BUDGET_NEAR * funds.monthly_usd:
        found["budget-near"] = f"{used}."
    if held:
        found["budget-reached"] = (
            f"{used}. The rest does not cover a retrain of {counted(len(held), 'model')}, such as {held[0]}."
        )
    return found
