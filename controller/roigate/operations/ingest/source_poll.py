"""One poll of one source, of any type.

A delivery is noted as processed in the transaction that makes its records count, so neither a crash nor
a rival can take it twice. Only then is the source told.
"""

import hashlib
import logging
import tempfile
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from roigate.control.incidents import FLEET
from roigate.domain.errors import BrokenLossError, InputError, RoigateError, TemporaryError
from roigate.ledger.repositories.processed_inputs import ProcessedInput
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.ingest.backlog import Backlog
from roigate.operations.ingest.loading import load_delivery
from roigate.operations.logs import log
from roigate.sources.base import ChangedError, Delivery, Page
from roigate.sources.registry import source_type
from roigate.wiring.app import App
from roigate.wiring.sources import make_source

MAX_TRIES = 12
"""For a file that cannot be fetched. The waits double from a minute, so these span about three days."""
FAULTS_SHOWN = 3
MESSAGES_REMEMBERED = timedelta(days=14)
"""The longest that SQS keeps a message, and so the latest that one can come again."""
MESSAGES_REPORTED = timedelta(days=1)


class SourcePoll:
    def __init__(self, app: App, name: str, now: datetime, backlog: Backlog) -> None:
        self._app, self._name, self._now, self._backlog = app, name, now, backlog
        self._is_queue = source_type(app.config.sources[name].type).family == "queue"
        self._source = make_source(app.config, name, app.ledger.path)
        self._key = _digest(self._source.identity)
        self.waits: list[float] = []
        """Seconds until each delivery that is still settling can be taken."""

    def steps(self) -> Iterator[None]:
        """Yields after each file, or each page of messages."""
        ledger, fact = self._app.ledger, f"listed.{_digest(ascii((self._key, self._source.cursor_scope)))}"
        # Each receive brings a message nearer to the dead letters, so none is made while the ledger
        # cannot be written to.
        with ledger.write() if self._is_queue else ledger.read() as tx:
            cursor = tx.metadata.get(fact)
            if self._is_queue:
                tx.taken(self._key).forget_before(self._now - MESSAGES_REMEMBERED)
        moving = True
        for page in self._source.poll(cursor, self._now):
            with closing(page):
                finished = yield from self._take_page(page)
            # The cursor never passes a delivery that was left for later.
            moving = moving and finished
            if moving and page.cursor is not None and page.cursor != cursor:
                with ledger.write() as tx:
                    tx.metadata.set(fact, cursor := page.cursor)
            if self._is_queue:
                if not finished:
                    return
                yield

    def faults(self) -> dict[str, str]:
        """What stands refused, by the subject of its incident."""
        with self._app.ledger.read() as tx:
            if self._is_queue:
                count, last = tx.taken(self._key).faults_since(self._now - MESSAGES_REPORTED)
                text = f"The source {self._name} refused {count:,} message(s) within a day. The last: {last}"
                return {FLEET: text} if count else {}
            faulty = tx.taken(self._key).faulty()
        by_model = defaultdict(list)
        for key, refused in sorted(faulty.items(), key=lambda pair: (pair[1].time, pair[0]), reverse=True):
            if (model := self._source.model_of(key)) is not None:
                by_model[model].append(f"{refused.fault}.")
        return {
            model: f"The source {self._name} has {len(faults):,} file(s) that could not be taken. "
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
        pending, finished = Counter(str(delivery.model) for delivery in ready), not any(waits)
        for delivery in ready:
            if not self._is_queue:
                self._backlog.hold(pending)
            try:
                self._take(delivery)
            except ChangedError:
                finished = False
            except BrokenLossError:
                # It comes again, and the other models' records must not wait for that.
                finished = finished and self._is_queue
            pending[str(delivery.model)] -= 1
            if not self._is_queue:
                yield
        return finished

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
            if changed and each.model in self._app.config.models and self._due(each, faulty.get(each.key)):
                yield each

    def _rules(self, delivery: Delivery) -> str:
        """All that decides whether a file is good, apart from the file."""
        if self._is_queue:
            return ""
        records = self._app.config.models[model := str(delivery.model)].records.model_dump_json()
        rules = self._app.evidence_rules
        basis = rules[model].basis if model in rules else None
        return _digest(ascii((records, basis, self._source.skip_bad_rows)))

    def _due(self, delivery: Delivery, last: ProcessedInput | None) -> bool:
        if last is None or last.fingerprint != delivery.fingerprint:
            return True
        if last.fault is None:
            return False
        pause = timedelta(minutes=2 ** (last.tries - 1))
        retry = 0 < last.tries < MAX_TRIES and self._now >= last.time + pause
        return self._is_queue or retry or last.rules != self._rules(delivery)

    def _take(self, delivery: Delivery) -> None:
        with self._app.ledger.read() as tx:
            last = tx.taken(self._key).get(delivery.key)
        if not self._due(delivery, last):
            if last and last.fault is None:
                delivery.acknowledge()
            return
        attempt = ProcessedInput(
            time=self._now,
            fingerprint=delivery.fingerprint,
            content=last.content if last else "",
            rules=self._rules(delivery),
        )
        try:
            self._load(delivery, last, attempt)
        except (TemporaryError, ChangedError):
            raise
        except InputError as error:
            # The advice about options is for `roigate ingest`.
            fault = str(error).partition(". Nothing was loaded")[0].partition("\n")[0]
            self._refuse(delivery, last, attempt, fault)
        except Exception as error:
            # A file is offered again at every poll. A queue that moved on would lose a good message.
            if self._is_queue:
                raise
            log("file failed", logging.ERROR, stack=not isinstance(error, RoigateError), error=str(error))
            tries = 1 + (last.tries if last and last.fingerprint == delivery.fingerprint else 0)
            self._refuse(delivery, last, replace(attempt, tries=tries), str(error))
        else:
            delivery.acknowledge()

    def _load(self, delivery: Delivery, last: ProcessedInput | None, attempt: ProcessedInput) -> None:
        with tempfile.TemporaryDirectory(prefix="roigate-") as folder:
            content = delivery.read(Path(folder, "records"))
            attempt = replace(attempt, content=_content_digest(content))

            def claim(tx: SqlTransaction) -> None:
                self._note(tx, delivery, last, attempt)

            if last and last.content == attempt.content:
                # Only touched, or uploaded again. Replaying it could undo a later correction.
                with self._app.ledger.write() as tx:
                    claim(tx)
            else:
                skip_bad_rows = self._source.skip_bad_rows
                load_delivery(self._app, self._name, delivery, content, skip_bad_rows, self._now, claim)

    def _refuse(
        self, delivery: Delivery, last: ProcessedInput | None, attempt: ProcessedInput, fault: str
    ) -> None:
        address, fate = delivery.address, delivery.reject(fault)
        if self._is_queue:
            log("message refused", logging.WARNING, source=self._name, message=address, error=fault)
        else:
            log("file refused", logging.WARNING, source=self._name, file=address, error=fault)
        fault = fault if address in fault else f"{address}: {fault}"
        with self._app.ledger.write() as tx:
            self._note(
                tx, delivery, last, replace(attempt, fault=f"{fault[:600]}. {fate}." if fate else fault)
            )

    def _note(
        self, tx: SqlTransaction, delivery: Delivery, last: ProcessedInput | None, outcome: ProcessedInput
    ) -> None:
        taken = tx.taken(self._key)
        if self._app.closed or taken.get(delivery.key) != last:
            raise ChangedError
        taken.put(delivery.key, outcome)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _content_digest(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()[:32]
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
