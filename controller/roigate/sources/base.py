"""What a source of records is. It knows neither the ledger nor the rest of the config."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from roigate.domain.checks import CheckResult
from roigate.domain.settings.fields import SettingsTable

Family = Literal["files", "queue"]
"""Files stay where they are, and are offered at every poll. A queue moves on, by a cursor or by deleting."""


class SourceSettings(SettingsTable):
    """The keys of every `[sources.NAME]` table. Each type of source adds its own in a subclass."""

    type: str = Field(
        "", description="`files`, `sqs` or an installed source. `path` implies the first, `queue` the second."
    )
    model: str | None = Field(None, description="Whose records they are, unless the path or message says.")
    kind: Literal["predictions", "labels", "losses", "versions"] | None = Field(
        None, description="What records they are, unless the path or message says."
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceContext:
    name: str
    """Of the source's table."""
    folder: Path
    """The config's, where relative paths start."""
    models: Collection[str]
    aws_region: str
    own_paths: Collection[Path] = ()
    """roigate's own files and folders, which must not be opened."""


class ChangedError(Exception):
    """The delivery is no longer as it was offered. A later poll will show what became of it."""


class Delivery(ABC):
    """One file, one message or one page of rows. Its records count all together, once, or not at all."""

    __slots__ = ()

    key: str
    """The same each time that this delivery is offered, and no other's."""
    fingerprint: str = ""
    """Changes when there is new content under the same key."""
    model: str | None
    kind: str | None

    @property
    def address(self) -> str:
        """What messages call it."""
        return self.key

    @abstractmethod
    def read(self, scratch: Path) -> bytes | Path:
        """A JSON array of records, as over HTTP, or `scratch` once a file has been copied there.

        Raises InputError if the delivery is bad, and TemporaryError if the whole source is in trouble.
        """

    def wait_seconds(self) -> float:
        """How much longer it must be left alone, if it may still be being written."""
        return 0.0

    def acknowledge(self) -> None:  # noqa: B027 - optional
        """Its records are in the ledger."""

    def reject(self, fault: str) -> str:
        """None of its records is stored. Returns what became of it, if there is something to say."""
        return ""


@dataclass(frozen=True, slots=True)
class Page:
    """What one listing, receive or query found."""

    deliveries: Sequence[Delivery]
    """Oldest first, since of two labels without a time the last received wins."""
    cursor: str | None = None
    """Where the next poll starts. It is saved once every delivery is stored or refused."""
    complete: bool = False
    """Whether this is all that the source holds, so that a refused delivery that is absent is gone."""
    close: Callable[[], object] = lambda: None
    """Called last, also after a failure. Deliveries neither acknowledged nor rejected must come again."""


class Source(ABC):
    """Made anew for each poll. Making one does no I/O."""

    identity: str
    """What is read, such as a URL. When it changes, all is taken again. Only a digest of it is stored."""
    cursor_scope: str = ""
    """When this changes the cursor is dropped, but what was taken is remembered."""
    skip_bad_rows: bool = False

    @abstractmethod
    def poll(self, cursor: str | None, now: datetime) -> Iterator[Page]:
        """`cursor` is the last that was saved. Offering a delivery again is always safe."""

    @abstractmethod
    def check(self) -> Iterator[CheckResult]:
        """For `roigate check`. It takes nothing, and may raise RoigateError."""

    def model_of(self, key: str) -> str | None:
        """Whose incident a refused file is: a model's, or "" for the fleet's. None if it is not watched."""
        return ""


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceType:
    name: str
    settings: type[SourceSettings]
    build: Callable[[Any, SourceContext], Source]
    """Is given an instance of `settings`. It imports any heavy library only when called."""
    family: Family
