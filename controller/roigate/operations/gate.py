"""Answering one slot of a pipeline, and booking the run that the answer allows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from roigate.config.load import bare_config, load_config, model_settings, salvage_config
from roigate.control.budget import booking_time, budget_month
from roigate.control.candidates import Candidate, observe_and_quote, put_to_policy
from roigate.control.commit import committing, report_on_model, store_decision
from roigate.control.controller import Controller
from roigate.control.external_runs import allowed_run, versions_of_runs
from roigate.control.gate import (
    LOADING,
    UNREADABLE,
    decide_slot,
    gate_context,
    gate_troubles,
    has_lapsed,
    is_retry,
    may_retry_late,
    slot_of,
    slot_of_call,
    standing,
)
from roigate.control.observe import RECENT_JOBS, is_requested
from roigate.control.ports import Transaction
from roigate.domain.decisions import Funds, GateResult, PolicyResult
from roigate.domain.errors import DormantError, InputError, RoigateError, TemporaryError
from roigate.domain.jobs import Job
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import Incident
from roigate.ledger.existing import ExistingLedger
from roigate.ledger.repositories.models import RENAMED
from roigate.operations.alerts.channels import channels
from roigate.operations.alerts.delivery import deliver
from roigate.operations.alerts.outage import OutageAlarm, alerting_failure
from roigate.operations.heartbeat import daemon_status
from roigate.wiring.app import App
from roigate.wiring.ledger import open_ledger

_ATTEMPTS = 5


def ask_by_config(
    path: Path | None, name: str, now: datetime, scheduled: datetime | None
) -> tuple[GateResult, list[Incident]]:
    """The answer and the model's open alerts. A failure is alerted too, since nobody watches a gate."""
    with alerting_failure(path, "The gate failed, so the pipeline runs and is not booked", gate_of(name)):
        try:
            config = load_config(path)
        except InputError as fault:
            if (held := _held_by_pause(path, name, now, fault)) is None:
                raise
            salvaged = salvage_config(path)
            OutageAlarm(salvaged, gate_of(name)).report_and_wait(salvaged, held.reason)
            return held, []
        with App(config) as app:
            answer = ask_gate(app, _current_name(app, name), now, scheduled)
            return answer, raise_alerts(app, answer, now)


def _held_by_pause(path: Path | None, name: str, now: datetime, fault: InputError) -> GateResult | None:
    """A pause is in the ledger, and so outlasts a fault in the config. In a dry run it holds nothing."""
    with (
        suppress(RoigateError),
        open_ledger(bare_config(path), ExistingLedger) as ledger,
        ledger.read() as tx,
    ):
        state, last = tx.models.all().get(name), tx.gate_answers.latest(name)
        if state and state.paused(now) and last and last.binding:
            return GateResult(
                model=name,
                slot=now,
                next_slot=max(last.next_slot, now),
                train=False,
                reason=f"Paused. Mend the config before you resume: {fault}",
                advised=False,
                binding=True,
                guard="pause",
            )
    return None


def _current_name(app: App, name: str) -> str:
    """A pipeline that still asks by a model's old name would run unchecked, since a failed gate lets it."""
    if name in app.config.models:
        return name
    with suppress(DormantError), app.ledger.read() as tx:
        states, found = tx.models.all(), name
        for _ in states:
            if found not in states or not states[found].pause_reason.startswith(RENAMED):
                break
            found = states[found].pause_reason.removeprefix(RENAMED)
        return found if found in app.config.models else name
    return name


def ask_gate(app: App, name: str, now: datetime, scheduled: datetime | None = None) -> GateResult:
    """In a dry run the gate decides and records, and lets the pipeline run whatever it decided."""
    settings, binding = model_settings(app.config, name), not app.config.dry_run
    slot = slot_of_call(settings, now, scheduled)
    try:
        app.ledger.insist_in_charge()
        if settings.registry:
            from roigate.operations.model_registry.follow import follow_quietly

            follow_quietly(app.ledger, name, settings, now)
        if settings.tables:
            app.tables.sync_if_due(name, now)
        return _answer(app, name, slot, now, named=scheduled is not None)
    except DormantError as error:
        # Not an error, since a pipeline trains when its gate fails.
        return GateResult(
            model=name,
            slot=slot,
            next_slot=slot_of(settings, now)[1],
            train=not binding,
            reason=f"Held, because {error}.",
            advised=False,
            binding=binding,
            guard="ledger",
        )


