"""Takes records into the ledger, whole or not at all, and never holds its write lock for long."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from sqlalchemy import select

from roigate.domain.errors import InputError, LedgerError, RoigateError
from roigate.domain.records import Kind, Record
from roigate.evidence.collisions import summary_collision
from roigate.evidence.join import EvidenceRules, Receipt
from roigate.evidence.record_table import RecordTable
from roigate.evidence.validation import MAX_RECORDS, faults, too_many_versions
from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.bulk_loads import Load, Loads
from roigate.ledger.evidence.rows.comparison import compare, overlap
from roigate.ledger.evidence.rows.retention import expire_some
from roigate.ledger.evidence.rows.segments import ROW_KINDS, Segments
from roigate.ledger.evidence.rows.summing import sum_changes
from roigate.ledger.evidence.streams import stream_of
from roigate.ledger.evidence.upkeep import Upkeep
from roigate.ledger.evidence.writer import EvidenceWriter
from roigate.ledger.schema.evidence import streams
from roigate.ledger.transaction import SqlTransaction

Batch: TypeAlias = tuple[Kind, Sequence[Record] | RecordTable]
Receipts: TypeAlias = dict[Kind, Receipt]
Progress: TypeAlias = Callable[[int], Callable[[], object]]
"""Is told how many steps there are, and returns what to call after each."""
Claim: TypeAlias = Callable[[SqlTransaction], object]
"""Runs in the transaction that makes the records count. If it raises, none of them does."""

MAX_ROWS_UNDER_LOCK = 500_000
"""Work that reads more stored rows than this is done outside the write lock."""
_ABANDONED = timedelta(days=1)
_EXPIRY_INTERVAL = timedelta(hours=6)


class _TooLongError(Exception):
    """For one transaction."""


class Ingestor:
    def __init__(
        self,
        ledger: SqlLedger,
        rules: Mapping[str, EvidenceRules],
        closed: Callable[[], bool] = lambda: False,
    ) -> None:
        """`closed` tells long work to stop, since these rules may no longer be in force."""
        self.ledger, self.rules, self._closed = ledger, rules, closed
        self._upkeep = Upkeep(ledger, rules, closed)
        self._last_seen: dict[str, int | None] = {}

    def put(
        self,
        model: str,
        kind: Kind,
        records: Sequence[Record],
        now: datetime,
        *,
        claim: Claim = lambda _: None,
        defer: bool = False,
    ) -> Receipt:
        """Check a batch and commit it. With `defer`, raw rows are left for `recompute` to sum."""
        self._check(model, kind, records)
        return self._take(model, [(kind, records)], now, lambda _: int, claim, defer)[kind]

    def load(
        self,
        model: str,
        batches: Iterable[Batch],
        now: datetime,
        progress: Progress = lambda _: int,
        *,
        claim: Claim = lambda _: None,
        defer: bool = False,
    ) -> Receipts:
        """Take any number of checked batches, as one delivery. If `batches` raises, nothing has changed."""
        self._finish_loads(model, now)
        rest, first, size = iter(batches), list[Batch](), 0
        for batch in rest:
            first.append(batch)
            size += len(batch[1])
            if size > MAX_RECORDS or isinstance(batch[1], RecordTable):
                return self._take_staged(model, chain(first, rest), now, progress, claim)
        return self._take(model, first, now, progress, claim, defer)

    def outdated(self, tx: SqlTransaction) -> list[str]:
        """The models whose sums would be misread, until they are recomputed for their loss and window."""
        return tx.evidence.outdated({model: rules.definition_hash for model, rules in self.rules.items()})

    def recompute(self, model: str, now: datetime) -> None:
        """Bring the sums in line with the model's raw rows, loss and window."""
        self._upkeep.recompute(model, now)

    def sum_new_rows(self, models: Collection[str], now: datetime) -> dict[str, str]:
        """Before a report. It leaves longer work to the next tick, and returns why any sums still lag."""
        with self.ledger.read() as tx:
            behind = [model for model in self._upkeep.behind(tx, now) if model in models]
            held = self.outdated(tx) if behind else []
            behind = [model for model in behind if model not in held and not tx.evidence.loading(model)]
        failed = {}
        for model in behind:
            try:
                self.recompute(model, now)
            except InputError:
                pass  # The model's sums are hidden now, and reports say so.
            except RoigateError as error:
                failed[model] = str(error)
        return failed

    def catch_up(self, now: datetime, seconds: float = 2.0) -> dict[str, str]:
        """The upkeep before a tick: recompute, then for about `seconds` resume loads and expire rows.

        Returns what went wrong, by model. Such a model's evidence is not to be acted on.
        """
        with self.ledger.read() as tx:
            due = dict.fromkeys([*self.outdated(tx), *self._upkeep.behind(tx, now)])
        errors = {}
        for model in due:
            try:
                self.recompute(model, now)
            except InputError as error:
                errors[model] = str(error)
        if self._closed():
            return errors
        deadline = time.monotonic() + seconds
        with self.ledger.read() as tx:
            waiting = Loads(tx.connection).all()
            fresh = streams.c.expired_at.between(now - _EXPIRY_INTERVAL, now)
            stale = tx.connection.scalars(select(streams.c.model).where(fresh.is_not(True))).all()
        for load in waiting:
            if not load.ready and now - load.touched_at > _ABANDONED:
                with self.ledger.write() as tx:
                    Loads(tx.connection).discard(load)
            elif load.ready and load.model in self.rules:
                try:
                    self._resume(load, now, deadline)
                except InputError as error:
                    errors.setdefault(load.model, f"a load cannot go on: {error}")
        write = self._upkeep.long_work
        for model in (model for model in stale if model in self.rules and model not in errors):
            while time.monotonic() < deadline and expire_some(
                self.ledger, write, model, self.rules[model], now
            ):
                pass
        self.sum_new_rows(stale, now)
        return errors

    def _check(self, model: str, kind: Kind, records: Sequence[Record]) -> None:
        for at, fault in faults(kind, records, self.rules[model].loss):
            raise InputError(f"record {at + 1}: {fault}")
        if excess := too_many_versions(kind, records, set()):
            raise InputError(excess)

    def _take(
        self, model: str, batches: list[Batch], now: datetime, progress: Progress, claim: Claim, defer: bool
    ) -> Receipts:
        try:
            with self.ledger.write() as tx:
                claim(tx)
                receipts = self._apply(tx, model, list(_without_collisions(batches)), now)
        except _TooLongError:
            return self._take_staged(model, batches, now, progress, claim)
        if not defer:
            self.sum_new_rows([model], now)
        return receipts

    def _apply(
        self, tx: SqlTransaction, model: str, batches: list[Any], now: datetime, strict: bool = True
    ) -> Receipts:
        rules, receipts = self.rules[model], defaultdict[Kind, Receipt](Receipt)
        writer, delivery = EvidenceWriter(tx, model, rules, now), None
        labels_only = all(kind == "labels" for kind, _ in batches)
        for kind, records in batches:
            if kind in ROW_KINDS:
                delivery = delivery or writer.begin_delivery(
                    writer.stream.revision + 1, labels_only=labels_only
                )
                delivery.add_records(kind, records)
            elif records:
                receipts[kind].add(writer.add_summaries(kind, records))
        if delivery is None:
            return receipts
        if strict:
            writer.check(delivery)
        for kind in (kind for kind in ROW_KINDS if delivery.segments[kind]):
            found = overlap(writer.segments, delivery, kind)
            if strict and sum(each.rows for each in found.stored) > MAX_ROWS_UNDER_LOCK:
                raise _TooLongError
            compare(writer.segments, delivery, found, None, strict)
        writer.apply(delivery)
        if rules.loss.kind == "plugin" and not rules.in_tables and writer.stream.restated_day is None:
            # A plugin may raise for any pair. Summing here lets that refuse the delivery.
            changed = [day for day, has_changed in writer.days.kept().items() if has_changed]
            if (
                sum(each.rows for each in writer.segments.of_days("predictions", changed))
                <= MAX_ROWS_UNDER_LOCK
            ):
                writer = EvidenceWriter(tx, model, rules, now)
                writer.store(sum_changes(tx, writer.stream, rules, now, committed=False))
        receipts.update(delivery.receipts)  # type: ignore[arg-type]
        return receipts

    def _take_staged(
        self, model: str, batches: Iterable[Batch], now: datetime, progress: Progress, claim: Claim
    ) -> Receipts:
        receipts = defaultdict[Kind, Receipt](Receipt)
        load, step = self._stage(model, batches, now, progress, claim, receipts)
        try:
            step()
            while (applied := self._apply_next(load, now)) is not None:
                # A batch that the daemon applies for us counts as stored, since we do not see its receipt.
                for kind, receipt in applied.items():
                    receipts[kind].add(Receipt(0, -receipt.unchanged, receipt.unchanged, 0, receipt.replaced))
                step()
        except (RoigateError, KeyboardInterrupt) as error:
            cause = str(error) or "interrupted"
            raise RoigateError(f"{cause}. The records are safe, and ticks will finish the load") from None
        return receipts

    def _stage(
        self,
        model: str,
        batches: Iterable[Batch],
        now: datetime,
        progress: Progress,
        claim: Claim,
        receipts: Receipts,
    ) -> tuple[Load, Callable[[], object]]:
        rules, steps = self.rules[model], 1
        with self.ledger.read() as tx:
            # The index is read into memory here, and not under the lock.
            if stream := stream_of(tx.connection, model):
                Segments(tx.connection, stream).index("predictions")
        with self.ledger.write() as tx:
            writer = EvidenceWriter(tx, model, rules, now)
            delivery = writer.begin_delivery(writer.days.next_revision())
            load = Loads(tx.connection).begin(model, now)
        try:
            with tempfile.TemporaryDirectory(prefix="roigate-") as folder:
                for kind, records in _without_collisions(batches):
                    if kind != "predictions" and kind != "labels":
                        with self._upkeep.long_work() as tx:
                            Loads(tx.connection).stage(load, kind, records)
                        receipts[kind].add(Receipt(len(records), len(records)))
                        steps += 1
                    elif isinstance(records, RecordTable):
                        delivery.add_table(kind, records, Path(folder))
                    else:
                        delivery.add_records(kind, records)
                writer.check(delivery)
                with self.ledger.read() as tx:
                    store = Segments(tx.connection, stream_of(tx.connection, model))
                    for kind in (kind for kind in ROW_KINDS if delivery.segments[kind]):
                        compare(store, delivery, overlap(store, delivery, kind), Path(folder), True)
                new = [*delivery.segments["predictions"], *delivery.segments["labels"]]
                step = progress(steps + len(new))
                for segment in new:
                    with self._upkeep.long_work() as tx:
                        Loads(tx.connection).insist_on(load)
                        Segments(tx.connection, writer.stream).add(segment, load=load.id)
                    if segment is not new[-1]:
                        step()
            with self.ledger.write() as tx:
                claim(tx)
                Loads(tx.connection).mark_ready(load)
                EvidenceWriter(tx, model, rules, now).apply(delivery, load.id)
        except BaseException:
            with suppress(LedgerError), self.ledger.write() as tx:
                Loads(tx.connection).discard(load)
            raise
        receipts.update(delivery.receipts)  # type: ignore[arg-type]
        return load, step

    def _finish_loads(self, model: str, now: datetime) -> None:
        """An interrupted load comes before a later one, since the last record received may win."""
        with self.ledger.read() as tx:
            waiting = Loads(tx.connection).all()
        for load in waiting:
            while load.ready and load.model == model and self._apply_next(load, now) is not None:
                pass

    def _resume(self, load: Load, now: datetime, deadline: float) -> None:
        """A load that has moved on since the last look has a process of its own, and is left to it."""

        def place() -> int | None:
            with self.ledger.read() as tx:
                return Loads(tx.connection).next_number(load)

        try:
            if load.id not in self._last_seen or self._last_seen[load.id] == place():
                while time.monotonic() < deadline and self._apply_next(load, now) is not None:
                    pass
        finally:
            self._last_seen[load.id] = place()

    def _apply_next(self, load: Load, now: datetime) -> Receipts | None:
        """After the last staged batch, the raw rows are summed and the load ends."""
        with self.ledger.read() as tx:
            batch = Loads(tx.connection).next_batch(load)
        if batch is None:
            # Rows that cannot be summed hold the model in another way, which lets corrections in.
            with suppress(InputError):
                self.recompute(load.model, now)
            if not self._closed():
                with self.ledger.write() as tx:
                    Loads(tx.connection).end(load)
                    tx.models.touch(load.model)
            return None
        records = batch.records()
        # The loss may have changed since the batch was staged.
        self._check(load.model, batch.kind, records)
        with self._upkeep.long_work() as tx:
            if not Loads(tx.connection).unstage(load, batch):
                return {batch.kind: Receipt()}
            return self._apply(tx, load.model, [(batch.kind, records)], now, strict=False)


def _without_collisions(batches: Iterable[Batch]) -> Iterator[tuple[Kind, Any]]:
    """Predictions and labels are checked later, in sets."""
    seen: dict[Any, Any] = {}
    for kind, records in batches:
        if kind not in ROW_KINDS and (fault := summary_collision(records, seen)):  # type: ignore[arg-type]
            raise InputError(f"{fault}. Nothing was stored")
        yield kind, records
