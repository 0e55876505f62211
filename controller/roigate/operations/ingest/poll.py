"""The tasks that poll sources. They take turns, so that no backlog or fault holds up another source."""

import logging
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Protocol

from roigate.control.incidents import FLEET
from roigate.domain.errors import LedgerError, RoigateError
from roigate.operations.ingest.backlog import Backlog
from roigate.operations.logs import log
from roigate.wiring.app import App

ROUND_SECONDS = 55.0
MAX_WAIT_SECONDS = 10.0


class Poll(Protocol):
    def steps(self) -> Iterator[None]:
        """Yields after each file, or each receive."""

    def faults(self) -> dict[str, str]:
        """What stands refused, by the subject of its incident."""


def take_files(app: App, now: datetime) -> None:
    """Takes all that is there, so that `roigate tick` never decides on part of a backlog."""
    sources = {name: source for name, source in app.config.sources.items() if source.path}
    if not sources:
        _report(app, "files", {}, {}, now)
        return
    from roigate.operations.ingest.files import FilePoll

    backlog, patient = Backlog(app, now), True
    while not app.closed:
        polls = {name: FilePoll(app, name, source, now, backlog) for name, source in sources.items()}
        if not _round(app, "files", polls, now):
            continue
        # A pipeline that writes a file and then runs `roigate tick` expects the file to count.
        waits = [each for poll in polls.values() for each in poll.waits if each <= MAX_WAIT_SECONDS]
        if not (patient and waits):
            backlog.release()
            return
        time.sleep(max(waits))
        patient = False


def take_messages(app: App, now: datetime) -> None:
    """One round only, since a busy queue is never empty."""
    sources = {name: source for name, source in app.config.sources.items() if source.queue}
    if not sources:
        _report(app, "queue", {}, {}, now)
        return
    from roigate.operations.ingest.queues import QueuePoll

    polls = {name: QueuePoll(app, name, source, now) for name, source in sources.items()}
    _round(app, "queue", polls, now)


def _round(app: App, family: str, polls: Mapping[str, Poll], now: datetime) -> bool:
    """Whether every source came to its end."""
    unfinished = {name: poll.steps() for name, poll in polls.items()}
    failures, deadline = {}, None
    while unfinished and not app.closed and (deadline is None or time.monotonic() < deadline):
        for name, steps in list(unfinished.items()):
            try:
                next(steps)
            except StopIteration:
                del unfinished[name]
            except LedgerError:
                raise
            except Exception as error:
                stack = not isinstance(error, RoigateError)
                log("source failed", logging.ERROR, stack=stack, source=name, error=str(error))
                failures[name] = f"The source {name} failed, and is tried again on each tick: {error}"
                del unfinished[name]
        # Counted from the first step's end, so that a slow listing still leaves time to take files.
        deadline = deadline or time.monotonic() + ROUND_SECONDS
    if not app.closed:
        _report(app, family, polls, failures, now)
    return not unfinished


def _report(
    app: App, family: str, polls: Mapping[str, Poll], failures: Mapping[str, str], now: datetime
) -> None:
    """Incidents of this family that are not found again close, those of a removed source too."""
    found = {(FLEET, f"{family}-failing:{name}"): message for name, message in failures.items()}
    for name, poll in polls.items():
        found |= {(subject, f"{family}-refused:{name}"): text for subject, text in poll.faults().items()}
    own = (f"{family}-failing:", f"{family}-refused:")
    with app.ledger.read() as tx:
        standing = {(e.subject, e.kind): e.message for e in tx.incidents.open() if e.kind.startswith(own)}
    if standing != found:
        with app.ledger.write() as tx:
            for subject, kind in sorted(standing.keys() | found.keys()):
                tx.incidents.report(subject, {kind: found.get((subject, kind))}, now)
