"""Deciding and recording the intent in one transaction, so that no two deciders spend the same dollar."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from math import fsum
from typing import Any, get_args

from roigate.control import incidents
from roigate.control.budget import Spending, read_spending
from roigate.control.candidates import Candidate
from roigate.control.controller import Controller
from roigate.control.decide import decide_fleet
from roigate.control.jobs.promote import TRIAL_HELD
from roigate.control.jobs.train import training_job
from roigate.control.observe import UNNAMED
from roigate.control.ports import Transaction
from roigate.control.serving import approval
from roigate.control.serving.rejection import act_on_regression
from roigate.domain.approvals import Step
from roigate.domain.calendar import last_due_window, window_of, window_start
from roigate.domain.decisions import WAITING_FOR_FUNDS, Decision, DecisionEntry, DecisionInputs, Funds
from roigate.domain.jobs import Job
from roigate.domain.state import ModelState

RECHECK = timedelta(hours=1)
PRICE_RECHECK = timedelta(minutes=5)


@contextmanager
def committing(
    controller: Controller, candidates: Sequence[Candidate], now: datetime
) -> Iterator[tuple[Transaction, list[Candidate], Spending]]:
    """The one transaction in which the tick and the gate decide, with the month's spending as it stands.

    A policy thinks outside the lock. If a rival decided meanwhile, or an operator spoke, its candidate is
    left out.
    """
    with controller.ledger.write() as tx:
        current = [candidate for candidate in candidates if _unchanged(tx, candidate.seen.state)]
        yield tx, current, read_spending(tx, controller.budget, now)


def store_decision(
    tx: Transaction, candidate: Candidate, funds: Funds, decision: Decision, job: Job | None, **changes: Any
) -> DecisionEntry:
    """With its inputs and the policy's new state. `changes` to the model must hold a new `last_outcome`."""
    snapshot, proposal = candidate.context.snapshot, candidate.advice.proposal
    entry = DecisionEntry(
        model=snapshot.model,
        time=snapshot.now,
        window=snapshot.window,
        policy=candidate.settings.policy,
        config_hash=candidate.config_hash,
        serving=snapshot.serving,
        quote=candidate.context.quote_for(decision.recipe),
        advice=candidate.advice,
        decision=decision,
        job_id=job.id if job else None,
    )
    tx.decisions.add(entry, DecisionInputs(situation=candidate.context, funds=funds))
    if proposal is not None:
        changes |= {"policy": candidate.settings.policy, "policy_state": proposal.state}
    tx.models.set(snapshot.model, **changes)
    return entry


def report_on_model(
    tx: Transaction,
    candidate: Candidate,
    decision: Decision,
    reword: Callable[[incidents.Troubles], incidents.Troubles] = dict,
) -> None:
    """Raise and close the model's alerts, and put a retrain to the operators if it waits for them."""
    context, settings = candidate.context, candidate.settings
    troubles = incidents.of_model(context, candidate.advice, decision)
    advises = settings.alert_advice or ("train" in settings.approve and not context.live)
    troubles["advice"] = incidents.advised_retrain(context, decision) if advises else None
    troubles |= {approval.alert_kind(step): None for step in get_args(Step) if step not in settings.approve}
    troubles |= {} if context.promoting else dict.fromkeys((TRIAL_HELD, approval.alert_kind("promote")))
    model, now = context.snapshot.model, context.snapshot.now
    closed = tx.incidents.report(model, reword(troubles), now)
    for step in (step for step in get_args(Step) if approval.alert_kind(step) in closed):
        approval.withdraw(tx, model, step, now)
    approval.track_retrain(tx, context, candidate.advice, decision)


def decide_and_commit(
    controller: Controller, candidates: Sequence[Candidate], now: datetime
) -> tuple[list[DecisionEntry], list[Job]]:
    """Returns the new decisions, and the jobs that they opened and that nothing has launched yet."""
    entries, jobs = [], []
    with committing(controller, candidates, now) as (tx, current, spending):
        by_name = {candidate.seen.state.name: candidate for candidate in current}
        pairs = [(candidate.context, candidate.advice) for candidate in current]
        funds, committed = spending.fleet, spending.by_model_usd
        for context, _, left, decision in decide_fleet(pairs, funds, lambda name: committed.get(name, 0.0)):
            entry, job = _commit(tx, by_name[context.snapshot.model], left, decision, controller.new_job_id)
            entries += [entry] if entry else []
            jobs += [job] if job else []
        reserved_usd = fsum(job.cost_usd for job in jobs if job.quote.launches)
        _report_on_fleet(
            tx, controller.models, replace(funds, committed_usd=funds.committed_usd + reserved_usd), now
        )
    return entries, jobs


