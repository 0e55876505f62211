"""One poll of an SQS queue. A message is deleted only once it is in the ledger, or among the dead letters."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property

from roigate.config.load import model_settings
from roigate.control.incidents import FLEET
from roigate.domain.errors import InputError, TemporaryError
from roigate.domain.records import RECORD_TYPES
from roigate.evidence.json_batches import decode_batch
from roigate.ledger.repositories.processed_inputs import ProcessedInput
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.logs import log
from roigate.sources.aws import Queue
from roigate.sources.settings import SourceSettings
from roigate.sources.sqs_message import Message
from roigate.wiring.app import App

REMEMBERED = timedelta(days=14)
"""The longest that SQS keeps a message, and so the latest that one can come again."""
REPORTED = timedelta(days=1)


class _RedeliveredError(Exception):
    """Applied again, it could undo a correction that has come since."""


class QueuePoll:
    def __init__(self, app: App, name: str, settings: SourceSettings, now: datetime) -> None:
        self._app, self._name, self._settings, self._now = app, name, settings, now
        self._key = hashlib.sha256(str(settings.queue).encode()).hexdigest()[:16]

    def steps(self) -> Iterator[None]:
        # Each receive brings a message nearer to the dead letters, so none is made while the ledger
        # cannot be written to.
        with self._app.ledger.write() as tx:
            tx.taken(self._key).forget_before(self._now - REMEMBERED)
        # Asked first, so that a missing permission shows before any message depends on it.
        self._queue.redrive  # noqa: B018
        while messages := self._queue.receive():
            self._handle(messages)
            yield

    def faults(self) -> dict[str, str]:
        with self._app.ledger.read() as tx:
            count, last = tx.taken(self._key).faults_since(self._now - REPORTED)
        if not count:
            return {}
        return {FLEET: f"The source {self._name} refused {count:,} message(s) within a day. The last: {last}"}

    @cached_property
    def _queue(self) -> Queue:
        return Queue(str(self._settings.queue), self._app.config.aws.region)

    def _handle(self, messages: list[Message]) -> None:
        done: list[Message] = []
        for at, message in enumerate(messages):
            try:
                done += [message] if self._settle(message) else []
            except Exception:
                self._queue.hand_back(messages[at:])
                self._queue.delete(done)
                raise
        self._queue.delete(done)

    def _settle(self, message: Message) -> bool:
        """Whether the message may now be deleted."""
        try:
            with suppress(_RedeliveredError):
                self._store(message)
            return True
        except InputError as error:
            fault = str(error)
        sent, fate = False, "It stays in the queue until it expires: give the queue a redrive policy"
        if self._queue.redrive:
            try:
                self._queue.dead_letter(message, fault)
                sent, fate = True, "It is in the dead-letter queue"
            except TemporaryError as error:
                fate = f"It is left to the redrive policy, since {error}"
        log("message refused", logging.WARNING, source=self._name, message=message.identity, error=fault)
        with self._app.ledger.write() as tx:
            take = ProcessedInput(time=self._now, fault=f"{message.identity}: {fault[:500]}. {fate}.")
            tx.taken(self._key).put(message.identity, take)
        return sent

    def _store(self, message: Message) -> None:
        model, kind = (getattr(self._settings, key) or message.text(key) for key in ("model", "kind"))
        if model is None or kind not in RECORD_TYPES:
            raise InputError(
                f"give the message the attributes model and kind ({', '.join(RECORD_TYPES)}), "
                f"or set them in [sources.{self._name}]"
            )
        names = getattr(model_settings(self._app.config, model).records.columns, kind)
        records = decode_batch(kind, message.batch, names)
        self._app.ingestor.put(model, kind, records, self._now, claim=lambda tx: self._note(tx, message))

    def _note(self, tx: SqlTransaction, message: Message) -> None:
        taken = tx.taken(self._key)
        if (last := taken.get(message.identity)) and last.fault is None:
            raise _RedeliveredError
        taken.put(message.identity, ProcessedInput(time=self._now))