def _answer(app: App, name: str, asked: datetime, now: datetime, *, named: bool) -> GateResult:
    settings, binding, controller = app.config.models[name], not app.config.dry_run, app.controller
    for _ in range(_ATTEMPTS):
        with app.ledger.read() as tx:
            state = tx.models.get(name)
            earlier = stored = _last_answer(tx, name, settings, asked, now)
            run = tx.jobs.get(earlier.job_id) if earlier and earlier.job_id else None
            delivered = run is not None and _has_delivered(tx, run)
            late = named and earlier is not None and may_retry_late(earlier, settings, now)
            retry = run if run and is_retry(run, settings, now, delivered=delivered, late=late) else None
            slot = earlier.slot if earlier else asked
            if earlier and not (retry if run else late) and has_lapsed(earlier, settings, now):
                # The old answer stays on record, for the audit and the savings.
                slot, earlier, run = now, None, None
            before = tx.gate_answers.slot_before(name, slot)
        requested = is_requested(state, settings, now)
        answer = standing(earlier, binding=binding, paused=state.paused(now), requested=requested)
        if answer and (retry is run or not answer.train):
            return answer
        # With no schedule, the next call is expected as long after this one as this one came after the last.
        gap = slot - before if before else settings.window
        coming = slot_of(settings, now)[1] if settings.slots else now + gap
        trouble = _why_unreadable(app, name, now)
        # A run that made nothing must not count as the last retrain when its own slot is decided again.
        without_job = run.id if run and not delivered else None
        candidate = _evaluate(controller, name, without_job, coming - now, trouble, now)
        blank = GateResult(
            model=name, slot=slot, next_slot=coming, train=True, reason="", advised=True, binding=binding
        )
        if slot != asked:
            blank = replace(blank, in_place_of=asked.astimezone(UTC))
        with committing(controller, [candidate], now) as (tx, current, spending):
            if current and stored == _last_answer(tx, name, settings, asked, now):
                return _commit(tx, candidate, spending.of(name), blank, retry, controller.new_job_id)
    raise TemporaryError(f"{name} kept changing while the gate was deciding: try again")


def _last_answer(
    tx: Transaction, name: str, settings: ModelSettings, slot: datetime, now: datetime
) -> GateResult | None:
    """To a call that named this slot, or fell in it."""
    passed = slot < slot_of(settings, now)[0]
    later = tx.gate_answers.get_in_place_of(name, slot) if passed else None
    return later or tx.gate_answers.get(name, slot)


def gate_of(name: str) -> str:
    """As an alert names it."""
    return f"the gate of {name}"


def raise_alerts(app: App, answer: GateResult, now: datetime) -> list[Incident]:
    """The model's open alerts. Where no daemon does it, they are also sent to the channels.

    It never fails, since the pipeline must get its answer. What a channel does not take stays owed.
    """
    OutageAlarm(app.config, gate_of(answer.model)).report_and_wait(app.config, None)
    alarm, alerts = OutageAlarm(app.config, "the gate"), []
    if answer.guard == "ledger":
        runs = "Pipelines run, and are not booked" if answer.train else "Pipelines are told to skip"
        alarm.report_and_wait(app.config, f"{runs}. {answer.reason}")
        return []
    alarm.report_and_wait(app.config, None)
    with suppress(RoigateError):
        with app.ledger.read() as tx:
            alerts = tx.incidents.open(answer.model)
            watched = daemon_status(app.config, tx, now).daemon
        for channel in () if watched else channels(app.config.alerts):
            with suppress(RoigateError):
                deliver(channel, app.config.alerts, app.ledger, now)
    return alerts


def _has_delivered(tx: Transaction, run: Job) -> bool:
    runs = tx.jobs.latest(run.model, "train", RECENT_JOBS)
    return run.id in versions_of_runs(runs, tx.versions.recent(run.model, 2 * RECENT_JOBS))


def _evaluate(
    controller: Controller,
    name: str,
    without_job: str | None,
    wait: timedelta,
    trouble: str,
    now: datetime,
) -> Candidate:
    seen, priced = observe_and_quote(controller, name, now, without_job=without_job)
    candidate = put_to_policy(
        controller, seen, gate_context(seen, controller.models[name], priced, wait, now)
    )
    return replace(candidate, advice=PolicyResult(error=trouble)) if trouble else candidate


def _why_unreadable(app: App, name: str, now: datetime) -> str:
    try:
        app.ingestor.recompute(name, now)
    except InputError as error:
        return f"{UNREADABLE} ({error})"
    with app.ledger.read() as tx:
        return LOADING if tx.evidence.loading(name) else ""


def _commit(
    tx: Transaction,
    candidate: Candidate,
    funds: Funds,
    answer: GateResult,
    job: Job | None,
    new_job_id: Callable[[], str],
) -> GateResult:
    """`job` is the run that this call repeats, which is booked already."""
    found, name, now = candidate.context, answer.model, candidate.context.snapshot.now
    own_usd = job.cost_usd if job and job.ended_at and job.ended_at >= budget_month(tx, now) else 0.0
    funds = replace(
        funds,
        committed_usd=funds.committed_usd - own_usd,
        model_committed_usd=funds.model_committed_usd - own_usd,
    )
    decision = decide_slot(found, candidate.advice, funds)
    train = decision.retrain or not answer.binding
    if train and job is None and (quote := found.quote_for(decision.recipe)):
        job = allowed_run(new_job_id(), candidate.seen, candidate.settings, quote, decision.recipe, now)
        tx.jobs.add(replace(job, ended_at=booking_time(tx, now)))

    # A new `last_outcome` voids whatever a daemon or another gate is deciding about this model.
    changes: dict[str, object] = {"last_outcome": f"gate {tx.models.get(name).revision}"}
    if train:
        changes |= {"requested_at": None, "requested_recipe": None}
    store_decision(tx, candidate, funds, decision, job if train else None, **changes)
    tx.models.touch(name)
    # There may be no daemon to notice.
    report_on_model(tx, candidate, decision, partial(gate_troubles, found, candidate.advice, decision, train))
    answer = replace(
        answer,
        train=train,
        reason=decision.reason,
        advised=decision.retrain,
        guard=decision.guard,
        recipe=job.recipe if job else decision.recipe,
        job_id=job.id if job else None,
        booked_usd=job.cost_usd if job else None,
    )
    tx.gate_answers.put(answer, now)
    return answer
