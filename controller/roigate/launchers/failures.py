"""Calls to a cloud or a cluster that fail: when to alert, and when to give up."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from roigate.domain.errors import RoigateError

ALERT_AFTER = timedelta(minutes=15)
"""How long throttling or an outage goes on before it raises an alert."""

GIVE_UP_AFTER = timedelta(hours=6)
GIVE_UP_AFTER_TICKS = 20


class CallError(RoigateError):
    @property
    def transient(self) -> bool:
        """Whether the same call may work a little later."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class FailureStreak:
    """The ticks in a row at which a job met an error."""

    since: datetime
    ticks: int

    @staticmethod
    def after(before: "FailureStreak | None", now: datetime) -> "FailureStreak":
        return (
            FailureStreak(before.since, min(before.ticks + 1, GIVE_UP_AFTER_TICKS))
            if before
            else FailureStreak(now, 1)
        )

    def should_alert(self, now: datetime) -> bool:
        return now - self.since >= ALERT_AFTER

    def should_give_up(self, now: datetime) -> bool:
        """Time alone will not do: the controller may have been down between two unlucky calls."""
        return now - self.since >= GIVE_UP_AFTER and self.ticks >= GIVE_UP_AFTER_TICKS
