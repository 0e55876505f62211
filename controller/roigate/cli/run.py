"""`roigate run` and `roigate tick`."""

from typing import TYPE_CHECKING, Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, print_json, say

if TYPE_CHECKING:
    from roigate.control.tick import TickReport


def run(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Run the daemon. It logs JSON lines to standard error, stops on SIGTERM and reloads on SIGHUP."""
    from roigate.daemon.memory import load_numpy_on_one_thread, share_one_heap

    share_one_heap()
    load_numpy_on_one_thread()
    from roigate.daemon.loop import UNWATCHED, Loop
    from roigate.daemon.server import Daemon
    from roigate.operations.alerts.outage import alerting_failure
    from roigate.operations.logs import log_as_json
    from roigate.wiring.app import App

    with alerting_failure(config, UNWATCHED):
        app = App.from_file(config)
        app.verify()
        loop = Loop(app)
    daemon = Daemon(loop)
    log_as_json()
    if as_json:
        print_json({"url": daemon.url})
    daemon.run()


def tick(
    config: ConfigOption = None,
    wait: Annotated[bool, typer.Option("--wait", help="Go on ticking until no job is running.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Do one pass of the daemon: follow jobs, decide, launch. Jobs carry on after it exits."""
    from contextlib import closing

    from roigate.cli.progress import pauses
    from roigate.daemon.loop import UNWATCHED, Loop
    from roigate.operations.alerts.outage import alerting_failure
    from roigate.wiring.app import App

    with alerting_failure(config, UNWATCHED):
        app = App.from_file(config)
        app.verify()
        with closing(Loop(app)) as loop:
            report, pause = loop.once(), pauses()
            while wait and report and report.running:
                next(pause)
                if (later := loop.once()) is None:
                    break
                report.extend(later)
            with app.ledger.read() as tx:
                alerts = tx.incidents.open()
    if as_json:
        parts = ("decisions", "opened", "ended", "running", "swept")
        print_json(
            {
                "leader": report is not None,
                **{part: getattr(report, part, []) for part in parts},
                "alerts": alerts,
            }
        )
        return
    if report is None:
        say("Another roigate is in charge of this ledger, so this tick did nothing.")
    else:
        _print_report(report)
    for alert in alerts:
        say(f"alert: {alert.subject or 'fleet'}: {alert.message}")


def _print_report(report: "TickReport") -> None:
    from roigate.cli.explain import verdict
    from roigate_policies.money import dollars

    for entry in report.decisions:
        say(f"{entry.model}: {verdict(entry)}. {entry.decision.reason}")
    for job in report.ended:
        if job.outcome and job.status != "rehearsed":
            cause = f" ({job.outcome.error})" if job.outcome.error else ""
            cost = dollars(job.cost_usd)
            say(f"{job.model}: {job.kind} job {job.id} {job.status}{cause}, and cost {cost}.")
    for job in report.running:
        say(f"{job.model}: {job.kind} job {job.id} is running, with {dollars(job.cost_usd)} reserved.")
    if not (report.decisions or report.ended or report.running):
        say("Nothing has changed since the last decisions.")
