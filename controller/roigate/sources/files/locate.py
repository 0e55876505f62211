"""The files that a file's name, a folder, a glob or an `s3://` address stands for."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from roigate.domain.errors import InputError, RoigateError
from roigate.sources.base import ChangedError
from roigate.sources.files.folder import Folder
from roigate.sources.files.pattern import Pattern
from roigate.sources.files.s3 import Prefix
from roigate.sources.files.store import Entry, Store
from roigate.tables.files import TableFile, TableFiles

_DOWNLOADS_AT_ONCE = 8
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def find_files(address: str, base: Path, aws_region: str) -> tuple[Store, list[Entry]]:
    """In order of name, without empty and hidden files and writers' markers. Nothing is fetched.

    A relative address starts at `base`. `store.address(entry.name)` is an entry's path or URL.
    """
    try:
        # A folder that exists is taken at its word, whatever characters its name holds.
        pattern = Pattern.of_folder(address) if os.path.isdir(base / address) else Pattern.of_glob(address)  # noqa: PTH112
    except (ValueError, re.error) as error:
        raise InputError(f"{address}: {error}") from None
    store = Prefix(pattern, aws_region) if pattern.bucket else Folder(base, pattern, 0, ())
    try:
        listed = sorted(store.entries())
    except RoigateError as error:
        raise (error if pattern.bucket else InputError(str(error))) from None
    if not (entries := [entry for entry in listed if pattern.read(entry.name)]):
        raise InputError(f"{address} holds no file that is not empty or hidden")
    if pattern.bucket:
        folders = {part for entry in listed for part in entry.name.split("/")}
    else:
        above = {each for entry in entries for each in PurePosixPath(store.address(entry.name)).parents}
        folders = {
            log for each in above for log in _TABLE_LOGS if (base / Path(each).expanduser() / log).exists()
        }
    for log in folders & _TABLE_LOGS.keys():
        raise InputError(
            f"{address} is in a {_TABLE_LOGS[log]} table, whose files also hold rows that were deleted or "
            "replaced. Export the table to Parquet, and name the export"
        )
    return store, entries


@contextmanager
def local_files(address: str, base: Path, aws_region: str) -> Iterator[TableFiles]:
    """Objects of S3 are downloaded, and removed afterwards."""
    if os.path.exists(path := base / address) and not path.is_dir():  # noqa: PTH110 - never raises
        yield TableFiles(address, [TableFile(path, address)])
        return
    with fetched_files(address, *find_files(address, base, aws_region)) as files:
        yield files


@contextmanager
def fetched_files(address: str, store: Store, entries: Sequence[Entry]) -> Iterator[TableFiles]:
    names = [store.address(entry.name) for entry in entries]
    with tempfile.TemporaryDirectory(prefix="roigate-") as folder:
        if isinstance(store, Folder):
            paths = [store.path(entry.name) for entry in entries]
        else:
            paths = [Path(folder, str(number)) for number in range(len(entries))]
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                try:
                    list(pool.map(store.fetch, entries, paths))
                except ChangedError:
                    raise RoigateError(f"{address} changed while it was read: try again") from None
        yield TableFiles(address, list(map(TableFile, paths, names)))
