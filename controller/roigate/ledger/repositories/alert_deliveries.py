"""What each alert channel has been told, so that a restart or fail-over repeats and drops nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import Connection, and_, delete, exists, or_, select

from roigate.domain.state import Incident
from roigate.ledger.schema.control import deliveries, incidents
from roigate.ledger.upsert import upsert

_SAME = and_(deliveries.c.incident == incidents.c.id, deliveries.c.opened_at == incidents.c.opened_at)


@dataclass(frozen=True, slots=True)
class News:
    """An incident whose present state a channel does not know."""

    incident: Incident
    announced: bool
    """Whether the channel heard that it opened."""


class Deliveries:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def owed(self, channel: str, since: datetime) -> list[News]:
        """Oldest first. One that came and went unannounced is news only if it closed after `since`."""
        closed_at, recovered = incidents.c.closed_at, deliveries.c.recovered
        query = (
            select(*(incidents.c[field.name] for field in fields(Incident)), recovered)
            .select_from(incidents.outerjoin(deliveries, and_(_SAME, deliveries.c.channel == channel)))
            .where(
                or_(
                    and_(recovered.is_(None), or_(closed_at.is_(None), closed_at >= since)),
                    and_(recovered.is_(False), closed_at.is_not(None)),
                )
            )
            .order_by(incidents.c.id)
        )
        found = []
        for row in self._connection.execute(query):
            values = row._asdict()
            announced = values.pop("recovered") is not None
            found.append(News(Incident(**values), announced))
        return found

    def add(self, channel: str, told: Iterable[Incident]) -> None:
        """The incidents as they were when sent: one that has closed since is still owed its recovery."""
        rows = [
            {
                "channel": channel,
                "incident": each.id,
                "opened_at": each.opened_at,
                "recovered": each.closed_at is not None,
            }
            for each in told
        ]
        upsert(self._connection, deliveries, rows)

    def drop_orphans(self) -> None:
        """Those whose incident is past retention."""
        self._connection.execute(delete(deliveries).where(~exists().where(_SAME).correlate(deliveries)))
