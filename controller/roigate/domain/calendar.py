"""Windows, months and cron slots, all in UTC unless a schedule names its zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

ORIGIN = datetime(1970, 1, 5, tzinfo=UTC)
"""Window 0 starts here. It is a Monday, so weekly windows are calendar weeks."""

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def window_of(time: datetime, length: timedelta) -> int:
    return (time - ORIGIN) // length


def window_start(index: int, length: timedelta) -> datetime:
    return ORIGIN + index * length


def last_due_window(now: datetime, length: timedelta, label_delay: timedelta) -> int:
    """The newest window whose labels should all have arrived."""
    return window_of(now - label_delay, length) - 1


def month_bounds(time: datetime) -> tuple[datetime, datetime]:
    start = datetime(time.year, time.month, 1, tzinfo=UTC)
    return start, (start + timedelta(days=32)).replace(day=1)


@dataclass(frozen=True, slots=True)
class Schedule:
    """Cron text with its standard meaning. Raises ValueError for text that is not one, or never fires."""

    cron: str
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        # cronsim would take a sixth field's first for seconds, where AWS and Airflow put minutes.
        if len(self.cron.split()) > 5:
            raise ValueError(f"{self.cron[:80]!r} has more than five fields; write e.g. '0 3 * * 1'")
        _usual_gap(self)

    def after(self, time: datetime) -> datetime:
        """The first slot later than `time`."""
        # In the hour that a clock change repeats, cronsim counts from that hour's first occurrence.
        return next(slot for slot in self._slots(time) if slot > time)

    def latest(self, time: datetime) -> datetime:
        """The last slot at or before `time`."""
        start = time.replace(microsecond=0) + timedelta(seconds=1)
        while start.astimezone(ZoneInfo(self.timezone)).fold:
            start += timedelta(hours=1)
        return next(slot for slot in self._slots(start, reverse=True) if slot <= time)

    def between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """The slots from `start` to `end`, both included."""
        slots = takewhile(lambda slot: slot <= end, self._slots(start - timedelta(seconds=1)))
        return (slot for slot in slots if slot >= start)

    @property
    def usual_gap(self) -> timedelta:
        return _usual_gap(self)

    def _slots(self, time: datetime, *, reverse: bool = False) -> Iterator[datetime]:
        text = _NICKNAMES.get(self.cron.strip().lower(), self.cron)
        return (s.astimezone(UTC) for s in CronSim(text, time.astimezone(ZoneInfo(self.timezone)), reverse))


@lru_cache(maxsize=1024)
def _usual_gap(schedule: Schedule) -> timedelta:
    """The mean gap between slots, over enough of them that weekends and short months even out."""
    try:
        slots = list(islice(schedule._slots(datetime(2001, 1, 1, tzinfo=UTC)), 241))
    except CronSimError as error:
        raise ValueError(f"{schedule.cron!r} is not cron text ({error}); write e.g. '0 3 * * 1'") from None
    if len(slots) < 2:
        raise ValueError(f"the schedule {schedule.cron!r} never fires")
    return (slots[-1] - slots[0]) / (len(slots) - 1)
