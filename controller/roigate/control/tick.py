"""One pass of the control loop."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from roigate.control.candidates import Candidate, due_models, evaluate
from roigate.control.commit import decide_and_commit
from roigate.control.controller import Controller
from roigate.control.jobs.orphans import stop_orphans
from roigate.control.jobs.promote import open_promotions
from roigate.control.jobs.reconcile import reconcile_jobs
from roigate.control.jobs.score import open_score_jobs, plan_scoring
from roigate.domain.decisions import DecisionEntry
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

    def advance(jobs: Sequence[Job]) -> None:
        for job in reconcile_jobs(controller, jobs, now):
            (report.ended if job.outcome else report.running).append(job)

    def launch(jobs: Sequence[Job]) -> None:
        report.opened += jobs
        advance(jobs)

    # 1. Follow the running jobs, and stop the workers that belong to none.
    with controller.ledger.read() as tx:
        running = tx.jobs.running()
    advance(running)
    report.swept = stop_orphans(controller, now)

    # 2. Put finished versions in service.
    launch(open_promotions(controller, now))

    # 3. Find the models that are due, and the scores that their policies are owed.
    due = due_models(controller, now)
    scoring = plan_scoring(controller, due, now)

    # 4. Observe, quote and ask each policy. Decide and commit under the guards, and launch.
    candidates = (evaluate(controller, name, now) for name in due if name not in scoring.waiting)
    for batch in _batches(candidates):
        decisions, jobs = decide_and_commit(controller, batch, now)
        report.decisions += decisions
        launch(jobs)

    # 5. Serve the versions that the policies chose.
    if report.decisions:
        launch(open_promotions(controller, now))

    # 6. Buy the scores last, so that retrains have first call on the workers.
    launch(open_score_jobs(controller, scoring.requests, now)[0])
    return report


def _batches(candidates: Iterable[Candidate]) -> Iterator[list[Candidate]]:
    """Those that want money come last and together, so that they are ranked against each other."""
    quiet: list[Candidate] = []
    contenders: list[Candidate] = []
    for candidate in candidates:
        (contenders if candidate.contends else quiet).append(candidate)
        if len(quiet) == BATCH:
            yield quiet
            quiet = []
    if quiet or contenders:
        yield quiet + contenders
