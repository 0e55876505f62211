"""A model's page: its standing and its plots, above its decisions and its jobs."""

from datetime import datetime
from math import fsum
from typing import Any

from roigate.audit import summary
from roigate.audit.history import History
from roigate.audit.results import ModelAudit
from roigate.control.observe import in_windows
from roigate.daemon.dashboard import cells
from roigate.daemon.dashboard.activity import decision_runs, job_views
from roigate.domain.formatting import ratio
from roigate.operations.alerts.notices import headline
from roigate.operations.audit import audit_history, read_history
from roigate.operations.fleet_cache import earnings, overview
from roigate.operations.status import ModelStatus
from roigate.reports.audit.page import TONES
from roigate.reports.blocks import Cell, Fact, Facts, Plots
from roigate.reports.loss_plot import loss_plots
from roigate.reports.return_plots import interval_plot, roi_plot, spend_plot, staleness_plot
from roigate.wiring.app import App

DECISIONS, RUNS, JOBS, MORE = 100, 8, 6, 25
"""How many are listed, and how many times that on request."""


def model_page(app: App, name: str, now: datetime, *, more: bool) -> dict[str, Any]:
    scale = MORE if more else 1
    with app.ledger.read() as tx:
        history = read_history(app, tx, name, now)
        entries = tx.decisions.latest(name, DECISIONS * scale + 1)
    audit, settings = audit_history(app, history), history.settings
    fleet = overview(app, now, history_seconds=0).fleet
    status = next(each for each in fleet.models if each.model == name)
    versions = [in_windows(version, settings.window) for version in history.versions]
    runs = decision_runs(entries[: DECISIONS * scale])[: None if more else RUNS]
    jobs = job_views(history.jobs, JOBS * scale, now, app.controller.launcher)
    return {
        "title": name,
        "state": cells.state(status),
        "status": status,
        "settings": settings,
        "incidents": [(headline(each.kind), each) for each in fleet.alerts if each.subject == name],
        "facts": _facts(status, audit, history),
        "audit": audit,
        "loss_values": summary.loss_values(audit),
        "verdict": Cell(audit.verdict, tone=TONES[audit.verdict], badge=True),
        "plots": Plots(
            [
                *loss_plots(history.windows, versions, settings.window),
                roi_plot(audit),
                spend_plot(audit),
                staleness_plot(audit),
                interval_plot(audit),
            ]
        ),
        "decisions": runs,
        "older_decisions": len(entries) > sum(map(len, runs)),
        "jobs": jobs,
        "older_jobs": len(history.jobs) - len(jobs),
        "more_address": None if more else f"{cells.model_address(name)}&more=1",
    }


def _facts(status: ModelStatus, audit: ModelAudit, history: History) -> Facts:
    earned, returns, now = earnings(audit.savings, audit.returns, history), audit.returns, history.now
    reserved_usd = fsum(job.cost_usd for job in history.jobs if job.outcome is None)
    cap = cells.against_cap(status.month_usd, status.monthly_usd, reserved_usd, "no cap of its own")
    unknown = Cell("not known", tone="quiet")
    pooled = best = unknown
    if returns.pooled_roi is not None:
        note = f"mean {ratio(returns.mean_roi)}; 1 breaks even"
        pooled = Cell(ratio(returns.pooled_roi), estimated=earned.estimated, note=note)
    if audit.best_interval_days and audit.best_interval_range_days:
        low, high = map(summary.span, audit.best_interval_range_days)
        told = audit.verdict != "cannot-tell"
        text, note = summary.span(audit.best_interval_days), f"90%: {low} to {high}"
        best = Cell(text, estimated=True, note=note) if told else Cell("cannot tell", tone="quiet", note=note)
    return Facts(
        [
            Fact("Saved against the schedule", cells.saved(earned)),
            Fact("Next retrain", cells.next_retrain(status, now), cells.age(status, now)),
            Fact("Spend this month", cells.spend(status.month_usd, [earned]), *cap),
            Fact("Pooled ROI", pooled),
            Fact("Best fixed interval", best),
        ]
    )
