"""Scanning a file's content for secrets, which keep it on this machine whatever it is called."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

HEAD_BYTES = 2**20
MAX_MEMBERS = 200

_LEDGER, _CONFIG = NEVER_NEEDED = "a copy of a ledger", "a roigate config"
# Matched in lower case. A SQLite file and the dumps of both databases all begin with their tables.
_SIGNATURES = {
    _LEDGER: rb'create table [\w." ]*models"? \([^;]{0,400}decided_revision',
    "a private key": rb"private key( block)?-----[\\rn\s]+(proc-type|[a-z0-9+/]{40})",
    "an AWS secret key": (
        rb"""secret_?access_?key[]\\"'=: \t]+(?![\w+/]{0,36}(example|xxxx))[a-z0-9+/]{40}(?![\w+/])"""
    ),
}
_OPENERS: dict[str, Callable[[Path, str], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)


def sensitive_content(path: Path, secrets: Sequence[str]) -> str | None:
    """What the file holds that no worker should, if anything. `secrets` are the daemon's own."""
    with suppress(*_DAMAGED):
        for head in _heads(path):
            if ".toml" in path.suffixes and b"[models." in head and b"loss_value" in head:
                return _CONFIG
            lowered = head.lower()
            for what, sign in _SIGNATURES.items():
                if re.search(sign, lowered):
                    return what
            if any(secret.encode() in head for secret in secrets):
                return "one of roigate's own secrets"
    return None


def _heads(path: Path) -> Iterator[bytes]:
    """The start of the file, and of each file that is packed in it."""
    with _OPENERS.get(path.suffix, open)(path, "rb") as file:
        yield file.read(HEAD_BYTES)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for name in zipped.namelist()[:MAX_MEMBERS]:
                yield zipped.open(name).read(HEAD_BYTES)
    elif {".tar", ".tgz"} & set(path.suffixes):
        with tarfile.open(path) as archive:
            for member in islice(archive, MAX_MEMBERS):
                if member.isfile() and (packed := archive.extractfile(member)):
                    yield packed.read(HEAD_BYTES)