def _unchanged(tx: Transaction, then: ModelState) -> bool:
    current = tx.models.get(then.name)
    facts = ("last_outcome", "paused_until", "requested_at", "wanted", "rolled_back_at")
    return all(getattr(then, fact) == getattr(current, fact) for fact in facts)


def _commit(
    tx: Transaction, candidate: Candidate, funds: Funds, decision: Decision, new_job_id: Callable[[], str]
) -> tuple[DecisionEntry | None, Job | None]:
    """A decision that only confirms the last is not stored again."""
    state, context = candidate.seen.state, candidate.context
    snapshot, quote = context.snapshot, context.quote_for(decision.recipe)
    changes: dict[str, Any] = {
        "decided_revision": state.revision,
        "decided_at": snapshot.now,
        "config_hash": candidate.config_hash,
        "due_at": _next_look(candidate, decision),
    }
    report_on_model(tx, candidate, decision)
    if decision.guard == "rollback":
        act_on_regression(tx, context)
    outcome, job = _outcome_digest(candidate, decision), None
    if outcome == state.last_outcome:
        tx.models.set(state.name, **changes)
        return None, None
    changes |= {"last_outcome": outcome, "guard": decision.guard}
    if candidate.advice.proposal is not None and decision.guard != "rollback":
        changes |= {"to_score": decision.score, "staleness_usd_per_hour": candidate.staleness_usd_per_hour}
    if decision.serve not in (None, UNNAMED) and snapshot.can_switch and state.wanted is None:
        changes["wanted"] = decision.serve
    if decision.retrain and quote is not None and quote.launcher is not None:
        job = training_job(new_job_id(), candidate, quote, decision)
        tx.jobs.add(job)
    if job or snapshot.training or not context.requested:
        changes |= {"requested_at": None, "requested_recipe": None}
    return store_decision(tx, candidate, funds, decision, job, **changes), job


def _report_on_fleet(tx: Transaction, models: Collection[str], funds: Funds, now: datetime) -> None:
    held = [name for name in tx.models.held_by("budget") if name in models]
    tx.incidents.report(incidents.FLEET, incidents.of_fleet(funds, held), now)
    # Nothing else would ever close those of a model that has left the config.
    watched = {incidents.FLEET, *models, *(model for model, _ in tx.jobs.busy())}
    for incident in tx.incidents.open_outside(watched):
        tx.incidents.report(incident.subject, {incident.kind: None}, now)


def _outcome_digest(candidate: Candidate, decision: Decision) -> str:
    """Equal for a second look that only confirms the first, as when one more late label has come."""
    context, snapshot = candidate.context, candidate.context.snapshot
    known = snapshot.windows[-1].index if snapshot.windows else None
    state = (candidate.config_hash, snapshot.window, known, snapshot.newest.name, snapshot.serving)
    events = (context.failed_at, candidate.seen.state.requested_at if context.requested else None)
    choice = (decision.retrain, decision.guard, decision.serve, decision.challenger, decision.score)
    return hashlib.sha256(repr((state, events, choice, decision.recipe)).encode()).hexdigest()[:20]


def _next_look(candidate: Candidate, decision: Decision) -> datetime:
    """The first moment at which the passing of time alone could change the decision."""
    settings, context, now = candidate.settings, candidate.context, candidate.context.snapshot.now
    length, delay = settings.window, settings.label_delay
    trained_at = now if decision.retrain else context.aged_from
    times = [
        window_start(context.snapshot.window + 1, length),
        window_start(last_due_window(now, length, delay) + 2, length) + delay,
        decision.until,
        candidate.seen.state.paused_until,
        settings.slots.after(now) if settings.slots else None,
        trained_at + settings.max_age if settings.max_age else None,
    ]
    if context.quote is None and not settings.train.external:
        times.append(now + PRICE_RECHECK)
    if decision.guard in WAITING_FOR_FUNDS or candidate.advice.error:
        # On the hour, so that the models that wait for money are ranked against each other.
        times.append(window_start(window_of(now, RECHECK) + 1, RECHECK))
    return min(time for time in times if time is not None and time > now)
