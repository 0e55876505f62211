"""A model's page: its standing and its plots, above its decisions and its jobs."""

from dataclasses import replace
from datetime import datetime
from math import fsum
from typing import Any

from roigate.audit import summary
from roigate.audit.history import History
from roigate.audit.results import ModelAudit
from roigate.control.observe import in_windows
from roigate.daemon.dashboard import cells, controls, tables
from roigate.daemon.dashboard.activity import decision_runs, job_views
from roigate.domain.durations import format_duration
from roigate.domain.formatting import ratio
from roigate.operations.audit import audit_history, read_history
from roigate.operations.fleet_cache import earnings, overview
from roigate.operations.status import LISTED_JOBS, ModelStatus
from roigate.reports.audit.page import verdict_cell
from roigate.reports.audit.tables import RETURNS_LEGEND
from roigate.reports.blocks import Cell, Fact, Facts, Plots
from roigate.reports.loss_plot import loss_plots
from roigate.reports.return_plots import interval_plot, roi_plot, spend_plot, staleness_plot
from roigate.wiring.app import App

DECISIONS, RUNS, JOBS, VERSIONS, MORE = 100, 8, 6, 8, 25
"""How many are listed, and how many times that on request."""


def model_page(app: App, name: str, now: datetime, *, more: bool) -> dict[str, Any]:
    scale = MORE if more else 1
    with app.ledger.read() as tx:
        history = read_history(app, tx, name, now)
        entries = tx.decisions.latest(name, DECISIONS * scale + 1)
        actions = tx.actions.latest(name, LISTED_JOBS * scale)
    audit, settings = audit_history(app, history), history.settings
    fleet = overview(app, now, history_seconds=0).fleet
    status = next(each for each in fleet.models if each.model == name)
    versions = [in_windows(version, settings.window) for version in history.versions]
    runs = decision_runs(entries[: DECISIONS * scale])[: None if more else RUNS]
    jobs = job_views(history.jobs, JOBS * scale, now, app.controller.launcher, app.config.work_folder)
    real = history.versions[::-1]
    listed = [each for at, each in enumerate(real) if at < VERSIONS * scale or each.name == status.serving]
    told = any(status.labels.note in each.cause for each in status.troubles)
    return {
        "title": name,
        "state": cells.state(status),
        "status": status,
        "settings": settings,
        "window": format_duration(settings.window),
        "own_troubles": [each for each in fleet.troubles if each.severity == "failure"],
        "label_note": "" if told else status.labels.note,
        "failed_jobs": {each.job_id for each in status.troubles},
        "controls": controls.of_model(status, history, listed, entries[0] if entries else None),
        "actions": tables.actions(actions),
        "versions": tables.versions(listed, status.serving, audit.returns, history),
        "older_versions": len(real) > len(listed),
        "recipes": tables.recipes(audit.returns),
        "returns_legend": RETURNS_LEGEND,
        "facts": _facts(status, audit, history),
        "audit": audit,
        "loss_values": summary.loss_values(audit),
        "verdict": replace(verdict_cell(audit), note=""),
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
        since = f" since {returns.counted[0].start:%Y-%m-%d}" if returns.counted else ""
        note = f"errors avoided by retrains{since}; 1 breaks even"
        pooled = Cell(ratio(returns.pooled_roi), estimated=earned.estimated, note=note)
    if audit.best_interval_days and audit.best_interval_range_days:
        low, high = map(summary.span, audit.best_interval_range_days)
        told = audit.verdict != "cannot-tell"
        text = f"every {summary.span(audit.best_interval_days)}"
        note = f"90% range: {low} to {high}" * (low != high)
        untold = Cell("cannot tell", tone="quiet", note="the audit below says why")
        best = Cell(text, estimated=True, note=note) if told else untold
    return Facts(
        [
            Fact("Saved against the schedule", cells.saved(earned)),
            Fact("Next retrain", cells.next_retrain(status, now), cells.age(status, now)),
            Fact("Spend this month", cells.spend(status.month_usd, [earned]), *cap),
            Fact("Gain per $1 spent", pooled),
            Fact("Best fixed schedule", best),
        ]
    )
