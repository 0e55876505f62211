"""Sums the rows that arrive over HTTP soon after they are committed, many batches at a time."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from roigate.daemon.loop import Loop
from roigate.operations.logs import log

QUIET_SECONDS, MAX_DELAY_SECONDS = 0.1, 3.0
_REST_FACTOR = 4
"""However the batches come, summing takes at most a fifth of the time."""


class DeferredSums:
    """Only the event loop uses it, so it needs no lock."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._worker = loop, ThreadPoolExecutor(1, "sums")
        self._models: set[str] = set()
        self._last_batch = self._rested_at = 0.0
        self._task: asyncio.Task[None] | None = None

    def request(self, model: str) -> None:
        self._models.add(model)
        self._last_batch = time.monotonic()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while self._models:
            latest = time.monotonic() + MAX_DELAY_SECONDS
            await asyncio.sleep(self._rested_at - time.monotonic())
            while (wait := min(self._last_batch + QUIET_SECONDS, latest) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            models, self._models, start = self._models, set(), time.monotonic()
            await asyncio.wrap_future(self._worker.submit(self._sum, models))
            self._rested_at = (end := time.monotonic()) + _REST_FACTOR * (end - start)

    def _sum(self, models: set[str]) -> None:
        try:
            self._loop.app.ingestor.sum_new_rows(models, self._loop.clock())
        except Exception as error:
            # The next tick tries again, and opens an incident if it fails too.
            log("summing failed", logging.ERROR, stack=True, error=str(error))
