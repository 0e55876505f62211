"""Drawing the labelled rows that a score job runs on."""

from datetime import datetime

from sqlalchemy import Connection, bindparam, select

from roigate.domain.state import ScoringRow
from roigate.ledger.schema.evidence import examples, streams

MAX_CANDIDATES = 500_000
_PAGE = 1_000

_OF_DAYS = select(examples.c.number).where(
    examples.c.stream
    == select(streams.c.number).where(streams.c.model == bindparam("model")).scalar_subquery(),
    examples.c.day.between(bindparam("first"), bindparam("last")),
)
# Multiplying by the golden ratio spreads consecutive numbers evenly, and needs only the index.
_SHUFFLED = _OF_DAYS.order_by((examples.c.number % 2**31 * 1_327_217_885) % 2**31).limit(bindparam("limit"))
_BODIES = select(examples.c.number, examples.c.id, examples.c.body).where(
    examples.c.number.in_(bindparam("numbers", expanding=True))
)


class ScoringRows:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def sample(self, model: str, start: datetime, end: datetime, limit: int) -> list[ScoringRow]:
        """Up to `limit` of the labelled rows served in the half-open span. The draw is repeatable."""
        from roigate.domain.calendar import ORIGIN
        from roigate.evidence.join import DAY_US, MICROSECOND, micros
        from roigate.ledger.evidence.rows import EXAMPLE

        first_us, end_us = micros(start), micros(end)
        days = {"model": model, "first": first_us // DAY_US, "last": (end_us - 1) // DAY_US}
        rows: list[ScoringRow] = []
        tried = 0
        # Most draws are done after the first, short list. Few labels or short windows need the long one.
        for candidates in (2 * limit + 50, max(MAX_CANDIDATES, 2 * limit + 50)):
            numbers = self._connection.scalars(_SHUFFLED, {**days, "limit": candidates}).all()
            for offset in range(tried, len(numbers), _PAGE):
                page = numbers[offset : offset + _PAGE]
                found = {row.number: row for row in self._connection.execute(_BODIES, {"numbers": page})}
                for row in map(found.__getitem__, page):
                    example = EXAMPLE.decode(row.body)
                    served = (a for a in example.answers if not a.shadow and first_us <= a.time_us < end_us)
                    first = min(served, key=lambda answer: answer.time_us, default=None)
                    if example.label is not None and first is not None:
                        answered = tuple(answer.version for answer in example.answers)
                        time = ORIGIN + first.time_us * MICROSECOND
                        rows.append(
                            ScoringRow(row.id, time, answered, first.value, example.label, first.weight)
                        )
                        if len(rows) == limit:
                            return rows
            if (tried := len(numbers)) < candidates:
                break
        return rows
