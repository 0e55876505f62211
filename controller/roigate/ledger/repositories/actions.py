"""What operators did, with who and when. Rows are only ever added."""

from dataclasses import fields
from datetime import datetime

from sqlalchemy import Connection, insert, select

from roigate.domain.actions import MAX_NAME, ActionKind, Operator, OperatorAction
from roigate.ledger.schema.control import actions

_NEWEST = select(*(actions.c[each.name] for each in fields(OperatorAction))).order_by(actions.c.id.desc())


class Actions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.paused = False
        """Whether this transaction has added a pause."""

    def add(self, model: str, kind: ActionKind, by: Operator, now: datetime, detail: str = "") -> None:
        who = {"actor": by.name[:MAX_NAME], "via": by.via}
        row = {"model": model, "time": now, "kind": kind, "detail": detail, **who}
        self._connection.execute(insert(actions), row)
        self.paused |= kind == "pause"

    def latest(self, model: str | None, limit: int) -> list[OperatorAction]:
        """Newest first: those on the model and on the whole fleet, or with no model, all."""
        query = _NEWEST if model is None else _NEWEST.where(actions.c.model.in_([model, ""]))
        return [OperatorAction(**row._asdict()) for row in self._connection.execute(query.limit(limit))]
