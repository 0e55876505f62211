"""Stores or refuses a source's deliveries, each once.

A delivery is noted as processed in the transaction that makes its records count, so neither a crash nor
a rival can take it twice. Only then is the source told.
"""

import hashlib
import logging
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path

from roigate.domain.errors import BrokenLossError, InputError, RoigateError, TemporaryError
from roigate.ledger.repositories.processed_inputs import ProcessedInput
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.ingest.loading import load_deliveries
from roigate.operations.logs import log
from roigate.sources.base import ChangedError, Delivery, Source
from roigate.wiring.app import App

MAX_TRIES = 12
"""For a file that cannot be fetched. The waits double from a minute, so these span about three days."""
GROUP_FILES, GROUP_BYTES, GROUP_SECONDS = 1_000, 4 << 20, 5.0
"""Small files are read and committed together, since the queries cost far more than a few rows do."""
_SPLIT_INTO = 8
"""A group that fails is tried in so many parts. If every file is bad, that adds a seventh to the work."""


@dataclass(slots=True)
class _Attempt:
    delivery: Delivery
    last: ProcessedInput | None
    outcome: ProcessedInput
    """What is noted if it is stored."""
    content: bytes | Path = b""


class DeliveryProcessor:
    def __init__(self, app: App, name: str, source: Source, is_queue: bool, now: datetime) -> None:
        self._app, self._name, self._source, self._is_queue, self._now = app, name, source, is_queue, now
        self.key = digest(source.identity)
        """Of the source, in the ledger."""
        self.left_some = False
        """Whether a delivery changed, or a rival had it, so that it was neither stored nor refused."""
        self.held: set[str] = set()
        """The keys of those whose model's loss is broken. They come again, and hold up no other model's."""
        self._rules_by_model: dict[str, str] = {}

    def is_due(self, delivery: Delivery, last: ProcessedInput | None) -> bool:
        if last is None or last.fingerprint != delivery.fingerprint:
            return True
        if last.fault is None:
            return False
        pause = timedelta(minutes=2 ** (last.tries - 1))
        retry = 0 < last.tries < MAX_TRIES and self._now >= last.time + pause
        return self._is_queue or retry or last.rules != self._rules(delivery)

    def take_some(self, waiting: deque[Delivery]) -> list[Delivery]:
        """Takes one message, or one group of files, off the front of `waiting`, and returns them."""
        first = list(islice(waiting, 1 if self._is_queue else GROUP_FILES))
        with self._app.ledger.read() as tx:
            known = tx.taken(self.key).get([delivery.key for delivery in first])
        groups: dict[object, list[_Attempt]] = defaultdict(list)
        taken, size, deadline = list[Delivery](), 0, time.monotonic() + GROUP_SECONDS
        with tempfile.TemporaryDirectory(prefix="roigate-") as folder:
            for number, delivery in enumerate(first):
                if taken and (size > GROUP_BYTES or time.monotonic() > deadline):
                    break
                taken.append(waiting.popleft())
                if attempt := self._read(delivery, known.get(delivery.key), Path(folder, str(number))):
                    content = attempt.content
                    size += len(content) if isinstance(content, bytes) else content.stat().st_size
                    # Only touched, or uploaded again. Replaying it could undo a later correction.
                    same = attempt.last is not None and attempt.last.content == attempt.outcome.content
                    groups[None if same else (delivery.model, delivery.kind)].append(attempt)
            for target, attempts in groups.items():
                self._store(attempts, load=target is not None)
        return taken

    def _rules(self, delivery: Delivery) -> str:
        """All that decides whether a file is good, apart from the file."""
        if not self._is_queue and (model := str(delivery.model)) not in self._rules_by_model:
            records = self._app.config.models[model].records.model_dump_json()
            rules = self._app.evidence_rules
            parts = (
                records,
                rules[model].definition_hash if model in rules else None,
                self._source.skip_bad_rows,
            )
            self._rules_by_model[model] = digest(ascii(parts))
        return self._rules_by_model.get(str(delivery.model), "")

    def _read(self, delivery: Delivery, last: ProcessedInput | None, scratch: Path) -> _Attempt | None:
        if not self.is_due(delivery, last):
            if last and last.fault is None:
                delivery.acknowledge()
            return None
        outcome = ProcessedInput(
            time=self._now, fingerprint=delivery.fingerprint, rules=self._rules(delivery)
        )
        try:
            content = delivery.read(scratch)
            return _Attempt(delivery, last, replace(outcome, content=_content_digest(content)), content)
        except TemporaryError:
            raise
        except Exception as error:
            self._fail(_Attempt(delivery, last, outcome), error)
            return None

    def _store(self, attempts: list[_Attempt], *, load: bool) -> None:
        """Together if all is well. Otherwise in ever smaller parts, so that a bad one is refused alone."""
        try:
            if self._app.closed:
                raise ChangedError
            if load:
                contents = [(each.delivery, each.content) for each in attempts]
                skip = self._source.skip_bad_rows and len(attempts) == 1
                app, claim = self._app, partial(self._note, attempts=attempts)
                load_deliveries(app.config, app.ingestor, self._name, contents, skip, self._now, claim)
            else:
                with self._app.ledger.write() as tx:
                    self._note(tx, attempts)
        except BrokenLossError:
            self.held.update(each.delivery.key for each in attempts)
            return
        except TemporaryError:
            raise
        except Exception as error:
            if len(attempts) == 1:
                self._fail(attempts[0], error)
                return
        else:
            for each in attempts:
                each.delivery.acknowledge()
            return
        step = -(-len(attempts) // _SPLIT_INTO)
        for start in range(0, len(attempts), step):
            self._store(attempts[start : start + step], load=load)

    def _fail(self, attempt: _Attempt, error: Exception) -> None:
        delivery, last = attempt.delivery, attempt.last
        if isinstance(error, ChangedError):
            self.left_some = True
            return
        if isinstance(error, InputError):
            # The advice about options is for `roigate ingest`.
            fault, tries = str(error).partition(". Nothing was loaded")[0].partition("\n")[0], 0
        elif self._is_queue:
            # A file is offered again at every poll. A queue that moved on would lose a good message.
            raise error
        else:
            log("file failed", logging.ERROR, stack=not isinstance(error, RoigateError), error=str(error))
            fault, tries = (
                str(error),
                1 + (last.tries if last and last.fingerprint == delivery.fingerprint else 0),
            )
        address, fate = delivery.address, delivery.reject(fault)
        if self._is_queue:
            log("message refused", logging.WARNING, source=self._name, message=address, error=fault)
        else:
            log("file refused", logging.WARNING, source=self._name, file=address, error=fault)
        fault = fault if address in fault else f"{address}: {fault}"
        fault = f"{fault[:600]}. {fate}." if fate else fault
        attempt.outcome = replace(
            attempt.outcome, content=last.content if last else "", fault=fault, tries=tries
        )
        try:
            with self._app.ledger.write() as tx:
                self._note(tx, [attempt])
        except ChangedError:
            self.left_some = True

    def _note(self, tx: SqlTransaction, attempts: Sequence[_Attempt]) -> None:
        taken = tx.taken(self.key)
        known = taken.get([each.delivery.key for each in attempts])
        if self._app.closed or any(known.get(each.delivery.key) != each.last for each in attempts):
            raise ChangedError
        taken.put({each.delivery.key: each.outcome for each in attempts})


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _content_digest(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()[:32]
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
