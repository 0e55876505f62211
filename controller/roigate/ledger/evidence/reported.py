"""`losses` records. They are few, so they are kept one to a row, and summed as they arrive."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import groupby

import msgspec
from sqlalchemy import Connection, bindparam, select

from roigate.domain.calendar import window_of, window_start
from roigate.domain.records import LATEST, LossRecord
from roigate.evidence.join import Receipt
from roigate.evidence.sums import reported_sums
from roigate.ledger.evidence.sums import StoredSums
from roigate.ledger.schema.evidence import loss_records
from roigate.ledger.upsert import upsert

_LOSSES = select(*(loss_records.c[field] for field in LossRecord.__struct_fields__)).where(
    loss_records.c.stream == bindparam("stream"),
    loss_records.c.time >= bindparam("start"),
    loss_records.c.time < bindparam("end"),
)


class ReportedLosses:
    def __init__(self, connection: Connection, stream: int, window: timedelta, sums: StoredSums) -> None:
        self._connection, self._stream, self._window, self._sums = connection, stream, window, sums

    def add(self, records: Sequence[LossRecord]) -> Receipt:
        known = self._of_windows({window_of(record.time, self._window) for record in records})
        changed, receipt = {}, Receipt(received=len(records))
        for record in records:
            key = record.time, record.version
            if known.get(key) == record:
                receipt.unchanged += 1
            else:
                receipt.stored += 1
                receipt.replaced += key in known
                known[key] = changed[key] = record
        rows = [{"stream": self._stream, **msgspec.structs.asdict(record)} for record in changed.values()]
        upsert(self._connection, loss_records, rows)
        self._sum(known.values())
        return receipt

    def sum_from(self, first: int, limit: int) -> int | None:
        """Sum about `limit` records, in whole windows. Returns the next window, if more may follow."""
        span = {"stream": self._stream, "start": window_start(first, self._window), "end": LATEST}
        far = self._connection.scalar(_LOSSES.order_by(loss_records.c.time).offset(limit).limit(1), span)
        following = None if far is None else window_of(far, self._window) + 1
        span["end"] = LATEST if following is None else window_start(following, self._window)
        self._sum([LossRecord(*row) for row in self._connection.execute(_LOSSES, span)])
        return following

    def _of_windows(self, windows: Collection[int]) -> dict[tuple[datetime, str], LossRecord]:
        found = {}
        # Consecutive windows are read in one query.
        for _, run in groupby(enumerate(sorted(windows)), key=lambda pair: pair[1] - pair[0]):
            numbers = [number for _, number in run]
            start, end = (window_start(number, self._window) for number in (numbers[0], numbers[-1] + 1))
            for row in self._connection.execute(
                _LOSSES, {"stream": self._stream, "start": start, "end": end}
            ):
                found[row.time, row.version] = LossRecord(*row)
        return found

    def _sum(self, records: Iterable[LossRecord]) -> None:
        windows = defaultdict(list)
        for record in records:
            windows[window_of(record.time, self._window)].append(record)
        self._sums.replace("reported", {number: reported_sums(each) for number, each in windows.items()})
