"""Reading evidence: windows for ticks, totals for people, and sampled features for drift tests."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Any

import msgspec
from sqlalchemy import Connection, Result, Table, and_, bindparam, case, func, select

from roigate.evidence.sums import NO_VERSION, Part, Tally, WindowSums
from roigate.ledger.schema.evidence import (
    feature_samples,
    loads,
    streams,
    version_totals,
    window_samples,
    window_sums,
)
from roigate_policies import Window

_WINDOW_LIST = msgspec.json.Decoder(list[Window])
TALLY = msgspec.msgpack.Decoder(Tally)
SUMS = msgspec.msgpack.Decoder(WindowSums)
_OF_MODEL = streams.c.model == bindparam("model")
_SETTLED_DEFINITION_HASH = case(
    (and_(streams.c.restated_number.is_(None), streams.c.restated_day.is_(None)), streams.c.basis)
)
"""NULL while the sums are half recomputed, so that readers get none."""
_DEFINITIONS = select(streams.c.model, _SETTLED_DEFINITION_HASH)
SHOWN_DEFINITION_HASH = func.coalesce(
    select(loads.c.id)
    .where(loads.c.model == streams.c.model, loads.c.ready)
    .order_by(loads.c.touched_at)
    .limit(1)
    .correlate(streams)
    .scalar_subquery(),
    _SETTLED_DEFINITION_HASH,
)
"""While a load is half applied, readers get the copy of the sums that was made before it."""
_SHOWN = and_(
    window_sums.c.stream == select(streams.c.number).where(_OF_MODEL).scalar_subquery(),
    window_sums.c.basis == select(SHOWN_DEFINITION_HASH).where(_OF_MODEL).scalar_subquery(),
)
_TELLING_SUMS = select(window_sums.c.number, window_sums.c.sums).where(
    _SHOWN, window_sums.c.number <= bindparam("last"), window_sums.c.plain.is_not(True)
)
_LAST_DEFAULTED = func.coalesce(streams.c.default_window, 2**62)
_WINDOWS = (
    select(window_sums.c.evidence)
    .where(_SHOWN, window_sums.c.number <= bindparam("last"), window_sums.c.evidence.is_not(None))
    # A window that has yet to get its default labels would seem to hold nothing but events.
    .where(window_sums.c.number <= select(_LAST_DEFAULTED).where(_OF_MODEL).scalar_subquery())
    .order_by(window_sums.c.number.desc())
    .limit(bindparam("limit"))
)
_TOTALS = select(streams.c.model, version_totals.c.version, version_totals.c.tally).where(
    version_totals.c.stream == streams.c.number, version_totals.c.basis == SHOWN_DEFINITION_HASH
)
_UNVERSIONED = _TOTALS.where(_OF_MODEL, version_totals.c.version == NO_VERSION)
_UNSUMMED = select(streams.c.model).where(streams.c.revision > streams.c.summed_revision)
_LOADING = select(loads.c.id).where(loads.c.model == bindparam("model"), loads.c.ready)

THIN_ROWS = 30
"""With fewer labelled rows than this, and some unlabelled, a window's scaled loss is thin evidence."""


def is_thin(window: Window) -> bool:
    return window.labelled < THIN_ROWS and window.coverage < 1


@dataclass(frozen=True, slots=True)
class VersionTotals:
    """As logged, served or shadow, and not scaled."""

    version: str
    predictions: float
    labelled: float
    loss: float | None
    """Summed over the labelled rows. None while there are none."""


@dataclass(frozen=True, slots=True)
class SampledRow:
    window: int
    features: dict[str, float | None]
    label: float | str | None
    prediction: float | str | None = None
    version: str | None = None


class EvidenceReader:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def windows(self, model: str, *, last: int, limit: int | None = None) -> list[Window]:
        """The latest windows with labelled rows, up to and including `last`, oldest first."""
        parameters = {"model": model, "last": last, "limit": 2**31 - 1 if limit is None else limit}
        found = self._connection.scalars(_WINDOWS, parameters).all()
        return _WINDOW_LIST.decode(f"[{','.join(reversed(found))}]")

    def parts(self, model: str, windows: Sequence[Window]) -> dict[int, list[Part]]:
        """By index, the parts of those of the model's `windows` that are not plain."""
        if not windows:
            return {}
        found = self._connection.execute(_TELLING_SUMS, {"model": model, "last": windows[-1].index})
        packed = {row.number: row.sums for row in found.all()}
        return {w.index: SUMS.decode(packed[w.index]).fullest.parts(w) for w in windows if w.index in packed}

    def totals(self, models: Collection[str] | None = None) -> dict[str, list[VersionTotals]]:
        query = _TOTALS if models is None else _TOTALS.where(streams.c.model.in_(models))
        totals: dict[str, list[VersionTotals]] = defaultdict(list)
        for model, version, packed in sorted(self._connection.execute(query)):
            tally = TALLY.decode(packed)
            if tally.rows and version != NO_VERSION:
                loss = fsum(tally.losses.get(version, ())) if tally.labelled else None
                totals[model].append(VersionTotals(version, _count(tally.rows), _count(tally.labelled), loss))
        return dict(totals)

    def unmatched_labels(self, model: str) -> int:
        """Labels whose id no prediction has, so far."""
        return (
            self._connection.scalar(select(streams.c.unmatched_labels).where(_OF_MODEL), {"model": model})
            or 0
        )

    def unversioned(self, model: str) -> float:
        """Predictions that name no version, from a time for which `versions` names none either."""
        found = self._connection.execute(_UNVERSIONED, {"model": model})
        return sum(_count(TALLY.decode(row.tally).rows) for row in found)

    def unsummed(self) -> set[str]:
        """The models whose rows have changed since they were summed."""
        return set(self._connection.scalars(_UNSUMMED))

    def loading(self, model: str) -> bool:
        """Whether a file is being applied, so that the model's sums are about to change."""
        return self._connection.scalar(_LOADING, {"model": model}) is not None

    def outdated(self, definition_hashes: Mapping[str, str]) -> list[str]:
        """Those of the given models whose sums are not, or not yet all, under the given definition."""
        stored = self._connection.execute(_DEFINITIONS).all()
        return [model for model, found in stored if definition_hashes.get(model, found) != found]

    def is_outdated(self, model: str, definition_hash: str) -> bool:
        row = self._connection.execute(_DEFINITIONS.where(_OF_MODEL), {"model": model}).first()
        return row is not None and row[1] != definition_hash

    def features(self, model: str, first: int, last: int) -> list[SampledRow]:
        """The sample of served rows in the windows from `first` to `last`, both included."""

        def of_windows(table: Table) -> Result[Any]:
            mine = (_OF_MODEL, table.c.stream == streams.c.number, table.c.number.between(first, last))
            return self._connection.execute(
                select(table).where(*mine).order_by(table.c.number), {"model": model}
            )

        packed = {(row.number, row.rank): row.features for row in of_windows(feature_samples)}
        with_features, found = {number for number, _ in packed}, []
        for window, body in ((row.number, row.body) for row in of_windows(window_samples).all()):
            for key, version, *values in sorted(msgspec.json.decode(body), key=lambda row: row[0]):
                if (features := packed.get((window, key))) or window not in with_features:
                    said, true = (text or number for number, text in (values[:2], values[2:]))
                    named = msgspec.msgpack.decode(features) if features else {}
                    found.append(SampledRow(window, named, true, said, version or None))
        return found


def _count(terms: list[float]) -> float:
    total = fsum(terms)
    return int(total) if total.is_integer() else total
