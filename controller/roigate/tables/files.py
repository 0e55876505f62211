"""Several files that are read as one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class TableFile(NamedTuple):
    path: Path
    name: str
    """What messages call it: its path or address as the user knows it."""

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that folders such as `day=2025-03-31` give, as text."""
        pairs = (folder.partition("=") for folder in self.name.split("/")[:-1] if "=" in folder)
        return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, _, value in pairs}


@dataclass(frozen=True, slots=True)
class TableFiles:
    name: str
    files: Sequence[TableFile]
    unrelated: bool = False
    """Whether one file proves nothing about how another writes its dates and decimals."""

    def __str__(self) -> str:
        return self.name
