"""Keeps each window's sums, the evidence that ticks read, and each version's totals in step."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from math import fsum
from typing import Literal

import msgspec
from sqlalchemy import Connection, bindparam, select

from roigate.evidence.sums import Sums, Tally, WindowSums
from roigate.ledger.evidence.reader import SUMS, TALLY
from roigate.ledger.schema.evidence import version_totals, window_sums
from roigate.ledger.upsert import upsert

_AT_ONCE = 5_000
"""SQLite takes only so many parameters in one statement."""
_NUMBER = window_sums.c.number
_MINE = (window_sums.c.stream == bindparam("stream"), window_sums.c.basis == bindparam("basis"))
_STORED = select(_NUMBER, window_sums.c.sums).where(*_MINE, _NUMBER.in_(bindparam("numbers", expanding=True)))
_BETWEEN = select(_NUMBER).where(*_MINE, _NUMBER.between(bindparam("first"), bindparam("last")))
_PAGE = (
    select(_NUMBER, window_sums.c.sums)
    .where(*_MINE, _NUMBER.between(bindparam("first"), bindparam("last")))
    .order_by(_NUMBER)
    .limit(bindparam("limit"))
)
_TOTALS = select(version_totals.c.version, version_totals.c.tally).where(
    version_totals.c.stream == bindparam("stream"),
    version_totals.c.basis == bindparam("basis"),
    version_totals.c.version.in_(bindparam("versions", expanding=True)),
)


class StoredSums:
    """One stream's, under one definition of its loss and window."""

    def __init__(self, connection: Connection, stream: int, definition_hash: str) -> None:
        self._connection, self._key = connection, {"stream": stream, "basis": definition_hash}
        self._recounted: dict[str, int] = {}
        self._added_or_removed: set[int] = set()

    def take_changes(self) -> tuple[dict[str, int], set[int]]:
        """What `replace` has done since the last call.

        These are the versions that gained or lost rows, each with the first such window, and the windows
        that got their first rows or were left with none.
        """
        changes = self._recounted, self._added_or_removed
        self._recounted, self._added_or_removed = {}, set()
        return changes

    def numbers(self, first: int, last: int) -> list[int]:
        """The windows that have sums, or had them."""
        return list(self._connection.scalars(_BETWEEN, {**self._key, "first": first, "last": last}))

    def first_logged(self, first: int, last: int, count: int) -> list[int]:
        """The first windows that have rows."""
        logged = (number for number, counts in self._row_counts(first, last, count) if any(counts.values()))
        return list(islice(logged, count))

    def rows_of(self, version: str, serving: bool, first: int, last: int) -> Iterator[tuple[int, float]]:
        """Oldest first, its windows and rows: served ones alone, or all. Only as many are read as used."""
        total = self._connection.execute(_TOTALS, {**self._key, "versions": [version]}).first()
        unread = fsum(TALLY.decode(total.tally).rows) if total else 0.0
        for number, counts in self._row_counts(first, last, 4) if unread > 0 else ():
            served, shadow = (counts.get((version, each), 0.0) for each in (True, False))
            if rows := served if serving else served + shadow:
                yield number, rows
            if (unread := unread - served - shadow) <= 0:
                return

    def _row_counts(
        self, first: int, last: int, limit: int
    ) -> Iterator[tuple[int, dict[tuple[str, bool], float]]]:
        """Oldest first, in pages that grow from `limit`."""
        while True:
            span = {**self._key, "first": first, "last": last, "limit": limit}
            page = self._connection.execute(_PAGE, span).all()
            yield from ((number, SUMS.decode(packed).fullest.row_counts) for number, packed in page)
            if len(page) < limit:
                return
            first, limit = page[-1].number + 1, min(4 * limit, _AT_ONCE)

    def replace(
        self,
        source: Literal["joined", "reported"],
        sums: Mapping[int, Sums],
        is_final: Callable[[int], bool] = lambda _: False,
    ) -> bool:
        """Says whether anything changed. A final window keeps any sums that it has."""
        numbers, changed = list(sums), False
        totals: dict[str, Tally] = defaultdict(Tally)
        for start in range(0, len(numbers), _AT_ONCE):
            some = numbers[start : start + _AT_ONCE]
            stored = {
                r.number: r.sums for r in self._connection.execute(_STORED, {**self._key, "numbers": some})
            }
            rows = []
            for number in some:
                before = SUMS.decode(stored[number]) if number in stored else WindowSums()
                after = msgspec.structs.replace(before, **{source: sums[number]})
                if after == before or (before.joined.own and is_final(number)):
                    continue
                for sign, each in ((-1, before), (1, after)):
                    for version, tally in each.totals():
                        totals[version].add(tally, sign)
                had, has = before.fullest.row_counts, after.fullest.row_counts
                for (version, _), _ in had.items() ^ has.items():
                    self._recounted[version] = min(number, self._recounted.get(version, number))
                if any(had.values()) != any(has.values()):
                    self._added_or_removed.add(number)
                window = after.fullest.evidence(number)
                row = {"evidence": window and msgspec.json.encode(window).decode()}
                row["plain"] = window is None or after.fullest.is_plain(window)  # type: ignore[assignment]
                rows.append({**self._key, **row, "number": number, "sums": msgspec.msgpack.encode(after)})
            upsert(self._connection, window_sums, rows)
            changed |= bool(rows)
        self._add_totals(totals)
        return changed

    def _add_totals(self, totals: dict[str, Tally]) -> None:
        versions = list(totals)
        for start in range(0, len(versions), _AT_ONCE):
            some = {**self._key, "versions": versions[start : start + _AT_ONCE]}
            for version, packed in self._connection.execute(_TOTALS, some):
                totals[version].add(TALLY.decode(packed))
        rows = [{**self._key, "version": v, "tally": msgspec.msgpack.encode(t)} for v, t in totals.items()]
        upsert(self._connection, version_totals, rows)
