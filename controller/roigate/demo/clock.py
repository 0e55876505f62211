"""Running a real daemon through days in seconds."""

import time
from datetime import datetime, timedelta

from roigate.daemon.loop import Loop
from roigate.domain.errors import RoigateError

PATIENCE_SECONDS = 120


class FastClock:
    """Keeps real time between jumps."""

    def __init__(self, start: datetime) -> None:
        self.jump_to(start)

    def jump_to(self, moment: datetime) -> None:
        self._origin = moment - timedelta(seconds=time.monotonic())

    def __call__(self) -> datetime:
        return self._origin + timedelta(seconds=time.monotonic())


def wait_until_quiet(loop: Loop) -> None:
    """Return once the daemon has decided all that is due, and no job or promotion is left."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with loop.app.ledger.read() as tx:
            due = tx.models.due(loop.app.controller.config_hashes, loop.clock())
            if not (due or tx.jobs.running() or tx.models.awaiting_promotion()):
                return
        time.sleep(0.01)
    raise RoigateError(f"the daemon has not settled in {PATIENCE_SECONDS} s. {loop.health().error}")
