"""The limits that apply after the policy. No proposal can pass them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from roigate.domain.calendar import month_bounds, window_start
from roigate.domain.decisions import DecisionContext, Funds, Guard
from roigate.domain.durations import format_duration
from roigate.domain.formatting import counted, when
from roigate.domain.jobs import Job, Quote
from roigate_policies.money import usd

FIRST_BACK_OFF = timedelta(minutes=15)
MAX_BACK_OFF = timedelta(days=7)

HURDLE_PER_LEAD = 20.0
"""Spending that is a twentieth of the budget ahead of the calendar asks a net return of $1 per dollar."""

_ROUNDING_USD = 1e-9


@dataclass(frozen=True, slots=True)
class Block:
    guard: Guard
    why: str
    until: datetime | None = None


def retry_time(failures: int, failed_at: datetime) -> datetime:
    """Each failure in a row waits four times as long as the last, since each one costs money."""
    return failed_at + min(FIRST_BACK_OFF * (1 << 2 * min(failures - 1, 8)), MAX_BACK_OFF)


def backing_off(failed: Sequence[Job], now: datetime) -> bool:
    """Whether it is too soon to try again after these failures in a row, given newest first."""
    return bool(failed) and now < retry_time(len(failed), failed[0].ended_at or now)


def timing_block(context: DecisionContext) -> Block | None:
    """Whether it is too soon to train this model."""
    snapshot = context.snapshot
    if snapshot.training:
        return Block("training", "a new version is already being trained")
    # An operator who asks after a failure has presumably mended its cause.
    if context.failed_at and not context.requested:
        until = retry_time(context.failures, context.failed_at)
        if snapshot.now < until:
            times = counted(context.failures, "time")
            why = f"training has failed {times} in a row; next try at {when(until)} UTC"
            return Block("back-off", why, until)
    if context.min_interval is not None:
        until = context.trained_at + context.min_interval
        if snapshot.now < until:
            why = f"min_interval is {format_duration(context.min_interval)}, which ends at {when(until)} UTC"
            return Block("min-interval", why, until)
    elif snapshot.age < 1 and not (context.requested or context.overdue):
        until = window_start(snapshot.window + 1, snapshot.window_length)
        return Block("min-interval", "the newest version was trained in this window", until)
    return None


def futility_block(context: DecisionContext) -> Block | None:
    """Whether the latest retrains brought nothing. An operator who asks has presumably mended the cause."""
    futility = context.futility
    if futility is None or context.requested or (context.overdue and futility.harmless):
        return None
    return Block("wasted-retrains", f"{futility.why}; next try at {when(futility.until)} UTC", futility.until)


def approval_block(context: DecisionContext, recipe: str | None, quote: Quote) -> Block | None:
    """It comes last, so that nobody is asked about a retrain that could not start.

    A request is its own approval.
    """
    last, now = context.approval, context.snapshot.now
    if not context.needs_approval or context.requested:
        return None
    if last and last.holds("rejected", now):
        why = (
            f"{last.answered_by} rejected a retrain, and none is proposed before {when(last.expires_at)} UTC"
        )
        return Block("approval", why, last.expires_at)
    if last and last.holds("approved", now) and last.covers(context.snapshot.newest.name, recipe, quote.usd):
        return None
    return Block("approval", "a retrain waits for an operator's approval")


def funds_block(quote: Quote, funds: Funds, model_monthly_usd: float | None) -> Block | None:
    """Whether the worst case of a job fits both budgets, and a worker is free."""
    caps: tuple[tuple[Guard, str, float | None, float], ...] = (
        ("model-budget", "model's", model_monthly_usd, funds.model_committed_usd),
        ("budget", "fleet's", funds.monthly_usd, funds.committed_usd),
    )
    for guard, whose, cap_usd, committed_usd in caps:
        if cap_usd is not None and committed_usd + quote.worst_usd > cap_usd + _ROUNDING_USD:
            return Block(
                guard,
                f"the job could cost {usd(quote.worst_usd)}, and {usd(committed_usd)} of the {whose} "
                f"{usd(cap_usd)} for this month is spent or reserved: it is "
                f"{usd(committed_usd + quote.worst_usd - cap_usd)} short",
            )
    if quote.launcher is not None and funds.max_workers is not None and funds.workers >= funds.max_workers:
        return Block("worker-limit", f"{funds.workers} of {funds.max_workers} workers are busy")
    return None


def pace_block(net_usd: float, quote: Quote, funds: Funds, now: datetime) -> Block | None:
    """Under a tight budget, the further spending runs ahead of the month, the more a dollar must return."""
    if not funds.monthly_usd:
        return None
    used = funds.committed_usd / funds.monthly_usd
    tight = used >= 0.5 or funds.last_month_usd >= 0.8 * funds.monthly_usd
    start, end = month_bounds(now)
    elapsed = (now - start) / (end - start)
    hurdle_usd = HURDLE_PER_LEAD * (used - elapsed) * quote.usd
    if not tight or hurdle_usd <= 0 or net_usd >= hurdle_usd:
        return None
    return Block(
        "pace",
        f"{used:.0%} of the budget is committed and {elapsed:.0%} of the month has passed, so a retrain "
        f"must be expected to net {usd(hurdle_usd)}, and this one nets {usd(net_usd)}",
    )


def allowed_serving(context: DecisionContext, choice: str | None) -> str | None:
    """The policy's choice of version, kept to those not rolled back and not past `max_age`."""
    snapshot = context.snapshot
    usable = [version for version in snapshot.versions if version.name not in context.withdrawn]
    if not usable:
        return None
    young = {
        version.name
        for version in usable
        if context.max_age is None
        or (snapshot.window - version.trained_at) * snapshot.window_length <= context.max_age
    }
    if choice not in young:
        choice = usable[-1].name if young and snapshot.serving not in young else None
    return None if choice == snapshot.serving else choice


def why_not_served(context: DecisionContext, choice: str | None) -> str:
    """A sentence to follow the policy's reason, where its choice of version is overruled."""
    if choice in (None, context.snapshot.serving) or choice == allowed_serving(context, choice):
        return ""
    cause = "was rolled back" if choice in context.withdrawn else "is past max_age"
    return f" But version {choice} {cause}, so it will not serve."
