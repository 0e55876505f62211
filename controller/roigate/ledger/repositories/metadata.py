"""Single values about the whole ledger, such as the id that tags this controller's workers."""

from datetime import datetime

from sqlalchemy import Connection, select

from roigate.ledger.schema.control import facts
from roigate.ledger.upsert import upsert


class Metadata:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, name: str) -> str | None:
        value: str | None = self._connection.scalar(select(facts.c.value).where(facts.c.name == name))
        return value

    def trusted_time(self, now: datetime) -> datetime:
        """`now`, unless the clock has leapt and is still doubted: see `timekeeping`."""
        if self.get("clock_doubts") in (None, "0") or self.get("clock_date") != now.date().isoformat():
            return now
        return datetime.fromisoformat(self.get("trusted_time") or now.isoformat())

    def set(self, name: str, value: str) -> None:
        upsert(self._connection, facts, [{"name": name, "value": value}])
