"""Whether the team's own pipeline should train in this slot. The policy and the guards are the daemon's."""

from dataclasses import replace
from datetime import datetime, timedelta

from roigate.control.context import decision_context
from roigate.control.decide import decide
from roigate.control.external_runs import finish_time, versions_of_runs
from roigate.control.incidents import Troubles
from roigate.control.observe import UNNAMED, Observation
from roigate.domain.calendar import window_of, window_start
from roigate.domain.decisions import Decision, DecisionContext, Funds, GateResult, PolicyResult
from roigate.domain.durations import format_duration
from roigate.domain.jobs import Cost, Job, Quote
from roigate.domain.settings.model import ModelSettings
from roigate_policies import Proposal

EARLY_SHARE, EARLIEST = 0.1, timedelta(hours=12)
"""A start that is early by no more than this share of the gap, and this long, is the coming slot's."""
JITTER = timedelta(minutes=15)
"""Two starts a week apart are seven days apart, whichever of them waited longer in a queue."""

UNREADABLE = "The evidence cannot be read"
"""Begins the error that stands in for a policy's advice when the fault is not the policy's."""
LOADING = f"{UNREADABLE} while a file of records is being loaded"

_AS_BEFORE = ", so the pipeline runs as before."
_UNPRICED = Quote(launcher=None, expected=Cost(), worst_usd=0.0, seconds=0.0, source="", as_of=None)


def slot_of(settings: ModelSettings, time: datetime) -> tuple[datetime, datetime]:
    """The slot that a pipeline starting at `time` belongs to, and the next. With no schedule, each window."""
    slots = settings.slots
    if slots is None:
        start = window_start(window_of(time, settings.window), settings.window)
        return start, start + settings.window
    last, coming = slots.latest(time), slots.after(time)
    if coming - time <= min(EARLY_SHARE * (coming - last), EARLIEST):
        return coming, slots.after(coming)
    return last, coming


def slot_of_call(settings: ModelSettings, now: datetime, scheduled: datetime | None) -> datetime:
    """A run that names a time off the schedule, such as one started by hand, has a slot of its own."""
    slot = slot_of(settings, scheduled or now)[0]
    return slot if scheduled is None or (settings.slots and abs(scheduled - slot) <= JITTER) else scheduled


def is_retry(run: Job, settings: ModelSettings, now: datetime, *, delivered: bool, late: bool) -> bool:
    """Whether another call in the slot of a booked run can be that run again, and so costs nothing more."""
    return not delivered and (late or now < finish_time(run, settings))


def may_retry_late(answer: GateResult, settings: ModelSettings, now: datetime) -> bool:
    """A call that names its slot may, until the slot after next, unless it starts just as the next does."""
    present = slot_of(settings, now)[0]
    on_schedule = settings.slots is not None and present > answer.slot and abs(now - present) <= JITTER
    return answer.in_place_of is None and not on_schedule and now < slot_of(settings, answer.next_slot)[1]


def has_lapsed(answer: GateResult, settings: ModelSettings, now: datetime) -> bool:
    """An answer is given for the time until the next slot."""
    present = slot_of(settings, now)[0]
    return present > answer.slot and max(present, now + JITTER) >= answer.next_slot


def standing(
    earlier: GateResult | None, *, binding: bool, paused: bool, requested: bool
) -> GateResult | None:
    """A slot keeps its answer, unless an operator has spoken since or the dry run has begun or ended."""
    if earlier is None or earlier.binding != binding or paused != (earlier.guard == "pause"):
        return None
    open_to_change = not earlier.train and (requested or earlier.guard == "approval")
    return None if open_to_change else replace(earlier, repeated=True)


