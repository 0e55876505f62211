"""A watched folder. It is polled, since change notices are lost over NFS and while roigate is down."""

import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from roigate.domain.errors import RoigateError
from roigate.sources.base import ChangedError
from roigate.sources.files.pattern import Pattern
from roigate.sources.files.store import Entry, UnreadableError

MID_LINE_PATIENCE = 30
"""How many times longer a text file must rest if its last line has no end, as when a buffer was flushed."""
_SELF_CHECKING = (b"\x1f\x8b", b"PAR1")


class Folder:
    def __init__(self, base: Path, pattern: Pattern, settle_seconds: float, own: Collection[Path]) -> None:
        """`own` are roigate's files and folders, which are passed over."""
        self._root = (base / Path(pattern.root).expanduser()).resolve()
        self._pattern, self._settle_seconds = pattern, settle_seconds
        self._own = {str(path.resolve()) for path in own}

    def address(self, name: str) -> str:
        return os.fsencode(Path(self._pattern.root, name)).decode(errors="backslashreplace")

    def path(self, name: str) -> Path:
        return self._root / name

    def entries(self) -> Iterator[Entry]:
        start = self._pattern.start
        try:
            if self._pattern.literal:
                # Otherwise a misspelt folder would be taken for an empty one.
                (self._root / start).stat()
            yield from self._walk(str(self._root), "", start, self._pattern.depth)
        except OSError as error:
            raise RoigateError(f"cannot list {error.filename}: {error.strerror}") from None

    def unsettled_seconds(self, entry: Entry) -> float:
        age = time.time() - entry.modified_seconds
        longest = MID_LINE_PATIENCE * self._settle_seconds
        if not self._settle_seconds or age >= longest:
            return 0.0
        return max((longest if self._ends_mid_line(entry) else self._settle_seconds) - age, 0.0)

    def fetch(self, entry: Entry, target: Path) -> None:
        path = self._root / entry.name
        try:
            shutil.copyfile(path, target)
            unchanged = _entry(entry.name, path.stat()).fingerprint == entry.fingerprint
        except FileNotFoundError:
            unchanged = False
        except OSError as error:
            raise UnreadableError(f"cannot copy {self.address(entry.name)}: {error.strerror}") from None
        if not unchanged:
            raise ChangedError

    def _walk(self, folder: str, above: str, start: str, depth: int | None) -> Iterator[Entry]:
        with os.scandir(folder) as found:
            for each in found:
                if not each.name.startswith(start) or each.path in self._own:
                    continue
                # Writers rename and delete while the folder is being read.
                with suppress(FileNotFoundError):
                    if each.is_file():
                        if (status := each.stat()).st_size:
                            yield _entry(above + each.name, status)
                    elif depth != 0 and self._enters(each, named=bool(start)):
                        yield from self._walk(each.path, f"{above}{each.name}/", "", depth and depth - 1)

    def _enters(self, folder: os.DirEntry[str], *, named: bool) -> bool:
        """Links are followed only where the pattern names them, so that a loop cannot be."""
        hidden = folder.name.startswith((".", "_")) or folder.name == "lost+found"
        return folder.is_dir(follow_symlinks=named) and (named or not hidden)

    def _ends_mid_line(self, entry: Entry) -> bool:
        """gzip, Parquet and JSON show when they are cut short. The last number of a CSV file does not."""
        with suppress(OSError), (self._root / entry.name).open("rb") as file:
            if not file.read(4).startswith(_SELF_CHECKING):
                file.seek(-1, os.SEEK_END)
                return file.read(1) not in b"\n\r}]\0"
        return False


def _entry(name: str, status: os.stat_result) -> Entry:
    # The change time catches a rewrite that keeps the size and the date, and caps a date in the future.
    fingerprint = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return Entry(name, fingerprint, min(status.st_mtime, status.st_ctime))
