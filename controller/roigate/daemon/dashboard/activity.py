"""A model's decisions with their reasons, and its jobs with their logs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path

from roigate.control.external_runs import is_run
from roigate.control.ports import Launcher
from roigate.domain.decisions import DecisionEntry
from roigate.domain.durations import format_duration
from roigate.domain.errors import RoigateError
from roigate.domain.formatting import when
from roigate.domain.job_logs import log_place, readable, split_at_error
from roigate.domain.jobs import LOG_TAIL_BYTES, Job
from roigate.reports.blocks import Cell, Tone
from roigate_policies.money import dollars, range_note, usd

_TONES: dict[str, Tone] = {"running": "busy", "succeeded": "good", "failed": "bad", "rehearsed": "quiet"}


Launchers = Callable[[str], Launcher]


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionView:
    id: int
    time: str
    action: Cell
    reason: str
    grounds: str
    job_id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobView:
    id: str
    time: str
    status: Cell
    what: str
    cost: Cell
    error: str
    details: str
    log: tuple[str, str, str]
    """The line of a failed job's error, between the text before and after it."""
    no_log: str
    """What to say in place of an empty one."""
    log_is_cut: bool
    log_place: str


def decision_runs(entries: Sequence[DecisionEntry]) -> list[list[DecisionView]]:
    """Newest first. Holds in a row form one run, so that they do not bury the retrains."""
    views = [_decision(entry) for entry in entries]
    runs = groupby(views, lambda view: view.action.text if view.action.tone in ("quiet", "bad") else view.id)
    return [list(run) for _, run in runs]


def job_views(
    jobs: Sequence[Job], each_kind: int, now: datetime, launcher: Launchers, work_folder: Path
) -> list[JobView]:
    """Newest first. Each kind has its own share, since scoring may run every window and training monthly."""
    shares = {"train": each_kind, "score": each_kind // 2, "promote": each_kind // 2}
    views = []
    for job in reversed(jobs):
        shares[job.kind] -= 1
        if shares[job.kind] >= 0:
            views.append(_job(job, now, _log(job, launcher), log_place(job, work_folder)))
    return views


def _decision(entry: DecisionEntry) -> DecisionView:
    decision, proposal, quote = entry.decision, entry.advice.proposal, entry.quote
    grounds = [f"Guard: {decision.guard}."] if decision.guard else []
    if decision.serve:
        grounds.append(f"Serve {decision.serve}.")
    if decision.recipe and (decision.retrain or decision.blocked):
        grounds.append(f"Recipe: {decision.recipe}.")
    if proposal is not None and proposal.net_usd is not None and (decision.retrain or decision.blocked):
        span = range_note(proposal.net_range_usd)
        grounds.append(f"Expected gain less its cost: ≈ {usd(proposal.net_usd)}{span}.")
    if quote is not None and (decision.retrain or decision.blocked):
        grounds.append(f"Quote: {quote.describe()}.")
    return DecisionView(
        id=entry.id,
        time=when(entry.time),
        action=_action(entry),
        reason=decision.reason,
        grounds=" ".join(grounds),
        job_id=entry.job_id,
    )


def _action(entry: DecisionEntry) -> Cell:
    decision, quote = entry.decision, entry.quote
    # A job with no launcher is a run that the gate allowed.
    if decision.retrain and quote and (quote.launches or (entry.job_id and not quote.launcher)):
        return Cell("retrain", tone="busy", badge=True)
    if decision.retrain:
        return Cell("would retrain" if quote and quote.launcher else "advised", tone="warn", badge=True)
    if decision.serve:
        return Cell("switch", tone="good", badge=True)
    if decision.blocked and decision.guard not in ("training", "pause"):
        return Cell("blocked", tone="bad", badge=True)
    return Cell("hold", tone="quiet", badge=True)


def _job(job: Job, now: datetime, log: str, place: str) -> JobView:
    outcome, details = job.outcome, [f"Job {job.id}"]
    if outcome is None:
        cost = Cell(f"{dollars(job.cost_usd)} reserved", tone="quiet")
        details.append(f"running for {format_duration(now - job.created_at)}")
    elif outcome.status == "rehearsed":
        cost = Cell(f"would cost ≈ {usd(job.quote.usd)}", tone="quiet")
    else:
        cost = Cell(dollars(job.cost_usd), estimated=job.billed_usd is None and job.cost_usd >= 0.01)
        details += [outcome.market] * bool(outcome.market)
        if outcome.seconds is not None:
            details.append(f"took {format_duration(timedelta(seconds=outcome.seconds))}")
        if outcome.peak_gib is not None:
            details.append(f"peak memory {outcome.peak_gib:.3g} GiB")
        details.append(f"cost {usd(job.cost_usd)}, quoted at {usd(job.quote.usd)}")
    what = "a run of your pipeline" if is_run(job) else f"{job.kind} {job.version}".strip()
    details += [job.quote.placement] * bool(job.quote.placement)
    return JobView(
        id=job.id,
        time=when(job.created_at),
        status=Cell("allowed" if is_run(job) else job.status, tone=_TONES[job.status], badge=True),
        what=what + f", recipe {job.recipe}" * bool(job.recipe),
        cost=cost,
        error=outcome.error if outcome else "",
        details=" · ".join(details),
        log=split_at_error(log) if job.status == "failed" else (readable(log), "", ""),
        no_log="Its command never ran."
        if outcome and not outcome.started
        else "No output has been recorded.",
        # Decoding may have dropped part of a character.
        log_is_cut=len(log.encode(errors="replace")) > LOG_TAIL_BYTES - 4,
        log_place=place,
    )


def _log(job: Job, launcher: Launchers) -> str:
    if job.outcome is not None:
        return job.outcome.log
    with suppress(RoigateError):
        return launcher(str(job.quote.launcher)).log_tail(job)
    return ""
