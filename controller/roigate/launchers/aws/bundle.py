"""Packing a local folder for a worker, without what is secret or could not be meant."""

import os
import re
import tarfile
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase, translate
from heapq import nlargest
from itertools import takewhile
from pathlib import Path
from typing import IO, NamedTuple

from roigate.domain.errors import InputError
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
_NEVER = re.compile("|".join(map(translate, NEVER_SOURCE)), re.IGNORECASE)
_SIDE_FILE = re.compile(r"-(wal|shm|journal)$")

_LeftOut = Callable[[str, Path], bool]
"""Of a file or folder, by its name within the bundle and its path."""


class Source(NamedTuple):
    files: dict[str, Path]
    """By their path in the folder."""
    withheld: dict[str, str]
    """What each file holds that is left out for a secret in it. The command may miss these."""


def source_of(
    folder: Path, exclude: Sequence[str], private: Sequence[Path], secrets: Sequence[str]
) -> Source:
    """The user's code. Raises InputError if there is too much of it."""
    if not folder.is_dir():
        raise InputError(f"source: {folder} is not a folder")
    patterns = [each.strip("/") for each in exclude]
    # Also by identity, as reading the ledger under another name would drop this process's locks on it.
    hidden = {key for path in private for key in (path.resolve(), _identity(path)) if key}

    def left_out(name: str, path: Path) -> bool:
        if any(fnmatchcase(path.name, each) or fnmatchcase(name, each) for each in patterns):
            return True
        # A link is judged also by all that it leads through.
        here, target = path.parent.resolve(), Path(os.path.realpath(path))
        way = [path, *takewhile(lambda each: not here.is_relative_to(each), (target, *target.parents))]
        return any(_NEVER.match(each.name) or hidden & {each, _identity(each)} for each in way)

    files, total_bytes = folder_files(folder, left_out), 0
    found: dict[str, str] = {}
    for name, path in files.items():
        # SQLite's side files sort after their database.
        if what := found.get(_SIDE_FILE.sub("", name)) or sensitive_content(path, secrets):
            found[name] = what
        elif (total_bytes := total_bytes + path.stat().st_size) > MAX_SOURCE_BYTES:
            largest = nlargest(3, files.keys() - found, key=lambda each: files[each].stat().st_size)
            raise _too_much(folder, f"{MAX_SOURCE_BYTES // 2**20} MiB (the largest: {', '.join(largest)})")
    return Source(
        {name: path for name, path in files.items() if name not in found},
        {name: what for name, what in found.items() if what not in NEVER_NEEDED},
    )


def folder_files(folder: Path, left_out: _LeftOut = lambda name, path: False) -> dict[str, Path]:
    files = {}
    for count, (name, path) in enumerate(_walk(folder, "", left_out, set())):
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
        f"{folder} holds over {limit} to send to the worker: "
        "set source to the code's own folder, or add to source_exclude"
    )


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
        if path.is_dir() and not any((path / sign).exists() for sign in ("pyvenv.cfg", "conda-meta")):
            yield from _walk(path, f"{name}/", left_out, inside)
