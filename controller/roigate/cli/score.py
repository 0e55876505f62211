"""`roigate score`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, ModelArgument, print_json, say
from roigate.domain.errors import RoigateError
from roigate.domain.formatting import counted

if TYPE_CHECKING:
    from roigate.control.jobs.score import ScoreRequest
    from roigate.domain.jobs import Job
    from roigate.wiring.app import App


def score(
    model: ModelArgument,
    version: Annotated[
        list[str] | None,
        typer.Option(help="Repeatable. By default, on each window, up to five earlier versions."),
    ] = None,
    windows: Annotated[int, typer.Option(min=1, max=100_000, help="How many of the latest windows.")] = 120,
    yes: Annotated[bool, typer.Option("--yes", help="Go ahead without asking.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score earlier versions on past windows, with the score command. It shows the cost and asks first."""
    from roigate.operations.backfill import plan_backfill
    from roigate.operations.prices import refresh_prices
    from roigate.wiring.app import App, utc_now
    from roigate_policies.money import dollars

    with App.from_file(config) as app:
        refresh_prices(app.prices, utc_now())
        request = plan_backfill(app, model, version or [], windows, utc_now())
        tell = (lambda _: None) if as_json else say
        job = None
        if request is None:
            tell("There is nothing to score: no window with raw labelled rows lacks one of those versions.")
        else:
            names = {name for each in request.scored.values() for name in each}
            tell(
                f"Scoring {counted(len(names), 'version')} on {counted(len(request.scored), 'window')} "
                f"should cost "
                f"{request.quote.describe()}."
            )
            if not request.quote.launches:
                tell("This is a dry run. To run this job alone, set ROIGATE_DRY_RUN=false for this command.")
            elif yes or (sys.stdin.isatty() and not as_json and typer.confirm("Go ahead?")):
                job = _run(app, request)
                tell(f"Job {job.id} succeeded, and cost {dollars(job.cost_usd)}.")
            else:
                tell("Nothing was launched. Pass --yes to go ahead.")
    if as_json:
        print_json(
            {
                "model": model,
                "windows": len(request.scored) if request else 0,
                "quote": request and request.quote,
                "job": job,
            }
        )


def _run(app: "App", request: "ScoreRequest") -> "Job":
    """Follow this one job and no other. If we are interrupted, the next tick takes it over."""

    from roigate.cli.progress import pauses
    from roigate.control.jobs.reconcile import reconcile_job
    from roigate.control.jobs.score import open_score_jobs
    from roigate.wiring.app import utc_now

    app.ledger.insist_in_charge()
    jobs, held = open_score_jobs(app.controller, [request], utc_now(), share=1.0)
    if held:
        raise RoigateError(f"nothing was launched, because {held[request.model].why}")
    job, pause = jobs[0], pauses()
    while (job := reconcile_job(app.controller, job, utc_now())).outcome is None:
        next(pause)
        with app.ledger.read() as tx:
            job = tx.jobs.get(job.id) or job
    if job.status != "succeeded":
        raise RoigateError(f"score job {job.id} failed: {job.outcome.error}\n{job.outcome.log}".rstrip())
    return job
