"""The task that polls sources. They take turns, so that no backlog or fault holds up another source."""

import logging
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from roigate.control.incidents import FLEET
from roigate.domain.errors import LedgerError, RoigateError
from roigate.ledger.database import SqlLedger
from roigate.operations.ingest.backlog import Backlog
from roigate.operations.logs import log
from roigate.sources.base import Family
from roigate.sources.registry import source_type
from roigate.wiring.app import App

if TYPE_CHECKING:
    from roigate.operations.ingest.source_poll import SourcePoll

ROUND_SECONDS = 55.0
MAX_WAIT_SECONDS = 10.0


def poll_sources(family: Family, app: App, now: datetime) -> None:
    """Takes all the files that are there, so that `roigate tick` never decides on part of a backlog.

    Queues get one round only, since a busy one is never empty.
    """
    names = [name for name, each in app.config.sources.items() if source_type(each.type).family == family]
    backlog, patient = Backlog(app.ledger, app.config.tick, now), True
    while not app.closed:
        polls, finished = _round(app, family, names, now, backlog)
        if not finished and family == "files":
            continue
        # A pipeline that writes a file and then runs `roigate tick` expects the file to count.
        waits = [each for poll in polls.values() for each in poll.waits if each <= MAX_WAIT_SECONDS]
        if not (patient and waits):
            backlog.release()
            return
        time.sleep(max(waits))
        patient = False


def _round(
    app: App, family: Family, names: list[str], now: datetime, backlog: Backlog
) -> "tuple[dict[str, SourcePoll], bool]":
    """The polls, and whether each came to its end."""
    polls: dict[str, SourcePoll] = {}

    def steps_of(name: str) -> Iterator[None]:
        from roigate.operations.ingest.source_poll import SourcePoll

        polls[name] = SourcePoll(app, name, now, backlog)
        yield from polls[name].steps()

    unfinished = {name: steps_of(name) for name in names}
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
    if polls and not app.closed:
        app.ingestor.sum_new_rows(app.config.models, now)
    if not app.closed:
        _report(app.ledger, family, polls, failures, now)
    return polls, not unfinished


def _report(
    ledger: SqlLedger,
    family: str,
    polls: "Mapping[str, SourcePoll]",
    failures: Mapping[str, str],
    now: datetime,
) -> None:
    """Incidents of this family that are not found again close, those of a removed source too."""
    found = {(FLEET, f"{family}-failing:{name}"): message for name, message in failures.items()}
    for name, poll in polls.items():
        found |= {(subject, f"{family}-refused:{name}"): text for subject, text in poll.faults().items()}
    own = (f"{family}-failing:", f"{family}-refused:")
    with ledger.read() as tx:
        standing = {(e.subject, e.kind): e.message for e in tx.incidents.open() if e.kind.startswith(own)}
    if standing != found:
        with ledger.write() as tx:
            for subject, kind in sorted(standing.keys() | found.keys()):
                tx.incidents.report(subject, {kind: found.get((subject, kind))}, now)
