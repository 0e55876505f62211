"""How much of a large S3 prefix to list, since AWS bills each page.

Listing 100,000 objects every minute would cost over $20 a month. So a large prefix is listed in full only
now and then. In between, each series of files is listed from its newest name on, which finds at once
the files that are named by date or number.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

import msgspec

from roigate.sources.files.pattern import Pattern
from roigate.sources.files.s3 import KEYS_PER_PAGE
from roigate.sources.files.store import Entry

REQUESTS_PER_POLL = 5
PER_PAGE = timedelta(minutes=1) / REQUESTS_PER_POLL


class Bookmark(msgspec.Struct, frozen=True):
    listed_at: datetime
    pages: int
    newest: dict[str, tuple[float, str]]
    """The time and name of each series' newest file. Empty if there are too many series to follow."""

    def full_listing_due(self, now: datetime) -> bool:
        age = now - self.listed_at
        return not timedelta(0) <= age < self.pages * PER_PAGE


def after_full_listing(pattern: Pattern, entries: list[Entry], now: datetime) -> Bookmark | None:
    """None for a prefix that is small enough to list every time."""
    pages = len(entries) // KEYS_PER_PAGE + 1
    return after_new_files(Bookmark(now, pages, {}), pattern, entries) if pages > REQUESTS_PER_POLL else None


def after_new_files(bookmark: Bookmark, pattern: Pattern, entries: Iterable[Entry]) -> Bookmark:
    # The newest, not the last in order, so that a stray `zz-backfill.csv` does not hide what follows.
    newest = dict(bookmark.newest)
    for entry in entries:
        if named := pattern.read(entry.name):
            this = (entry.modified_seconds, entry.name)
            newest[named.series] = max(this, newest.get(named.series, this))
    return msgspec.structs.replace(bookmark, newest=newest if len(newest) <= REQUESTS_PER_POLL else {})
