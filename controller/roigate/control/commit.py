"""Deciding and recording the intent in one transaction, so that no two deciders spend the same dollar."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from math import fsum
from typing import Any

from roigate.control import incidents
from roigate.control.budget import read_spending
from roigate.control.candidates import Candidate
from roigate.control.controller import Controller
from roigate.control.decide import decide_fleet
from roigate.control.observe import UNNAMED
from roigate.control.ports import Transaction
from roigate.domain.calendar import last_due_window, window_of, window_start
from roigate.domain.decisions import WAITING_FOR_FUNDS, Decision, DecisionEntry, DecisionInputs, Funds
from roigate.domain.jobs import Job, Quote

RECHECK = timedelta(hours=1)
PRICE_RECHECK = timedelta(minutes=5)


def record(
    controller: Controller, cases: Sequence[Candidate], now: datetime
) -> tuple[list[DecisionEntry], list[Job]]:
    """Returns the new decisions, and the jobs that they opened and that nothing has launched yet."""
    entries, jobs = [], []
    with controller.ledger.write() as tx:
        current = {case.seen.state.name: case for case in cases if _still_holds(tx, case)}
        spending = read_spending(tx, controller.budget, now)
        funds, committed = spending.fleet, spending.by_model_usd
        pairs = [(case.context, case.advice) for case in current.values()]
        for context, _, left, decision in decide_fleet(pairs, funds, lambda name: committed.get(name, 0.0)):
            case = current[context.snapshot.model]
            entry, job = _record_one(controller, tx, case, left, decision)
            entries += [entry] if entry else []
            jobs += [job] if job else []
        committed_usd = funds.committed_usd + fsum(job.cost_usd for job in jobs if job.quote.launches)
        held = [name for name in tx.models.held_by("budget") if name in controller.models]
        troubles = incidents.of_fleet(replace(funds, committed_usd=committed_usd), held)
        tx.incidents.report(incidents.FLEET, troubles, now)
        # Nothing else would ever close those of a model that has left the config.
        watched = {incidents.FLEET, *controller.models, *(model for model, _ in tx.jobs.busy())}
        for incident in tx.incidents.open_outside(watched):
            tx.incidents.report(incident.subject, {incident.kind: None}, now)
    return entries, jobs


def _still_holds(tx: Transaction, case: Candidate) -> bool:
    """False if a rival decided, or an operator spoke, while the policy thought. It then stays due."""
    then, current = case.seen.state, tx.models.get(case.seen.state.name)
    facts = ("last_outcome", "paused_until", "requested_at", "wanted", "rolled_back_at")
    return all(getattr(then, fact) == getattr(current, fact) for fact in facts)


def _record_one(
    controller: Controller, tx: Transaction, case: Candidate, funds: Funds, decision: Decision
) -> tuple[DecisionEntry | None, Job | None]:
    state, context, proposal = case.seen.state, case.context, case.advice.proposal
    name, snapshot, quote = state.name, context.snapshot, context.quote
    config_hash = controller.config_hashes[name]
    changes: dict[str, Any] = {
        "decided_revision": state.revision,
        "decided_at": snapshot.now,
        "config_hash": config_hash,
        "due_at": _next_look(case, decision),
    }
    entry = job = None
    outcome = _outcome_digest(case, decision, config_hash)
    if outcome != state.last_outcome:
        changes |= {"last_outcome": outcome, "guard": decision.guard}
        if proposal is not None:
            changes |= {"policy": case.settings.policy, "policy_state": proposal.state}
            changes |= {"to_score": decision.score, "staleness_usd_per_hour": case.staleness_usd_per_hour}
        if decision.serve not in (None, UNNAMED) and snapshot.can_switch and state.wanted is None:
            changes["wanted"] = decision.serve
        if decision.retrain and quote is not None and quote.launcher is not None:
            job = training_job(controller.new_job_id(), case, quote, decision)
            tx.jobs.add(job)
        if job or snapshot.training or not context.requested:
            changes["requested_at"] = None
        entry = decision_entry(case, decision, config_hash, job)
        tx.decisions.add(entry, DecisionInputs(situation=context, funds=funds))
    tx.models.set(name, **changes)
    tx.incidents.report(name, incidents.of_model(context, case.advice, decision), snapshot.now)
    return entry, job


def decision_entry(case: Candidate, decision: Decision, config_hash: str, job: Job | None) -> DecisionEntry:
    snapshot = case.context.snapshot
    return DecisionEntry(
        model=snapshot.model,
        time=snapshot.now,
        window=snapshot.window,
        policy=case.settings.policy,
        config_hash=config_hash,
        serving=snapshot.serving,
        quote=case.context.quote,
        advice=case.advice,
        decision=decision,
        job_id=job.id if job else None,
    )


def training_job(job_id: str, case: Candidate, quote: Quote, decision: Decision) -> Job:
    snapshot, serving = case.context.snapshot, case.seen.serving_version
    version = f"{snapshot.now:%Y%m%d-%H%M}-{job_id[-4:]}"
    return Job(
        id=job_id,
        model=snapshot.model,
        kind="train",
        version=version,
        created_at=snapshot.now,
        quote=quote,
        settings=case.settings.train.frozen(),
        environment={
            "ROIGATE_MODEL": snapshot.model,
            "ROIGATE_VERSION": version,
            "ROIGATE_PREVIOUS": serving.artifact or "",
            "ROIGATE_PREVIOUS_VERSION": "" if serving.name == UNNAMED else serving.name,
            "ROIGATE_DATA_UNTIL": f"{snapshot.now - case.settings.label_delay:%Y-%m-%dT%H:%M:%S+00:00}",
        },
        challenger=decision.challenger,
        needs_promotion=case.settings.promote is not None,
        staleness_usd_per_hour=case.staleness_usd_per_hour,
    )


def _outcome_digest(case: Candidate, decision: Decision, config_hash: str) -> str:
    """Equal for a second look that only confirms the first, as when one more late label has come."""
    context, snapshot = case.context, case.context.snapshot
    known = snapshot.windows[-1].index if snapshot.windows else None
    state = (config_hash, snapshot.window, known, snapshot.newest.name, snapshot.serving)
    events = (context.failed_at, case.seen.state.requested_at if context.requested else None)
    choice = (decision.retrain, decision.guard, decision.serve, decision.challenger, decision.score)
    return hashlib.sha256(repr((state, events, choice)).encode()).hexdigest()[:20]


def _next_look(case: Candidate, decision: Decision) -> datetime:
    """The first moment at which the passing of time alone could change the decision."""
    settings, context, now = case.settings, case.context, case.context.snapshot.now
    length, delay = settings.window, settings.label_delay
    trained_at = now if decision.retrain else context.trained_at
    times = [
        window_start(context.snapshot.window + 1, length),
        window_start(last_due_window(now, length, delay) + 2, length) + delay,
        decision.until,
        case.seen.state.paused_until,
        settings.slots.after(now) if settings.slots else None,
        trained_at + settings.max_age if settings.max_age else None,
    ]
    if context.quote is None and settings.train.launcher != "external":
        times.append(now + PRICE_RECHECK)
    if decision.guard in WAITING_FOR_FUNDS or case.advice.error:
        # On the hour, so that the models that wait for money are ranked against each other.
        times.append(window_start(window_of(now, RECHECK) + 1, RECHECK))
    return min(time for time in times if time is not None and time > now)
