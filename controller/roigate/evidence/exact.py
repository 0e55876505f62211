"""Sums of floats in SQL that are exact, and so the same in any order and on any engine.

Numbers are grouped by scale, 16 bits apart. Within a scale each is two integers, whose sums do not round.
"""

from math import ldexp, log

_HIGH_BITS, _LOW_BITS = 26, 36


def scale_sql(number: str) -> str:
    """The number's size is within 2**8 or so of 2**(16 * scale)."""
    scale = f"GREATEST(FLOOR(LN(ABS({number})) / {16 * log(2)!r}e0 + 0.5e0), -60)"
    usual = f"{number} = 0 OR ABS({number}) BETWEEN 0.00390625e0 AND 256"
    return f"CASE WHEN {usual} THEN 0 ELSE CAST({scale} AS INTEGER) END"


def parts_sql(number: str, scale: str) -> str:
    """The two sums that `exact_terms` takes."""
    power = f"POWER(CAST(2 AS DOUBLE), {_HIGH_BITS} - 16 * {scale})"
    factor = f"CASE WHEN {scale} = 0 THEN {2**_HIGH_BITS} ELSE {power} END"
    shifted = f"({number} * {factor})"
    return (
        f"SUM(CAST(FLOOR({shifted}) AS BIGINT)) AS {number}_high, "
        f"SUM(CAST(({shifted} - FLOOR({shifted})) * {2**_LOW_BITS} AS BIGINT)) AS {number}_low"
    )


def exact_terms(scale: int, high: int, low: int) -> list[float]:
    """Floats whose true sum is that of the numbers."""
    whole = (int(high) << _LOW_BITS) + int(low)
    rounded, exponent = float(whole), 16 * scale - _HIGH_BITS - _LOW_BITS
    return [ldexp(rounded, exponent), ldexp(whole - int(rounded), exponent)]
