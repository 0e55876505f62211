"""The days that have raw rows: which have changed since they were summed, and which have expired."""

from collections.abc import Collection, Iterable
from datetime import datetime

from sqlalchemy import Connection, bindparam, select, update

from roigate.domain.calendar import ORIGIN
from roigate.ledger.schema.evidence import example_days, streams
from roigate.ledger.upsert import upsert

DAY_US = 86_400_000_000
_DAYS = example_days.c
_OF_STREAM = _DAYS.stream == bindparam("of")
_SEALED = select(_DAYS.day).where(_OF_STREAM, _DAYS.sealed)
_STREAM = streams.c.number == bindparam("of")
_ADVANCE = update(streams).where(_STREAM).values(revision=streams.c.revision + 1)
_REVISION = select(streams.c.revision).where(_STREAM)
_CHANGE = update(example_days).where(_OF_STREAM).values(changed=bindparam("revision"))
_CHANGE_DAY = _CHANGE.where(_DAYS.day == bindparam("on"))


def windows_of_day(day: int, window_us: int) -> tuple[int, int]:
    """The first and the last that overlap it."""
    return day * DAY_US // window_us, ((day + 1) * DAY_US - 1) // window_us


def days_of_windows(first: int, last: int, window_us: int) -> range:
    return range(first * window_us // DAY_US, ((last + 1) * window_us - 1) // DAY_US + 1)


def sharing_a_window(days: Iterable[int], window_us: int) -> set[int]:
    return {each for day in days for each in days_of_windows(*windows_of_day(day, window_us), window_us)}


class Days:
    """One stream's, inside one transaction."""

    def __init__(self, connection: Connection, stream: int) -> None:
        self._connection, self._key = connection, {"of": stream}

    def next_revision(self) -> int:
        """Each change to a stream's raw rows, or to how they are summed, gets one."""
        self._connection.execute(_ADVANCE, self._key)
        return int(self._connection.execute(_REVISION, self._key).scalar_one())

    def sealed(self) -> set[int]:
        return set(self._connection.scalars(_SEALED, self._key))

    def kept(self) -> dict[int, bool]:
        """For each day whose rows have not expired, whether it has changed."""
        query = select(_DAYS.day, _DAYS.changed).where(_OF_STREAM, ~_DAYS.sealed)
        return {day: changed is not None for day, changed in self._connection.execute(query, self._key)}

    def received(self, days: Collection[int], today: int, unversioned: bool, revision: int) -> None:
        """They have changed, too."""
        row = {"stream": self._key["of"], "received_day": today, "sealed": False, "emptied": False}
        row |= {"changed": revision}
        row |= {"unversioned": True} if unversioned else {}
        upsert(self._connection, example_days, [{**row, "day": day} for day in days])

    def change(self, days: Collection[int] | None, revision: int) -> None:
        """None stands for all of them."""
        key = {**self._key, "revision": revision}
        if days is None:
            self._connection.execute(_CHANGE, key)
        elif days:
            self._connection.execute(_CHANGE_DAY, [{**key, "on": day} for day in days])

    def summed(self, revision: int) -> None:
        done = update(example_days).where(_OF_STREAM, _DAYS.changed <= revision).values(changed=None)
        self._connection.execute(done, self._key)


def note_deployments(connection: Connection, model: str, since: datetime) -> None:
    """Predictions that name no version may now have another."""
    affected = (_DAYS.unversioned, ~_DAYS.sealed, _DAYS.day >= (since - ORIGIN).days)
    mine = (streams.c.model == model, _DAYS.stream == streams.c.number)
    if found := connection.execute(select(_DAYS.stream, _DAYS.day).where(*mine, *affected)).all():
        days = Days(connection, found[0].stream)
        days.change([row.day for row in found], days.next_revision())
