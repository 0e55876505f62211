"""All the troubles of one model, and the word for its condition."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from roigate.control.observe import RECENT_JOBS, Observation, failures
from roigate.domain.commands import command
from roigate.domain.decisions import DecisionEntry, Guard
from roigate.domain.job_logs import log_place, split_at_error
from roigate.domain.jobs import Job, JobKind
from roigate.domain.settings.model import ModelSettings
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.alerts.notices import plain
from roigate.operations.troubles.incidents import ADVICE, advised
from roigate.operations.troubles.setup import NO_RECORDS
from roigate.operations.troubles.trouble import Severity, Trouble, gravest_first, sentence

_CONDITIONS: dict[Severity, str] = {
    "failure": "failing",
    "approval": "needs approval",
    "alert": "alert",
    "warning": "warning",
}
_HELD: dict[Guard | None, tuple[Severity, str]] = {
    "budget": ("alert", ADVICE["budget-reached"][1]),
    "pace": ("warning", "Wait until the month catches up with the spending, or raise `budget.monthly_usd`"),
    "worker-limit": ("note", "Wait for a worker, or raise `budget.max_workers`"),
    "min-interval": ("note", "Wait, or shorten `min_interval`"),
}
"""The guards that raise no incident of the model's own, and follow no failed job."""


def of_jobs(
    tx: SqlTransaction, seen: Observation, settings: ModelSettings, work_folder: Path
) -> Iterator[Trouble]:
    """Even one failure, which is too few for an incident."""
    name, made_at = seen.state.name, seen.newest_sound.trained_at
    latest: dict[JobKind, Sequence[Job]] = {"train": [j for j in seen.trainings if j.created_at >= made_at]}
    if settings.score:
        latest["score"] = tx.jobs.latest(name, "score", RECENT_JOBS)
    if seen.state.wanted:
        latest["promote"] = tx.jobs.latest(name, "promote", RECENT_JOBS)
    for kind, jobs in latest.items():
        if (failed := failures(jobs)) and (outcome := failed[0].outcome):
            what = f"The last {len(failed)} {kind} jobs" if failed[1:] else f"The last {kind} job"
            cause = sentence(f"{what} failed: {plain(outcome.error)}")
            if said := plain(split_at_error(outcome.log)[1]):
                cause += f" Its log says: {said}"
            trouble = advised(f"{kind}-failing", name, cause)
            title = trouble.title if failed[1:] else f"A {kind} job failed"
            yield replace(
                trouble,
                title=title,
                since=failed[-1].ended_at,
                job_id=failed[0].id,
                log_place=log_place(failed[0], work_folder),
            )


def of_decision(last: DecisionEntry | None) -> Iterator[Trouble]:
    if last and last.decision.blocked and last.decision.guard in _HELD:
        severity, step = _HELD[last.decision.guard]
        yield Trouble(
            kind=f"held-by-{last.decision.guard}",
            severity=severity,
            title="A retrain is held back",
            cause=last.decision.reason,
            next_step=f"{step}. For the details:",
            command=command("explain", last.model),
        )


def merged(own: Sequence[Trouble], incidents: Sequence[Trouble]) -> list[Trouble]:
    """Each once. Where an incident tells of the same thing, the model's own account is the fuller."""
    since = {each.kind: each.since for each in incidents}
    known = {each.kind for each in own}
    if NO_RECORDS in known:
        known.add("stale-evidence")
    dated = [replace(each, since=each.since or since.get(each.kind)) for each in own]
    return gravest_first([*dated, *(each for each in incidents if each.kind not in known)])


def condition(state: str, troubles: Sequence[Trouble]) -> str:
    """The state, unless that would hide trouble. `troubles` are gravest first."""
    worst = troubles[0].severity if troubles else "note"
    hidden = state in ("new", "watching") or (state == "blocked" and worst in ("failure", "approval"))
    if worst == "note" or not hidden:
        return state
    if worst == "warning" and any(each.kind == NO_RECORDS for each in troubles):
        return "no records"
    return _CONDITIONS[worst]
