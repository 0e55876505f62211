"""The state of a model's labels and jobs, and what in it needs a person."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from math import fsum

from roigate.audit.history import DAY, MONTH, History
from roigate.audit.results import AuditFinding, LabelHealth
from roigate.audit.summary import span
from roigate.control.incidents import FLEET, STALE_WINDOWS
from roigate.domain.bills import BillingPeriod
from roigate.domain.calendar import last_due_window, window_start
from roigate.domain.durations import format_duration
from roigate.domain.formatting import counted
from roigate.domain.settings.job import JobSettings
from roigate.domain.state import Incident
from roigate_policies.money import usd

MIN_COVERAGE = 0.5
_USUAL_UNMATCHED = 0.01
"""Any export has a few labels whose predictions lie just outside it."""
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
        brief = "evidence being updated" if history.withheld else "no labels"
        yield AuditFinding(kind="labels", message=message, brief=brief)
    else:
        due = last_due_window(history.now, settings.window, settings.label_delay) - late.delay
        if due - history.windows[-1].index >= STALE_WINDOWS:
            ago = span((history.now - labels.until) / DAY)
            message = (
                f"The evidence ends on {labels.until:%Y-%m-%d}, {ago} ago. The figures describe that time."
            )
            yield AuditFinding(kind="labels", message=message, brief=f"no labels for {ago}")
        if labels.coverage is not None and labels.coverage < MIN_COVERAGE:
            message = (
                f"Only {labels.coverage:.1%} of rows have a label. They are taken to stand for the rest."
            )
            yield AuditFinding(kind="labels", message=message, brief=f"only {labels.coverage:.0%} labelled")
    if labels.unmatched_labels > _USUAL_UNMATCHED * fsum(window.labelled for window in history.windows):
        message = (
            f"No prediction matches {counted(labels.unmatched_labels, 'label')}. Check that the ids agree."
        )
        yield AuditFinding(kind="labels", message=message, brief="labels with no prediction")


def job_findings(history: History) -> Iterator[AuditFinding]:
    last = history.last_decision
    if last and last.decision.blocked and last.decision.guard not in _TEMPORARY_GUARDS:
        yield AuditFinding(
            kind="blocked",
            message=f"A retrain is blocked. {last.decision.reason}",
            brief="a retrain is blocked",
        )
    elif last and last.decision.guard in ("policy-error", "no-price"):
        yield AuditFinding(kind="blocked", message=last.decision.reason, brief="no decision can be made")
    failed = [
        (job, job.outcome.error)
        for job in history.jobs
        if job.outcome and job.status == "failed" and history.now - (job.ended_at or job.created_at) <= MONTH
    ]
    if failed:
        cost, (job, error) = usd(fsum(job.cost_usd for job, _ in failed)), failed[-1]
        brief = f"{counted(len(failed), 'job')} failed"
        message = f"{brief} in the last month, costing {cost}. The last, {job.id}: {error}"
        yield AuditFinding(kind="failed", message=message, brief=brief)
    for job in history.jobs:
        age = history.now - job.created_at
        if job.outcome is None and age > 2 * JobSettings.of(job).timeout + _OVERRUN:
            message = (
                f"The {job.kind} job {job.id} has been open for {format_duration(age)}, far past its "
                f"timeout, with {usd(job.cost_usd)} reserved. Check that the daemon is running."
            )
            yield AuditFinding(kind="orphaned", message=message, brief="a job is overdue")
    for incident in history.incidents:
        if incident.kind.endswith("-launcher"):
            yield AuditFinding(kind="orphaned", message=incident.message, brief="a job cannot be followed")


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
