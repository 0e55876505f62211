"""Dollar figures for people."""

from decimal import Decimal


def usd(amount: float | None) -> str:
    """Cents, or three significant digits for an amount that cents would hide."""
    if amount is None:
        return "unknown"
    # Below a billionth of a dollar there is only rounding error.
    size = abs(amount := round(amount, 9))
    digits = f"{size:,.2f}" if size >= 0.1 or size == 0 else f"{Decimal(f'{size:.3g}'):f}"
    return f"{'-' if amount < 0 else ''}${digits}"


def dollars(amount_usd: float) -> str:
    """For a glance: a local job may cost 4.7e-09, which is neither zero nor worth reading."""
    return "< $0.01" if 0 < amount_usd < 0.01 else usd(amount_usd)


def range_note(ends_usd: tuple[float, float] | None) -> str:
    """To follow an estimate. Empty where it has no range."""
    if ends_usd is None or ends_usd[0] == ends_usd[1]:
        return ""
    return f" (90% range: {usd(ends_usd[0])} to {usd(ends_usd[1])})"
