"""The wording that the commands on history share. A report is the object that `--json` prints."""

from decimal import Decimal
from typing import Any

from roigate.domain.formatting import counted
from roigate_policies.money import usd

Entry = dict[str, Any]
Grid = tuple[list[str], list[list[str]]]
"""A header and its rows."""

NO_TIMES = "The data has no times, so set the window below to how long its rows really take."
MIN_SHOWN_USD = 1e-6
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def span(seconds: float) -> str:
    """A length of time in words: 7 days, 1.5 hours."""
    unit = next((unit for unit, size in _UNITS.items() if seconds >= 0.95 * size), "second")
    count = seconds / _UNITS[unit]
    digits = f"{count:,.0f}" if count >= 10 else f"{Decimal(f'{count:.2g}'):f}"
    return f"{digits} {unit}{'s' * (digits != '1')}"


def small_usd(amount: float | None) -> str:
    """Metered computing can cost less than is worth reading, and must not read as free."""
    return f"< {usd(MIN_SHOWN_USD)}" if amount is not None and 0 < amount < MIN_SHOWN_USD else usd(amount)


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
    gap = span(data["row_seconds"])
    assumed = "" if data["row_time_known"] else " (assumed: set --row-time)"
    return [
        f"Metered on this machine, with rows {gap} apart{assumed}.",
        f"A RAM-hour (1 GiB held for an hour) costs {usd(price['usd_per_ram_hour'])} ({price['source']}).",
    ]
