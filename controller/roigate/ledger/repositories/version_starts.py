"""Where a version's logs really start, for the few versions whose first rows have a stray date."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from sqlalchemy import Connection

from roigate.ledger.repositories.metadata import Metadata


class VersionStart(msgspec.Struct, frozen=True, array_like=True):
    version: str
    serving: bool
    """Whether this is about its served rows alone, or its shadow rows too."""
    stray_at: datetime
    """The time of the earliest row."""
    real_at: datetime
    final_from: datetime | None
    """Rows from this time on have no bearing on it."""


_KEY = "version_starts.{}"
_STARTS = msgspec.json.Decoder(list[VersionStart])


def read_starts(connection: Connection, stream: int | None) -> dict[tuple[str, bool], VersionStart]:
    """By `version` and `serving`."""
    stored = None if stream is None else Metadata(connection).get(_KEY.format(stream))
    return {(each.version, each.serving): each for each in _STARTS.decode(stored or "[]")}


def are_starts_known(connection: Connection, stream: int) -> bool:
    """False until they are first written, as in a ledger that has just been upgraded."""
    return Metadata(connection).get(_KEY.format(stream)) is not None


def write_starts(connection: Connection, stream: int, starts: Sequence[VersionStart]) -> None:
    Metadata(connection).set(_KEY.format(stream), msgspec.json.encode(starts).decode())
