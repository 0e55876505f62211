"""The wording that the commands on history share. A report is the object that `--json` prints."""

from datetime import timedelta
from typing import Any

from roigate.domain.durations import format_duration
from roigate.domain.formatting import counted
from roigate_policies.money import usd

Entry = dict[str, Any]
Grid = tuple[list[str], list[list[str]]]
"""A header and its rows."""


def figure(value: float | None) -> str:
    """Three significant digits, with an exponent only where the number would be hard to read."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def data_lines(data: Entry) -> list[str]:
    lines = [
        f"{counted(data['rows'], 'row')}, {counted(data['features'], 'feature')}, {data['loss']} loss. "
        f"Learner {data['learner']}, first trained on {counted(data['first_rows'], 'row')}.",
        *data["notes"],
    ]
    if data["buffer_rows"]:
        lines.append(
            f"A rebuilt version learns from the latest {counted(data['buffer_rows'], 'labelled row')}."
        )
    return lines


def metering_lines(report: Entry) -> list[str]:
    data, price = report["data"], report["price"]
    gap = format_duration(timedelta(seconds=data["row_seconds"]))
    assumed = "" if data["row_time_known"] else " (assumed: set --row-time)"
    return [
        f"Metered on this machine, with rows {gap} apart{assumed}.",
        f"A RAM-hour costs {usd(price['usd_per_ram_hour'])} ({price['source']}).",
    ]
