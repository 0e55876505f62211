"""The version names in a model's logs that are no versions of their own, or were none yet."""

from datetime import datetime, timedelta
from math import fsum

from sqlalchemy import Connection, and_, bindparam, exists, select

from roigate.domain.calendar import window_of
from roigate.domain.identifiers import is_placeholder
from roigate.domain.labels import LoggedNames, StrayDate
from roigate.evidence import strays as stray_rules
from roigate.evidence.aliases import MIN_COINCIDENCES, find_aliases
from roigate.ledger.evidence.logged_windows import LoggedWindows
from roigate.ledger.evidence.reader import SHOWN_DEFINITION_HASH, TALLY
from roigate.ledger.repositories.version_starts import read_starts
from roigate.ledger.schema.control import versions
from roigate.ledger.schema.evidence import streams, version_totals

RECENT_NAMES = 256
_ALL = 2**31 - 1
_OF_MODEL, _NEWEST = versions.c.model == bindparam("model"), versions.c.trained_at.desc()
_UNDECLARED = (
    select(versions.c.name, versions.c.trained_at, versions.c.first_served_at, version_totals.c.tally)
    .select_from(
        versions.join(streams, streams.c.model == versions.c.model).join(
            version_totals,
            and_(version_totals.c.stream == streams.c.number, version_totals.c.version == versions.c.name),
        )
    )
    .where(
        _OF_MODEL,
        version_totals.c.basis == SHOWN_DEFINITION_HASH,
        versions.c.job_id.is_(None),
        versions.c.declared.is_not(True),
    )
    .order_by(_NEWEST)
    .limit(bindparam("limit"))
)
_UNSEEN = (
    select(versions.c.first_served_at, versions.c.name)
    .where(_OF_MODEL, versions.c.declared, versions.c.seen_serving_at.is_(None))
    .where(versions.c.first_served_at.is_not(None))
    .order_by(_NEWEST)
    .limit(bindparam("limit"))
)
_STREAM = select(streams.c.number).where(streams.c.model == bindparam("model"))
_FIRST_SERVED = select(versions.c.name, versions.c.first_served_at).where(
    _OF_MODEL, versions.c.name.in_(bindparam("names", expanding=True))
)
_ANY_OTHER = select(exists().where(_OF_MODEL, versions.c.name.not_in(bindparam("names", expanding=True))))


def logged_names(
    connection: Connection, model: str, window: timedelta, now: datetime, limit: int | None = None
) -> LoggedNames:
    """Among the latest `limit` names that only predictions or `losses` records carry."""
    latest = {"model": model, "limit": limit or _ALL}
    named = connection.execute(_UNDECLARED, latest).all()
    totals = [(row.name, row.trained_at, fsum(TALLY.decode(row.tally).rows)) for row in named]
    strays = _strays(LoggedWindows(connection), model, totals, window, now)
    blanks = {row.name for row in named if is_placeholder(row.name)}
    if blanks and connection.scalar(_ANY_OTHER, {"model": model, "names": sorted(blanks)}):
        strays |= blanks
    served = sorted((r.first_served_at, r.name) for r in named if r.first_served_at and r.name not in strays)
    early = _early(connection, model, window)
    if len(served) < MIN_COINCIDENCES:
        return LoggedNames(strays=strays, early=early)
    deployed = sorted((time, name) for time, name in connection.execute(_UNSEEN, latest).all())
    return LoggedNames(strays=strays, aliases=find_aliases(deployed, served, window), early=early)


def _early(connection: Connection, model: str, window: timedelta) -> dict[str, StrayDate]:
    """Without those for which a record says that the version did serve by then."""
    found = read_starts(connection, connection.scalar(_STREAM, {"model": model}))
    if not (starts := {name: start for (name, serving), start in found.items() if serving}):
        return {}
    return {
        name: StrayDate(starts[name].stray_at, window_of(min(starts[name].real_at, served_at), window))
        for name, served_at in connection.execute(_FIRST_SERVED, {"model": model, "names": list(starts)})
        if served_at - starts[name].stray_at > window
    }


def _strays(
    logged: LoggedWindows,
    model: str,
    totals: list[tuple[str, datetime, float]],
    window: timedelta,
    now: datetime,
) -> frozenset[str]:
    if not (small := [each for each in totals if 0 < each[2] < stray_rules.PLAINLY_REAL]):
        return frozenset()
    count, found = stray_rules.NEARBY, set()
    usual = stray_rules.usual_traffic(logged.up_to(model, window_of(now, window), count))
    for name, seen_at, total in small:
        if total < usual / 2:
            first = window_of(seen_at, window)
            nearby = logged.up_to(model, first - 1, count) + logged.starting(model, first, count)
            if stray_rules.is_stray(name, total, nearby):
                found.add(name)
    return frozenset(found)
