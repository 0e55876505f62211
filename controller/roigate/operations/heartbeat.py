"""What the process in charge last said of itself. The config file may no longer be what it runs on."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

import msgspec

from roigate.config.schema import Config
from roigate.ledger.transaction import SqlTransaction

_FACT = "pulse"
MIN_GAP = timedelta(minutes=1)
"""Between two that say the same, so that an idle tick seldom writes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Heartbeat:
    time: datetime
    dry_run: bool
    config_digest: str
    gap_seconds: float | None
    """How soon a daemon will speak again. None for `roigate tick`, and for a daemon that has stopped."""

    @classmethod
    def of(cls, config: Config, now: datetime, *, daemon: bool) -> Self:
        gap_seconds = max(config.tick, MIN_GAP).total_seconds() if daemon else None
        return cls(
            time=now, dry_run=config.dry_run, config_digest=config.file_digest, gap_seconds=gap_seconds
        )

    def repeats(self, last: "Heartbeat | None") -> bool:
        return (
            last is not None
            and replace(last, time=self.time) == self
            and abs(self.time - last.time) < MIN_GAP
        )

    def write(self, tx: SqlTransaction) -> None:
        tx.metadata.set(_FACT, msgspec.json.encode(self).decode())


@dataclass(frozen=True, slots=True, kw_only=True)
class DaemonStatus:
    dry_run: bool
    """The daemon's, while one runs."""
    last_tick: datetime | None
    """To within a minute."""
    daemon: bool = False
    """Whether one is ticking."""
    warning: str | None = None


def daemon_status(config: Config, tx: SqlTransaction, now: datetime) -> DaemonStatus:
    text = tx.metadata.get(_FACT)
    if text is None:
        return DaemonStatus(dry_run=config.dry_run, last_tick=None)
    heartbeat = msgspec.json.decode(text, type=Heartbeat)
    found = DaemonStatus(dry_run=config.dry_run, last_tick=heartbeat.time)
    if heartbeat.gap_seconds is None:
        return found
    if (now - heartbeat.time).total_seconds() > 3 * heartbeat.gap_seconds:
        return replace(found, warning="The daemon has stopped ticking, so nothing is retrained.")
    edited = f"{config.path.name} has changed since the daemon read it: send the daemon SIGHUP."
    same = heartbeat.config_digest == config.file_digest
    return replace(found, dry_run=heartbeat.dry_run, daemon=True, warning=None if same else edited)
