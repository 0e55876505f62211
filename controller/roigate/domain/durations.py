"""Durations as people write them: `90s`, `2h`, `1h30m`, `1.5d`, `7 days`."""

import re
from datetime import timedelta

from roigate.domain.errors import InputError

MAX_DURATION = timedelta(days=36_500)
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?(ms|[wdhms]) ?")
_SPELT_OUT = re.compile(r"(week|day|hour|hr|minute|min|second|sec)s?(?![a-z])", re.IGNORECASE | re.ASCII)
_WHOLE = re.compile(f"(?:{_PART.pattern}){{1,6}}")


def parse_duration(text: str) -> timedelta:
    written = _SPELT_OUT.sub(lambda unit: unit[0][0].lower(), text.strip())
    if written == "0":
        return timedelta(0)
    # A capital M could mean months, so it alone is not folded to lower case.
    if "M" in written or not _WHOLE.fullmatch(written.lower()):
        raise InputError(
            f"{text[:40]!r} is not a duration: write a number and a unit (s, m, h, d or w), such as 90s or 2d"
        )
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(written.lower()))
    if seconds > MAX_DURATION.total_seconds():
        raise InputError(f"{text!r} is longer than the limit of {MAX_DURATION.days} days")
    return timedelta(seconds=seconds)


def format_duration(span: timedelta) -> str:
    """The span in its largest unit, for people."""
    seconds = span.total_seconds()
    unit = next((unit for unit in "dhm" if abs(seconds) >= _SECONDS[unit]), "s")
    return f"{round(seconds / _SECONDS[unit], 1 if abs(seconds) >= 1 else 3):g}{unit}"
