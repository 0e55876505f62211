"""Versions and deployments. The same records give the same history in whatever order they come."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import fields
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, update

from roigate.domain.identifiers import identifier, version_names
from roigate.domain.records import VersionRecord
from roigate.domain.state import Deployment, VersionEntry
from roigate.ledger.evidence.rows.days import note_deployments
from roigate.ledger.schema.control import deployments, versions
from roigate.ledger.upsert import upsert

_DAY = timedelta(days=1)
_OF_MODEL = select(*(versions.c[field.name] for field in fields(VersionEntry))).where(
    versions.c.model == bindparam("model")
)
_LATEST = _OF_MODEL.order_by(versions.c.trained_at.desc(), versions.c.name.desc()).limit(bindparam("limit"))
_NAMED = _OF_MODEL.where(versions.c.name.in_(bindparam("names", expanding=True)))
_ROW = select(versions).where(versions.c.model == bindparam("model"), versions.c.name == bindparam("name"))
_NUMERIC = select(versions.c.name).where(versions.c.model == bindparam("model"), versions.c.name < ":")
_DEPLOYMENTS = select(deployments.c.version, deployments.c.serving_from).where(
    deployments.c.model == bindparam("model")
)
_LAST_DEPLOYMENT = (
    _DEPLOYMENTS.where(deployments.c.serving_from <= bindparam("now"))
    .order_by(deployments.c.serving_from.desc())
    .limit(1)
)


class Versions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, model: str, name: str) -> VersionEntry | None:
        return next(iter(self._entries(_NAMED, model=model, names=[name])), None)

    def recent(self, model: str, limit: int, also: Collection[str] = ()) -> list[VersionEntry]:
        """The latest versions and those named, oldest first."""
        found = self._entries(_LATEST, model=model, limit=limit)
        if older := set(also) - {version.name for version in found}:
            found += self._entries(_NAMED, model=model, names=sorted(older))
        return sorted(found, key=_age)

    def all(self, model: str) -> list[VersionEntry]:
        return sorted(self._entries(_OF_MODEL, model=model), key=_age)

    def spellings(self, model: str, sent: Collection[str]) -> dict[str, str]:
        """For each of these names that is another spelling of a version, such as `1.0` of `1`, its name."""
        numbers = [name for name in sent if identifier(name).removeprefix("-").isdigit()]
        names = select(versions.c.name).where(versions.c.model == model)
        return version_names(numbers, self._connection.scalars(names).all()) if numbers else {}

    def numeric_names(self, model: str) -> list[str]:
        """Those that may have another spelling, and a few more."""
        return list(self._connection.scalars(_NUMERIC, {"model": model}))

    def deployments(self, model: str) -> list[Deployment]:
        rows = self._connection.execute(_DEPLOYMENTS.order_by(deployments.c.serving_from), {"model": model})
        return [Deployment(**row._asdict()) for row in rows]

    def last_deployment(self, model: str, now: datetime) -> Deployment | None:
        row = self._connection.execute(_LAST_DEPLOYMENT, {"model": model, "now": now}).first()
        return None if row is None else Deployment(**row._asdict())

    def add_trained(self, model: str, version: VersionEntry) -> None:
        """Its first rows may have been logged before its job was seen to end, so their time is kept."""
        row = {
            key: getattr(version, key)
            for key in ("name", "trained_at", "cost_usd", "artifact", "job_id", "recipe")
        }
        upsert(self._connection, versions, [{"model": model, **row}])

    def notice(
        self, model: str, name: str, seen_at: datetime, served_at: datetime | None, window: timedelta = _DAY
    ) -> bool:
        """Evidence names this version. That dates it only until a job or a deployment does. True if news."""
        row = self._connection.execute(_ROW, {"model": model, "name": name}).first()
        if row and row.declared and self._is_rollback(row, served_at, row.first_served_at, window):
            self.set(model, name, declared=False)
        elif row is not None:
            seen_at = row.trained_at if row.job_id or row.declared else min(seen_at, row.trained_at)
            times = [time for time in (served_at, row.first_served_at) if time is not None]
            served_at = row.first_served_at if row.declared else min(times, default=None)
            if (seen_at, served_at) == (row.trained_at, row.first_served_at):
                return False
        changes = {"model": model, "name": name, "trained_at": seen_at, "first_served_at": served_at}
        upsert(self._connection, versions, [changes])
        return True

    def deploy(self, model: str, deployment: Deployment) -> None:
        """A version that is known already keeps its date, or putting it in service would make it new."""
        times = [deployment.serving_from]
        row = self._connection.execute(_ROW, {"model": model, "name": deployment.version}).first()
        if (
            row
            and row.first_served_at
            and not (row.declared or row.job_id)
            and row.first_served_at < times[0]
        ):
            taken = {each.serving_from for each in self.deployments(model)}
            times.insert(0, row.first_served_at + timedelta.resolution * (row.first_served_at in taken))
        self.add_records(model, [VersionRecord(deployment.version, time) for time in times])
        if row and row.trained_at < deployment.serving_from:
            self.set(model, deployment.version, trained_at=row.trained_at)

    def add_records(self, model: str, records: Sequence[VersionRecord], window: timedelta = _DAY) -> None:
        """Each replaces another deployment at the very same moment. The caller touches the model.

        Evidence may date a version up to a `window` too early.
        """
        stored = {each.serving_from: each.version for each in self.deployments(model)}
        sent = {record.serving_from: record.version for record in records}
        rows = [{"model": model, "serving_from": time, "version": name} for time, name in sent.items()]
        upsert(self._connection, deployments, rows)
        if new := [time for time, name in sent.items() if stored.get(time) != name]:
            note_deployments(self._connection, model, min(new))
        firsts = {name: time for time, name in sorted((stored | sent).items(), reverse=True)}
        named = {record.version: record.serving_from for record in records}
        for time, name in sorted((firsts.get(name, time), name) for name, time in named.items()):
            self._date(model, name, time, window)
        for name in {stored[time] for time in sent.keys() & stored.keys()}.union(named):
            if name not in firsts:
                self.set(model, name, first_served_at=None, declared=False)
            elif name not in named:
                self._date(model, name, firsts[name], window)
        details: dict[str, dict[str, Any]] = defaultdict(dict)
        for record in records:
            for key in ("cost_usd", "artifact", "recipe"):
                if (value := getattr(record, key)) is not None:
                    details[record.version][key] = value
        for name, changes in details.items():
            self.set(model, name, **changes)

    def set(self, model: str, name: str, **changes: Any) -> None:
        self._connection.execute(
            update(versions).where(versions.c.model == model, versions.c.name == name).values(changes)
        )

    def _date(self, model: str, name: str, first: datetime, window: timedelta) -> None:
        """Date a version by its first deployment, unless the evidence shows that to be a rollback."""
        row = self._connection.execute(_ROW, {"model": model, "name": name}).first()
        if row and not row.declared and self._is_rollback(row, row.first_served_at, first, window):
            return
        trained_at = row.trained_at if row is not None and row.job_id else first
        changes = {"trained_at": trained_at, "first_served_at": first, "declared": True}
        upsert(self._connection, versions, [{"model": model, "name": name, **changes}])

    def _is_rollback(
        self, row: Row[Any], served_at: datetime | None, deployed_at: datetime, window: timedelta
    ) -> bool:
        """Whether another version took over between this one's first rows and its deployment."""
        if row.job_id or served_at is None or deployed_at - served_at <= window:
            return False
        between = select(versions.c.name).where(
            versions.c.model == row.model,
            versions.c.first_served_at >= served_at + window,
            versions.c.first_served_at < deployed_at,
        )
        return self._connection.scalar(between.limit(1)) is not None

    def _entries(self, query: Any, **parameters: object) -> list[VersionEntry]:
        return [VersionEntry(*row) for row in self._connection.execute(query, parameters).all()]


def _age(version: VersionEntry) -> tuple[datetime, bool, str]:
    """Of versions first seen together, the one that served is taken for the newer."""
    return version.trained_at, version.first_served_at == version.trained_at, version.name
