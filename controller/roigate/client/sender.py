"""One process's queue of records, and the thread that empties it.

A batch is sent again until it is answered, and nothing overtakes it. The daemon takes a repeat as a
repeat, so a lost reply doubles nothing, and the last record given is the last received.
"""

import atexit
import logging
import os
import queue
import random
import sys
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from roigate.client.encoding import encode, in_rounds
from roigate.client.transport import Address, Transport

MAX_BODY = 1_000_000
"""Under the limit that proxies commonly set, and far above any record that the daemon takes."""
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.1, 5.0
MAX_CRASHES = 8
"""After so many replies of 500 to one batch, the batch is taken to be their cause."""
QUIET_SECONDS = 60

_logger = logging.getLogger("roigate.client")


@dataclass(frozen=True, slots=True)
class Pace:
    max_queued: int
    batch_size: int
    interval_seconds: float
    exit_seconds: float

    def __post_init__(self) -> None:
        if not (self.max_queued >= 1 and 1 <= self.batch_size <= 10_000):
            raise ValueError("max_queued must be at least 1, and batch_size from 1 to 10,000")
        if not (0 < self.interval_seconds <= 86_400 and 0 <= self.exit_seconds <= 86_400):
            raise ValueError(
                "interval_seconds must be above 0, exit_seconds 0 or more, and both within a day"
            )


@dataclass(frozen=True, slots=True)
class Counts:
    sent: int
    """Committed by the daemon."""
    waiting: int
    refused: int
    """Dropped because they were bad, or named a model that the daemon does not have."""
    overflowed: int
    """Dropped because the queue was full, or the client closed."""
    last_error: str

    @property
    def dropped(self) -> int:
        return self.refused + self.overflowed


