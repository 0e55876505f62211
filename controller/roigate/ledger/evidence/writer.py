"""Changes one model's records and sums, inside one transaction."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import uuid4

import msgspec
from sqlalchemy import delete, insert

from roigate.domain.calendar import window_of
from roigate.domain.errors import InputError
from roigate.domain.records import EARLIEST, Kind
from roigate.evidence.classes import Classes, class_fault, decode_classes
from roigate.evidence.join import DAY_US, EvidenceRules, Receipt, micros
from roigate.evidence.sums import Sums
from roigate.ledger.evidence.early_rows import EarlyRows
from roigate.ledger.evidence.feature_samples import keep_features, resample_some
from roigate.ledger.evidence.reported import ReportedLosses
from roigate.ledger.evidence.rows.comparison import changed_days
from roigate.ledger.evidence.rows.days import Days, days_of_windows, sharing_a_window
from roigate.ledger.evidence.rows.delivery import RowDelivery
from roigate.ledger.evidence.rows.keys import distinct_days
from roigate.ledger.evidence.rows.segments import Segments
from roigate.ledger.evidence.rows.summing import Summed
from roigate.ledger.evidence.streams import change_stream, stream_of
from roigate.ledger.evidence.sums import StoredSums
from roigate.ledger.repositories.version_starts import are_starts_known
from roigate.ledger.repositories.versions import Sighting
from roigate.ledger.schema.evidence import streams, window_samples
from roigate.ledger.transaction import SqlTransaction
from roigate.ledger.upsert import upsert

PAGE = 5_000


class EvidenceWriter:
    """Opening it under another loss or window hides the model's sums, until `Ingestor.recompute` is done."""

    def __init__(self, tx: SqlTransaction, model: str, rules: EvidenceRules, now: datetime) -> None:
        self._tx, self._connection, self._model, self._rules = tx, tx.connection, model, rules
        self._today = micros(now) // DAY_US
        definition: dict[str, Any] = {"basis": rules.definition_hash, "window_us": rules.window_us}
        if (stream := stream_of(self._connection, model)) is None:
            tx.models.add([model], now)
            self._connection.execute(insert(streams), {"model": model, "epoch": uuid4().hex, **definition})
            stream = stream_of(self._connection, model)
        self.stream, self.days = stream, Days(self._connection, stream.number)
        self._sums = StoredSums(self._connection, stream.number, rules.definition_hash)
        self._reported = ReportedLosses(self._connection, stream.number, rules.window, self._sums)
        self._early = EarlyRows(self._connection, model, stream.number, rules.window, self._sums, now)
        if stream.basis != rules.definition_hash:
            # Sums from a snapshot of before this revision will be turned away.
            self.set(**definition, summed_revision=self.days.next_revision(), default_window=None)
            self.set(restated_day=0, restated_number=window_of(EARLIEST, rules.window))
            self.set(classes=None, classes_counted=False)
            self.days.change(None, self.days.next_revision())
            self._connection.execute(delete(window_samples).where(window_samples.c.stream == stream.number))
            self.stream = stream_of(self._connection, model)
            tx.versions.redate(model)
            tx.models.touch(model)
        self.segments = Segments(self._connection, self.stream)

    def set(self, **changes: Any) -> None:
        change_stream(self._connection, self.stream.number, **changes)

    def begin_delivery(self, number: int, *, labels_only: bool = False) -> RowDelivery:
        stored = self.segments.index("predictions")
        if labels_only:
            return RowDelivery(self._rules, number, self._today, stored, set(), [])
        closed = sharing_a_window(self.days.sealed(), self._rules.window_us)
        versions = self._tx.versions.numeric_names(self._model)
        return RowDelivery(self._rules, number, self._today, stored, closed, versions)

    def apply(self, delivery: RowDelivery, load: str | None = None) -> None:
        """Make its rows count. With a `load`, its segments have been staged under that name."""
        new = [segment for segments in delivery.segments.values() for segment in segments]
        keep_features(self._connection, self.stream.number, self._rules.window, delivery.features)
        if not new:
            return
        changed: set[int] | None = changed_days(delivery, self.segments.index("predictions"))
        own = {day for each in delivery.segments["predictions"] for day in distinct_days(each.entries)}
        if self._add_classes(delivery.classes):
            changed = None
        # A ledger that has been moved refuses this, and with it the delivery.
        self._tx.models.touch(self._model)
        revision = self.days.next_revision()
        if load is None:
            for segment in new:
                self.segments.add(segment, revision=revision)
        else:
            self.segments.publish(load, revision)
        unversioned = any(version is None for version, _ in delivery.first_seen)
        received = own if load is None else own - self.days.sealed()
        self.days.received(received, self._today, unversioned, revision)
        self.days.change(None if changed is None else (changed | own) - received, revision)
        self.notice(delivery.first_seen)

    def check(self, delivery: RowDelivery) -> None:
        served = any(not shadow for _, shadow in delivery.first_seen)
        if self._rules.in_tables and (served or delivery.segments["labels"]):
            raise InputError(
                f"the served predictions and the labels of {self._model} are read from its tables. "
                f"Put these rows there, or remove [models.{self._model}.tables]. Nothing was stored"
            )
        known, rules = decode_classes(self.stream.classes), self._rules
        if fault := class_fault(known, delivery.classes, rules.loss, rules.default_label):
            raise InputError(f"{fault}. Nothing was stored")

    def add_summaries(self, kind: Kind, records: Sequence[Any]) -> Receipt:
        """`losses` or `versions`, which must have passed `validation.faults`."""
        names = self._tx.versions.spellings(self._model, {record.version for record in records})
        for record in records if names else ():
            record.version = names.get(record.version, record.version)
        if kind == "versions":
            distinct = len({record.serving_from for record in records})
            receipt = Receipt(len(records), distinct, len(records) - distinct)
            self._tx.versions.add_records(self._model, records)
        else:
            receipt = self._reported.add(records)
            latest_first = sorted(records, key=lambda each: each.time, reverse=True)
            self.notice({(each.version, each.shadow): each.time for each in latest_first if each.rows})
        if receipt.stored:
            self._tx.models.touch(self._model)
        return receipt

    def replace_sums(self, first: int, last: int, sums: Mapping[int, Sums]) -> None:
        """Put these in place of the sums of raw rows, in the windows from `first` to `last`.

        A window that has lost raw rows to retention keeps its sums.
        """
        sealed, window_us = self.days.sealed(), self._rules.window_us
        emptied = dict.fromkeys(self._sums.numbers(first, last), Sums())
        within = {number: each for number, each in sums.items() if first <= number <= last}
        if self._sums.replace(
            "joined", emptied | within, lambda n: not sealed.isdisjoint(days_of_windows(n, n, window_us))
        ):
            self._tx.models.touch(self._model)

    def store(self, summed: Summed) -> None:
        """Unless a later snapshot has been summed meanwhile."""
        if summed.revision < self.stream.summed_revision:
            return
        samples = window_samples.c
        for first, last in summed.spans:
            self.replace_sums(first, last, summed.sums)
            of_span = (samples.stream == self.stream.number, samples.number.between(first, last))
            self._connection.execute(delete(window_samples).where(*of_span))
        rows = [
            {"stream": self.stream.number, "number": n, "body": body} for n, body in summed.samples.items()
        ]
        upsert(self._connection, window_samples, rows)
        self.days.summed(summed.revision)
        known = self.stream.restated_day is None and are_starts_known(self._connection, self.stream.number)
        self._review_starts({}, everything=not known)
        state = {"unmatched_labels": summed.unmatched_labels, "default_window": summed.last_due_window}
        state["restated_day"] = None
        if any(getattr(self.stream, name) != value for name, value in state.items()):
            self._tx.models.touch(self._model)
        self.set(**state, summed_revision=summed.revision)
        if summed.classes is not None:
            # Classes that came during the count are kept. Those that are counted twice do no harm.
            since = decode_classes(self.stream.classes if self.stream.revision > summed.revision else None)
            classes = summed.classes.plus(since)
            self.set(classes=msgspec.json.encode(classes).decode(), classes_counted=True)
            if classes.reading(self._rules.loss) != summed.classes.reading(self._rules.loss):
                self.days.change(None, self.days.next_revision())

    def recompute_some(self) -> bool:
        """Bring some sampled features or `losses` records to a new definition. Says whether more are left."""
        if (number := self.stream.restated_number) is None:
            return False
        if not resample_some(self._connection, self.stream.number, self._rules.window, PAGE):
            number = self._reported.sum_from(number, PAGE)
            self.set(restated_number=number)
        return number is not None

    def _add_classes(self, new: Classes) -> bool:
        """Says whether the rows that were summed already must be read in another way."""
        if not (new.predictions or new.labels):
            return False
        known = decode_classes(self.stream.classes)
        both = known.plus(new)
        self.set(classes=msgspec.json.encode(both).decode())
        return both.reading(self._rules.loss) != known.reading(self._rules.loss)

    def notice(self, first_seen: Mapping[Any, datetime]) -> None:
        sightings = [
            (version, time, None if shadow else time)
            for (version, shadow), time in first_seen.items()
            if version is not None
        ]
        if moved := self._tx.versions.notice_all(self._model, sightings):
            self._tx.models.touch(self._model)
        # A tick may come before the rows are summed, and must not find a stray date meanwhile.
        # Hidden sums are not whole yet, and `store` reviews every version once they are.
        if self.stream.restated_day is None:
            self._review_starts(moved)

    def _review_starts(self, moved: Mapping[str, Sighting], *, everything: bool = False) -> None:
        if self._early.review(moved, everything=everything) and self._tx.versions.redate(self._model):
            self._tx.models.touch(self._model)
