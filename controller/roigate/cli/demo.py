"""`roigate demo`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roigate.cli.output import JsonOption, print_json, print_table, say

if TYPE_CHECKING:
    from roigate.demo.scenario import Demo


def demo(
    headless: Annotated[
        bool, typer.Option("--headless", help="Open no browser, and exit at the end.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Picks the generated stream.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Watch the real daemon and local workers on a generated stream. It needs no AWS account."""
    import tempfile
    import webbrowser
    from pathlib import Path

    from roigate.cli.audit import print_returns
    from roigate.demo.offline import stay_offline
    from roigate.demo.scenario import MODEL, Demo
    from roigate.operations.status import fleet_status
    from roigate_policies.money import dollars

    stay_offline()
    tell: Callable[[str], None] = (lambda _: None) if as_json else say
    watched = sys.stdin.isatty() and not (headless or as_json)
    with tempfile.TemporaryDirectory(prefix="roigate-demo-") as folder:
        run = Demo(Path(folder), seed)
        with run.running():
            tell(
                "This data is generated, and the clock is fast. The daemon, ledger and workers are real.\n"
                "A unit of error costs $1. A retrain costs 300 labels at $0.10, plus its RAM-hours.\n"
                f"Dashboard: {run.daemon.url}/"
            )
            if watched:
                webbrowser.open(run.daemon.url)
            phases = _play(run, tell)
            returns = fleet_status(run.loop.app, run.loop.clock(), MODEL).models[0].returns
            with run.loop.app.ledger.read() as tx:
                jobs = tx.jobs.all(MODEL)
            spent = {
                kind: sum(job.cost_usd for job in jobs if job.kind == kind) for kind in ("train", "score")
            }
            if as_json:
                retrains = sum(phase["retrains"] for phase in phases)
                print_json(
                    {
                        "generated": True,
                        "retrains": retrains,
                        "phases": phases,
                        "spent_usd": spent,
                        "returns": returns,
                    }
                )
            elif returns is not None:
                print_returns(returns)
                say()
                print_table(
                    ("phase", "days", "retrains"),
                    [[str(cell) for cell in phase.values()] for phase in phases],
                )
                say(f"In all, training cost {dollars(spent['train'])} and scoring {dollars(spent['score'])}.")
            if watched:
                say(f"\nThe dashboard stays at {run.daemon.url}/ until you press Enter.")
                sys.stdin.readline()


def _play(run: "Demo", tell: Callable[[str], None]) -> list[dict[str, Any]]:
    """Narrate each retrain as it happens, and count them by phase."""
    from roigate.demo.scenario import MODEL

    phases: list[dict[str, Any]] = []
    for day in run.play():
        if not phases or phases[-1]["phase"] != day.phase:
            phases.append({"phase": day.phase, "days": 0, "retrains": 0})
            tell(f"\n{day.start:%Y-%m-%d}  The stream is {day.phase}.")
        phases[-1]["days"] += 1
        with run.loop.app.ledger.read() as tx:
            entries = tx.decisions.latest(MODEL, 4)
        for entry in entries:
            if entry.job_id and entry.time.date() == run.loop.clock().date():
                phases[-1]["retrains"] += 1
                tell(f"{entry.time:%Y-%m-%d}  Retrained. {entry.decision.reason}")
    return phases
