"""Answering one slot of a pipeline, and booking the run that the answer allows."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from roigate.config.load import model_settings
from roigate.control import incidents
from roigate.control.budget import booking_time, budget_month, read_spending
from roigate.control.candidates import Candidate, observe_and_quote
from roigate.control.commit import decision_entry
from roigate.control.decide import consult
from roigate.control.external_runs import allowed_run
from roigate.control.gate import GateResult, decide_slot, gate_context, slot_of, standing
from roigate.control.observe import RECENT_JOBS, is_requested
from roigate.domain.decisions import DecisionInputs, PolicyResult
from roigate.domain.errors import InputError, RoigateError, TemporaryError
from roigate.domain.state import Incident
from roigate.ledger.repositories.gate_answers import GateAnswers
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.alerts.channels import channels
from roigate.operations.alerts.delivery import deliver
from roigate.operations.heartbeat import daemon_status
from roigate.wiring.app import App

_ATTEMPTS = 5


def ask_gate(app: App, name: str, now: datetime, scheduled: datetime | None = None) -> GateResult:
    """In a dry run the gate decides and records, and lets the pipeline run whatever it decided."""
    settings, binding = model_settings(app.config, name), not app.config.dry_run
    slot = slot_of(settings, scheduled or now)[0]
    if scheduled and not settings.slots:
        slot = scheduled
    for _ in range(_ATTEMPTS):
        with app.ledger.read() as tx:
            answers, state = GateAnswers(tx.connection), tx.models.get(name)
            earlier, before, facts = (
                answers.get(name, slot),
                answers.slot_before(name, slot),
                _facts(tx, name),
            )
        requested = is_requested(state, settings, now)
        if answer := standing(earlier, binding=binding, paused=state.paused(now), requested=requested):
            return answer
        # With no schedule, the next call is expected as long after this one as this one came after the last.
        gap = slot - before if before else settings.window
        coming = slot_of(settings, now)[1] if settings.slots else now + gap
        case = _prepare(app, name, earlier, coming - now, now)
        with app.ledger.write() as tx:
            # The policy thought outside the lock. If a rival or an operator has moved since, it thinks again.
            if (facts, earlier) == (_facts(tx, name), GateAnswers(tx.connection).get(name, slot)):
                blank = GateResult(
                    model=name,
                    slot=slot,
                    next_slot=coming,
                    train=True,
                    reason="",
                    advised=True,
                    binding=binding,
                )
                return _record(app, tx, case, blank, earlier)
    raise TemporaryError(f"{name} kept changing while the gate was deciding: try again")


def raise_alerts(app: App, name: str, now: datetime) -> list[Incident]:
    """The model's open alerts. Where no daemon does it, they are also sent to the channels."""
    with app.ledger.read() as tx:
        alerts = [each for each in tx.incidents.open() if each.subject == name]
        watched = daemon_status(app, tx, now).daemon
    if not watched:
        for channel in channels(app.config.alerts):
            # What a channel does not take stays owed, and the pipeline must get its answer.
            with suppress(RoigateError):
                deliver(channel, app, now)
    return alerts


def _facts(tx: SqlTransaction, name: str) -> object:
    state = tx.models.get(name)
    jobs = [(job.id, job.status) for job in tx.jobs.latest(name, "train", RECENT_JOBS)]
    return state.paused_until, state.requested_at, jobs


def _prepare(app: App, name: str, earlier: GateResult | None, wait: timedelta, now: datetime) -> Candidate:
    controller = app.controller
    settings = controller.models[name]
    trouble = _why_unreadable(app, name, now)
    # A slot that is decided again must not count its own run as the last retrain.
    seen, priced = observe_and_quote(controller, name, now, without_job=earlier.job_id if earlier else None)
    found = gate_context(seen, settings, priced, wait, now)
    advice = PolicyResult(error=trouble) if trouble else consult(found, controller.proposer(settings.policy))
    return Candidate(settings=settings, seen=seen, context=found, advice=advice)


def _why_unreadable(app: App, name: str, now: datetime) -> str:
    try:
        app.ingestor.recompute(name, now)
    except InputError as error:
        return str(error)
    with app.ledger.read() as tx:
        return "a file of records is being loaded" if tx.evidence.loading(name) else ""


def _record(
    app: App, tx: SqlTransaction, case: Candidate, answer: GateResult, earlier: GateResult | None
) -> GateResult:
    controller, found, name = app.controller, case.context, answer.model
    now, proposal = found.snapshot.now, case.advice.proposal
    job = tx.jobs.get(earlier.job_id) if earlier and earlier.job_id else None
    funds = read_spending(tx, controller.budget, now).of(name)
    own_usd = job.cost_usd if job and job.ended_at and job.ended_at >= budget_month(tx, now) else 0.0
    funds = replace(
        funds,
        committed_usd=funds.committed_usd - own_usd,
        model_committed_usd=funds.model_committed_usd - own_usd,
    )
    decision = decide_slot(found, case.advice, funds)
    train = decision.retrain or not answer.binding
    if train and job is None and found.quote is not None:
        job = allowed_run(controller.new_job_id(), case.seen, case.settings, found.quote, now)
        tx.jobs.add(replace(job, ended_at=booking_time(tx, now)))

    entry = decision_entry(case, decision, controller.config_hashes[name], job if train else None)
    tx.decisions.add(entry, DecisionInputs(situation=found, funds=funds))
    # A new `last_outcome` voids whatever a daemon is deciding about this model at the same moment.
    changes: dict[str, object] = {"last_outcome": f"gate {now.isoformat()}"}
    if proposal is not None:
        changes |= {"policy": case.settings.policy, "policy_state": proposal.state}
    if train:
        changes["requested_at"] = None
    tx.models.touch(name, **changes)
    # There may be no daemon to notice. A run that starts now is the mend of an old version.
    troubles = incidents.of_model(found, case.advice, decision) | ({"overdue": None} if train else {})
    tx.incidents.report(name, troubles, now)
    answer = replace(
        answer,
        train=train,
        reason=decision.reason,
        advised=decision.retrain,
        guard=decision.guard,
        job_id=job.id if job else None,
        booked_usd=job.cost_usd if job else None,
    )
    GateAnswers(tx.connection).put(answer, now)
    return answer
