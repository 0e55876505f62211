"""Takes records into the ledger, whole or not at all, and never holds its write lock for long."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from itertools import chain
from typing import TypeAlias

from sqlalchemy import select

from roigate.domain.errors import InputError, LedgerError, RoigateError
from roigate.domain.records import Kind, Record
from roigate.evidence.join import EvidenceRules, Receipt
from roigate.evidence.validation import MAX_RECORDS, faults, too_many_versions
from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.bulk_loads import Load, Loads
from roigate.ledger.evidence.retention import expire_some
from roigate.ledger.evidence.writer import EvidenceWriter
from roigate.ledger.schema.evidence import streams
from roigate.ledger.transaction import SqlTransaction

Batch: TypeAlias = tuple[Kind, Sequence[Record]]
Progress: TypeAlias = Callable[[int], Callable[[], object]]
"""Is told how many steps there are, and returns what to call after each."""
Claim: TypeAlias = Callable[[SqlTransaction], object]
"""Runs in the transaction that makes the records count. If it raises, none of them does."""

_ABANDONED = timedelta(days=1)
_EXPIRY_INTERVAL = timedelta(hours=6)
_BUSY_SECONDS, _PAUSE_SECONDS = 0.2, 0.11


def _size(batches: Sequence[Batch]) -> int:
    return sum(len(records) for _, records in batches)


class Ingestor:
    def __init__(
        self,
        ledger: SqlLedger,
        rules: Mapping[str, EvidenceRules],
        closed: Callable[[], bool] = lambda: False,
    ) -> None:
        """`closed` tells long work to stop, since these rules may no longer be in force."""
        self.ledger, self.rules, self._closed = ledger, rules, closed
        self._busy_since = self._idle_since = 0.0
        self._last_seen: dict[str, int | None] = {}

    def put(
        self,
        model: str,
        kind: Kind,
        records: Sequence[Record],
        now: datetime,
        *,
        claim: Claim = lambda _: None,
    ) -> Receipt:
        """Check a batch and commit it, in one transaction."""
        self._check(model, kind, records)
        with self.ledger.write() as tx:
            claim(tx)
            return EvidenceWriter(tx, model, self.rules[model], now).apply(kind, records)

    def load(
        self,
        model: str,
        batches: Iterable[Batch],
        now: datetime,
        progress: Progress = lambda _: int,
        *,
        claim: Claim = lambda _: None,
    ) -> dict[Kind, Receipt]:
        """Take any number of checked batches. If `batches` raises, nothing has changed."""
        receipts: dict[Kind, Receipt] = defaultdict(Receipt)
        rest, first = iter(batches), list[Batch]()
        while _size(first) <= MAX_RECORDS and (batch := next(rest, None)):
            first.append(batch)
        self._finish_loads(model, now)
        if _size(first) <= MAX_RECORDS:
            with self.ledger.write() as tx:
                claim(tx)
                stream = EvidenceWriter(tx, model, self.rules[model], now)
                for kind, records in first:
                    receipts[kind].add(stream.apply(kind, records))
            return receipts
        load, sizes = self._stage(model, chain(first, rest), now, claim)
        step = progress(len(sizes))
        # A batch that the daemon applies for us counts as stored, since its receipt is not ours to see.
        for kind, size in sizes:
            receipts[kind].add(Receipt(received=size, stored=size))
        try:
            while applied := self._apply_next(load, now):
                kind, receipt = applied
                idle = receipt.unchanged + receipt.expired
                receipts[kind].add(Receipt(0, -idle, receipt.unchanged, receipt.expired))
                step()
        except (RoigateError, KeyboardInterrupt) as error:
            cause = str(error) or "interrupted"
            raise RoigateError(f"{cause}. The records are safe, and ticks will finish the load") from None
        return receipts

    def outdated(self, tx: SqlTransaction) -> list[str]:
        """The models whose sums would be misread, until they are restated for their loss and window."""
        return tx.evidence.outdated({model: rules.basis for model, rules in self.rules.items()})

    def recompute(self, model: str, now: datetime) -> None:
        """Bring the sums in line with the model's loss and window, from wherever that has got to."""
        rules = self.rules[model]
        with self.ledger.read() as tx:
            more = tx.evidence.is_outdated(model, rules.basis)
        begun = False
        while more and not self._closed():
            with self._long_work() as tx:
                stored = tx.connection.scalar(select(streams.c.basis).where(streams.c.model == model))
                if begun and stored != rules.basis:
                    raise InputError(
                        f"another process uses the ledger with another loss or window for {model}: "
                        "give every roigate the same config, and reload the daemon"
                    )
                more, begun = EvidenceWriter(tx, model, rules, now).recompute_some(), True

    def catch_up(self, now: datetime, seconds: float = 2.0) -> dict[str, str]:
        """The upkeep before a tick: restate, then for about `seconds` resume loads and expire rows.

        Returns what went wrong, by model. Such a model's evidence is not to be acted on.
        """
        with self.ledger.read() as tx:
            outdated = self.outdated(tx)
        errors = {}
        for model in outdated:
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
            elif load.ready and load.model in self.rules and load.model not in errors:
                try:
                    self._resume(load, now, deadline)
                except InputError as error:
                    errors[load.model] = f"a load cannot go on: {error}"
        for model in (model for model in stale if model in self.rules and model not in errors):
            while time.monotonic() < deadline and self._expire(model, now):
                pass
        return errors

    def _check(self, model: str, kind: Kind, records: Sequence[Record]) -> None:
        for at, fault in faults(kind, records, self.rules[model].loss):
            raise InputError(f"record {at + 1}: {fault}")
        if excess := too_many_versions(kind, records, set()):
            raise InputError(excess)

    def _finish_loads(self, model: str, now: datetime) -> None:
        """An interrupted load comes before a later one, since the last record received may win."""
        with self.ledger.read() as tx:
            waiting = Loads(tx.connection).all()
        for load in waiting:
            while load.ready and load.model == model and self._apply_next(load, now):
                pass

    def _stage(
        self, model: str, batches: Iterable[Batch], now: datetime, claim: Claim
    ) -> tuple[Load, list[tuple[Kind, int]]]:
        sizes = []
        with self.ledger.write() as tx:
            EvidenceWriter(tx, model, self.rules[model], now)
            load = Loads(tx.connection).begin(model, now)
        try:
            for kind, records in batches:
                with self._long_work() as tx:
                    Loads(tx.connection).stage(load, kind, records)
                sizes.append((kind, len(records)))
            with self.ledger.write() as tx:
                claim(tx)
                Loads(tx.connection).mark_ready(load)
        except BaseException:
            with suppress(LedgerError), self.ledger.write() as tx:
                Loads(tx.connection).discard(load)
            raise
        return load, sizes

    def _resume(self, load: Load, now: datetime, deadline: float) -> None:
        """A load that has moved on since the last look has a process of its own, and is left to it."""

        def place() -> int | None:
            with self.ledger.read() as tx:
                return Loads(tx.connection).next_number(load)

        try:
            if load.id not in self._last_seen or self._last_seen[load.id] == place():
                while time.monotonic() < deadline and self._apply_next(load, now):
                    pass
        finally:
            self._last_seen[load.id] = place()

    def _apply_next(self, load: Load, now: datetime) -> tuple[Kind, Receipt] | None:
        with self.ledger.read() as tx:
            batch = Loads(tx.connection).next_batch(load)
        if batch is None:
            with self.ledger.write() as tx:
                Loads(tx.connection).end(load)
                tx.models.touch(load.model)
            return None
        records = batch.records()
        # The loss may have changed since the batch was staged.
        self._check(load.model, batch.kind, records)
        with self._long_work() as tx:
            if not Loads(tx.connection).unstage(load, batch):
                return batch.kind, Receipt()
            return batch.kind, EvidenceWriter(tx, load.model, self.rules[load.model], now).apply(
                batch.kind, records
            )

    @contextmanager
    def _long_work(self) -> Iterator[SqlTransaction]:
        """One of many transactions in a row.

        SQLite's writers do not queue: they look every 100 ms whether the lock is free. So every so often
        it is left free for longer than that, or a tick could wait for the whole of a load.
        """
        idle = time.monotonic() - self._idle_since
        if idle > _PAUSE_SECONDS or self._idle_since - self._busy_since > _BUSY_SECONDS:
            time.sleep(max(_PAUSE_SECONDS - idle, 0) if self.ledger.path else 0.001)
            self._busy_since = time.monotonic()
        with self.ledger.write() as tx:
            yield tx
        self._idle_since = time.monotonic()

    def _expire(self, model: str, now: datetime) -> bool:
        with self._long_work() as tx:
            stream = EvidenceWriter(tx, model, self.rules[model], now)
            more = expire_some(tx.connection, stream, self.rules[model].retention, now)
            if not more:
                stream.set(expired_at=now)
            return more
