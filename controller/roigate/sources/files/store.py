"""What a folder and an S3 prefix have in common. Neither is ever written to."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from roigate.domain.errors import RoigateError


class Entry(NamedTuple):
    name: str
    """Below the root."""
    fingerprint: str
    """Changes whenever the content does."""
    modified_seconds: float
    """Since 1970, by the store's own clock."""


class UnreadableError(RoigateError):
    """This one file cannot be fetched, though others may be."""


class Store(Protocol):
    def address(self, name: str) -> str:
        """What messages call a file."""

    def entries(self) -> Iterator[Entry]:
        """Every file that is not empty."""

    def unsettled_seconds(self, entry: Entry) -> float:
        """How much longer the file must stay as it is before it counts as finished."""

    def fetch(self, entry: Entry, target: Path) -> None:
        """Copy the file as it was listed, or raise ChangedError."""
