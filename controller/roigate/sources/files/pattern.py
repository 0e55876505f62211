"""Which files a source watches, and what their names say about them."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from roigate.domain.records import RECORD_TYPES

_WILD = re.compile(r"(\{[^{}/]*\}|\*\*/|\*\*|\*)")
_GLOB_WILD = re.compile(r"(\*\*/|\*\*|\*|\?|\[(?:\w(?:-\w)?)+\])")
_MEANINGS = {
    "{model}": "(?P<model>[^/]+)",
    "{kind}": f"(?P<kind>{'|'.join(RECORD_TYPES)})",
    "**/": "(?:.*/)?",
    "**": ".*",
    "*": "[^/]*",
    "?": "[^/]",
}
_NOT_DATA = re.compile(
    r"(^|/)([._]|~\$)|(\.(tmp|temp|part|partial|filepart|crdownload|inprogress|crc)|~|\._COPYING_|\$folder\$)$",
    re.IGNORECASE,
)
"""Hidden files, those that writers rename when they finish, and the markers that Spark and Hadoop leave."""


class Named(NamedTuple):
    model: str | None
    kind: str | None
    series: str
    """The start of the name, which the files of one model and kind share."""


@dataclass(frozen=True, slots=True)
class Pattern:
    bucket: str | None
    root: str
    """The folder above the first wildcard. In a bucket it is empty, or ends with a slash."""
    start: str
    """What every name below the root starts with."""
    depth: int | None
    """How many folders down a file can be, if that is limited."""
    literal: bool
    """Whether there is no wildcard."""
    _names: re.Pattern[str]

    @staticmethod
    def of(path: str, wildcards: re.Pattern[str] = _WILD) -> "Pattern":
        """Raises ValueError."""
        bucket = None
        if path.startswith("s3://"):
            bucket, _, path = path.removeprefix("s3://").partition("/")
            if not re.fullmatch(r"[\w.-]{3,255}", bucket):
                raise ValueError("write s3://BUCKET/FOLDER/, with no wildcard in the bucket's name")
        elif "://" in path or not path.strip() or "\0" in path:
            raise ValueError("write a folder, a pattern such as logs/*.csv, or s3://BUCKET/FOLDER/")
        literal, *wild = wildcards.split(path)
        if unknown := [part for part in wild[::2] if part not in _MEANINGS and part[0] != "["]:
            raise ValueError(f"{unknown[0]} means nothing here; use {{model}}, {{kind}}, * or **")
        if wild.count("{model}") > 1 or wild.count("{kind}") > 1 or len(wild) > 16:
            raise ValueError("use {model} and {kind} at most once each, and at most 8 wildcards")
        folders, slash, start = (literal if wild else literal.rstrip("/")).rpartition("/")
        if not wild and (start in ("", ".", "..", "~") or literal.endswith("/")):
            folders, slash, start = literal.rstrip("/"), "/" * bool(literal), ""
        parts = [re.escape(start)] + [
            re.escape(part) if at % 2 else _MEANINGS.get(part, part) for at, part in enumerate(wild)
        ]
        rest = start + "".join(wild)
        # A pattern that ends in a name may be a folder's, and then it means all that is below it.
        open_end = wildcards is _GLOB_WILD or "*" not in rest.rpartition("/")[2]
        below = ".+" if not rest or rest.endswith("/") else "(?:/.+)?" if open_end else ""
        root = folders + slash if bucket else str(PurePosixPath(folders + slash))
        depth = None if open_end or "**" in rest else rest.count("/")
        return Pattern(bucket, root, start, depth, not wild, re.compile("".join(parts) + below, re.DOTALL))

    @staticmethod
    def of_folder(path: str) -> "Pattern":
        """All that is below a local folder, whose name may hold any character."""
        return replace(Pattern.of("./"), root=path)

    @staticmethod
    def of_glob(path: str) -> "Pattern":
        """As in a shell, with `?` and `[0-9]`. A folder that it matches stands for all below it."""
        return Pattern.of(path, _GLOB_WILD)

    @property
    def placeholders(self) -> set[str]:
        return set(self._names.groupindex)

    def read(self, name: str) -> Named | None:
        """`name` is below the root. None for a file that is not this source's."""
        found = self._names.fullmatch(name)
        # What the user spelt out is wanted, even if it looks hidden.
        if found is None or _NOT_DATA.search(name.lstrip("._") if self.start else name):
            return None
        groups = found.groupdict()
        end = max([found.end(group) + 1 for group in groups], default=len(self.start))
        return Named(groups.get("model"), groups.get("kind"), name[:end])
