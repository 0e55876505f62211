"""Score jobs: the versions that a policy asks about, run on the windows that have just come due."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from roigate.control.budget import Spending, read_spending
from roigate.control.controller import Controller
from roigate.control.guards import Block, backing_off, funds_block
from roigate.control.observe import RECENT_JOBS, failures
from roigate.control.ports import Transaction
from roigate.control.quotes import CATCH_UP_WINDOWS, quote_scoring
from roigate.domain.calendar import last_due_window, window_start
from roigate.domain.errors import LedgerError, RoigateError
from roigate.domain.jobs import Job, Quote
from roigate.domain.settings.job import ScoreSettings
from roigate.domain.settings.model import ModelSettings
from roigate_policies import Window

PATIENCE = 0.25
"""The share of a window for which a decision waits for scores."""
SCORING_STOPS_AT = 0.9
"""The last of a budget is kept for retraining."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreRequest:
    """A score job that is not opened yet."""

    model: str
    settings: ScoreSettings
    scored: Mapping[int, tuple[str, ...]]
    quote: Quote
    trial_of: str = ""
    """The version that is tried before its promotion, if that is what the job is for."""


@dataclass(frozen=True, slots=True)
class ScorePlan:
    requests: list[ScoreRequest]
    waiting: set[str]
    """The models whose decision waits for scores. They stay due."""


def plan_scoring(controller: Controller, names: Sequence[str], now: datetime) -> ScorePlan:
    """What to score for the models that are due, within the budgets."""
    scored = [name for name in names if controller.models[name].score]
    if not scored:
        return ScorePlan([], set())
    with controller.ledger.read() as tx:
        owed = [request for name in scored if (request := _owed(controller, tx, name, now))]
        requests = _affordable(controller, tx, owed, now)
        scoring = {model for model, kind in tx.jobs.busy() if kind == "score"}
        scoring |= {request.model for request in requests if request.quote.launches}
        waiting = {
            name
            for name in scoring.intersection(scored)
            if _worth_waiting(controller.models[name], now) and tx.models.get(name).requested_at is None
        }
    return ScorePlan(requests, waiting)


def unscored(
    tx: Transaction,
    name: str,
    settings: ModelSettings,
    wanted: Mapping[int, Sequence[str]],
    windows: Sequence[Window],
) -> dict[int, tuple[str, ...]]:
    """Of the versions wanted on each window, those that it lacks, if its raw rows are still there."""
    known = tx.versions.recent(name, 0, also={version for names in wanted.values() for version in names})
    trained_at = {version.name: version.trained_at for version in known}
    found = {}
    for window in windows:
        end = window_start(window.index + 1, settings.window)
        # A version is never scored on rows from before it was trained, since it may have learnt them.
        names = tuple(
            v for v in wanted[window.index] if v not in window.losses and trained_at.get(v, end) < end
        )
        if names and (settings.tables or tx.scoring_rows.exist(name, window.index)):
            found[window.index] = names
    return found


def _owed(controller: Controller, tx: Transaction, name: str, now: datetime) -> ScoreRequest | None:
    """What the model's policy is still owed."""
    settings = controller.models[name]
    if settings.score is None or not (state := tx.models.get(name)).to_score or state.paused(now):
        return None
    past = tx.jobs.latest(name, "score", RECENT_JOBS)
    failed = failures([job for job in past if not job.is_trial])
    if past and past[0].status == "running":
        return None
    if backing_off(failed, now):
        return None
    # A window is bought once. One that the policy passed over is not bought later, unless by a backfill.
    done = max(
        (index for job in past if job.status != "failed" and not job.is_trial for index in job.scored),
        default=None,
    )
    last = last_due_window(now, settings.window, settings.label_delay)
    # Rows are drawn from those with a label, so a window is bought once it has them all.
    limit = 1 if done is None else CATCH_UP_WINDOWS
    windows = tx.trusted.windows(name, settings, now, limit=limit, complete_only=True).windows
    windows = [window for window in windows if done is None or window.index > done or done > last]
    scored = unscored(tx, name, settings, {window.index: state.to_score for window in windows}, windows)
    found = quote_scoring(controller, tx, name, now) if scored else None
    return found and ScoreRequest(model=name, settings=settings.score, scored=scored, quote=found.job)


