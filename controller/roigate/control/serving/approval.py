"""Steps that wait for an operator: asking, and using the answer."""

from dataclasses import replace
from datetime import datetime

from roigate.control.decide import reason_before_guards
from roigate.control.ports import Transaction
from roigate.domain.approvals import Approval, Step
from roigate.domain.decisions import Decision, DecisionContext, PolicyResult
from roigate_policies.money import usd


def track_retrain(
    tx: Transaction, context: DecisionContext, advice: PolicyResult, decision: Decision
) -> None:
    """Ask about the retrain that a decision holds for approval, or close the request that it settles."""
    snapshot, quote = context.snapshot, context.quote_for(decision.recipe)
    if not context.needs_approval:
        return
    if decision.guard == "approval" and decision.until is None and quote is not None:
        proposal = Approval(
            model=snapshot.model,
            step="train",
            subject=snapshot.newest.name,
            recipe=decision.recipe,
            price_usd=quote.usd,
            reason=reason_before_guards(context, advice),
            asked_at=snapshot.now,
        )
        ask(tx, proposal)
    elif decision.retrain:
        use(tx, snapshot.model, "train", snapshot.now)
    elif not (decision.blocked or context.paused):
        withdraw(tx, snapshot.model, "train", snapshot.now)


def ask(tx: Transaction, proposal: Approval) -> None:
    """Put a proposal to the operators, unless about the same one is waiting. Each is announced once."""
    model, step, now = proposal.model, proposal.step, proposal.asked_at
    if is_waiting(tx, proposal):
        return
    withdraw(tx, model, step, now)
    tx.approvals.add(proposal)
    message = f"{describe(proposal)} Answer with `roigate approve {model}` or `roigate reject {model}`."
    tx.incidents.report(model, {alert_kind(step): message}, now)


def is_waiting(tx: Transaction, proposal: Approval) -> bool:
    last = tx.approvals.latest(proposal.model, proposal.step)
    if last is None or last.status != "waiting":
        return False
    return last.covers(proposal.subject, proposal.recipe, proposal.price_usd)


def withdraw(tx: Transaction, model: str, step: Step, now: datetime) -> None:
    """The proposal no longer stands, so neither does its approval."""
    _close(tx, model, step, now, used=False)


def use(tx: Transaction, model: str, step: Step, now: datetime) -> None:
    """The step has been taken."""
    _close(tx, model, step, now, used=True)


def alert_kind(step: Step) -> str:
    return f"{step}-approval"


def describe(approval: Approval) -> str:
    if approval.step == "promote":
        return f"Promoting version {approval.subject} waits for approval. {approval.reason}"
    how = f" by the recipe {approval.recipe}" if approval.recipe else ""
    return f"A retrain{how} for about {usd(approval.price_usd)} waits for approval. {approval.reason}"


def _close(tx: Transaction, model: str, step: Step, now: datetime, *, used: bool) -> None:
    last = tx.approvals.latest(model, step)
    if last and last.is_open:
        tx.approvals.update(replace(last, status="used" if used and last.status == "approved" else "lapsed"))
        tx.incidents.report(model, {alert_kind(step): None}, now)
