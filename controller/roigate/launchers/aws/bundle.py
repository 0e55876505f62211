"""The bundle of files that a worker is sent, without what is secret or was not asked for."""

import os
import re
import tarfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase, translate
from functools import cache
from glob import glob
from heapq import nlargest
from itertools import filterfalse, takewhile
from pathlib import Path
from typing import IO, NamedTuple

from roigate.domain.errors import InputError
from roigate.launchers.aws.command_code import CommandCode
from roigate.launchers.aws.secret_scan import NEVER_NEEDED, sensitive_content

MAX_SOURCE_BYTES = 256 * 2**20
MAX_FILES = 20_000
NEVER_SOURCE = (
    *(".*", "__pycache__", "node_modules", "roigate.toml*"),
    *("*.env", "*.pem", "*.key", "*.p12", "*.pfx", "id_rsa*", "id_ecdsa*", "id_ed25519*"),
    *("credentials", "credentials.*", "secrets", "secrets.*", "*.tfstate*", "*.tfvars", "*.ppk", "*.jks"),
    # As AWS's console names the keys that it hands out.
    *("*accesskeys*.csv", "*_credentials*.csv", "rootkey*.csv"),
)
_NEVER_SOURCE = re.compile("|".join(map(translate, NEVER_SOURCE)), re.IGNORECASE)
_SIDE_FILE = re.compile(r"-(wal|shm|journal)$")

_LeftOut = Callable[[str, Path], bool]
"""Of a file or folder, by its name within the bundle and its path."""


class Bundle(NamedTuple):
    files: dict[str, Path]
    """By their path in the folder."""
    withheld: dict[str, str]
    """What each file holds that is left out for a secret in it. The command may miss these."""
    unsent: tuple[str, ...] = ()
    """Files that the command or its code names, and that nothing asked to be sent."""


@dataclass(frozen=True, slots=True)
class Bundler:
    """Chooses files of the user's folder. It raises InputError if there are too many."""

    folder: Path
    exclude: Sequence[str]
    private: Sequence[Path]
    secrets: Sequence[str] = field(repr=False)

    def whole_folder(self) -> Bundle:
        return self._scanned(folder_files(self.folder, self._left_out()))

    def for_command(self, command: Sequence[str], more: Sequence[str]) -> Bundle:
        """The command's code and requirements, and the files, folders and patterns in `more`."""
        left_out = self._left_out()

        @cache
        def hidden(path: Path) -> bool:
            if path == self.folder:
                return False
            return hidden(path.parent) or left_out(self._name(path), path) or _is_environment(path)

        code = CommandCode(self.folder, command, hidden)
        files = {self._name(path): path for path in code.files}
        asked = [path for pattern in more for path in self._matching(pattern)]
        named = code.named | set(filter(hidden, asked))
        for path in filterfalse(hidden, asked):
            prefix = "" if path == self.folder else f"{self._name(path)}/"
            files |= folder_files(path, left_out, prefix) if path.is_dir() else {self._name(path): path}
        if len(files) > MAX_FILES:
            raise _too_much(self.folder, f"{MAX_FILES:,} files")
        unsent = [name for name in map(self._name, named) if name not in files and not self._excluded(name)]
        return self._scanned(dict(sorted(files.items())))._replace(unsent=tuple(sorted(unsent)))

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _matching(self, pattern: str) -> list[Path]:
        name = os.path.normpath(pattern)
        if name.partition("/")[0] in ("", "..", "~"):
            raise InputError(f"source: {pattern} is not in {self.folder}: move it there, or link to it")
        # The name itself may hold what a pattern would read otherwise, such as brackets.
        names = [name] if (self.folder / name).exists() else glob(name, root_dir=self.folder, recursive=True)  # noqa: PTH207
        if not (found := [path for each in names if (path := self.folder / each).is_file() or path.is_dir()]):
            raise InputError(f"source: {pattern} matches nothing in {self.folder}")
        return found

    def _excluded(self, name: str) -> bool:
        names = name, name.rpartition("/")[2]
        return any(fnmatchcase(each, pattern.strip("/")) for pattern in self.exclude for each in names)

    def _left_out(self) -> _LeftOut:
        # Also by identity, as reading the ledger under another name would drop this process's locks on it.
        private = {key for path in self.private for key in (path.resolve(), _identity(path)) if key}

        def left_out(name: str, path: Path) -> bool:
            if self._excluded(name):
                return True
            # A link is judged also by all that it leads through.
            here, target = path.parent.resolve(), Path(os.path.realpath(path))
            way = [path, *takewhile(lambda each: not here.is_relative_to(each), (target, *target.parents))]
            return any(_NEVER_SOURCE.match(each.name) or private & {each, _identity(each)} for each in way)

        return left_out

    def _scanned(self, files: dict[str, Path]) -> Bundle:
        total_bytes, found = 0, dict[str, str]()
        for name, path in files.items():
            # SQLite's side files sort after their database.
            if what := found.get(_SIDE_FILE.sub("", name)) or sensitive_content(path, self.secrets):
                found[name] = what
            elif (total_bytes := total_bytes + path.stat().st_size) > MAX_SOURCE_BYTES:
                largest = nlargest(3, files.keys() - found, key=lambda each: files[each].stat().st_size)
                limit = f"{MAX_SOURCE_BYTES // 2**20} MiB (the largest: {', '.join(largest)})"
                raise _too_much(self.folder, limit)
        return Bundle(
            {name: path for name, path in files.items() if name not in found},
            {name: what for name, what in found.items() if what not in NEVER_NEEDED},
        )


def folder_files(
    folder: Path, left_out: _LeftOut = lambda name, path: False, prefix: str = ""
) -> dict[str, Path]:
    files = {}
    for count, (name, path) in enumerate(_walk(folder, prefix, left_out, set())):
        if count == MAX_FILES:
            raise _too_much(folder, f"{MAX_FILES:,} files")
        if path.is_file():
            files[name] = path
    return files


def pack(files: dict[str, Path], into: IO[bytes]) -> None:
    with tarfile.open(fileobj=into, mode="w:gz", compresslevel=1, dereference=True) as archive:
        for name, path in files.items():
            archive.add(path, name, recursive=False)


def _too_much(folder: Path, limit: str) -> InputError:
    return InputError(
        f"{folder} holds over {limit} to send to the worker: name less in source, or add to source_exclude"
    )


def _is_environment(path: Path) -> bool:
    return any((path / sign).exists() for sign in ("pyvenv.cfg", "conda-meta"))


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _walk(folder: Path, prefix: str, left_out: _LeftOut, inside: set[str]) -> Iterator[tuple[str, Path]]:
    # A link back to a folder that we are inside would go round for ever.
    inside = inside | {os.path.realpath(folder)}
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        if left_out(name, path) or os.path.realpath(path) in inside:
            continue
        yield name, path
        if path.is_dir() and not _is_environment(path):
            yield from _walk(path, f"{name}/", left_out, inside)
