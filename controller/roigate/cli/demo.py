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

    from roigate.demo.offline import stay_offline
    from roigate.demo.scenario import Demo, describe_recipes

    stay_offline()
    tell: Callable[[str], None] = (lambda _: None) if as_json else say
    watched = sys.stdin.isatty() and not (headless or as_json)
    with tempfile.TemporaryDirectory(prefix="roigate-demo-") as folder:
        run = Demo(Path(folder), seed)
        with run.running():
            tell(
                "This data is generated, and the clock is fast. The daemon, ledger and workers are real.\n"
                "A unit of error costs $1. A retrain costs 300 labels at $0.10, plus its RAM-hours.\n"
                f"There are two recipes: {describe_recipes()}. The policy is not told which is better.\n"
                f"Dashboard: {run.daemon.url}/"
            )
            if watched:
                webbrowser.open(run.daemon.url)
            phases = _play(run, tell)
            _report(run, phases, as_json=as_json)
            if watched:
                say(f"\nThe dashboard stays at {run.daemon.url}/ until you press Enter.")
                sys.stdin.readline()


def _report(run: "Demo", phases: list[dict[str, Any]], *, as_json: bool) -> None:
    """From the audit that the dashboard shows, so that the two agree."""
    from roigate.cli.audit import print_returns
    from roigate.demo.scenario import MODEL
    from roigate.operations.audit import audit_history, read_history
    from roigate.reports.audit.savings import sentence
    from roigate_policies.money import dollars

    with run.loop.app.ledger.read() as tx:
        history = read_history(run.loop.app, tx, MODEL, run.loop.clock())
    audit = audit_history(run.loop.app, history)
    spend = audit.spend
    if as_json:
        print_json(
            {
                "generated": True,
                "retrains": sum(phase["retrains"] for phase in phases),
                "phases": phases,
                "spent_usd": {"train": spend.total_usd - spend.scoring_usd, "score": spend.scoring_usd},
                "returns": audit.returns,
                "savings": audit.savings,
            }
        )
        return
    print_returns(audit.returns)
    say()
    rows = [
        (each["phase"], ", ".join(each["recipes"]) or "-", str(each["days"]), str(each["retrains"]))
        for each in phases
    ]
    print_table(("phase", "recipes picked", "days", "retrains"), rows, text_columns=2)
    first_usd = spend.total_usd - spend.adaptation_usd - spend.scoring_usd
    say(
        f"\nIn {sum(each['days'] for each in phases)} days, retraining cost {dollars(spend.adaptation_usd)} "
        f"and scoring {dollars(spend.scoring_usd)}. The first version had cost {dollars(first_usd)}."
    )
    say(f"The team's old schedule was weekly. {sentence(audit.savings)}")


def _play(run: "Demo", tell: Callable[[str], None]) -> list[dict[str, Any]]:
    """Narrate each retrain as it happens, and count them by phase."""
    from roigate.demo.scenario import MODEL

    phases: list[dict[str, Any]] = []
    for day in run.play():
        if not phases or phases[-1]["phase"] != day.phase:
            phases.append({"phase": day.phase, "days": 0, "retrains": 0, "recipes": []})
            tell(f"\n{day.start:%Y-%m-%d}  The stream is {day.phase}.")
        phases[-1]["days"] += 1
        with run.loop.app.ledger.read() as tx:
            entries = tx.decisions.latest(MODEL, 4)
        for entry in entries:
            if entry.job_id and entry.time.date() == run.loop.clock().date():
                phases[-1]["retrains"] += 1
                phases[-1]["recipes"].append(recipe := entry.decision.recipe)
                tell(f"{entry.time:%Y-%m-%d}  Retrained by the recipe {recipe}. {entry.decision.reason}")
    return phases
