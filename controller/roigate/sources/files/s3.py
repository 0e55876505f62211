"""Record files in S3."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from roigate.sources.aws import RefusedError, calling, connect
from roigate.sources.base import ChangedError
from roigate.sources.files.pattern import Pattern
from roigate.sources.files.store import Entry, UnreadableError

KEYS_PER_PAGE = 1_000


class Prefix:
    """An object appears whole or not at all, so none needs time to settle."""

    def __init__(self, pattern: Pattern, region: str) -> None:
        self._pattern, self._s3 = pattern, connect("s3", region)

    def address(self, name: str) -> str:
        return f"s3://{self._pattern.bucket}/{self._pattern.root}{name}"

    def entries(self) -> Iterator[Entry]:
        return self._list(self._pattern.start)

    def entries_after(self, series: str, name: str) -> Iterator[Entry]:
        """One request's worth of the names that start with `series` and sort after `name`."""
        limit = {"MaxItems": KEYS_PER_PAGE}
        return self._list(series, StartAfter=self._pattern.root + name, PaginationConfig=limit)

    def unsettled_seconds(self, entry: Entry) -> float:
        return 0.0

    def fetch(self, entry: Entry, target: Path) -> None:
        key = self._pattern.root + entry.name
        try:
            with calling("s3:GetObject", self.address(entry.name)):
                body = self._s3.get_object(Bucket=self._pattern.bucket, Key=key, IfMatch=entry.fingerprint)[
                    "Body"
                ]
                with closing(body), target.open("wb") as copy:
                    shutil.copyfileobj(body, copy, 1 << 20)
        except RefusedError as error:
            if error.status in (404, 412):
                raise ChangedError from None
            if error.status < 500:
                raise UnreadableError(str(error)) from None
            raise

    def _list(self, start: str, **options: Any) -> Iterator[Entry]:
        bucket, root = self._pattern.bucket, self._pattern.root
        with calling("s3:ListBucket", self.address(start)):
            pages = self._s3.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=bucket, Prefix=root + start, MaxKeys=KEYS_PER_PAGE, **options):
                for each in page.get("Contents", ()):
                    if each["Size"]:
                        yield Entry(each["Key"][len(root) :], each["ETag"], each["LastModified"].timestamp())
