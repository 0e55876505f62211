"""What the ledger holds of a model whose rows stay in tables, and how a read of them is stored."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from math import fsum
from typing import Any

from sqlalchemy import delete, select

from roigate.evidence.join import EvidenceRules
from roigate.evidence.sums import Sums
from roigate.ledger.evidence.feature_samples import FeatureRow, keep_features
from roigate.ledger.evidence.reader import SUMS
from roigate.ledger.evidence.rows.days import Days
from roigate.ledger.evidence.rows.segments import Segments
from roigate.ledger.evidence.rows.summing import Summed
from roigate.ledger.evidence.rows.workspace import workspace
from roigate.ledger.evidence.streams import stream_of
from roigate.ledger.evidence.writer import EvidenceWriter
from roigate.ledger.schema.evidence import feature_samples, window_sums
from roigate.ledger.transaction import SqlTransaction


def stored_sums(tx: SqlTransaction, model: str, rules: EvidenceRules, first: int) -> dict[int, Sums]:
    if (stream := stream_of(tx.connection, model)) is None:
        return {}
    sums = window_sums.c
    mine = (sums.stream == stream.number, sums.basis == rules.definition_hash, sums.number >= first)
    found = tx.connection.execute(select(sums.number, sums.sums).where(*mine))
    return {number: SUMS.decode(body).joined for number, body in found}


def row_counts(sums: Sums) -> tuple[float, float]:
    """A window's served predictions, and those known to have been sent a label, which takes a version."""
    cells = [cell for (_, served, _), cells in sums.cells.items() if served for cell in cells]
    return (
        fsum(cell.rows for cell in cells) + sums.unversioned,
        fsum(cell.rows for cell in cells if cell.label is not None),
    )


def first_changed_day(tx: SqlTransaction, model: str) -> int | None:
    """Of the days for which shadows have come since the last read."""
    stream = stream_of(tx.connection, model)
    kept = Days(tx.connection, stream.number).kept() if stream else {}
    return min((day for day, has_changed in kept.items() if has_changed), default=None)


def stored_shadows(
    tx: SqlTransaction, model: str, columns: Sequence[str], days: range
) -> list[dict[str, Any]]:
    """The latest of each, for the predictions of those days."""
    if (stream := stream_of(tx.connection, model)) is None:
        return []
    store = Segments(tx.connection, stream)
    segments = [each for each in store.all("predictions") if any(day in days for day in each.days)]
    if not segments:
        return []
    with workspace() as work:
        found = work.rows(
            f"SELECT {', '.join(columns)} FROM ({work.scan('predictions', work.stored(store, segments))}) "
            f"WHERE shadow AND day >= {days.start} AND day < {days.stop} "
            "QUALIFY row_number() OVER (PARTITION BY id, version ORDER BY time_us DESC, delivery DESC) = 1"
        )
    return [dict(zip(columns, row, strict=True)) for row in found]


def store_read(
    writer: EvidenceWriter,
    tx: SqlTransaction,
    rules: EvidenceRules,
    summed: Summed,
    features: Sequence[FeatureRow],
    first_seen: Mapping[Any, datetime],
) -> None:
    stream, samples = writer.stream.number, feature_samples.c
    for first, last in summed.spans:
        of_span = (samples.stream == stream, samples.number.between(first, last))
        tx.connection.execute(delete(feature_samples).where(*of_span))
    keep_features(tx.connection, stream, rules.window, features)
    writer.notice(first_seen)
    writer.store(summed)
