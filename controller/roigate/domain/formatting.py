"""How times, counts and ratios are written for people. Dollars are in `roigate_policies.money`."""

from datetime import UTC, datetime


def when(time: datetime | None) -> str:
    """To the minute, in UTC."""
    return "-" if time is None else f"{time.astimezone(UTC):%Y-%m-%d %H:%M}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ratio(value: float | None) -> str:
    return "unknown" if value is None else f"{value:,.2f}"
