"""A watched folder or S3 prefix as a source."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import msgspec

from roigate.domain.checks import CheckResult
from roigate.sources.base import Delivery, Page, Source, SourceContext
from roigate.sources.files.folder import Folder
from roigate.sources.files.pattern import Pattern
from roigate.sources.files.s3 import Prefix
from roigate.sources.files.s3_listing import Bookmark, after_full_listing, after_new_files
from roigate.sources.files.settings import FileSourceSettings
from roigate.sources.files.store import Entry, Store


class FileDelivery(Delivery):
    """Most files of a listing were taken long ago, so a name is matched only when it is asked about."""

    __slots__ = ("_entry", "_source", "fingerprint", "key")

    def __init__(self, source: "FileSource", entry: Entry) -> None:
        self._source, self._entry = source, entry
        self.key, self.fingerprint = entry.name, entry.fingerprint

    @property
    def model(self) -> str | None:  # type: ignore[override]
        return self._source.model_of(self.key)

    @property
    def kind(self) -> str | None:  # type: ignore[override]
        return self._source.kind_of(self.key)

    @property
    def address(self) -> str:
        return self._source.store.address(self.key)

    def read(self, scratch: Path) -> Path:
        self._source.store.fetch(self._entry, scratch)
        return scratch

    def wait_seconds(self) -> float:
        return self._source.store.unsettled_seconds(self._entry)


class FileSource(Source):
    def __init__(self, settings: FileSourceSettings, context: SourceContext) -> None:
        self._settings, self._context = settings, context
        self._pattern = pattern = Pattern.of(settings.path)
        # Neither the source's name nor its wildcards are part of it: editing them retakes nothing.
        self.identity = ascii((pattern.bucket, pattern.root, settings.model, settings.kind))
        self.cursor_scope, self.skip_bad_rows = settings.path, settings.skip_bad_rows

    def poll(self, cursor: str | None, now: datetime) -> Iterator[Page]:
        bookmark = msgspec.json.decode(cursor or "null", type=Bookmark | None)
        entries, complete, bookmark = self._list(bookmark, now)
        entries.sort(key=attrgetter("modified_seconds", "name"))
        moved = msgspec.json.encode(bookmark).decode() if bookmark or cursor else None
        yield Page([FileDelivery(self, entry) for entry in entries], moved, complete)

    def check(self) -> Iterator[CheckResult]:
        subject = f"sources.{self._context.name}"
        if found := next((entry.name for entry in self.store.entries() if self.model_of(entry.name)), None):
            yield CheckResult("ok", subject, f"it can be listed, and holds {self.store.address(found)}")
        else:
            nothing = f"{self._settings.path} matches no file of a configured model yet"
            yield CheckResult("warning", subject, nothing)

    def model_of(self, key: str) -> str | None:
        named = self._pattern.read(key)
        model = None if named is None else named.model or self._settings.model
        return model if model in self._context.models else None

    def kind_of(self, key: str) -> str | None:
        named = self._pattern.read(key)
        return None if named is None else named.kind or self._settings.kind

    @cached_property
    def store(self) -> Store:
        context = self._context
        if self._pattern.bucket:
            return Prefix(self._pattern, context.aws_region)
        return Folder(context.folder, self._pattern, self._settings.settle.total_seconds(), context.own_paths)

    def _list(self, bookmark: Bookmark | None, now: datetime) -> tuple[list[Entry], bool, Bookmark | None]:
        """The entries, whether they are all that there are, and where the next poll starts."""
        store = self.store
        if not isinstance(store, Prefix):
            return list(store.entries()), True, None
        if bookmark is None or bookmark.full_listing_due(now):
            entries = list(store.entries())
            return entries, True, after_full_listing(self._pattern, entries, now)
        ends = bookmark.newest.items()
        entries = [entry for series, (_, name) in ends for entry in store.entries_after(series, name)]
        return entries, False, after_new_files(bookmark, self._pattern, entries)
