"""AWS's prices, kept on disk with their age, so that deciding never waits for the network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Generic, TypeVar

import msgspec

from roigate_pricing.aws import AwsFeed, Catalog
from roigate_pricing.discounts import Discounts
from roigate_pricing.errors import FeedError, StalePricesError
from roigate_pricing.listings import ResolvedPrices
from roigate_pricing.prices import Extras, PriceList

SPOT_EVERY = timedelta(hours=1)
OTHERS_EVERY = timedelta(days=1)
RETRY_AFTER = timedelta(minutes=5)

T = TypeVar("T")


@dataclass(frozen=True)
class _Entry(Generic[T]):
    """The last good value, and the last failure since."""

    good: tuple[datetime, T] | None = None
    failure: tuple[datetime, str] | None = None


class _Part(Generic[T]):
    """One feed in one file. Parts fail apart, and processes that share the folder cannot tear them."""

    def __init__(
        self, path: Path, kind: type[_Entry[T]], fetch: Callable[[datetime], T], every: timedelta
    ) -> None:
        self._path, self._kind, self._fetch, self._every = path, kind, fetch, every
        self._loaded: tuple[bytes, _Entry[T]] = b"", _Entry()

    def refresh(self, now: datetime, max_age: timedelta) -> str | None:
        """Fetch if due, and return what is wrong with the feed."""
        entry = self._load()
        if entry.good and abs(now - entry.good[0]) < min(self._every, max_age / 2):
            return None
        # With nothing to serve, the user is waiting on a mend, and should see it work at once.
        if entry.good and entry.failure and abs(now - entry.failure[0]) < RETRY_AFTER:
            return entry.failure[1]
        try:
            entry = _Entry((now, self._fetch(now)))
        except FeedError as error:
            # Loaded again, since another process may have succeeded meanwhile.
            entry = replace(self._load(), failure=(now, str(error)))
        self._save(entry)
        return entry.failure[1] if entry.failure else None

    def is_empty(self) -> bool:
        return self._load().good is None

    def read(self, now: datetime, max_age: timedelta) -> tuple[datetime, T]:
        entry = self._load()
        if entry.good and abs(now - entry.good[0]) <= max_age:
            return entry.good
        state = (
            f"date from {entry.good[0]:%Y-%m-%d %H:%M} UTC, older than {max_age / timedelta(hours=1):g}h"
            if entry.good
            else "have not been fetched yet"
        )
        cause = f": {entry.failure[1]}" if entry.failure else ""
        raise StalePricesError(f"AWS prices ({self._path.stem}) {state}{cause}")

    def _load(self) -> _Entry[T]:
        try:
            content = self._path.read_bytes()
            if content != self._loaded[0]:
                self._loaded = content, msgspec.json.decode(content, type=self._kind)
        except (OSError, msgspec.DecodeError):
            return _Entry()  # A lost or damaged cache is fetched again.
        return self._loaded[1]

    def _save(self, entry: _Entry[T]) -> None:
        folder = self._path.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=folder, suffix=".tmp", delete=False) as file:
                written = Path(file.name)
                try:
                    file.write(msgspec.json.encode(entry))
                    file.flush()
                    written.replace(self._path)
                finally:
                    written.unlink(missing_ok=True)
        except OSError as error:
            raise FeedError(f"cannot keep prices in {folder} ({error.strerror}): make it writable") from error


class CachedPrices:
    def __init__(self, feed: AwsFeed, folder: Path, *, max_age: timedelta, discounts: Discounts) -> None:
        self._region, self._max_age, self._discounts = feed.region, max_age, discounts

        def path(name: str) -> Path:
            return folder / f"{feed.region}-{name}.json"

        self._on_demand = _Part(path("on-demand"), _Entry[ResolvedPrices], feed.on_demand, OTHERS_EVERY)
        self._extras = _Part(path("disk-and-address"), _Entry[Extras], feed.extras, OTHERS_EVERY)
        self._catalog = _Part(path("hardware"), _Entry[Catalog], feed.catalog, OTHERS_EVERY)
        self._spot = _Part(path("spot"), _Entry[ResolvedPrices], feed.spot, SPOT_EVERY)

    def refresh(self, now: datetime) -> None:
        failures = []
        for part in (self._on_demand, self._extras, self._catalog, self._spot):
            if failure := part.refresh(now, self._max_age):
                failures.append(failure)
                if part.is_empty():
                    break  # Nothing can be served without it, and the others would likely time out too.
        if failures:
            raise FeedError("; ".join(dict.fromkeys(failures)))

    def read(self, now: datetime) -> PriceList:
        # Stale spot prices hold launches too: going on without them would quietly pay on-demand rates.
        as_of, on_demand = self._on_demand.read(now, self._max_age)
        spot_as_of, spot = self._spot.read(now, self._max_age)
        _, catalog = self._catalog.read(now, self._max_age)
        _, extras = self._extras.read(now, self._max_age)
        listed = on_demand.on_demand
        return self._discounts.apply(
            PriceList(
                region=self._region,
                source="aws",
                as_of=as_of,
                spot_as_of=spot_as_of,
                on_demand=listed,
                spot=spot.spot,
                hardware=catalog.hardware,
                # Types that are priced but offered nowhere cannot be launched.
                zones={name: catalog.zones.get(name, ()) for name in listed},
                extras=extras,
                problems=dict(on_demand.problems + spot.problems),
            )
        )
