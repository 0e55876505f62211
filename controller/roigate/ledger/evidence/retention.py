"""Raw rows expire a day at a time. Sums stay, and the day is sealed, so that a replay cannot count twice."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, select, update

from roigate.domain.calendar import ORIGIN
from roigate.evidence.join import DAY_US, micros
from roigate.ledger.evidence.writer import EvidenceWriter
from roigate.ledger.schema.evidence import example_days, feature_samples, streams


def expire_some(connection: Connection, stream: EvidenceWriter, retention: timedelta, now: datetime) -> bool:
    """Drop a few thousand expired rows, and say whether more may be left.

    A day expires once it and its latest delivery are both older than the retention, so that history
    loaded today has as long to meet its labels as today's traffic has.
    """
    horizon = micros(now - retention) // DAY_US
    days = example_days.c
    due = (days.stream == stream.number, days.day < horizon, days.received_day < horizon, ~days.emptied)
    day = connection.scalar(select(days.day).where(*due).order_by(days.day).limit(1))
    if day is None:
        unmatched = stream.examples.unmatched_before(horizon)
        stream.examples.drop_read()
        stream.set(unmatched_labels=streams.c.unmatched_labels - len(unmatched))
        return bool(unmatched)
    page = stream.examples.of_day(day)
    stream.examples.drop_read()
    # An example's earlier predictions go with it, so their days must refuse replays too.
    touched = {answer.time_us // DAY_US for example in page.values() for answer in example.answers}
    mine = update(example_days).where(days.stream == stream.number)
    connection.execute(mine.where(days.day.in_(touched | {day})).values(sealed=True))
    if not page:
        connection.execute(mine.where(days.day == day).values(emptied=True))
        start, sample = ORIGIN + timedelta(days=day), feature_samples.c
        of_day = (
            sample.stream == stream.number,
            sample.time >= start,
            sample.time < start + timedelta(days=1),
        )
        connection.execute(delete(feature_samples).where(*of_day))
    return True
