"""What digits and zone names mean in a time. Files read these patterns in SQL, and HTTP in `read_time`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

_YEAR, _MONTH, _DAY = r"(19[7-9]|20\d)\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_HOUR, _SIXTY = r"([01]\d|2[0-3])", r"[0-5]\d"
DATE_OR_COUNT = (
    rf"({_YEAR}{_MONTH}{_DAY}{_HOUR}({_SIXTY}({_SIXTY}(\d\d?|\d{{4,5}}))?)?"
    rf"|[23]\d{_MONTH}{_DAY}{_HOUR}{_SIXTY}|[1-3]\d{_MONTH}{_DAY}{_HOUR}{_SIXTY}{_SIXTY}(\d{{3}})?"
    rf"|(19|2\d|3[01]){_MONTH}{_YEAR}{_HOUR}|({_DAY}{_MONTH}|{_MONTH}{_DAY}){_YEAR}{_HOUR}{_SIXTY}"
    rf"|{_YEAR}[0-3]\d\d{_HOUR})([.,]0+)?"
)
"""Digits that are a date and also a count since 1970: 2026110310 is 3 November 2026, or a second in 2034."""
COMPACT_FORMATS = {8: "%Y%m%d", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}
"""By the number of digits, where no count has that many."""
COUNTS_PER_SECOND = {9: 1, 12: 10**3, 15: 10**6, 18: 10**9}
"""By the number of digits, or one more: the one unit that gives a year from 1973 to 2286."""

ZONE_NAME = r"[A-Z][A-Za-z]+(?:/[\w+-]+){1,2}"
ZONE_HOURS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10},
    **{"SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
"""CST, IST and BST are left out, since each is in wide use for several zones."""
_ZONED = re.compile(rf"(.*\dZ?)(?: ?\[({ZONE_NAME}|UTC)\]| ({ZONE_NAME}|[A-Z]{{3,4}}))", re.ASCII)
_DIGITS = re.compile(r"([1-9]\d{7,18})(\.\d+)?", re.ASCII)


def read_time(value: str | float) -> datetime:
    """ISO 8601, also with a zone's name, or digits alone. Raises ValueError."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).strip()
    if re.fullmatch(DATE_OR_COUNT, text):
        raise ValueError(f"{text} may be a date or a count since 1970; write it as 2025-03-31T14:00:00Z")
    with suppress(ValueError, KeyError, OSError):
        if not text.replace(".", "").isdigit():
            return _written(text)
        if digits := _DIGITS.fullmatch(text):
            length = len(digits[1])
            if length in COMPACT_FORMATS:
                return datetime.strptime(text, COMPACT_FORMATS[length])  # noqa: DTZ007 - records take it as UTC
            if length % 3 < 2:
                return datetime.fromtimestamp(float(text) / COUNTS_PER_SECOND[length - length % 3], UTC)
    raise ValueError(f"{text[:60]!r} is not a time; write it as 2025-03-31T14:00:00Z")


def _written(text: str) -> datetime:
    if not (zoned := _ZONED.fullmatch(text)):
        return datetime.fromisoformat(text)
    time, name = datetime.fromisoformat(zoned[1]), zoned[2] or zoned[3]
    if time.tzinfo:
        return time
    zone = ZoneInfo(name) if "/" in name else timezone(timedelta(hours=ZONE_HOURS[name]))
    return time.replace(tzinfo=zone, fold=1)
