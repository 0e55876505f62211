"""A sweep, as a page."""

from pathlib import Path

from roigate.reports.blocks import Block, Code, Plots, Section, Table, Text
from roigate.reports.page import write_page
from roigate.reports.plots import Axis, Guide, Plot, Series, plot
from roigate.reports.simulation.sweep_text import KEY, advice, by_strategy, opening, table
from roigate.reports.simulation.text import Entry

MAX_MARKERS = 24


def write_sweep_page(path: Path, report: Entry) -> None:
    frozen = Guide(report["rows"][0]["frozen_mean_loss"], "never updated")
    unit = report["roi_unit"]
    plots = [
        _against_interval(
            report, "mean_loss", "Loss", Axis("Mean loss per row", from_zero=True, guides=[frozen])
        ),
        _against_interval(report, "ram_hours", "Memory and time used", Axis("RAM-hours", log=True)),
        _against_interval(
            report, "roi", "ROI over the first version (equation 7)", _roi_axis(report, "roi", unit)
        ),
        _against_interval(report, "mean_roi", "Mean ROI (equation 6)", _roi_axis(report, "mean_roi", unit)),
    ]
    if report["loss_value"] is not None:
        net = _against_interval(report, "net_usd", "Net dollars", Axis("Over never updating", dollars=True))
        cost = _against_interval(report, "cost_usd", "Cost", Axis("All adaptation", dollars=True, log=True))
        plots = [net, cost, *plots]
    rows: list[Block] = [Text(KEY, "quiet"), Table(*table(report, report["rows"]))]
    blocks: list[Block] = [
        Text(" ".join(advice(report))),
        Code(report["recommendation"]["config"]),
        Plots(plots),
        Text(" ".join(opening(report)), "quiet"),
        Section("Every strategy and interval", rows, folded=True),
    ]
    write_page(path, "Adaptation strategies on your history", blocks)


def _against_interval(report: Entry, key: str, title: str, axis: Axis) -> Plot:
    series = [
        Series(
            name,
            [row["interval"] for row in rows],
            [None if axis.log and (row[key] or 0) <= 0 else row[key] for row in rows],
            style="line+points" if len(rows) <= MAX_MARKERS else "line",
        )
        for name, rows in by_strategy(report).items()
    ]
    best = [Guide(report["best"][key]["interval"], "best")] if key in report["best"] else []
    note = (
        "Values of zero or less are off this scale."
        if axis.log and any((row[key] or 1) <= 0 for row in report["rows"])
        else ""
    )
    return plot(title, series, Axis("Interval, in rows", log=True, guides=best), axis, note=note)


def _roi_axis(report: Entry, key: str, unit: str) -> Axis:
    """On a log scale where strategies are orders of magnitude apart, as metered costs make them."""
    gains = [row[key] for row in report["rows"] if (row[key] or 0) > 0]
    return Axis(unit, log=bool(gains) and max(gains) > 1_000 * min(gains))
