"""Keeps each version's real start in step with its sums, so that it is the same in any order of records."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import chain

from sqlalchemy import Connection, bindparam, exists, select

from roigate.domain.calendar import ORIGIN, window_of, window_start
from roigate.domain.records import EARLIEST
from roigate.evidence.strays import NEARBY, OPENING_WINDOWS, first_real_window
from roigate.ledger.evidence.rows.days import Days, days_of_windows
from roigate.ledger.evidence.sums import StoredSums
from roigate.ledger.repositories.version_starts import VersionStart, read_starts, write_starts
from roigate.ledger.repositories.versions import Sighting
from roigate.ledger.schema.control import versions
from roigate.ledger.schema.evidence import loss_records

_NAMES = select(versions.c.name).where(versions.c.model == bindparam("model"))
_SEEN_BEFORE = _NAMES.where(versions.c.seen_at < bindparam("until"))
_SIGHTINGS = _NAMES.add_columns(versions.c.seen_at, versions.c.seen_serving_at).where(
    versions.c.name.in_(bindparam("names", expanding=True))
)
_WITHDRAWN = select(
    exists().where(
        *(loss_records.c[key] == bindparam(key) for key in ("stream", "time", "version")),
        loss_records.c.rows == 0,
    )
)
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
        self._window, self._sums, self._days = window, sums, Days(connection, stream)
        self._earliest, self._latest = window_of(EARLIEST, window), window_of(now + _CLOCK_SLACK, window)
        """Later rows are misdated themselves, and a version that started with them would never age."""

    def review(self, moved: Mapping[str, Sighting], *, everything: bool) -> bool:
        """After the sums have changed. True if a start moves.

        `moved` has the versions that have just been seen at an earlier time, with the times that they had.
        """
        changed, windows = self._sums.take_changes()
        whole = self._connection.scalars(_NAMES, {"model": self._model}) if everything else moved
        changed |= dict.fromkeys([*whole, *self._opening_versions(windows)], self._earliest)
        if not (changed or everything):
            return False
        before = read_starts(self._connection, self._stream)
        starts = dict(before)
        for name, seen_at, served_at in self._sightings(list(changed)):
            since = window_start(changed[name] + 1, self._window)
            before_move = moved.get(name, Sighting(seen_at, served_at))
            for serving, time, had in zip((False, True), (seen_at, served_at), before_move, strict=True):
                known = before.get((name, serving))
                final = known and known.stray_at == time and known.final_from and since > known.final_from
                if time is None or final:
                    continue
                starts.pop((name, serving), None)
                if start := self._start(name, serving, time, had, known, of_row=time == served_at):
                    starts[name, serving] = start
        if starts != before or everything:
            write_starts(self._connection, self._stream, list(starts.values()))
        return starts != before

    def _opening_versions(self, windows: Collection[int]) -> list[str]:
        """Those with which the logs may begin, or have begun, if these new or emptied windows bear on it."""
        count = OPENING_WINDOWS + len(windows)
        opening = self._opening(count) if windows else []
        if not opening or (len(opening) == count and min(windows) > opening[-1]):
            return []
        span = {"model": self._model, "until": window_start(opening[-1] + 1, self._window)}
        return list(self._connection.scalars(_SEEN_BEFORE, span))

    def _opening(self, count: int = OPENING_WINDOWS) -> list[int]:
        return self._sums.first_logged(self._earliest, self._latest, count)

    def _sightings(self, names: list[str]) -> Iterator[tuple[str, datetime | None, datetime | None]]:
        for first in range(0, len(names), _AT_ONCE):
            some = {"model": self._model, "names": names[first : first + _AT_ONCE]}
            yield from self._connection.execute(_SIGHTINGS, some).all()

    def _start(
        self,
        name: str,
        serving: bool,
        time: datetime,
        had: datetime | None,
        known: VersionStart | None,
        *,
        of_row: bool,
    ) -> VersionStart | None:
        """The version was first seen at `time`, and before this delivery at `had`.

        Unless it is `of_row`, the time may be the one that a registry gives.
        """
        first = window_of(time, self._window)
        logged = self._sums.rows_of(name, serving, first, self._latest)
        if (head := next(logged, None)) is None or (head[0] != first and not of_row):
            return known
        heads, corrected = [head], None
        if head[0] != first:
            unsummed = self._days.kept().get((time - ORIGIN).days)
            record = {"stream": self._stream, "time": time, "version": name}
            if unsummed is False or self._connection.scalar(_WITHDRAWN, record):
                corrected, time = head[0], window_start(head[0], self._window)
            elif unsummed and not (known and had == time):
                heads.insert(0, (first, 0.0))
            else:
                return known
        real, last = first_real_window(
            chain(heads, logged),
            lambda number: [rows for _, rows in self._sums.rows_of(name, serving, number, number + NEARBY)],
            self._opening,
            self._window,
        )
        if (real := corrected if real is None else real) is None:
            return None
        real_at = window_start(real, self._window)
        if (earlier := known.real_at if known else had) and earlier < real_at and self._has_expired(earlier):
            real_at = earlier
        final_from = None if last is None else window_start(last + 1, self._window)
        return VersionStart(name, serving, time, real_at, final_from)

    def _has_expired(self, time: datetime) -> bool:
        """Whether its window has no sums, since its rows were gone when the loss or the window changed."""
        number = window_of(time, self._window)
        days = days_of_windows(number, number, self._window // timedelta.resolution)
        return not self._sums.numbers(number, number) and not self._days.sealed().isdisjoint(days)
