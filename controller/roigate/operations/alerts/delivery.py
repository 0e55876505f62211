"""Telling a channel of each incident once, and of its recovery once.

A notice is booked after the channel accepts it. So a crash between the two repeats it, and none is lost.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from roigate.config.monitoring import MAX_TIMEOUT, AlertSettings
from roigate.domain.errors import TemporaryError
from roigate.ledger.database import SqlLedger
from roigate.ledger.repositories.alert_deliveries import News
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.alerts.channels import channels
from roigate.operations.alerts.notices import notices
from roigate.operations.logs import log

SENDING_TIME = timedelta(seconds=15)
"""No notice is begun later than this after the first. The rest wait for the next tick."""
LEASE = SENDING_TIME + MAX_TIMEOUT + timedelta(seconds=15)
OLD_NEWS = timedelta(days=1)


def deliver(name: str, settings: AlertSettings, ledger: SqlLedger, now: datetime) -> None:
    """A background task. It raises if the channel fails, and the next tick tries again."""
    channel = channels(settings).get(name)
    if channel is None:
        return
    with ledger.read() as tx:
        if tx.metadata.get(f"alerts.{name}.since") and not _owed(tx, name, now):
            return
    with _lease(ledger, name, now) as owed:
        deadline = time.monotonic() + SENDING_TIME.total_seconds()
        for notice in notices(owed, settings.dashboard_url):
            if time.monotonic() > deadline:
                return
            try:
                channel.send(notice)
            except TemporaryError as error:
                raise TemporaryError(
                    f"Alerts are not reaching the {name} channel: {error}. Each tick tries again."
                ) from None
            with ledger.write() as tx:
                tx.deliveries.add(name, notice.incidents)
            log("alert sent", channel=name, title=notice.title, incidents=len(notice.incidents))


@contextmanager
def _lease(ledger: SqlLedger, name: str, now: datetime) -> Iterator[list[News]]:
    """What is owed, unless a controller that has just lost the lead is still sending it.

    Writing first also means that a ledger too full to book a notice sends none, rather than one every tick.
    """
    key, until = f"alerts.{name}.lease", now + LEASE
    with ledger.write() as tx:
        held = tx.metadata.get(key)
        # A lease far in the future was taken before the clock was set back.
        free = not held or not now < datetime.fromisoformat(held) <= until + LEASE
        if free:
            tx.metadata.set(key, until.isoformat())
            if tx.metadata.get(f"alerts.{name}.since") is None:
                tx.metadata.set(f"alerts.{name}.since", now.isoformat())
            tx.deliveries.drop_orphans()
        owed = _owed(tx, name, now) if free else []
    try:
        yield owed
    finally:
        with ledger.write() as tx:
            if free and tx.metadata.get(key) == until.isoformat():
                tx.metadata.set(key, "")


def _owed(tx: SqlTransaction, name: str, now: datetime) -> list[News]:
    """A new channel hears of what is open, and not of the past. No channel hears of its own failure."""
    since = datetime.fromisoformat(tx.metadata.get(f"alerts.{name}.since") or now.isoformat())
    owed = tx.deliveries.owed(name, max(since, now - OLD_NEWS))
    return [news for news in owed if news.incident.kind != f"{name}-alerts"]
