"""Brings a model's sums up to date with its raw rows, without holding the write lock for long."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

from sqlalchemy import select

from roigate.domain.errors import InputError
from roigate.evidence.join import EvidenceRules
from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.rows.compaction import compact
from roigate.ledger.evidence.rows.summing import due_for_default, sum_changes
from roigate.ledger.evidence.streams import stream_of
from roigate.ledger.evidence.writer import EvidenceWriter
from roigate.ledger.schema.evidence import streams
from roigate.ledger.transaction import SqlTransaction

_BUSY_SECONDS, _PAUSE_SECONDS = 0.2, 0.025
_PROGRESS = select(
    streams.c.model, streams.c.revision > streams.c.summed_revision, streams.c.default_window, streams.c.basis
)


class Upkeep:
    def __init__(
        self, ledger: SqlLedger, rules: Mapping[str, EvidenceRules], closed: Callable[[], bool]
    ) -> None:
        self._ledger, self._rules, self._closed = ledger, rules, closed
        self._busy_since = self._idle_since = 0.0
        self._turns: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def behind(self, tx: SqlTransaction, now: datetime) -> list[str]:
        """The models with rows to be summed, or to be given their default label."""
        return [
            model
            for model, changed, default_window, definition_hash in tx.connection.execute(_PROGRESS)
            if model in self._rules
            and definition_hash == (rules := self._rules[model]).definition_hash
            and not rules.in_tables
            and (changed or default_window != due_for_default(rules, now))
        ]

    def recompute(self, model: str, now: datetime) -> None:
        """If the stored rows cannot be summed, the model's sums are hidden, and so it is not decided on."""
        rules = self._rules[model]
        with self._turns[model]:
            with self._ledger.read() as tx:
                if (stream := stream_of(tx.connection, model)) is None:
                    return
            more, begun = stream.basis != rules.definition_hash or stream.restated_number is not None, False
            settled = not more and stream.restated_day is None and stream.revision <= stream.summed_revision
            if settled and stream.default_window == due_for_default(rules, now):
                return
            while more and not self._closed():
                with self.long_work() as tx:
                    more, begun = self._writer(tx, model, now, begun).recompute_some(), True
            if not self._closed() and not rules.in_tables:
                self._sum(model, now)

    @contextmanager
    def long_work(self) -> Iterator[SqlTransaction]:
        """One of many transactions in a row.

        SQLite's writers do not queue: they look now and then whether the lock is free. So every so often
        it is left free for longer than that, or a tick could wait for the whole of a load.
        """
        idle = time.monotonic() - self._idle_since
        if idle > _PAUSE_SECONDS or self._idle_since - self._busy_since > _BUSY_SECONDS:
            time.sleep(max(_PAUSE_SECONDS - idle, 0) if self._ledger.path else 0.001)
            self._busy_since = time.monotonic()
        with self._ledger.write() as tx:
            yield tx
        self._idle_since = time.monotonic()

    def _sum(self, model: str, now: datetime) -> None:
        compact(self._ledger, self.long_work, model)
        try:
            with self._ledger.read() as tx:
                summed = sum_changes(tx, stream_of(tx.connection, model), self._rules[model], now)
        except InputError:
            with self._ledger.write() as tx:
                if (writer := self._writer(tx, model, now)).stream.restated_day is None:
                    writer.set(restated_day=0)
                    tx.models.touch(model)
            raise
        if not self._closed():
            with self._ledger.write() as tx:
                self._writer(tx, model, now).store(summed)

    def _writer(self, tx: SqlTransaction, model: str, now: datetime, begun: bool = True) -> EvidenceWriter:
        if begun and stream_of(tx.connection, model).basis != self._rules[model].definition_hash:
            raise InputError(
                f"another process uses the ledger with another loss or window for {model}: "
                "give every roigate the same config, and reload the daemon"
            )
        return EvidenceWriter(tx, model, self._rules[model], now)
