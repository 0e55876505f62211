"""What the gate answered in each slot, so that a retry gets the same."""

from datetime import UTC, datetime

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, func, select

from roigate.domain.decisions import GateResult
from roigate.ledger.schema.control import decisions
from roigate.ledger.schema.gate_and_bills import gate_answers
from roigate.ledger.upsert import upsert


class GateAnswers:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, model: str, slot: datetime) -> GateResult | None:
        return self.latest(model, gate_answers.c.slot == slot)

    def get_in_place_of(self, model: str, slot: datetime) -> GateResult | None:
        """The latest answer to a call that named this slot after it had passed."""
        field = f'"in_place_of":{msgspec.json.encode(slot.astimezone(UTC)).decode()}'
        return self.latest(model, gate_answers.c.body.contains(field, autoescape=True))

    def latest(self, model: str, *conditions: ColumnElement[bool]) -> GateResult | None:
        query = select(gate_answers.c.body).where(gate_answers.c.model == model, *conditions)
        body = self._connection.scalar(query.order_by(gate_answers.c.time.desc()).limit(1))
        return None if body is None else msgspec.json.decode(body, type=GateResult)

    def slot_before(self, model: str, slot: datetime) -> datetime | None:
        earlier = select(gate_answers.c.slot).where(gate_answers.c.model == model, gate_answers.c.slot < slot)
        found: datetime | None = self._connection.scalar(
            earlier.order_by(gate_answers.c.slot.desc()).limit(1)
        )
        return found

    def times(self, model: str) -> set[datetime]:
        """Which of the model's decisions are the gate's."""
        return set(self._connection.scalars(select(gate_answers.c.time).where(gate_answers.c.model == model)))

    def put(self, answer: GateResult, now: datetime) -> None:
        """Answers are kept for as long as their decisions."""
        first_kept = select(func.min(decisions.c.time)).where(decisions.c.model == answer.model)
        old = gate_answers.c.model == answer.model, gate_answers.c.time < first_kept.scalar_subquery()
        self._connection.execute(delete(gate_answers).where(*old))
        body = msgspec.json.encode(answer).decode()
        row = {"model": answer.model, "slot": answer.slot, "time": now, "body": body}
        upsert(self._connection, gate_answers, [row])
