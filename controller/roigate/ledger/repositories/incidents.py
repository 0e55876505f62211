"""Incidents: at most one is open for each subject and kind."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from roigate.domain.state import Incident
from roigate.ledger.schema.control import incidents

_OPEN = (
    select(*(incidents.c[field.name] for field in fields(Incident)))
    .where(incidents.c.closed_at.is_(None))
    .order_by(incidents.c.id)
)
_OPEN_OF_SUBJECT = _OPEN.where(incidents.c.subject == bindparam("subject"))


class Incidents:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def report(self, subject: str, found: Mapping[str, str | None], now: datetime) -> set[str]:
        """Open or reword the kinds that have a message, close those that have None, and leave the rest.

        Returns the kinds that it closed.
        """
        rows = self._connection.execute(_OPEN_OF_SUBJECT, {"subject": subject})
        standing = {row.kind: row for row in rows}
        for kind, message in found.items():
            # A job's output can end up in a message, and PostgreSQL refuses NUL.
            message = message and message.replace("\0", "")
            if kind in standing and message != standing[kind].message:
                change = {"closed_at": now} if message is None else {"message": message}
                self._connection.execute(update(incidents).where(incidents.c.id == standing[kind].id), change)
            elif kind not in standing and message is not None:
                row = {"subject": subject, "kind": kind, "message": message, "opened_at": now}
                self._connection.execute(insert(incidents), row)
        return {kind for kind in standing.keys() & found.keys() if found[kind] is None}

    def drop_before(self, time: datetime) -> None:
        self._connection.execute(delete(incidents).where(incidents.c.closed_at < time))

    def open_kinds(self, subject: str) -> set[str]:
        return {row.kind for row in self._connection.execute(_OPEN_OF_SUBJECT, {"subject": subject})}

    def open_outside(self, subjects: Collection[str]) -> list[Incident]:
        standing = set(self._connection.scalars(_OPEN.with_only_columns(incidents.c.subject)))
        strays = _OPEN.where(incidents.c.subject.in_(standing.difference(subjects)))
        return [Incident(**row._asdict()) for row in self._connection.execute(strays)]

    def open(self, subject: str | None = None) -> list[Incident]:
        query = _OPEN if subject is None else _OPEN_OF_SUBJECT
        return [Incident(**row._asdict()) for row in self._connection.execute(query, {"subject": subject})]