def _affordable(
    controller: Controller, tx: Transaction, requests: Sequence[ScoreRequest], now: datetime
) -> list[ScoreRequest]:
    """Those that the budgets allow, each taken alone. They may still have to wait for a worker."""
    if not requests:
        return []
    spending = read_spending(tx, controller.budget, now)
    blocks = (
        (request, _funds_block(controller, spending, request, SCORING_STOPS_AT)) for request in requests
    )
    return [request for request, block in blocks if block is None or block.guard == "worker-limit"]


def _worth_waiting(settings: ModelSettings, now: datetime) -> bool:
    """Whether the newest window came due so lately that a decision may wait for its scores."""
    length, delay = settings.window, settings.label_delay
    came_due = window_start(last_due_window(now, length, delay) + 1, length) + delay
    return now - came_due < PATIENCE * length


def open_score_jobs(
    controller: Controller, requests: Sequence[ScoreRequest], now: datetime, share: float = SCORING_STOPS_AT
) -> tuple[list[Job], dict[str, Block]]:
    """Write each job's input and record it, if it fits `share` of each budget and a worker is free.

    Returns the jobs and, by model, why each other request was held.
    """
    if not requests:
        return [], {}
    with controller.ledger.read() as tx:
        held = _held(controller, tx, requests, now, share)
    drawn, unwritten = [], {}
    # Outside the transaction, because drawing a sample from a busy day takes a while.
    for request in (request for request in requests if request.model not in held):
        try:
            drawn.append(_job(controller, request, now))
        except LedgerError:
            raise
        except (OSError, RoigateError) as error:
            unwritten[request.model] = Block("back-off", f"its input cannot be written: {error}")
    if not (drawn or unwritten):
        return [], held
    with controller.ledger.write() as tx:
        for model, block in unwritten.items():
            tx.incidents.report(model, {"score-launcher": f"A score job is held, because {block.why}"}, now)
        held |= unwritten
        held |= _held(
            controller, tx, [request for request in requests if request.model not in held], now, share
        )
        jobs = [job for job in drawn if job.model not in held]
        for job in jobs:
            tx.jobs.add(job)
    for job in (job for job in drawn if job.model in held):
        controller.score_files.discard(job)
    return jobs, held


def _held(
    controller: Controller, tx: Transaction, requests: Sequence[ScoreRequest], now: datetime, share: float
) -> dict[str, Block]:
    """Each request sees what those before it have taken."""
    spending, busy, held = read_spending(tx, controller.budget, now), tx.jobs.busy(), {}
    for request in requests:
        if (request.model, "score") in busy:
            held[request.model] = Block("worker-limit", "a score job of this model is running already")
        elif block := _funds_block(controller, spending, request, share):
            held[request.model] = block
        elif request.quote.launches:
            spending = spending.after(request.quote)
    return held


def _funds_block(
    controller: Controller, spending: Spending, request: ScoreRequest, share: float
) -> Block | None:
    caps = (spending.fleet.monthly_usd, controller.models[request.model].monthly_usd)
    fleet_usd, model_usd = (cap and cap * share for cap in caps)
    return funds_block(request.quote, replace(spending.of(request.model), monthly_usd=fleet_usd), model_usd)


def _job(controller: Controller, request: ScoreRequest, now: datetime) -> Job:
    job = Job(
        id=controller.new_job_id(),
        model=request.model,
        kind="score",
        version=request.trial_of,
        created_at=now,
        quote=request.quote,
        settings=request.settings.frozen(),
        environment={"ROIGATE_MODEL": request.model},
        scored=request.scored,
    )
    return (
        replace(job, input_folder=controller.score_files.write_input(job)) if request.quote.launches else job
    )
