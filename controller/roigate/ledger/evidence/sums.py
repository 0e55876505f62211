"""Keeps each window's sums, the evidence that ticks read, and each version's totals in step."""

from collections import defaultdict
from collections.abc import Mapping

import msgspec
from sqlalchemy import Connection, bindparam, select

from roigate.evidence.sums import Sums, Tally, WindowSums
from roigate.ledger.evidence.reader import SUMS, TALLY
from roigate.ledger.schema.evidence import version_totals, window_sums
from roigate.ledger.upsert import upsert

_WINDOWS_AT_ONCE = 5_000
_STORED = select(window_sums.c.number, window_sums.c.sums).where(
    window_sums.c.stream == bindparam("stream"),
    window_sums.c.basis == bindparam("basis"),
    window_sums.c.number.in_(bindparam("numbers", expanding=True)),
)
_TOTALS = select(version_totals.c.version, version_totals.c.tally).where(
    version_totals.c.stream == bindparam("stream"),
    version_totals.c.basis == bindparam("basis"),
    version_totals.c.version.in_(bindparam("versions", expanding=True)),
)


def update_sums(
    connection: Connection, stream: int, basis: str, changes: Mapping[int, Sums], *, reported: bool = False
) -> None:
    """Add changes to the sums of raw rows or, if `reported`, replace the sums of `losses` records."""
    numbers = list(changes)
    # SQLite takes only so many parameters in one statement.
    for start in range(0, len(numbers), _WINDOWS_AT_ONCE):
        some = {number: changes[number] for number in numbers[start : start + _WINDOWS_AT_ONCE]}
        _update(connection, stream, basis, some, reported)


def _update(
    connection: Connection, stream: int, basis: str, changes: Mapping[int, Sums], reported: bool
) -> None:
    key = {"stream": stream, "basis": basis}
    stored = {row.number: row.sums for row in connection.execute(_STORED, {**key, "numbers": list(changes)})}
    totals: dict[str, Tally] = defaultdict(Tally)
    rows = []
    for number, change in changes.items():
        sums = SUMS.decode(stored[number]) if number in stored else WindowSums()
        for (version, _, _), tally in sums.fullest.own.items():
            totals[version].add(tally, -1)
        if reported:
            sums.reported = change
        else:
            sums.joined.add(change)
        fullest = sums.fullest
        for (version, _, _), tally in fullest.own.items():
            totals[version].add(tally)
        window = fullest.evidence(number)
        rows.append(
            {
                **key,
                "number": number,
                "evidence": window and msgspec.json.encode(window).decode(),
                "sums": msgspec.msgpack.encode(sums),
                "plain": window is None or fullest.is_plain(window),
            }
        )
    upsert(connection, window_sums, rows)
    for version, packed in connection.execute(_TOTALS, {**key, "versions": list(totals)}):
        totals[version].add(TALLY.decode(packed))
    rows = [
        {**key, "version": name, "tally": msgspec.msgpack.encode(tally)} for name, tally in totals.items()
    ]
    upsert(connection, version_totals, rows)
