"""A comparison of policies, in lines and tables."""

from dataclasses import dataclass

from roigate.domain.formatting import counted
from roigate.reports.simulation.text import Entry, Grid, data_lines, figure, metering_lines
from roigate_policies.money import usd


@dataclass(frozen=True, slots=True)
class AtPrice:
    title: str
    cost_usd: float | None
    entries: list[Entry]
    """The runs, then the yardsticks that are not among them."""
    table: Grid
    returns: list[str]


def opening(report: Entry) -> list[str]:
    data = report.get("data")
    size = f" of {counted(data['window_rows'], 'row')}" if data else ""
    lines = [
        *(data_lines(data) if data else ()),
        f"{counted(report['windows'], 'window')}{size}, label delay {report['label_delay']}, "
        f"training time {report['training_time']}. A unit of loss costs {usd(report['loss_value'])}.",
    ]
    if not report["scoring_cost_usd"] and any(any(run["scored"]) for run in report["runs"]):
        lines.append("Scoring other versions is taken to be free. Pass --scoring-cost to charge for it.")
    if "price" in report:
        lines += metering_lines(report)
        lines.append("That is the computing alone. Pass --retrain-cost for what a retrain really costs you.")
    return lines


def by_price(report: Entry) -> list[AtPrice]:
    return [
        _at_price(report, cost) for cost in dict.fromkeys(run["retrain_cost_usd"] for run in report["runs"])
    ]


def closing(report: Entry) -> list[str]:
    marks = {mark["policy"] for mark in report["yardsticks"]}
    about = "The oracle knows every loss in advance, but always serves its newest version."
    if "near-oracle" in marks:
        return [about, "On this much data it searches a grid, so the true oracle may be a little cheaper."]
    if "oracle" in marks:
        return [about]
    return ["There is no oracle for this strategy, since each version depends on those before it."] * bool(
        marks
    )


def _at_price(report: Entry, cost_usd: float | None) -> AtPrice:
    runs, marks = (
        [e for e in report[key] if e["retrain_cost_usd"] == cost_usd] for key in ("runs", "yardsticks")
    )
    named = {run["policy"]: run for run in runs}
    entries = [
        *named.values(),
        *{mark["policy"]: mark for mark in marks if mark["policy"] not in named}.values(),
    ]
    rows = [
        [
            entry["policy"],
            f"{len(entry['retrains']):,}",
            *(usd(entry[key]) for key in ("loss_usd", "retrain_usd", "scoring_usd", "total_usd")),
            *(usd(never["total_usd"] - entry["total_usd"]) for never in marks[:1]),
        ]
        for entry in entries
    ]
    header = [
        "policy",
        "retrains",
        "loss",
        "retraining",
        "scoring",
        "total",
        *["saved vs never"] * bool(marks),
    ]
    returns = [
        f"ROI of {name} (1 breaks even): pooled {figure(run['pooled_roi'])}, mean {figure(run['mean_roi'])}, "
        f"over the first version {figure(run['baseline_roi'])}."
        for name, run in named.items()
        if run["episodes"]
    ]
    title = f"At {'the metered price of' if cost_usd is None else usd(cost_usd)} a retrain"
    return AtPrice(title, cost_usd, entries, (header, rows), returns)
