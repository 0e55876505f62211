"""An SQS queue as a source. A message is deleted only once it is in the ledger, or among the dead letters."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path

from roigate.domain.checks import CheckResult
from roigate.domain.errors import TemporaryError
from roigate.sources.base import Delivery, Page, Source, SourceContext
from roigate.sources.sqs.message import Message
from roigate.sources.sqs.queue import Queue
from roigate.sources.sqs.settings import SqsSettings

MIN_RECEIVES = 5


class MessageDelivery(Delivery):
    def __init__(self, message: Message, queue: Queue, settings: SqsSettings) -> None:
        self.message, self._queue, self.key = message, queue, message.identity
        self.model = settings.model or message.text("model")
        self.kind = settings.kind or message.text("kind")
        self.settled = self.deletable = False

    def read(self, scratch: Path) -> bytes:
        return self.message.batch

    def acknowledge(self) -> None:
        self.settled = self.deletable = True

    def reject(self, fault: str) -> str:
        self.settled = True
        if not self._queue.redrive:
            return "It stays in the queue until it expires: give the queue a redrive policy"
        try:
            self._queue.dead_letter(self.message, fault)
        except TemporaryError as error:
            return f"It is left to the redrive policy, since {error}"
        self.deletable = True
        return "It is in the dead-letter queue"


class SqsSource(Source):
    def __init__(self, settings: SqsSettings, context: SourceContext) -> None:
        self._settings, self._context, self.identity = settings, context, settings.queue

    def poll(self, cursor: str | None, now: datetime) -> Iterator[Page]:
        # Asked first, so that a missing permission shows before any message depends on it.
        self._queue.redrive  # noqa: B018
        while messages := self._queue.receive():
            deliveries = [MessageDelivery(each, self._queue, self._settings) for each in messages]
            yield Page(deliveries, close=partial(self._finish, deliveries))

    def check(self) -> Iterator[CheckResult]:
        """Nothing is received, since each receive brings a message nearer to the dead letters."""
        subject, redrive = f"sources.{self._context.name}", self._queue.redrive
        if not redrive:
            risk = "the queue has no redrive policy, so a bad message comes again until it expires"
            yield CheckResult("warning", subject, risk)
        elif int(redrive.get("maxReceiveCount", MIN_RECEIVES)) < MIN_RECEIVES:
            risk = f"a crash could dead-letter good messages: set maxReceiveCount to {MIN_RECEIVES} or more"
            yield CheckResult("warning", subject, risk)
        else:
            yield CheckResult("ok", subject, "the queue was found, with its redrive policy")

    @cached_property
    def _queue(self) -> Queue:
        return Queue(self._settings.queue, self._context.aws_region)

    def _finish(self, deliveries: list[MessageDelivery]) -> None:
        self._queue.hand_back([each.message for each in deliveries if not each.settled])
        self._queue.delete([each.message for each in deliveries if each.deletable])
