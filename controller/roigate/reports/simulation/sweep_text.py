"""A sweep, in lines and a table."""

from itertools import groupby

from roigate.domain.formatting import counted
from roigate.reports.simulation.text import Entry, Grid, data_lines, figure, metering_lines
from roigate_policies.money import usd

SHOWN_INTERVALS = 12
KEY = "* marks the best. ROI is over the first version (equation 7), mean ROI over the one before (6)."
_MEASURES = {
    "mean_loss": "mean loss",
    "cost_usd": "cost",
    "roi": "ROI",
    "mean_roi": "mean ROI",
    "net_usd": "net",
}


def opening(report: Entry) -> list[str]:
    lines = data_lines(report["data"]) + metering_lines(report)
    if report["only_metered"]:
        lines.append("That is the computing alone. Pass --retrain-cost for what else an update costs you.")
    frozen = report["rows"][0]["frozen_mean_loss"]
    return [*lines, f"ROI is in {report['roi_unit']}. Never updating has a mean loss of {frozen:.4g}."]


def by_strategy(report: Entry) -> dict[str, list[Entry]]:
    return {name: list(rows) for name, rows in groupby(report["rows"], _label)}


def highlights(report: Entry) -> list[Entry]:
    """Of a long sweep, intervals spread on a log scale, and every row that is the best by some measure."""
    shown = []
    for rows in by_strategy(report).values():
        picks = {round(len(rows) ** (step / (SHOWN_INTERVALS - 1))) - 1 for step in range(SHOWN_INTERVALS)}
        shown += [
            row
            for position, row in enumerate(rows)
            if len(rows) <= 2 * SHOWN_INTERVALS or position in picks or row in report["best"].values()
        ]
    return shown


def table(report: Entry, rows: list[Entry]) -> Grid:
    plain = {"kappa": "kappa"} if rows[0]["accuracy"] is not None else {}
    plain["ram_hours"] = "RAM-hours"
    ranked = [key for key in _MEASURES if key != "net_usd" or report["loss_value"] is not None]
    return ["strategy", "interval", "updates", *plain.values(), *(f"{_MEASURES[key]} " for key in ranked)], [
        [
            _label(row),
            f"{row['interval']:,}",
            f"{row['updates']:,}",
            *(figure(row[key]) for key in plain),
            *(_cell(row[key], key) + ("*" if row == report["best"].get(key) else " ") for key in ranked),
        ]
        for row in rows
    ]


def advice(report: Entry) -> list[str]:
    row = report["recommendation"]["row"]
    if row is None:
        return ["Nothing that was tried pays: keep the first version."]
    if report["loss_value"] is None:
        break_even, accurate = _small_usd(row["break_even_loss_value"]), report["best"]["mean_loss"]
        lines = [f"Highest ROI: {_choice(row)}. It pays if a unit of loss costs over {break_even}."]
        if (overtakes := report["recommendation"]["least_loss_wins_above_usd"]) is not None:
            lines.append(
                f"Least loss: {_choice(accurate)}. It nets more if one costs over {_small_usd(overtakes)}."
            )
        lines.append("ROI favours spending little. Pass --loss-value to choose by net dollars instead.")
    else:
        lines = [f"Recommended: {_choice(row)}. It nets {usd(row['net_usd'])} over never updating."]
    if not report["data"]["row_time_known"]:
        lines.append("The data has no times, so set the window below to how long its rows really take.")
    return lines


def _choice(row: Entry) -> str:
    every = "row" if row["interval"] == 1 else counted(row["interval"], "row")
    return f"{_label(row)}, {'checked' if row['detector'] else 'updated'} every {every}"


def _label(row: Entry) -> str:
    return f"{row['strategy']} on {row['detector']}" if row["detector"] else str(row["strategy"])


def _cell(value: float | None, key: str) -> str:
    if key.endswith("_usd"):
        return _small_usd(value)
    return f"{value:.4g}" if key == "mean_loss" else figure(value)


def _small_usd(amount: float | None) -> str:
    """Metered computing can cost less than `usd` shows, and must not read as free."""
    return f"${amount:.3g}" if amount is not None and 0 < amount < 1e-6 else usd(amount)
