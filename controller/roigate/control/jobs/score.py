"""Score jobs: the versions that a policy asks about, run on the windows that have just come due."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from roigate.control.budget import Spending, read_spending
from roigate.control.controller import Controller
from roigate.control.guards import Block, backing_off, funds_block
from roigate.control.observe import RECENT_JOBS, failures
from roigate.control.ports import Transaction
from roigate.control.quotes import quote_job
from roigate.domain.calendar import last_due_window, window_start
from roigate.domain.errors import LedgerError
from roigate.domain.jobs import Job, Quote
from roigate.domain.settings.job import ScoreSettings
from roigate.domain.settings.model import ModelSettings
from roigate_policies import Window

CATCH_UP_WINDOWS = 4
"""After downtime, only this many of the latest windows are scored. More is a backfill."""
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


def _quote_scoring(
    controller: Controller, tx: Transaction, name: str, now: datetime
) -> tuple[Quote, int] | None:
    """The quote for a routine score job, and how many pairs of version and window such a job has held."""
    settings = controller.models[name].score
    if settings is None:
        return None
    past = [job for job in tx.jobs.latest(name, "score", RECENT_JOBS) if len(job.scored) <= CATCH_UP_WINDOWS]
    pairs = next((job.scored_pairs for job in past if job.status == "succeeded"), 1)
    return quote_job(controller.launcher(settings.launcher), settings, past, now), pairs


def _quote_if_possible(
    controller: Controller, tx: Transaction, name: str, now: datetime
) -> tuple[Quote, int] | None:
    """Without a price nothing is scored, and the model is decided on what served."""
    try:
        return _quote_scoring(controller, tx, name, now)
    except LedgerError:
        raise
    except Exception:
        return None


def scoring_usd(controller: Controller, tx: Transaction, name: str, now: datetime) -> float | None:
    """The price of one version on one window, as policies see it."""
    found = _quote_if_possible(controller, tx, name, now)
    return found and found[0].usd / found[1]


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
        start, end = (window_start(window.index + step, settings.window) for step in (0, 1))
        # A version is never scored on rows from before it was trained, since it may have learnt them.
        names = tuple(
            v for v in wanted[window.index] if v not in window.losses and trained_at.get(v, end) < end
        )
        if names and tx.scoring_rows.sample(name, start, end, 1):
            found[window.index] = names
    return found


def due_order(controller: Controller, tx: Transaction, name: str, now: datetime) -> ScoreRequest | None:
    """What the model's policy is still owed."""
    settings = controller.models[name]
    if settings.score is None or not (state := tx.models.get(name)).to_score or state.paused(now):
        return None
    past = tx.jobs.latest(name, "score", RECENT_JOBS)
    failed = failures(past)
    if past and past[0].status == "running":
        return None
    if backing_off(failed, now):
        return None
    # A window is bought once. One that the policy passed over is not bought later, unless by a backfill.
    done = max((index for job in past if job.status != "failed" for index in job.scored), default=None)
    last = last_due_window(now, settings.window, settings.label_delay)
    windows = tx.evidence.windows(name, last=last, limit=1 if done is None else CATCH_UP_WINDOWS)
    windows = [window for window in windows if done is None or window.index > done or done > last]
    scored = unscored(tx, name, settings, {window.index: state.to_score for window in windows}, windows)
    found = _quote_if_possible(controller, tx, name, now) if scored else None
    return found and ScoreRequest(model=name, settings=settings.score, scored=scored, quote=found[0])


def affordable(
    controller: Controller, tx: Transaction, orders: Sequence[ScoreRequest], now: datetime
) -> list[ScoreRequest]:
    """Those that the budgets allow, each taken alone. They may still have to wait for a worker."""
    if not orders:
        return []
    spending = read_spending(tx, controller.budget, now)
    blocks = ((order, _funds_block(controller, spending, order, SCORING_STOPS_AT)) for order in orders)
    return [order for order, block in blocks if block is None or block.guard == "worker-limit"]


def worth_waiting(settings: ModelSettings, now: datetime) -> bool:
    """Whether the newest window came due so lately that a decision may wait for its scores."""
    length, delay = settings.window, settings.label_delay
    came_due = window_start(last_due_window(now, length, delay) + 1, length) + delay
    return now - came_due < PATIENCE * length


def open_orders(
    controller: Controller, orders: Sequence[ScoreRequest], now: datetime, share: float = SCORING_STOPS_AT
) -> tuple[list[Job], dict[str, str]]:
    """Write each job's input and record it, if it fits `share` of each budget and a worker is free.

    Returns the jobs and, by model, why each other order was held.
    """
    if not orders:
        return [], {}
    with controller.ledger.read() as tx:
        held = _held(controller, tx, orders, now, share)
    drawn, unwritten = [], {}
    # Outside the transaction, because drawing a sample from a busy day takes a while.
    for order in (order for order in orders if order.model not in held):
        try:
            drawn.append(_job(controller, order, now))
        except OSError as error:
            unwritten[order.model] = f"its input cannot be written: {error}"
    if not (drawn or unwritten):
        return [], held
    with controller.ledger.write() as tx:
        for model, why in unwritten.items():
            tx.incidents.report(model, {"score-launcher": f"A score job is held, because {why}"}, now)
        held |= unwritten
        held |= _held(controller, tx, [order for order in orders if order.model not in held], now, share)
        jobs = [job for job in drawn if job.model not in held]
        for job in jobs:
            tx.jobs.add(job)
    for job in (job for job in drawn if job.model in held):
        controller.score_files.discard(job)
    return jobs, held


def _held(
    controller: Controller, tx: Transaction, orders: Sequence[ScoreRequest], now: datetime, share: float
) -> dict[str, str]:
    """Each order sees what those before it have taken."""
    spending, busy, held = read_spending(tx, controller.budget, now), tx.jobs.busy(), {}
    for order in orders:
        if (order.model, "score") in busy:
            held[order.model] = "a score job of this model is running already"
        elif block := _funds_block(controller, spending, order, share):
            held[order.model] = block.why
        elif order.quote.launches:
            spending = spending.after(order.quote)
    return held


def _funds_block(
    controller: Controller, spending: Spending, order: ScoreRequest, share: float
) -> Block | None:
    caps = (spending.fleet.monthly_usd, controller.models[order.model].monthly_usd)
    fleet_usd, model_usd = (cap and cap * share for cap in caps)
    return funds_block(order.quote, replace(spending.of(order.model), monthly_usd=fleet_usd), model_usd)


def _job(controller: Controller, order: ScoreRequest, now: datetime) -> Job:
    job = Job(
        id=controller.new_job_id(),
        model=order.model,
        kind="score",
        version="",
        created_at=now,
        quote=order.quote,
        settings=order.settings.frozen(),
        environment={"ROIGATE_MODEL": order.model},
        scored=order.scored,
    )
    return replace(job, input_folder=controller.score_files.write_input(job)) if order.quote.launches else job
