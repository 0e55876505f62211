"""Looking for orphans at start-up and on a timer, rather than on every tick."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from roigate.launchers.failures import ALERT_AFTER, CallError

EVERY = timedelta(minutes=5)


class Sweeper:
    def __init__(self, sweep: Callable[[], Iterable[str]]) -> None:
        self._sweep = sweep
        self._swept_at: datetime | None = None
        self._failing_since: datetime | None = None

    def __call__(self, now: datetime) -> Sequence[str]:
        """A failure is tried again on every tick, and raised unless it may yet pass."""
        if self._swept_at is not None and abs(now - self._swept_at) < EVERY:
            return ()
        try:
            found = list(self._sweep())
        except CallError as error:
            self._failing_since = self._failing_since or now
            if error.transient and now - self._failing_since < ALERT_AFTER:
                return ()
            raise
        self._swept_at, self._failing_since = now, None
        return found