def gate_context(
    seen: Observation, settings: ModelSettings, priced: DecisionContext, wait: timedelta, now: datetime
) -> DecisionContext:
    """As the daemon would see it, except that the slot is due and the next chance is `wait` away."""
    quote = priced.quote and _as_run(priced.quote)
    found = decision_context(
        seen,
        settings,
        now,
        quote=quote,
        quote_error=priced.quote_error,
        quotes={recipe: _as_run(each) for recipe, each in priced.quotes.items()},
        scoring_usd=priced.snapshot.scoring_usd,
    )
    newest, trained_at, least = seen.versions[-1], found.trained_at, settings.min_interval
    # A record dates a version from its deployment, but min_interval runs from start to start.
    made = versions_of_runs(seen.trainings, seen.versions)
    trained_at = next(
        (job.created_at for job in seen.trainings if made.get(job.id) == newest.name), trained_at
    )
    if newest.name == UNNAMED:
        least = None  # Nothing is known of any version, so nothing says that one is too young.
    if least:
        least -= min(JITTER, least * EARLY_SHARE)
    elif newest.job_id is None:
        least = timedelta(0)  # The slots set the pace, and there may be several in a window.
    snapshot = replace(
        found.snapshot,
        wait_windows=wait / settings.window,
        schedule_windows=found.snapshot.schedule_windows or wait / settings.window,
        schedule_due=True,
        can_switch=False,
    )
    return replace(
        found,
        snapshot=snapshot,
        trained_at=min(trained_at, now),
        min_interval=least,
        live=priced.live,
        needs_approval=priced.live and "train" in settings.approve,
    )


def _as_run(quote: Quote) -> Quote:
    return replace(quote, launcher=None, worst_usd=quote.usd) if quote.launcher else quote


def decide_slot(found: DecisionContext, advice: PolicyResult, funds: Funds) -> Decision:
    """Where the daemon would hold a model for lack of knowledge, the gate lets the pipeline run as before."""
    proposal, snapshot = advice.proposal, found.snapshot
    reason = _why_as_before(found, advice)
    if reason is None and proposal and not proposal.retrain and found.max_age and not found.overdue:
        wait = snapshot.wait_windows * snapshot.window_length
        if snapshot.now + wait - min(JITTER, wait * EARLY_SHARE) > found.aged_from + found.max_age:
            age = format_duration(found.max_age)
            reason = f"The newest version would pass max_age ({age}) before the next slot."
    if reason is not None:
        recipe = proposal.recipe if proposal else None
        advice = PolicyResult(proposal=Proposal(retrain=True, reason=reason, recipe=recipe))
        found = replace(found, valued=True, quote=found.quote or _UNPRICED)
    decision = decide(found, advice, funds)
    if not decision.retrain:
        decision = replace(decision, reason=decision.reason.replace(_AS_BEFORE, "."))
    return replace(decision, serve=None, challenger=False)


def gate_troubles(
    found: DecisionContext, advice: PolicyResult, decision: Decision, train: bool, of_tick: Troubles
) -> Troubles:
    """A tick's, except that what would hold a model there does not hold a pipeline."""
    troubles = dict(of_tick)
    outcome = "The gate lets the pipeline run" if train else f"The gate skips ({decision.guard})"
    if advice.error == LOADING:
        # Half of a load says nothing of the evidence or the policy.
        del troubles["policy-error"], troubles["stale-evidence"]
    elif advice.error.startswith(UNREADABLE):
        del troubles["policy-error"]
        troubles["loss-error"] = f"{advice.error}. {outcome}."
    else:
        troubles["loss-error"] = None
        troubles["policy-error"] = f"The policy failed: {advice.error}. {outcome}." if advice.error else None
    if troubles["no-price"]:
        troubles["no-price"] = f"A run has no price, so none is booked: {found.quote_error}. {outcome}."
    if troubles["model-budget"] and train:
        troubles["model-budget"] = f"{outcome}, since this is a dry run. Otherwise: {decision.reason}"
    # A run that starts now mends an old version, and takes the advice.
    return troubles | ({"overdue": None, "advice": None} if train else {})


def _why_as_before(found: DecisionContext, advice: PolicyResult) -> str | None:
    if not found.valued:
        cause = "No loss_value is set"
    elif found.quote is None:
        cause = f"A retrain has no price ({found.quote_error})"
    elif advice.error.startswith(UNREADABLE):
        cause = advice.error
    elif advice.proposal is None:
        cause = f"The policy cannot judge ({advice.error})"
    elif found.snapshot.newest.name == UNNAMED and not found.snapshot.windows:
        cause = "There is no evidence yet, nor any version to take an age from"
    elif advice.proposal.on_schedule and advice.proposal.retrain:
        # A policy that declines a due slot has some other cause, such as a change freeze, and that stands.
        cause = "There is too little recent evidence to judge"
    else:
        return None
    return cause + _AS_BEFORE
