"""Which windows have rows, labelled or not, and how many of each version."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Connection, ScalarSelect, Select, bindparam, select

from roigate.ledger.evidence.reader import _SHOWN, SHOWN_DEFINITION_HASH, SUMS
from roigate.ledger.schema.control import models
from roigate.ledger.schema.evidence import streams, window_sums

_NUMBER = window_sums.c.number
_SUMS = select(window_sums.c.sums).where(_SHOWN).limit(bindparam("limit"))
_UP_TO = _SUMS.where(bindparam("last") >= _NUMBER).order_by(_NUMBER.desc())
_FROM = _SUMS.where(bindparam("first") <= _NUMBER).order_by(_NUMBER)


def _edge(order: Any) -> ScalarSelect[int]:
    own = (window_sums.c.stream == streams.c.number, window_sums.c.basis == SHOWN_DEFINITION_HASH)
    return select(_NUMBER).where(*own).order_by(order).limit(1).correlate(streams).scalar_subquery()


_SPANS = select(models.c.name, models.c.revision, _edge(_NUMBER), _edge(_NUMBER.desc())).where(
    streams.c.model == models.c.name
)


class LoggedWindows:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def spans(self) -> list[tuple[str, int, tuple[int, int]]]:
        """For each model that has windows: its name, its revision, and its first and last window."""
        rows = self._connection.execute(_SPANS)
        return [(name, revision, (first, last)) for name, revision, first, last in rows if last is not None]

    def numbers(self, model: str, last: int, limit: int) -> list[int]:
        """The latest windows up to `last`, oldest first."""
        query = _UP_TO.with_only_columns(_NUMBER)
        return list(self._connection.scalars(query, {"model": model, "last": last, "limit": limit}))[::-1]

    def up_to(self, model: str, last: int, limit: int) -> list[dict[str, float]]:
        """Newest first, the predictions that each version logged in a window."""
        return self._rows(_UP_TO, model=model, last=last, limit=limit)

    def starting(self, model: str, first: int, limit: int) -> list[dict[str, float]]:
        return self._rows(_FROM, model=model, first=first, limit=limit)

    def _rows(self, query: Select[Any], **parameters: object) -> list[dict[str, float]]:
        found = []
        for packed in self._connection.scalars(query, parameters):
            rows: dict[str, float] = defaultdict(float)
            for (version, _), count in SUMS.decode(packed).fullest.row_counts.items():
                rows[version] += count
            if rows:
                found.append(dict(rows))
        return found
