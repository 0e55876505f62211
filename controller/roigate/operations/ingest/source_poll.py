"""One poll of one source, of any type: what is new in it, its cursor, and what stands refused."""

from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import datetime, timedelta

from roigate.control.incidents import FLEET
from roigate.domain.formatting import counted
from roigate.operations.ingest.backlog import Backlog
from roigate.operations.ingest.deliveries import DeliveryProcessor, digest
from roigate.sources.base import Delivery, Page
from roigate.sources.registry import source_type
from roigate.wiring.app import App
from roigate.wiring.sources import make_source

FAULTS_SHOWN = 3
MESSAGES_REMEMBERED = timedelta(days=14)
"""The longest that SQS keeps a message, and so the latest that one can come again."""
MESSAGES_REPORTED = timedelta(days=1)


class SourcePoll:
    def __init__(self, app: App, name: str, now: datetime, backlog: Backlog) -> None:
        self._app, self._name, self._now, self._backlog = app, name, now, backlog
        self._is_queue = source_type(app.config.sources[name].type).family == "queue"
        self._source = make_source(app.config, name, app.ledger.path)
        self._processor = DeliveryProcessor(app, name, self._source, self._is_queue, now)
        self._key = self._processor.key
        self.waits: list[float] = []
        """Seconds until each delivery that is still settling can be taken."""

    def steps(self) -> Iterator[None]:
        """Yields after each group of files, or each page of messages."""
        ledger, fact = self._app.ledger, f"listed.{digest(ascii((self._key, self._source.cursor_scope)))}"
        # Each receive brings a message nearer to the dead letters, so none is made while the ledger
        # cannot be written to.
        with ledger.write() if self._is_queue else ledger.read() as tx:
            cursor = tx.metadata.get(fact)
            if self._is_queue:
                tx.taken(self._key).forget_before(self._now - MESSAGES_REMEMBERED)
        moving = True
        for page in self._source.poll(cursor, self._now):
            stuck = self._processor.held and self._processor.held >= {each.key for each in page.deliveries}
            with closing(page):
                finished = yield from self._take_page(page)
            # The cursor never passes a delivery that was left for later.
            moving = moving and finished and not self._processor.held
            if moving and page.cursor is not None and page.cursor != cursor:
                with ledger.write() as tx:
                    tx.metadata.set(fact, cursor := page.cursor)
            if self._is_queue:
                if stuck or not finished:
                    return
                yield

    def faults(self) -> dict[str, str]:
        """What stands refused, by the subject of its incident."""
        with self._app.ledger.read() as tx:
            if self._is_queue:
                count, last = tx.taken(self._key).faults_since(self._now - MESSAGES_REPORTED)
                messages = counted(count, "message")
                text = f"The source {self._name} refused {messages} within a day. The last: {last}"
                return {FLEET: text} if count else {}
            faulty = tx.taken(self._key).faulty()
        by_model = defaultdict(list)
        for key, refused in sorted(faulty.items(), key=lambda pair: (pair[1].time, pair[0]), reverse=True):
            if (model := self._source.model_of(key)) is not None:
                by_model[model].append(f"{refused.fault}.")
        return {
            model: f"The source {self._name} has {counted(len(faults), 'file')} that could not be taken. "
            "Mend or remove them, or settle their form in the model's records table. "
            + " ".join(faults[:FAULTS_SHOWN])
            for model, faults in by_model.items()
        }

    def _take_page(self, page: Page) -> Generator[None, None, bool]:
        """Whether every delivery was stored or refused."""
        new = list(page.deliveries if self._is_queue else self._new_files(page))
        waits = [delivery.wait_seconds() for delivery in new]
        self.waits += filter(None, waits)
        ready = [delivery for delivery, wait in zip(new, waits, strict=True) if not wait]
        pending, waiting = Counter(str(delivery.model) for delivery in ready), deque(ready)
        while waiting:
            if self._is_queue:
                self._processor.take_some(waiting)
                continue
            self._backlog.hold(pending)
            pending.subtract(str(delivery.model) for delivery in self._processor.take_some(waiting))
            yield
        return not (any(waits) or self._processor.left_some)

    def _new_files(self, page: Page) -> Iterator[Delivery]:
        keys = {delivery.key for delivery in page.deliveries}
        with self._app.ledger.read() as tx:
            taken = tx.taken(self._key)
            fingerprints, faulty = taken.fingerprints(keys), taken.faulty()
        # Only refusals are forgotten: a folder that is unmounted for a moment must not be taken again.
        absent = faulty.keys() - keys if page.complete else ()
        if gone := [key for key in absent if self._source.model_of(key) is not None]:
            with self._app.ledger.write() as tx:
                for key in gone:
                    tx.taken(self._key).forget(key)
        for each in page.deliveries:
            changed = fingerprints.get(each.key) != each.fingerprint
            watched = changed and each.model in self._app.config.models
            if watched and self._processor.is_due(each, faulty.get(each.key)):
                yield each
