"""Keeps each version's real start in step with its sums, so that it is the same in any order of records."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import chain

from sqlalchemy import Connection, bindparam, select

from roigate.domain.calendar import ORIGIN, window_of, window_start
from roigate.domain.records import EARLIEST
from roigate.evidence.strays import NEARBY, first_real_window
from roigate.ledger.evidence.rows.days import Days
from roigate.ledger.evidence.sums import StoredSums
from roigate.ledger.repositories.version_starts import (
    VersionStart,
    are_starts_known,
    read_starts,
    write_starts,
)
from roigate.ledger.schema.control import versions

_SIGHTINGS = select(versions.c.name, versions.c.seen_at, versions.c.seen_serving_at).where(
    versions.c.model == bindparam("model"), versions.c.name.in_(bindparam("names", expanding=True))
)
_NAMES = select(versions.c.name).where(versions.c.model == bindparam("model"))
_FIRST_SERVED = _NAMES.where(versions.c.seen_serving_at.between(bindparam("since"), bindparam("until")))
_AT_ONCE = 5_000
_CLOCK_SLACK = timedelta(days=1)
"""Rows that are dated in local time may lie this far ahead."""


class EarlyRows:
    def __init__(
        self,
        connection: Connection,
        model: str,
        stream: int,
        window: timedelta,
        sums: StoredSums,
        now: datetime,
    ) -> None:
        self._connection, self._model, self._stream = connection, model, stream
        self._window, self._sums = window, sums
        self._latest = window_of(now + _CLOCK_SLACK, window)
        """Later rows are misdated themselves, and a version that started with them would never age."""

    def review(self, changed: Mapping[str, int], windows: Collection[int]) -> bool:
        """True if a start moves.

        `changed` has each version's first window whose rows have changed. `windows` are new or gone.
        """
        always = window_of(EARLIEST, self._window)
        if not are_starts_known(self._connection, self._stream):
            write_starts(self._connection, self._stream, [])
            changed = dict.fromkeys(self._connection.scalars(_NAMES, {"model": self._model}), always)
        if not changed:
            return False
        before = read_starts(self._connection, self._stream)
        starts = dict(before)
        if windows:
            # Whether the logs begin with a version's first rows depends on the other versions' rows nearby.
            since = window_start(min(windows) - NEARBY, self._window)
            until = window_start(max(windows) + NEARBY + 1, self._window)
            near = {"model": self._model, "since": since, "until": until}
            changed = {**changed, **dict.fromkeys(self._connection.scalars(_FIRST_SERVED, near), always)}
        for name, seen_at, served_at in self._sightings(list(changed)):
            since = window_start(changed[name] + 1, self._window)
            for serving, time in ((False, seen_at), (True, served_at)):
                known = before.get((name, serving))
                final = known and known.stray_at == time and known.final_from and since > known.final_from
                if time is None or final:
                    continue
                starts.pop((name, serving), None)
                if start := self._start(name, serving, time, known, of_row=time == served_at):
                    starts[name, serving] = start
        if starts != before:
            write_starts(self._connection, self._stream, list(starts.values()))
        return starts != before

    def _sightings(self, names: list[str]) -> Iterator[tuple[str, datetime | None, datetime | None]]:
        for first in range(0, len(names), _AT_ONCE):
            some = {"model": self._model, "names": names[first : first + _AT_ONCE]}
            yield from self._connection.execute(_SIGHTINGS, some).all()

    def _logs_begin(self, first: int) -> bool:
        """Whether no window shortly before this one has rows, and most of those after it have."""
        numbers = self._sums.numbers(first - NEARBY, first + NEARBY)
        return min(numbers, default=first) >= first and len(numbers) > NEARBY / 2

    def _start(
        self, name: str, serving: bool, time: datetime, known: VersionStart | None, *, of_row: bool
    ) -> VersionStart | None:
        """Unless it is `of_row`, the time may be the one that a registry gives."""
        first = window_of(time, self._window)
        logged = self._sums.rows_of(name, serving, first, self._latest)
        if (head := next(logged, None)) is None:
            return known
        heads = [head]
        if head[0] != first:
            # Either the row is not summed yet, or was sent again with its right time, or it has expired.
            if not (of_row and (time - ORIGIN).days in Days(self._connection, self._stream).kept()):
                return known
            heads.insert(0, (first, 0.0))
        real, last = first_real_window(
            chain(heads, logged),
            lambda number: [rows for _, rows in self._sums.rows_of(name, serving, number, number + NEARBY)],
            self._logs_begin,
            self._window,
        )
        if real is None:
            return None
        final_from = None if last is None else window_start(last + 1, self._window)
        return VersionStart(name, serving, time, window_start(real, self._window), final_from)
