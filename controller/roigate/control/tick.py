"""One pass of the control loop: reconcile workers, observe, decide, record the intent, act."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from roigate.control import incidents
from roigate.control.candidates import Candidate, evaluate
from roigate.control.commit import record
from roigate.control.controller import Controller
from roigate.control.jobs.promote import open_promotions
from roigate.control.jobs.reconcile import reconcile_job
from roigate.control.jobs.score import ScoreRequest, affordable, due_order, open_orders, worth_waiting
from roigate.domain.decisions import WAITING_FOR_FUNDS, DecisionEntry
from roigate.domain.errors import LedgerError
from roigate.domain.jobs import Job

BATCH = 50
"""Decisions per transaction, which bounds memory and how long records wait for the ledger."""


@dataclass(slots=True)
class TickReport:
    decisions: list[DecisionEntry] = field(default_factory=list)
    opened: list[Job] = field(default_factory=list)
    ended: list[Job] = field(default_factory=list)
    running: list[Job] = field(default_factory=list)
    swept: list[str] = field(default_factory=list)

    def extend(self, later: "TickReport") -> None:
        self.decisions += later.decisions
        self.opened += later.opened
        self.ended += later.ended
        self.swept += later.swept
        self.running = later.running


def tick(controller: Controller, now: datetime) -> TickReport:
    report = TickReport()
    with controller.ledger.read() as tx:
        running = tx.jobs.running()
    _follow(controller, running, now, report)
    _sweep(controller, now, report)
    _launch(controller, open_promotions(controller, now), now, report)

    due, orders = _due(controller, now)
    for cases in _batches(evaluate(controller, name, now) for name in due):
        decisions, jobs = record(controller, cases, now)
        report.decisions += decisions
        _launch(controller, jobs, now, report)
    if report.decisions:
        _launch(controller, open_promotions(controller, now), now, report)
    # Last, so that retrains have first call on the workers.
    _launch(controller, open_orders(controller, orders, now)[0], now, report)
    return report


def _due(controller: Controller, now: datetime) -> tuple[list[str], list[ScoreRequest]]:
    """The models to decide on now, and the scores to buy. A model that waits stays due for the next tick."""
    with controller.ledger.read() as tx:
        busy = tx.jobs.busy()
        # While a promotion runs, nobody knows what serves. While a file loads, evidence is half there.
        names = [
            name
            for name in tx.models.due(controller.config_hashes, now)
            if (name, "promote") not in busy and not tx.evidence.loading(name)
        ]
        owed = [order for name in names if (order := due_order(controller, tx, name, now))]
        orders = affordable(controller, tx, owed, now)
        scoring = busy | {(order.model, "score") for order in orders if order.quote.launches}

        def waits(name: str) -> bool:
            soon = (name, "score") in scoring and worth_waiting(controller.models[name], now)
            return soon and tx.models.get(name).requested_at is None

        return [name for name in names if not waits(name)], orders


def _batches(cases: Iterable[Candidate]) -> Iterator[list[Candidate]]:
    """Those that want money come last and together, so that they are ranked against each other."""
    quiet: list[Candidate] = []
    contenders: list[Candidate] = []
    for case in cases:
        (contenders if case.contends else quiet).append(case)
        if len(quiet) == BATCH:
            yield quiet
            quiet = []
    if quiet or contenders:
        yield quiet + contenders


def _launch(controller: Controller, jobs: Sequence[Job], now: datetime, report: TickReport) -> None:
    report.opened += jobs
    _follow(controller, jobs, now, report)


def _follow(controller: Controller, jobs: Sequence[Job], now: datetime, report: TickReport) -> None:
    ended = len(report.ended)
    for job in jobs:
        job = reconcile_job(controller, job, now)
        (report.ended if job.outcome else report.running).append(job)
    if len(report.ended) > ended:
        # An end frees a worker, and what is left of a reservation.
        with controller.ledger.write() as tx:
            tx.models.wake(WAITING_FOR_FUNDS)


def _sweep(controller: Controller, now: datetime, report: TickReport) -> None:
    names = {
        job.launcher for model in controller.models.values() for job in (model.train, model.score) if job
    }
    for name in sorted(names - {"local", "external"}):
        try:
            swept = controller.launcher(name).sweep(now)
            trouble = "; ".join(swept) or None
            report.swept += swept
        except LedgerError:
            raise
        except Exception as error:
            trouble = f"Orphaned workers cannot be looked for: {error}"
        with controller.ledger.write() as tx:
            tx.incidents.report(incidents.FLEET, {f"{name}-orphans": trouble}, now)
