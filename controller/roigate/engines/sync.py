"""Reads a model's tables and stores the sums of its windows: all of them, or none."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from roigate.domain.calendar import last_due_window, window_of, window_start
from roigate.domain.errors import InputError, OvertakenError
from roigate.domain.records import EARLIEST, LATEST
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import ScoringRow
from roigate.engines.base import SCORE_COLUMNS, Engine, Span
from roigate.engines.schedule import SyncLog, reading_settings
from roigate.engines.state import (
    SyncState,
    as_stored,
    first_open_window,
    first_redeployed_us,
    first_whole_window,
    lookback_windows,
)
from roigate.engines.summing import TableRows, relations_sql, sums_statement
from roigate.evidence.classes import Classes, class_fault, decode_classes
from roigate.evidence.join import DAY_US, EvidenceRules
from roigate.evidence.query import Scope
from roigate.evidence.sums import Sums
from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.rows.summing import Summed, due_for_default
from roigate.ledger.evidence.streams import stream_of
from roigate.ledger.evidence.table_sums import (
    first_changed_day,
    row_counts,
    store_read,
    stored_shadows,
    stored_sums,
)
from roigate.ledger.evidence.writer import EvidenceWriter

OpenEngine = Callable[[str], AbstractContextManager[Engine]]
"""Takes the memo of the last read."""


@dataclass(frozen=True, slots=True)
class SyncResult:
    changed: bool
    """False if no file had changed, so that nothing was read."""
    since: datetime | None = None
    """The start of the first window that was summed. None if everything was."""
    windows: int = 0
    predictions: int = 0
    """Those that served."""
    labelled: int = 0
    unversioned: int = 0
    unmatched_labels: int = 0


class TableSync:
    """One read, from the ledger as it is when this is made."""

    def __init__(
        self,
        ledger: SqlLedger,
        log: SyncLog,
        rules: EvidenceRules,
        open_engine: OpenEngine,
        now: datetime,
    ) -> None:
        self._ledger, self._log, self._rules, self._open, self._now = ledger, log, rules, open_engine, now
        self._model, self._settings = log.model, log.settings
        self._definition = _definition(log.settings, rules)
        with ledger.read() as tx:
            self._stream, self._stored = stream_of(tx.connection, log.model), log.state(tx)
            self._deployments = tx.versions.deployments(log.model)
            self._versions = tx.versions.numeric_names(log.model)
            self._changed_day = first_changed_day(tx, log.model)
            current = not tx.evidence.is_outdated(log.model, rules.definition_hash)
        self._continues = current and self._stored.definition == self._definition
        self._state = self._stored if self._continues else SyncState()
        self._classes = decode_classes(self._stream.classes if self._continues else None)

    def run(self, *, full: bool = False, stopped: Callable[[], bool] = lambda: False) -> SyncResult:
        """With `full`, the tables are taken at their word, even where rows have gone."""
        with self._open("" if full else self._state.memo) as engine:
            first = None if full else self._first_open()
            if self._continues and not full:
                start_us = (self._earliest if first is None else first) * self._rules.window_us
                if (changed_us := engine.changed_from(start_us)) is None and not self._ledger_changed():
                    with self._ledger.write() as tx:
                        self._log.worked(tx, self._log.state(tx), self._now)
                    return SyncResult(changed=False)
                if first is not None and changed_us is not None:
                    first = changed_us // self._rules.window_us
            rows = self._select(engine, first)
            classes = self._count_classes(rows, first)
            if first is not None and classes.reading(self._rules.loss) != self._scope(first).classes:
                rows = self._select(engine, first := None)
                classes = self._count_classes(rows, first)
            self._classes = classes
            rows.check_ids()
            result = self._sum(engine, rows, first, full, stopped)
            engine.committed()
            return result

    def statement(self, *, full: bool = False) -> str:
        first = None if full else self._first_open()
        relations = relations_sql(self._rules, {}, shadows=False)
        with self._open("" if full else self._state.memo) as engine:
            return engine.statement(
                sums_statement(self._rules, self._scope(first), relations), self._span(first)
            )

    def scoring_rows(self, windows: Sequence[int], limit: int) -> dict[int, list[ScoringRow]]:
        if not windows:
            return {}
        with self._open(self._state.memo) as engine:
            rows = self._select(engine, min(windows), max(windows))
            return rows.scoring_rows(
                replace(self._scope(min(windows)), last_window=max(windows)), windows, limit
            )

    @property
    def _earliest(self) -> int:
        return window_of(EARLIEST, self._rules.window)

    def _first_open(self) -> int | None:
        if (first := first_open_window(self._state, self._settings, self._now)) is None:
            return None
        times = (
            first_redeployed_us(self._state, self._deployments),
            self._changed_day and self._changed_day * DAY_US,
        )
        return min([first, *(us // self._rules.window_us for us in times if us is not None)])

    def _ledger_changed(self) -> bool:
        return (
            self._changed_day is not None
            or first_redeployed_us(self._state, self._deployments) is not None
            or self._stream.default_window != due_for_default(self._rules, self._now)
        )

    def _scope(self, first: int | None) -> Scope:
        return Scope(
            self._earliest if first is None else first,
            window_of(LATEST, self._rules.window),
            self._deployments,
            self._classes.reading(self._rules.loss),
            due_for_default(self._rules, self._now),
        )

    def _span(self, first: int | None, last: int | None = None) -> Span:
        """A day more on each side, where the shadows and corrections of the windows' rows may lie."""
        window_us = self._rules.window_us
        return Span(
            None if first is None else first * window_us - DAY_US,
            None if last is None else (last + 1) * window_us + DAY_US,
        )

    def _select(self, engine: Engine, first: int | None, last: int | None = None) -> TableRows:
        span = self._span(first, last)
        days = range(
            -(2**20) if span.start_us is None else span.start_us // DAY_US,
            2**20 if span.end_us is None else span.end_us // DAY_US + 1,
        )
        with self._ledger.read() as tx:
            shadows = stored_shadows(tx, self._model, list(SCORE_COLUMNS), days)
        engine.select(span, msgspec.json.encode(shadows).decode())
        return TableRows(engine, self._versions, bool(shadows))

    def _count_classes(self, rows: TableRows, first: int | None) -> Classes:
        known, found = Classes() if first is None else self._classes, rows.classes()
        if fault := class_fault(known, found, self._rules.loss, self._rules.default_label):
            raise InputError(fault)
        # Open windows are read many times, so their rows are not added to the counts each time.
        return Classes(found.predictions | known.predictions, found.labels | known.labels)

    def _sum(
        self, engine: Engine, rows: TableRows, first: int | None, full: bool, stopped: Callable[[], bool]
    ) -> SyncResult:
        rules, scope = self._rules, self._scope(first)
        sums = rows.sums(scope)
        after = {number: row_counts(each) for number, each in sums.items()}
        start, before = scope.first_window, {}
        if first is None:
            if rows.first_us is None:
                raise InputError("the table of predictions has no rows")
            # Windows from before the table's oldest row keep the sums that they have.
            start = rows.first_us // rules.window_us
        if self._continues and not full:
            with self._ledger.read() as tx:
                before = {
                    n: row_counts(each) for n, each in stored_sums(tx, self._model, rules, start).items()
                }
            start = first_whole_window(before, after, rules.window) or start
        samples, features = rows.samples(
            replace(scope, first_window=start), {n: each[0] for n, each in after.items()}
        )
        unmatched = engine.unmatched_labels()
        summed = Summed(
            revision=self._stream.revision if self._stream else 0,
            last_due_window=scope.last_due_window,
            unmatched_labels=unmatched,
            spans=[(start, scope.last_window)],
            sums=sums,
            samples=samples,
            classes=self._classes,
        )
        state = self._next_state(engine, rows, sums, before, first)
        with self._ledger.write() as tx:
            writer = EvidenceWriter(tx, self._model, rules, self._now)
            found = msgspec.structs.replace(self._log.state(tx), attempt=self._stored.attempt)
            if stopped() or found != self._stored or summed.revision < writer.stream.summed_revision:
                raise OvertakenError("another read of the tables, or a change of the config, came first")
            store_read(writer, tx, rules, summed, features, rows.first_seen)
            self._log.worked(tx, state, self._now, self._deployments)
        unversioned = sum(each.unversioned for each in sums.values())
        predictions = sum(counts[0] for counts in after.values())
        labelled = sum(each.labelled for each in sums.values())
        since = None if first is None else window_start(first, rules.window)
        return SyncResult(
            True, since, len(sums), int(predictions), int(labelled), int(unversioned), unmatched
        )

    def _next_state(
        self,
        engine: Engine,
        rows: TableRows,
        sums: Mapping[int, Sums],
        before: Mapping[int, tuple[float, float]],
        first: int | None,
    ) -> SyncState:
        state, settings = self._state, self._settings
        due = last_due_window(self._now, settings.window, settings.label_delay)
        labelled = [n for n, each in sums.items() if n <= due and (each.labelled or each.unversioned)]
        reach = state.reach_windows
        if not engine.sees_changes:
            cells = (cell for each in sums.values() for cells in each.cells.values() for cell in cells)
            # A lag is rounded down by up to an eighth. One past the retention is a slip, or a late repair.
            lag = max((cell.lag or 0 for cell in cells), default=0) * 9 // 8
            reach = max(reach, lag + 1 - settings.label_delay // settings.window)
            oldest = first_open_window(state, settings, self._now)
            if (
                oldest is not None
                and oldest in before
                and oldest in sums
                and row_counts(sums[oldest])[1] > before[oldest][1]
            ):
                reach = max(reach, 2 * lookback_windows(state, settings))
            reach = min(reach, settings.records.retention // settings.window)
        unnamed = any(version is None for version, _ in rows.first_seen)
        return SyncState(
            definition=self._definition,
            settled_window=max(labelled, default=None if first is None else state.settled_window),
            reach_windows=reach,
            deployments=as_stored(self._deployments)
            if unnamed or (first is not None and state.deployments is not None)
            else None,
            memo=engine.memo(),
        )


def _definition(settings: ModelSettings, rules: EvidenceRules) -> str:
    return hashlib.sha256(f"{reading_settings(settings)} {rules.definition_hash}".encode()).hexdigest()[:16]
