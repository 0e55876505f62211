"""How times, counts and ratios are written for people. Dollars are in `roigate_policies.money`."""

from datetime import UTC, datetime
from decimal import Decimal


def when(time: datetime | None) -> str:
    """To the minute, in UTC."""
    return "-" if time is None else f"{time.astimezone(UTC):%Y-%m-%d %H:%M}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ratio(value: float | None) -> str:
    return "unknown" if value is None else f"{value:,.2f}"


def number(value: float) -> str:
    """Six significant digits or all the whole ones, and never an exponent."""
    value = round(value, 12)
    return f"{value:,.0f}" if abs(value) >= 1e5 else f"{Decimal(f'{value + 0.0:.6g}'):,f}"
