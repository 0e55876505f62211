"""The state of a model's labels and jobs, and what in it needs a person."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from math import fsum

from roigate.audit.history import MONTH, History
from roigate.audit.results import AuditFinding, LabelHealth
from roigate.control.incidents import FLEET, STALE_WINDOWS
from roigate.domain.bills import BillingPeriod
from roigate.domain.calendar import last_due_window, window_start
from roigate.domain.durations import format_duration
from roigate.domain.settings.job import JobSettings
from roigate.domain.state import Incident
from roigate_policies.money import usd

MIN_COVERAGE = 0.5
_OVERRUN = timedelta(hours=24)
"""A job may wait this long for a cheap worker, on top of twice its timeout, before it counts as lost."""
_TEMPORARY_GUARDS = ("training", "min-interval", "pause")


def label_health(history: History) -> LabelHealth:
    windows, length = history.windows, history.settings.window
    return LabelHealth(
        windows=len(windows),
        first=window_start(windows[0].index, length) if windows else None,
        until=window_start(windows[-1].index + 1, length) if windows else None,
        coverage=history.coverage,
        empty_windows=windows[-1].index - windows[0].index + 1 - len(windows) if windows else 0,
        compared_windows=sum(len(window.losses) > 1 for window in windows),
        unmatched_labels=history.unmatched_labels,
    )


def label_findings(history: History, labels: LabelHealth) -> Iterator[AuditFinding]:
    settings = history.settings
    late = history.late_labels
    if labels.until is None:
        message = history.withheld or late.note or "No window that is due has a labelled row."
        yield AuditFinding(kind="labels", message=message)
    else:
        due = last_due_window(history.now, settings.window, settings.label_delay) - late.delay
        if due - history.windows[-1].index >= STALE_WINDOWS:
            ago = format_duration(history.now - labels.until)
            message = (
                f"The evidence ends on {labels.until:%Y-%m-%d}, {ago} ago. The figures describe that time."
            )
            yield AuditFinding(kind="labels", message=message)
        if labels.coverage is not None and labels.coverage < MIN_COVERAGE:
            message = (
                f"Only {labels.coverage:.1%} of rows have a label. They are taken to stand for the rest."
            )
            yield AuditFinding(kind="labels", message=message)
    if labels.unmatched_labels:
        message = (
            f"{labels.unmatched_labels:,} label(s) match no prediction. Check that the ids are the same."
        )
        yield AuditFinding(kind="labels", message=message)


def job_findings(history: History) -> Iterator[AuditFinding]:
    last = history.last_decision
    if last and last.decision.blocked and last.decision.guard not in _TEMPORARY_GUARDS:
        yield AuditFinding(kind="blocked", message=f"A retrain is blocked. {last.decision.reason}")
    elif last and last.decision.guard in ("policy-error", "no-price"):
        yield AuditFinding(kind="blocked", message=last.decision.reason)
    failed = [
        (job, job.outcome.error)
        for job in history.jobs
        if job.outcome and job.status == "failed" and history.now - (job.ended_at or job.created_at) <= MONTH
    ]
    if failed:
        cost, (job, error) = usd(fsum(job.cost_usd for job, _ in failed)), failed[-1]
        message = (
            f"{len(failed)} job(s) failed in the last month, costing {cost}. The last, {job.id}: {error}"
        )
        yield AuditFinding(kind="failed", message=message)
    for job in history.jobs:
        age = history.now - job.created_at
        if job.outcome is None and age > 2 * JobSettings.of(job).timeout + _OVERRUN:
            message = (
                f"The {job.kind} job {job.id} has been open for {format_duration(age)}, far past its "
                f"timeout, with {usd(job.cost_usd)} reserved. Check that the daemon is running."
            )
            yield AuditFinding(kind="orphaned", message=message)
    for incident in history.incidents:
        if incident.kind.endswith("-launcher"):
            yield AuditFinding(kind="orphaned", message=incident.message)


def fleet_findings(
    incidents: Sequence[Incident], bills: Sequence[BillingPeriod], now: datetime
) -> Iterator[AuditFinding]:
    for incident in incidents:
        if incident.subject == FLEET and incident.kind.endswith("-orphans"):
            yield AuditFinding(kind="orphaned", message=incident.message)
    for bill in bills:
        if bill.unattributed_usd >= 0.01 and now - bill.end <= 2 * MONTH:
            message = (
                f"{usd(bill.unattributed_usd)} on the bill from {bill.start:%Y-%m-%d} carries roigate's tags "
                "and belongs to no job. `roigate reconcile` lists the resources."
            )
            yield AuditFinding(kind="orphaned", message=message)
