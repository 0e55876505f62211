"""Raw rows expire a day at a time. Sums stay, and the day is sealed, so that a replay cannot count twice."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, select, update

from roigate.domain.calendar import ORIGIN
from roigate.evidence.join import DAY_US, EvidenceRules, micros
from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.rows.compaction import Write, groups, rewrite
from roigate.ledger.evidence.rows.days import sharing_a_window, windows_of_day
from roigate.ledger.evidence.rows.keys import NO_DAY
from roigate.ledger.evidence.rows.segments import Segments
from roigate.ledger.evidence.streams import change_stream, stream_of
from roigate.ledger.schema.evidence import example_days, feature_samples, window_samples

_DAYS = example_days.c


def expire_some(ledger: SqlLedger, write: Write, model: str, rules: EvidenceRules, now: datetime) -> bool:
    """Drop some segments' expired rows, and say whether more may be left.

    A day expires once it and its latest delivery are both older than the retention, so that history
    loaded today has as long to meet its labels as today's traffic has. The days of a window go together.
    """
    horizon = micros(now - rules.retention) // DAY_US
    with write() as tx:
        stream = stream_of(tx.connection, model)
        sealed = _seal(tx.connection, stream.number, horizon, rules.window_us)
        store = Segments(tx.connection, stream)
        predictions = store.of_days("predictions", sealed)
        labels = [
            each
            for each in store.all("labels")
            if not each.days.isdisjoint(sealed) or (NO_DAY in each.days and each.received_day < horizon)
        ]
        if not predictions and not labels:
            _forget(tx.connection, stream.number, sealed, rules.window_us)
            change_stream(tx.connection, stream.number, expired_at=now)
            return False
    drop = f"day IN ({', '.join(map(str, sealed))})" if sealed else "FALSE"
    if predictions:
        rewrite(ledger, write, model, "predictions", next(groups(predictions)), drop)
    else:
        drop += f" OR (day = {NO_DAY} AND received_day < {horizon})"
        rewrite(ledger, write, model, "labels", next(groups(labels)), drop)
    return True


def _seal(connection: Connection, stream: int, horizon: int, window_us: int) -> list[int]:
    """Returns the sealed days that may still have rows."""
    days = connection.execute(select(example_days).where(_DAYS.stream == stream, ~_DAYS.emptied)).all()
    needed = {
        each.day
        for each in days
        if not each.sealed and (each.received_day >= horizon or each.changed is not None)
    }
    sealed = [
        each.day
        for each in days
        if each.sealed
        or all(day < horizon and day not in needed for day in sharing_a_window([each.day], window_us))
    ]
    for day in sealed:
        connection.execute(
            update(example_days).where(_DAYS.stream == stream, _DAYS.day == day).values(sealed=True)
        )
    return sealed


def _forget(connection: Connection, stream: int, days: list[int], window_us: int) -> None:
    features, samples = feature_samples.c, window_samples.c
    for day in days:
        start = ORIGIN + timedelta(days=day)
        of_day = (features.time >= start, features.time < start + timedelta(days=1))
        connection.execute(delete(feature_samples).where(features.stream == stream, *of_day))
        of_windows = samples.number.between(*windows_of_day(day, window_us))
        connection.execute(delete(window_samples).where(samples.stream == stream, of_windows))
        connection.execute(
            update(example_days).where(_DAYS.stream == stream, _DAYS.day == day).values(emptied=True)
        )
