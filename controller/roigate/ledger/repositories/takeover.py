"""When roigate took charge of a model, as far back as decisions are kept."""

from datetime import datetime

import msgspec
from sqlalchemy import Connection, bindparam, select

from roigate.domain.decisions import GateResult
from roigate.domain.jobs import DRY_RUN, Quote
from roigate.ledger.schema.control import decisions
from roigate.ledger.schema.gate_and_bills import gate_answers


class _Quoted(msgspec.Struct):
    """The part of a stored decision that tells a live one from a dry run's."""

    quote: Quote | None


_ANSWER, _QUOTED = msgspec.json.Decoder(GateResult), msgspec.json.Decoder(_Quoted)
_ANSWERS = select(gate_answers.c.time, gate_answers.c.body).where(gate_answers.c.model == bindparam("model"))
_DECISIONS = select(decisions.c.time, decisions.c.body).where(decisions.c.model == bindparam("model"))
# These filters only spare the decoding of a long dry run. What they let through is still checked.
_BINDING = _ANSWERS.where(gate_answers.c.body.not_like('%"binding":false%')).order_by(gate_answers.c.slot)
_LAUNCHING = _DECISIONS.where(
    *(decisions.c.body.not_like(f'%"quote":{{"launcher":{name}%') for name in ("null", f'"{DRY_RUN}"'))
).order_by(decisions.c.id)


def answers_of_gate(connection: Connection, model: str) -> list[GateResult]:
    """Oldest first."""
    rows = connection.execute(_ANSWERS.order_by(gate_answers.c.time), {"model": model})
    return [_ANSWER.decode(row.body) for row in rows]


def took_charge(connection: Connection, model: str) -> datetime | None:
    """The first slot of a binding gate, or the first decision on which a retrain would have been launched."""
    options, own = {"yield_per": 10}, {"model": model}
    with connection.execute(_BINDING, own, execution_options=options) as rows:
        answers = ((time, _ANSWER.decode(body)) for time, body in rows)
        gated = next((min(time, answer.slot) for time, answer in answers if answer.binding), None)
    with connection.execute(_LAUNCHING, own, execution_options=options) as rows:
        quotes = ((time, _QUOTED.decode(body).quote) for time, body in rows)
        launching = next((time for time, quote in quotes if quote and quote.launches), None)
    return min(filter(None, (gated, launching)), default=None)
