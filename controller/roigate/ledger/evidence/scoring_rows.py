"""Drawing the labelled rows that a score job runs on."""

from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import Connection, select

from roigate.domain.calendar import ORIGIN
from roigate.domain.state import ScoringRow
from roigate.evidence.sums import NO_VERSION
from roigate.ledger.evidence.reader import SUMS
from roigate.ledger.evidence.rows.days import days_of_windows
from roigate.ledger.evidence.streams import stream_of
from roigate.ledger.repositories.versions import Versions
from roigate.ledger.schema.evidence import example_days, window_sums

if TYPE_CHECKING:
    from roigate.evidence.join import EvidenceRules


class ScoringRows:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def exist(self, model: str, window: int) -> bool:
        """Whether the window has labelled raw rows that have not expired."""
        if (stream := stream_of(self._connection, model)) is None:
            return False
        span, days, sums = days_of_windows(window, window, stream.window_us), example_days.c, window_sums.c
        kept = select(days.day).where(
            days.stream == stream.number, days.day.between(span[0], span[-1]), ~days.sealed
        )
        mine = (sums.stream == stream.number, sums.basis == stream.basis, sums.number == window)
        packed = self._connection.scalar(select(sums.sums).where(*mine, kept.exists()))
        return packed is not None and SUMS.decode(packed).joined.labelled > 0

    def sample(
        self, model: str, rules: "EvidenceRules", windows: list[int], limit: int
    ) -> dict[int, list[ScoringRow]]:
        """Up to `limit` of the labelled rows served in each window. The draw is repeatable."""
        from roigate.evidence.classes import decode_classes
        from roigate.evidence.join import MICROSECOND
        from roigate.evidence.query import LABELLED, Scope, join_sql
        from roigate.ledger.evidence.rows.keys import key_sql
        from roigate.ledger.evidence.rows.segments import Segments
        from roigate.ledger.evidence.rows.summing import open_days, slices
        from roigate.ledger.evidence.rows.workspace import workspace

        drawn: dict[int, list[ScoringRow]] = {window: [] for window in windows}
        if (stream := stream_of(self._connection, model)) is None:
            return drawn
        store, deployments = Segments(self._connection, stream), Versions(self._connection).deployments(model)
        classes = decode_classes(stream.classes).reading(rules.loss)
        wanted = {day for window in windows for day in days_of_windows(window, window, rules.window_us)}
        with workspace() as work:
            for days in slices(store, wanted, rules.window_us):
                repeated = open_days(work, store, days)
                whole = [n for n in windows if set(days_of_windows(n, n, rules.window_us)) <= set(days)]
                scope = Scope(min(windows), max(windows), deployments, classes, stream.default_window)
                for window, id, time_us, versions, *values, weight in work.rows(
                    f"WITH {join_sql(rules, scope, repeated)} SELECT window_index, id, time_us, "
                    "coalesce((SELECT list(version) FROM latest WHERE latest.id = pairs.id), [version]), "
                    "said_number, said_text, true_number, true_text, weight FROM pairs "
                    f"WHERE served AND {LABELLED} AND version <> '{NO_VERSION}' AND window_index IN {whole} "
                    f"QUALIFY row_number() OVER (PARTITION BY window_index ORDER BY {key_sql('id')}) "
                    f"<= {limit} ORDER BY {key_sql('id')}"
                ):
                    time: datetime = ORIGIN + time_us * MICROSECOND
                    said, true = values[1] or values[0], values[3] or values[2]
                    drawn[window].append(ScoringRow(id, time, tuple(sorted(versions)), said, true, weight))
        return drawn
