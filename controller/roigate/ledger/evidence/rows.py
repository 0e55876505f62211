"""Raw predictions and labels, one row for each id. This is the hot path, so it speaks to the driver."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection

from roigate.evidence.join import Example

EXAMPLE = msgspec.msgpack.Decoder(Example)
_ENCODE = msgspec.msgpack.Encoder().encode
PAGE = 5_000
_OF_STREAM = "SELECT id, number, day, body FROM examples WHERE stream = ?"
# One look-up for each id. Given a list, PostgreSQL reads the whole of a stream that its statistics take for
# small, as they do a new model's. The sub-select hides the stream from them, and OFFSET keeps the loop.
_EACH_ID = """
    SELECT found.* FROM (SELECT (SELECT ?) AS stream, unnest(?::text[]) AS id) wanted, LATERAL (
        SELECT id, number, day, body FROM examples WHERE stream = wanted.stream AND id = wanted.id OFFSET 0
    ) found
"""


class Examples:
    """One stream's examples, inside one transaction."""

    def __init__(self, connection: Connection, stream: int) -> None:
        self._connection, self._stream = connection, stream
        self._sqlite = connection.dialect.name == "sqlite"
        self._stored: dict[str, tuple[int, int | None]] = {}
        """The number and day of each row that was last read."""

    def get(self, ids: Collection[str]) -> dict[str, Example]:
        if self._sqlite:
            return self._read(f"AND id IN ({','.join('?' * len(ids))})", tuple(ids))
        return self._read("", (list(ids),), _EACH_ID)

    def of_day(self, day: int) -> dict[str, Example]:
        """Some of the examples whose last prediction is on that day."""
        return self._read(f"AND day = ? LIMIT {PAGE}", (day,))

    def after(self, day: int, number: int) -> tuple[dict[str, Example], tuple[int | None, int] | None]:
        """The next examples that have a prediction, and the day and number of the last if more may follow.

        In order of day, which is nearly their order on the disk. By id, each would be on another page.
        """
        page = self._read(f"AND (day, number) > (?, ?) ORDER BY day, number LIMIT {PAGE}", (day, number))
        return page, self._stored[next(reversed(page))][::-1] if len(page) == PAGE else None

    def put(self, examples: Mapping[str, Example], today: int) -> None:
        """Store examples. Those that are not new must be among the last read."""
        stored, stream = self._stored, self._stream
        new = [
            (stream, id, each.day, today, _ENCODE(each)) for id, each in examples.items() if id not in stored
        ]
        self._many("INSERT INTO examples (stream, id, day, received_day, body) VALUES (?, ?, ?, ?, ?)", new)
        if stored:
            known = [(each, *stored[id]) for id, each in examples.items() if id in stored]
            bodies = [(_ENCODE(each), number) for each, number, _ in known]
            self._many("UPDATE examples SET body = ? WHERE number = ?", bodies)
            # Apart, because naming the day rewrites its index even if it has not changed.
            moved = [(each.day, number) for each, number, day in known if each.day != day]
            self._many("UPDATE examples SET day = ? WHERE number = ?", moved)

    def drop_read(self) -> None:
        self._many(
            "DELETE FROM examples WHERE number = ?", [(number,) for number, _ in self._stored.values()]
        )

    def unmatched_before(self, received_day: int) -> dict[str, Example]:
        """Some of the labels that have waited for a prediction since before that day."""
        return self._read(f"AND day IS NULL AND received_day < ? LIMIT {PAGE}", (received_day,))

    def _read(
        self, condition: str, parameters: tuple[Any, ...], start: str = _OF_STREAM
    ) -> dict[str, Example]:
        query = self._spelled(f"{start} {condition}")
        rows = self._connection.exec_driver_sql(query, (self._stream, *parameters)).all()
        self._stored = {id: (number, day) for id, number, day, _ in rows}
        return {id: EXAMPLE.decode(body) for id, _, _, body in rows}

    def _many(self, statement: str, rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            self._connection.exec_driver_sql(self._spelled(statement), rows)

    def _spelled(self, statement: str) -> str:
        return statement if self._sqlite else statement.replace("?", "%s")
