"""Applies one model's records inside a transaction: raw rows, sums and versions change together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

import msgspec
from sqlalchemy import bindparam, insert, select, update

from roigate.domain.calendar import window_of, window_start
from roigate.domain.errors import InputError
from roigate.domain.records import EARLIEST, LATEST, Kind, Label, LossRecord, Prediction
from roigate.evidence.join import (
    DAY_US,
    Changes,
    EvidenceRules,
    Example,
    Receipt,
    micros,
    score,
    with_labels,
    with_predictions,
)
from roigate.evidence.sums import reported_sums
from roigate.evidence.values import shown
from roigate.ledger.evidence import rows as rows_module
from roigate.ledger.evidence.feature_samples import resample_some, sample_features
from roigate.ledger.evidence.rows import Examples
from roigate.ledger.evidence.sums import update_sums
from roigate.ledger.schema.evidence import example_days, loss_records, streams
from roigate.ledger.transaction import SqlTransaction
from roigate.ledger.upsert import upsert

_STREAM = select(streams).where(streams.c.model == bindparam("model"))
_BEFORE_ALL = (-(2**31), 0)
_DAYS = select(example_days).where(
    example_days.c.stream == bindparam("stream"),
    example_days.c.day.between(bindparam("first"), bindparam("last")),
)
_LOSSES = select(*(loss_records.c[field] for field in LossRecord.__struct_fields__)).where(
    loss_records.c.stream == bindparam("stream"),
    loss_records.c.time >= bindparam("start"),
    loss_records.c.time < bindparam("end"),
)


class EvidenceWriter:
    """Opening it under another loss or window begins to restate the sums, and `recompute_some` goes on.

    Each example names the basis that it is counted on, so records can be applied in between.
    """

    def __init__(self, tx: SqlTransaction, model: str, rules: EvidenceRules, now: datetime) -> None:
        self._tx, self._connection, self._model, self._rules = tx, tx.connection, model, rules
        self._today = micros(now) // DAY_US
        basis: dict[str, Any] = {"basis": rules.basis, "window_us": rules.window_us}
        row = self._connection.execute(_STREAM, {"model": model}).first()
        if row is None:
            tx.models.add([model], now)
            self._connection.execute(insert(streams), {"model": model, **basis})
            row = self._connection.execute(_STREAM, {"model": model}).one()
        self.number: int = row.number
        self.examples = Examples(self._connection, self.number)
        windows_us = msgspec.json.decode(row.bases) if row.bases else {row.basis: row.window_us}
        windows_us[rules.basis] = rules.window_us
        self._bases: list[tuple[str, int]] = list(windows_us.items())
        self._restated: tuple[int | None, int | None] = row.restated_day, row.restated_number
        if row.basis != rules.basis:
            self.set(**basis, bases=msgspec.json.encode(windows_us).decode())
            self._restated = _BEFORE_ALL
            # In this transaction, so that a loss that does not suit the records is refused whole.
            self.recompute_some()

    def apply(self, kind: Kind, records: Sequence[Any]) -> Receipt:
        """The records must have passed `record_checks.faults`."""
        receipt = Receipt(received=len(records))
        if kind != "labels":
            names = self._tx.versions.spellings(self._model, {record.version for record in records})
            for record in records if names else ():
                record.version = names.get(record.version, record.version)
        if records:
            appliers = {"predictions": self._predictions, "labels": self._labels, "losses": self._losses}
            if kind == "versions":
                self._tx.versions.add_records(self._model, records)
            else:
                appliers[kind](records, receipt)  # type: ignore[operator]
        receipt.stored = receipt.received - receipt.unchanged - receipt.expired
        if receipt.stored:
            self._tx.models.touch(self._model)
        return receipt

    def recompute_some(self) -> bool:
        """Move a few thousand rows to the present basis, and say whether more may be left.

        Expired rows' sums stay on the old basis, should it come back.
        """
        (day, number), length = self._restated, self._rules.window
        if number is None:
            return False
        if day is not None:
            page, last = self.examples.after(day, number)
            self._store(page, page)
            day, number = last or (None, window_of(EARLIEST, length))
        if day is None and not resample_some(self._connection, self.number, length, rows_module.PAGE):
            number = self._report_from(number)
        self._restated = day, number
        self.set(restated_day=day, restated_number=number)
        self._tx.models.touch(self._model)
        return number is not None

    def set(self, **changes: Any) -> None:
        self._connection.execute(update(streams).where(streams.c.number == self.number).values(changes))

    def _predictions(self, records: Sequence[Prediction], receipt: Receipt) -> None:
        times = [record.time for record in records]
        first, last = (micros(time) // DAY_US for time in (min(times), max(times)))
        days = self._connection.execute(_DAYS, {"stream": self.number, "first": first, "last": last}).all()
        if sealed := {day.day for day in days if day.sealed}:
            records = [record for record in records if micros(record.time) // DAY_US not in sealed]
            receipt.expired = receipt.received - len(records)
        known = self.examples.get([record.id for record in records])
        changed = with_predictions(known, records, self._rules.sample_rate, receipt)
        self._store(known, changed)
        sent = {first} if first == last else {micros(record.time) // DAY_US for record in records}
        noted = sealed | {day.day for day in days if day.received_day >= self._today}
        note = {"stream": self.number, "received_day": self._today, "sealed": False, "emptied": False}
        upsert(self._connection, example_days, [{**note, "day": day} for day in sent - noted])
        sample_features(self._connection, self.number, self._rules.window, records)
        self._notice_versions(records)

    def _labels(self, records: Sequence[Label], receipt: Receipt) -> None:
        known = self.examples.get([record.id for record in records])
        self._store(known, with_labels(known, records, receipt))

    def _store(self, known: dict[str, Example], changed: dict[str, Example]) -> None:
        before = [known[id] for id in changed if id in known] if known else []
        changes = Changes(self._rules.window_us)
        changes.count(self._rebase(before, changed) if len(self._bases) > 1 else before, -1.0)
        score(changed.values(), self._rules.loss)
        changes.count(changed.values(), 1.0)
        self.examples.put(changed, self._today)
        update_sums(self._connection, self.number, self._rules.basis, changes.windows)
        unmatched = len([1 for each in changed.values() if not each.answers])
        if more := unmatched - len([1 for each in before if not each.answers]):
            self.set(unmatched_labels=streams.c.unmatched_labels + more)

    def _losses(self, records: Sequence[LossRecord], receipt: Receipt) -> None:
        windows = {window_of(record.time, self._rules.window) for record in records}
        known = self._loss_records(windows)
        changed = {}
        for record in records:
            key = record.time, record.version
            if known.get(key) == record:
                receipt.unchanged += 1
            else:
                known[key] = changed[key] = record
        rows = [{"stream": self.number, **msgspec.structs.asdict(record)} for record in changed.values()]
        upsert(self._connection, loss_records, rows)
        self._report(known.values())
        self._notice_versions([record for record in records if record.rows])

    def _loss_records(self, windows: Collection[int]) -> dict[tuple[datetime, str], LossRecord]:
        found = {}
        # Consecutive windows are read in one query.
        for _, run in groupby(enumerate(sorted(windows)), key=lambda pair: pair[1] - pair[0]):
            numbers = [number for _, number in run]
            start, end = (
                window_start(number, self._rules.window) for number in (numbers[0], numbers[-1] + 1)
            )
            for row in self._connection.execute(_LOSSES, {"stream": self.number, "start": start, "end": end}):
                found[row.time, row.version] = LossRecord(*row)
        return found

    def _report(self, records: Iterable[LossRecord]) -> None:
        windows = defaultdict(list)
        for record in records:
            windows[window_of(record.time, self._rules.window)].append(record)
        sums = {number: reported_sums(within) for number, within in windows.items()}
        update_sums(self._connection, self.number, self._rules.basis, sums, reported=True)

    def _notice_versions(self, records: Sequence[Prediction] | Sequence[LossRecord]) -> None:
        times = defaultdict(list)
        for record in records:
            times[record.version, record.shadow].append(record.time)
        for (version, shadow), seen in times.items():
            self._tx.versions.notice(self._model, version, min(seen), None if shadow else min(seen))

    def _report_from(self, first: int) -> int | None:
        """Sum the `losses` records of some whole windows. Returns the next window, if more may follow."""
        length = self._rules.window
        span = {"stream": self.number, "start": window_start(first, length), "end": LATEST}
        far = self._connection.scalar(
            _LOSSES.order_by(loss_records.c.time).offset(rows_module.PAGE).limit(1), span
        )
        following = None if far is None else window_of(far, length) + 1
        span["end"] = LATEST if following is None else window_start(following, length)
        self._report([LossRecord(*row) for row in self._connection.execute(_LOSSES, span)])
        return following

    def _rebase(self, before: list[Example], changed: dict[str, Example]) -> list[Example]:
        """Take the examples out of the sums of earlier bases. Returns those that are on the present one."""
        by_basis = defaultdict(list)
        for example in before:
            by_basis[example.basis].append(example)
        present = self._bases.index((self._rules.basis, self._rules.window_us))
        current = by_basis.pop(present, [])
        if by_basis:
            self._check(changed)
        for place, counted in by_basis.items():
            basis, window_us = self._bases[place]
            old = Changes(window_us)
            old.count(counted, -1.0)
            update_sums(self._connection, self.number, basis, old.windows)
        for example in changed.values():
            example.basis = present
        return current

    def _check(self, page: dict[str, Example]) -> None:
        loss = self._rules.loss
        for id, example in page.items():
            checks = [("prediction", each.value, loss.check_prediction) for each in example.answers]
            checks += [] if example.label is None else [("label", example.label, loss.check_label)]
            for field, value, check in checks:
                if fault := check(value):
                    raise InputError(
                        f"the loss of {self._model} cannot become {loss.name}: the stored {field} "
                        f"{shown(value)} of id {id!r} {fault}. Put the loss back, or rename the model"
                    )
