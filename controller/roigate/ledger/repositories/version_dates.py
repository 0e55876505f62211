"""A version's dates follow from all that is known of the model, and never from the order it came in."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Row

from roigate.domain.state import Deployment
from roigate.ledger.repositories.version_starts import VersionStart


class VersionDates(NamedTuple):
    trained_at: datetime
    first_served_at: datetime | None
    declared: bool


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)


def version_dates(
    rows: Sequence[Row[Any]],
    deployments: Sequence[Deployment],
    window: timedelta,
    starts: Mapping[tuple[str, bool], VersionStart],
) -> Iterator[VersionDates]:
    """For each row of `versions`. The deployments are in order of time.

    A job dates its version. Any other is dated by its first deployment, or by the evidence if it has none
    or if that was a rollback: it had served before, and another version took over in between.
    Evidence may date a version up to a `window` too early. Rows before its `starts` are no evidence.
    """

    def first_seen(row: Row[Any], *, serving: bool) -> datetime | None:
        start = starts.get((row.name, serving))
        return start.real_at if start else row.seen_serving_at if serving else row.seen_at

    firsts = {each.version: each.serving_from for each in reversed(deployments)}
    takeovers = [each.serving_from for each in deployments]
    takeovers = sorted(takeovers + [time for row in rows if (time := first_seen(row, serving=True))])
    for row in rows:
        served, deployed = first_seen(row, serving=True), firsts.get(row.name)
        if row.job_id:
            yield VersionDates(row.trained_at, deployed or served, deployed is not None)
            continue
        by_evidence = deployed is None or (
            served is not None
            and deployed - served > window
            and bisect_right(takeovers, served) < bisect_left(takeovers, deployed)
        )
        seen = earliest(first_seen(row, serving=False), served)
        trained, served = (seen, served) if by_evidence else (deployed, deployed)
        yield VersionDates(earliest(trained, row.trained_by) or row.trained_at, served, deployed is not None)
