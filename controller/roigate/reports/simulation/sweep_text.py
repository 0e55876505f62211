"""A sweep, in lines and a table."""

from itertools import groupby

from roigate.domain.formatting import counted
from roigate.reports.simulation.text import (
    MIN_SHOWN_USD,
    NO_TIMES,
    Entry,
    Grid,
    data_lines,
    figure,
    metering_lines,
    small_usd,
    span,
)
from roigate.simulation.strategies.strategies import STRATEGIES
from roigate_policies.money import usd

SHOWN_INTERVALS = 12
_MEASURES = {
    "net_usd": "net",
    "mean_loss": "mean loss",
    "cost_usd": "cost",
    "roi": "ROI",
    "mean_roi": "ROI per update",
}


def period(report: Entry) -> str:
    data = report["data"]
    rows = data["tested_rows"]
    return span(rows * data["row_seconds"]) if data["row_time_known"] else counted(rows, "row")


def measures(report: Entry) -> list[str]:
    """Dollars of gain over computing alone run to trillions, and are left out."""
    if not _valued(report):
        return [each for each in _MEASURES if each != "net_usd"]
    return [each for each in _MEASURES if "roi" not in each or not report["only_metered"]]


def key(report: Entry) -> str:
    lines = [f"* marks the best. Sums are over {period(report)}, and intervals are in rows."]
    if report["only_metered"]:
        lines.append("The cost is computing alone, with no price for an update.")
    if _valued(report):
        lines.append("Net is the value of the loss saved over never updating, less the cost.")
    if "roi" in measures(report):
        lines.append(f"ROI is the gain over the first version divided by the cost, in {report['roi_unit']}.")
        lines.append("ROI per update (mean ROI) sets each update against the version before it.")
    return " ".join(lines)


def strategy_lines(rows: list[Entry]) -> list[str]:
    """What the strategies of these rows mean."""
    names = dict.fromkeys(row["strategy"] for row in rows)
    return [f"With {name}, you {STRATEGIES[name].method}." for name in names]


def setting(report: Entry) -> list[str]:
    frozen = report["rows"][0]["frozen_mean_loss"]
    lines = data_lines(report["data"]) + metering_lines(report)
    return [*lines, f"Never updating has a mean loss of {frozen:.4g}."]


def by_strategy(report: Entry) -> dict[str, list[Entry]]:
    return {name: list(rows) for name, rows in groupby(report["rows"], label)}


def picks(report: Entry) -> list[Entry]:
    """The recommended row, or those that are best in some range of prices."""
    chosen = report["recommendation"]
    return [each["row"] for each in chosen["by_price"] or [chosen] if each["row"]]


def highlights(report: Entry) -> list[Entry]:
    """Of a long sweep, intervals spread on a log scale, and every row that is the best by some measure."""
    shown, marked = [], [*report["best"].values(), *picks(report)]
    for rows in by_strategy(report).values():
        spread = {round(len(rows) ** (step / (SHOWN_INTERVALS - 1))) - 1 for step in range(SHOWN_INTERVALS)}
        shown += [
            row
            for position, row in enumerate(rows)
            if len(rows) <= 2 * SHOWN_INTERVALS or position in spread or row in marked
        ]
    return shown


def table(report: Entry, rows: list[Entry]) -> Grid:
    plain = {"kappa": "kappa"} if rows[0]["accuracy"] is not None else {}
    plain["ram_hours"] = "RAM-hours"
    ranked = measures(report)
    return [
        "strategy",
        "interval",
        *(f"{_MEASURES[each]} " for each in ranked),
        "updates",
        *plain.values(),
    ], [
        [
            label(row),
            f"{row['interval']:,}",
            *(_cell(row[each], each) + ("*" if row == report["best"].get(each) else " ") for each in ranked),
            f"{row['updates']:,}",
            *(figure(row[each]) for each in plain),
        ]
        for row in rows
    ]


def price_table(report: Entry) -> Grid:
    """The pick for each range of prices."""

    def amount(price: float) -> str:
        return small_usd(price) if _valued(report) else figure(price)

    rows = []
    for each in report["recommendation"]["by_price"]:
        row, low, high = each["row"], amount(each["low"]), each["high"] and amount(each["high"])
        prices = (
            f"over {low}" if each["high"] is None else f"{low} to {high}" if each["low"] else f"up to {high}"
        )
        rows.append([prices, choice(report, row) if row else "never update"])
    return [f"price of an update{'' if _valued(report) else ', in units of loss'}", "best choice"], rows


def advice(report: Entry) -> list[str]:
    """The answer, and then the next step."""
    chosen = report["recommendation"]
    row = chosen["row"]
    if chosen["by_price"]:
        return [
            "The best choice depends on what one update costs you, and no price was given.",
            "Find your price below, or pass --retrain-cost"
            f"{'' if _valued(report) else ' and --loss-value'} to get one choice and its config.",
            *["A price of 50 units of loss is what errors that add up to 50 cost you."]
            * (not _valued(report)),
        ]
    if row is None:
        return ["Nothing that was tried pays: keep the first version."]
    if _valued(report):
        lines = [
            f"Recommended: {choice(report, row)}.",
            f"Over {period(report)} it saves {usd(row['net_usd'])} after costs, against never updating.",
        ]
    else:
        lines = [
            f"Most gain for its cost: {choice(report, row)}.",
            f"It pays if a unit of loss costs over {_threshold(row['break_even_loss_value'])}.",
        ]
        if (overtakes := chosen["least_loss_wins_above_usd"]) is not None:
            accurate = choice(report, report["best"]["mean_loss"])
            lines.append(f"Least loss: {accurate}. It wins if a unit costs over {_threshold(overtakes)}.")
        lines.append("That measure favours spending little. Pass --loss-value to choose by dollars saved.")
    return lines + [NO_TIMES] * (not report["data"]["row_time_known"])


def choice(report: Entry, row: Entry) -> str:
    every, data = "row" if row["interval"] == 1 else counted(row["interval"], "row"), report["data"]
    time = f" ({span(row['interval'] * data['row_seconds'])})" if data["row_time_known"] else ""
    return f"{label(row)}, {'checked' if row['detector'] else 'updated'} every {every}{time}"


def label(row: Entry) -> str:
    buffer = f" from {counted(row['buffer_rows'], 'row')}" if row["buffer_rows"] else ""
    detector = f" on {row['detector']}" if row["detector"] else ""
    return f"{row['strategy']}{buffer}{detector}"


def _valued(report: Entry) -> bool:
    return report["loss_value"] is not None


def _cell(value: float | None, measure: str) -> str:
    if measure.endswith("_usd"):
        return small_usd(value)
    return f"{value:.4g}" if measure == "mean_loss" else figure(value)


def _threshold(amount_usd: float) -> str:
    return usd(max(amount_usd, MIN_SHOWN_USD))
