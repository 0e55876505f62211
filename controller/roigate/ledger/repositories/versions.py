"""Versions and deployments. The same records give the same history in whatever order they come."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, select, update

from roigate.domain.identifiers import identifier, version_names
from roigate.domain.records import VersionRecord
from roigate.domain.state import Deployment, VersionEntry
from roigate.ledger.evidence.rows.days import note_deployments
from roigate.ledger.repositories.version_dates import earliest, version_dates
from roigate.ledger.repositories.version_starts import read_starts
from roigate.ledger.schema.control import deployments, versions
from roigate.ledger.schema.evidence import streams
from roigate.ledger.upsert import upsert

_OF_MODEL = select(*(versions.c[field.name] for field in fields(VersionEntry))).where(
    versions.c.model == bindparam("model")
)
_LATEST = _OF_MODEL.order_by(versions.c.trained_at.desc(), versions.c.name.desc()).limit(bindparam("limit"))
_NAMED = _OF_MODEL.where(versions.c.name.in_(bindparam("names", expanding=True)))
_ROWS = select(versions).where(versions.c.model == bindparam("model"))
_ROW = _ROWS.where(versions.c.name == bindparam("name"))
_NAMES = select(versions.c.name).where(versions.c.model == bindparam("model"))
_NUMERIC = _NAMES.where(versions.c.name < ":")
_STREAM = select(streams.c.number, streams.c.window_us).where(streams.c.model == bindparam("model"))
_DEPLOYMENTS = select(deployments.c.version, deployments.c.serving_from).where(
    deployments.c.model == bindparam("model")
)
_LAST_DEPLOYMENT = (
    _DEPLOYMENTS.where(deployments.c.serving_from <= bindparam("now"))
    .order_by(deployments.c.serving_from.desc())
    .limit(1)
)
# Nothing else knows of these, so the records that named them were mistaken.
_MISNAMED = delete(versions).where(
    versions.c.model == bindparam("of"),
    versions.c.name.in_(bindparam("names", expanding=True)),
    *(column.is_(None) for column in (versions.c.job_id, versions.c.seen_at, versions.c.trained_by)),
    ~exists().where(deployments.c.model == versions.c.model, deployments.c.version == versions.c.name),
)


class Sighting(NamedTuple):
    """The first evidence of a version."""

    seen_at: datetime | None
    served_at: datetime | None


class Versions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.repriced = False
        """Whether a record in this transaction has changed what a version cost."""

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
        self.redate(model)

    def notice(self, model: str, name: str, seen_at: datetime, served_at: datetime | None) -> None:
        self.notice_all(model, [(name, seen_at, served_at)])

    def notice_all(
        self, model: str, sightings: Iterable[tuple[str, datetime, datetime | None]]
    ) -> dict[str, Sighting]:
        """Evidence names each version at a time, and perhaps shows it serving.

        Returns what was known before, of those for which that is news.
        """
        moved: dict[str, Sighting] = {}
        for name, seen_at, served_at in sightings:
            row = self._connection.execute(_ROW, {"model": model, "name": name}).first()
            known = Sighting(row.seen_at, row.seen_serving_at) if row else Sighting(None, None)
            times = Sighting(earliest(known.seen_at, seen_at), earliest(known.served_at, served_at))
            if row is None:
                self._add(model, name, seen_at)
            if times != known:
                self.set(model, name, seen_at=times.seen_at, seen_serving_at=times.served_at)
                moved.setdefault(name, known)
        if moved:
            self.redate(model)
        return moved

    def deploy(self, model: str, deployment: Deployment) -> None:
        """A version that is known already keeps its date, or putting it in service would make it new."""
        times = [deployment.serving_from]
        row = self._connection.execute(_ROW, {"model": model, "name": deployment.version}).first()
        if row and not (row.declared or row.job_id):
            self.set(model, deployment.version, trained_by=row.trained_at)
            if row.first_served_at and row.first_served_at < times[0]:
                taken = {each.serving_from for each in self.deployments(model)}
                times.insert(0, row.first_served_at + timedelta.resolution * (row.first_served_at in taken))
        self._add_deployments(model, [VersionRecord(deployment.version, time) for time in times])

    def add_records(self, model: str, records: Sequence[VersionRecord]) -> None:
        """Each replaces another deployment at the very same moment. The caller touches the model."""
        replaced = self._add_deployments(model, records)
        self._connection.execute(_MISNAMED, {"of": model, "names": sorted(replaced)})
        details: dict[str, dict[str, Any]] = defaultdict(dict)
        for record in records:
            for key in ("cost_usd", "artifact", "recipe"):
                if (value := getattr(record, key)) is not None:
                    details[record.version][key] = value
        costs = {each.name: each.cost_usd for each in self.all(model)} if details else {}
        for name, changes in details.items():
            self.set(model, name, **changes)
            self.repriced |= name in costs and changes.get("cost_usd", costs[name]) != costs[name]

    def set(self, model: str, name: str, **changes: Any) -> None:
        self._connection.execute(
            update(versions).where(versions.c.model == model, versions.c.name == name).values(changes)
        )

    def redate(self, model: str) -> bool:
        """Derive the dates of all its versions, since one's rows bear on another's. True if any changes."""
        rows = self._connection.execute(_ROWS, {"model": model}).all()
        stream, window_us = self._connection.execute(_STREAM, {"model": model}).first() or (None, None)
        window = timedelta(microseconds=window_us) if window_us else timedelta(days=1)
        derived = version_dates(rows, self.deployments(model), window, read_starts(self._connection, stream))
        changed = False
        for row, dates in zip(rows, derived, strict=True):
            if dates != (row.trained_at, row.first_served_at, row.declared):
                self.set(model, row.name, **dates._asdict())
                changed = True
        return changed

    def _add_deployments(self, model: str, records: Sequence[VersionRecord]) -> list[str]:
        """Returns the versions of those that they replace."""
        stored = {each.serving_from: each.version for each in self.deployments(model)}
        sent = {record.serving_from: record.version for record in records}
        rows = [{"model": model, "serving_from": time, "version": name} for time, name in sent.items()]
        upsert(self._connection, deployments, rows)
        if new := [time for time, name in sent.items() if stored.get(time) != name]:
            note_deployments(self._connection, model, min(new))
        known = set(self._connection.scalars(_NAMES, {"model": model}))
        for name, time in {record.version: record.serving_from for record in records}.items():
            if name not in known:
                self._add(model, name, time)
        self.redate(model)
        return [stored[time] for time in new if time in stored]

    def _add(self, model: str, name: str, time: datetime) -> None:
        upsert(self._connection, versions, [{"model": model, "name": name, "trained_at": time}])

    def _entries(self, query: Any, **parameters: object) -> list[VersionEntry]:
        return [VersionEntry(*row) for row in self._connection.execute(query, parameters).all()]


def _age(version: VersionEntry) -> tuple[datetime, bool, str]:
    """Of versions first seen together, the one that served is taken for the newer."""
    return version.trained_at, version.first_served_at == version.trained_at, version.name
