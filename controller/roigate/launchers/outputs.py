"""What a command has left behind: its result file, and its output folder.

It runs on workers too, so it needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from roigate.launchers.masking import Mask

RESULT_FILE = "result.json"
MAX_RESULT_BYTES = 8_192
MIN_SECRET_IN_RESULT = 12
"""A shorter secret may well be an ordinary word, and so part of a version's name or an artifact's address."""


def result_text(content: bytes, secrets: Iterable[str]) -> str:
    """A longer one is cut off, and so is no longer valid JSON."""
    mask = Mask(secret for secret in secrets if len(secret) >= MIN_SECRET_IN_RESULT)
    return mask.whole(content)[:MAX_RESULT_BYTES].decode("utf-8-sig", errors="replace")


def read_result(path: Path, secrets: Iterable[str]) -> str:
    """The text of the file that `ROIGATE_RESULT` names, or nothing if the command wrote none."""
    if not path.is_file():
        return ""
    try:
        with path.open("rb") as file:
            return result_text(file.read(2 * MAX_RESULT_BYTES), secrets)
    except OSError as error:
        return f"the file cannot be read: {error.strerror}"


def is_empty(folder: Path) -> bool:
    """Whether it is known to hold no file, or only empty ones."""
    try:
        with os.scandir(folder) as entries:
            return all(map(_is_empty, entries))
    except FileNotFoundError:
        return True
    except NotADirectoryError:
        return not folder.stat().st_size
    except OSError:
        return False


def _is_empty(entry: os.DirEntry[str]) -> bool:
    if entry.is_dir():
        # A link to a folder is not followed, as it may lead back here.
        return not entry.is_symlink() and is_empty(Path(entry))
    return not (entry.is_file() and entry.stat().st_size)
