"""The files and messages that sources have dealt with, so that each counts once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import (
    ColumnElement,
    Connection,
    delete,
    func,
    select,
)

from roigate.ledger.schema.control import taken
from roigate.ledger.upsert import upsert

_NAMES_PER_QUERY = 2_000


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessedInput:
    """The last that was done about one file or message."""

    time: datetime
    fingerprint: str = ""
    content: str = ""
    """A digest of the content that was last stored under this name."""
    fault: str | None = None
    rules: str = ""
    """A digest of the settings under which it was refused."""
    tries: int = 0
    """Failures in a row that were no fault of its content."""


_COLUMNS = {field.name: field.name for field in fields(ProcessedInput)} | {"fingerprint": "mark"}
_TAKES = select(taken.c.name, *(taken.c[column].label(field) for field, column in _COLUMNS.items()))


class ProcessedInputs:
    def __init__(self, connection: Connection, source: str) -> None:
        self._connection, self._source = connection, source
        self._own = taken.c.source == source

    def get(self, names: Collection[str]) -> dict[str, ProcessedInput]:
        """Those that are known, of at most a few thousand."""
        return self._read(taken.c.name.in_([_stored(name) for name in names]))

    def faulty(self) -> dict[str, ProcessedInput]:
        return self._read(taken.c.fault.is_not(None))

    def faults_since(self, time: datetime) -> tuple[int, str | None]:
        """How many, and the last."""
        recent = (self._own, taken.c.fault.is_not(None), taken.c.time >= time)
        count = self._connection.execute(select(func.count()).where(*recent)).scalar_one()
        last = select(taken.c.fault).where(*recent).order_by(taken.c.time.desc()).limit(1)
        return count, self._connection.scalar(last) if count else None

    def fingerprints(self, names: Collection[str]) -> dict[str, str]:
        """At least those of the given names that were stored without a fault."""
        query = select(taken.c.name, taken.c.mark).where(self._own, taken.c.fault.is_(None))
        if len(names) <= _NAMES_PER_QUERY:
            query = query.where(taken.c.name.in_([_stored(name) for name in names]))
        return {_named(name): found for name, found in self._connection.execute(query).all()}

    def put(self, outcomes: Mapping[str, ProcessedInput]) -> None:
        rows = [
            {column: getattr(outcome, field) for field, column in _COLUMNS.items()}
            | {"source": self._source, "name": _stored(name), "fault": _storable(outcome.fault)}
            for name, outcome in outcomes.items()
        ]
        upsert(self._connection, taken, rows)

    def forget(self, name: str) -> None:
        self._connection.execute(delete(taken).where(self._own, taken.c.name == _stored(name)))

    def forget_before(self, time: datetime) -> None:
        self._connection.execute(delete(taken).where(self._own, taken.c.time < time))

    def _read(self, condition: ColumnElement[bool]) -> dict[str, ProcessedInput]:
        rows = [row._asdict() for row in self._connection.execute(_TAKES.where(self._own, condition))]
        return {_named(row.pop("name")): ProcessedInput(**row) for row in rows}


def _storable(fault: str | None) -> str | None:
    return fault and fault.replace("\0", "").encode(errors="backslashreplace").decode()[:1_000]


def _stored(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _named(stored: bytes) -> str:
    return stored.decode(errors="surrogateescape")
