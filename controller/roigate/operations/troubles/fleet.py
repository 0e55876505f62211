"""What is amiss with the ledger or the daemon, which no tick could raise an alert for."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from roigate.domain.commands import command
from roigate.domain.formatting import when
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.heartbeat import DaemonStatus
from roigate.operations.troubles.trouble import Trouble

FORGOTTEN_AFTER = timedelta(days=31)


def left_the_config(tx: SqlTransaction, models: Collection[str], now: datetime) -> Trouble | None:
    """A model is known by its name, so one that is renamed starts afresh: unpaused, with nothing spent."""
    if not (gone := [name for name in tx.models.decided_since(now - FORGOTTEN_AFTER) if name not in models]):
        return None
    listed = ", ".join(gone[:5]) + " and more" * (len(gone) > 5)
    return Trouble(
        kind="left-the-config",
        severity="warning",
        title="A model has left the config",
        cause=f"No longer in the config, and not watched: {listed}.",
        next_step="If one has a new name, `roigate rename OLD NEW` gives it its history, spend and pause.",
    )


def of_installation(
    dormant: str | None, daemon: DaemonStatus, month: datetime, now: datetime
) -> Iterator[Trouble]:
    if dormant:
        yield Trouble(
            kind="dormant",
            severity="failure",
            title="Dormant",
            cause=f"This ledger {dormant}. Nothing is retrained from it.",
            next_step="If no other will run again, put this one in charge:",
            command=command("restore"),
        )
    if daemon.warning:
        yield Trouble(
            kind="daemon",
            severity="warning" if daemon.daemon else "failure",
            title="The daemon runs on an old config" if daemon.daemon else "The daemon is down",
            cause=daemon.warning,
            next_step="Reload it or restart it." if daemon.daemon else "Read its log, and start it again.",
        )
    if f"{month:%Y-%m}" != f"{now:%Y-%m}":
        yield Trouble(
            kind="clock-leap",
            severity="warning",
            title="The clock has leapt",
            cause=f"Until ticks confirm the new date, spending is counted since {when(month)} UTC.",
            next_step="Check this machine's clock.",
        )