class Sender:
    def __init__(self, address: Address, pace: Pace) -> None:
        self._transport, self._pace, self._process = Transport(address), pace, os.getpid()
        self._records: deque[tuple[str, str, dict[str, Any]]] = deque()
        # Both can be re-entered, so a signal handler that sends a record cannot deadlock.
        self._counting = threading.RLock()
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._progress = threading.Condition()
        self._queued = self._settled = self._sent = self._refused = self._overflowed = 0
        self._started = self._retired = self._closed = self._loss_told = False
        self._pause_seconds = 0.0
        self._exit_by: float | None = None
        """Set once the process has begun to exit."""
        self._last_error = ""
        self._logged: tuple[int, str] = (0, "")
        self._logged_at = float("-inf")

    def add(self, model: str, kind: str, record: dict[str, Any]) -> None:
        with self._counting:
            if self._closed or self._queued - self._settled >= self._pace.max_queued:
                self._overflowed += 1
            else:
                self._records.append((model, kind, record))
                self._queued += 1
        if self._closed:
            self._last_error = "a record was given after the client was closed"
            self._log_news()
            return
        if not self._started:
            self._start()
        if self._exit_by is not None and threading.current_thread() is threading.main_thread():
            self._before_exit()
        elif len(self._records) == min(self._pace.batch_size, self._pace.max_queued):
            self._wake.put(None)

    def refuse(self, cause: str, records: int = 1) -> None:
        with self._counting:
            self._refused += records
            self._last_error = cause
        if not self._started:
            self._start()

    def counts(self) -> Counts:
        with self._counting:
            waiting = self._queued - self._settled
            return Counts(self._sent, waiting, self._refused, self._overflowed, self._last_error)

    def flush(self, timeout_seconds: float) -> bool:
        target = self._queued
        self._wake.put(None)
        with self._progress:
            return self._progress.wait_for(lambda: self._settled >= target, min(timeout_seconds, 1e6))

    def retire(self) -> None:
        """Nobody holds the client any more, so the thread may end once the queue is empty."""
        self._retired = True

    def close(self) -> None:
        if not self._closed:
            self._before_exit()
            self._closed, self._logged_at = True, float("-inf")
            self._wake.put(None)

    def _before_exit(self) -> None:
        """Exit handlers that run after this one may give more records, so each of those comes here too."""
        # A forked child inherits its parent's exit handlers.
        if self._closed or os.getpid() != self._process:
            return
        first = self._exit_by is None
        self._exit_by = self._exit_by or time.monotonic() + self._pace.exit_seconds
        self.flush(max(self._exit_by - time.monotonic(), 0.0))
        counts = self.counts()
        if (counts.waiting or (first and counts.dropped)) and not self._loss_told:
            self._loss_told = bool(counts.waiting)
            _warn(counts, "left unsent")

    def _start(self) -> None:
        with self._counting:
            if self._started:
                return
            self._started = True
        try:
            threading.Thread(target=self._run, name="roigate-client", daemon=True).start()
        except RuntimeError as error:
            self._started, self._last_error = False, str(error)
            return
        atexit.register(self._before_exit)
        # The first record may itself come from an exit handler, when it is too late to add one.
        if (main := threading.main_thread()) is threading.current_thread() and not main.is_alive():
            self._exit_by = time.monotonic() + self._pace.exit_seconds
        # The children of multiprocessing leave by os._exit, which skips atexit.
        if children := sys.modules.get("multiprocessing.util"):
            children.Finalize(None, self._before_exit, exitpriority=0)

    def _run(self) -> None:
        while not self._closed and (self._records or not self._retired):
            self._sleep(self._pace.interval_seconds)
            # What comes meanwhile waits for a full batch, lest a steady trickle be sent one by one.
            due = self._queued
            while not self._closed and (self._settled < due or len(self._records) >= self._pace.batch_size):
                self._send_some()
                self._log_news()
            self._log_news()
            # Left idle, it would be closed by the daemon just as the next batch is sent.
            self._transport.close()
        atexit.unregister(self._before_exit)

    def _sleep(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._wake.get(timeout=seconds)

    def _send_some(self) -> None:
        batches: defaultdict[tuple[str, str], list[bytes]] = defaultdict(list)
        taken = min(len(self._records), self._pace.batch_size)
        for _ in range(taken):
            model, kind, record = self._records.popleft()
            try:
                line = encode(record)
            except Exception as error:
                self.refuse(f"{kind} of {model}: {error}")
            else:
                batches[model, kind].append(line)
        for (model, kind), lines in batches.items():
            self._deliver(model, kind, lines)
        if not self._closed:
            with self._progress:
                self._settled += taken
                self._progress.notify_all()

    def _deliver(self, model: str, kind: str, lines: list[bytes]) -> None:
        """A batch that is refused is halved until the bad record stands alone."""
        body = b"[%b]" % b",".join(lines)
        too_large = len(body) > MAX_BODY
        cause = (
            f"{kind} of {model}: a record is over 1 MB"
            if too_large
            else self._post(model, kind, body, len(lines))
        )
        # Halving would hide from the daemon that many ids are reused, and each would replace an earlier row.
        if cause and (len(lines) == 1 or "is reused, and so are" in cause):
            self.refuse(cause, len(lines))
        elif "appears more than once" in cause and len(rounds := in_rounds(kind, lines)) > 1:
            for each in rounds:
                self._deliver(model, kind, each)
        elif cause:
            self._deliver(model, kind, lines[: len(lines) // 2])
            self._deliver(model, kind, lines[len(lines) // 2 :])

    def _post(self, model: str, kind: str, body: bytes, records: int) -> str:
        """Returns the cause, if the fault lies with some of the records."""
        crashes = 0
        while not self._closed:
            reply = self._transport.post(model, kind, body)
            crashes += reply.verdict == "crashed"
            if reply.verdict == "bad-record" or crashes == MAX_CRASHES:
                return reply.cause
            if reply.verdict == "no-model":
                self.refuse(reply.cause, records)
                break
            if reply.verdict == "stored":
                self._sent += records
                self._pause_seconds = 0.0
                break
            self._last_error = reply.cause
            self._log_news()
            self._pause_seconds = min(2 * self._pause_seconds or FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS)
            # At random, so that a fleet of workers does not come back all at once.
            time.sleep(max(reply.wait_seconds, self._pause_seconds * random.SystemRandom().uniform(0.5, 1)))
        return ""

    def _log_news(self) -> None:
        """At most once a minute, and from this thread, so that a slow log handler delays no request."""
        counts = self.counts()
        news = (counts.dropped, counts.last_error)
        troubled = news != self._logged or self._pause_seconds
        if troubled and time.monotonic() - self._logged_at >= QUIET_SECONDS:
            self._logged, self._logged_at = news, time.monotonic()
            _warn(counts, "waiting")


def _warn(counts: Counts, fate: str) -> None:
    _logger.warning(
        "roigate: %d record(s) %s, %d refused, %d not queued. Last error: %s",
        *(counts.waiting, fate, counts.refused, counts.overflowed, counts.last_error or "none"),
    )
