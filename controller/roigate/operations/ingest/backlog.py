"""Pauses a model while the daemon works through a backlog of its files.

Ticks go on beside the work. Halfway through a year of logs, the newest version known is months old, and
a tick would pay for a retrain. A pause shows in `status`, and runs out if its process dies.
"""

import time
from collections import Counter
from datetime import datetime, timedelta

from roigate.ledger.database import SqlLedger

MIN_FILES = 10
LEASE = timedelta(minutes=10)
REASON = "a backlog of files is being taken"


class Backlog:
    def __init__(self, ledger: SqlLedger, tick: timedelta, now: datetime) -> None:
        self._ledger, self._tick, self._now, self._started = ledger, tick, now, time.monotonic()
        self._until: dict[str, datetime] = {}

    def hold(self, pending: Counter[str]) -> None:
        """`pending` counts each model's files. Work that ends well before the next tick pauses nothing."""
        elapsed = timedelta(seconds=time.monotonic() - self._started)
        if elapsed < self._tick / 2:
            return
        now = self._now + elapsed
        behind = [model for model, files in pending.items() if files >= MIN_FILES or model in self._until]
        if due := [model for model in behind if self._until.get(model, now) < now + LEASE / 2]:
            with self._ledger.write() as tx:
                for model in due:
                    state = tx.models.get(model)
                    # An operator's pause is left as it is.
                    if not state.paused(now) or state.pause_reason == REASON:
                        tx.models.touch(model, paused_until=now + LEASE, pause_reason=REASON)
            self._until |= dict.fromkeys(due, now + LEASE)

    def release(self) -> None:
        if self._until:
            with self._ledger.write() as tx:
                for model in self._until:
                    if tx.models.get(model).pause_reason == REASON:
                        tx.models.touch(model, paused_until=None, pause_reason="")
