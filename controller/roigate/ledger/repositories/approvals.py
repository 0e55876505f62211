"""Each proposal that was put to an operator, with who answered and when."""

from dataclasses import replace

import msgspec
from sqlalchemy import Connection, insert, select, update

from roigate.domain.approvals import Approval, Step
from roigate.ledger.schema.control import approvals


class Approvals:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, approval: Approval) -> None:
        row = {"model": approval.model, "step": approval.step, "body": _encoded(approval)}
        self._connection.execute(insert(approvals), row)

    def update(self, approval: Approval) -> None:
        self._connection.execute(
            update(approvals).where(approvals.c.id == approval.id), {"body": _encoded(approval)}
        )

    def latest(self, model: str, step: Step) -> Approval | None:
        return next(iter(self.history(model, 1, step)), None)

    def history(self, model: str, limit: int, step: Step | None = None) -> list[Approval]:
        """Newest first."""
        query = select(approvals.c.id, approvals.c.body).where(approvals.c.model == model)
        query = query if step is None else query.where(approvals.c.step == step)
        rows = self._connection.execute(query.order_by(approvals.c.id.desc()).limit(limit))
        return [replace(msgspec.json.decode(body, type=Approval), id=id, model=model) for id, body in rows]


def _encoded(approval: Approval) -> str:
    return msgspec.json.encode(approval).decode()
