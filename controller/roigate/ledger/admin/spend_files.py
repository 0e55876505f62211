"""Small files that record, outside a ledger, how far its spending has got.

A ledger cannot know that it has been lost or rolled back. These files can, so the same record is kept in
places that seldom share a fate: beside a SQLite file, in `work_dir`, and in the user's state folder.
"""

import hashlib
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace
from sqlalchemy import URL

from roigate.ledger.admin.file_identity import FileIdentity, identify
from roigate.ledger.repositories.pipeline_spend import PipelineSpend
from roigate.ledger.urls import file_of, shown


class Position(msgspec.Struct, frozen=True):
    """How far a ledger's spending has got."""

    epoch: int = 0
    """Rises when an operator puts the ledger in charge, which overrules every earlier record."""
    serial: int = 0
    """Counts the transactions that booked or changed a job, dry runs aside, and later pauses and costs."""
    job_id: str | None = None
    job_at: datetime | None = None
    """The last such job, and when it was created."""

    @property
    def order(self) -> tuple[int, int]:
        return self.epoch, self.serial


class SpendRecord(msgspec.Struct, frozen=True, kw_only=True):
    ledger_id: str
    address: str
    position: Position
    month: datetime | None = None
    by_model_usd: dict[str, float] = {}
    """What jobs had spent or reserved in `month`, the last in which there were any."""
    pipelines: PipelineSpend | None = None
    live: bool = False
    from_variable: bool = False
    """Whether it was used without `dry_run`, and whether `ROIGATE_STATE` named it."""
    config_folder: FileIdentity | None = None
    file: FileIdentity | None = None
    """Each write makes a new file, so one that was copied or put back names another than itself."""


@dataclass(frozen=True, slots=True)
class SpendFile:
    path: Path
    record: SpendRecord
    original: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class SpendFiles:
    """Those of one config. Without a config there is only the one beside a SQLite file."""

    config_path: Path | None = None
    work_folder: Path | None = None
    live: bool = False
    from_variable: bool = False

    def paths(self, url: URL) -> list[Path]:
        found = [beside(url)]
        if self.config_path and self.work_folder:
            found += [self.work_folder / f"{self.config_path.name}.spent", self._in_state_folder()]
        return [path for path in found if path]

    def read(self, url: URL, ledger_id: str | None) -> list[SpendFile]:
        """Those that bear on the ledger at `url`. One that cannot be read says nothing."""
        files = [file for path in self.paths(url) if (file := _read(path))]
        # A new folder under an old one's name is a new installation, unless it holds the old ledger.
        outside, folder = self._in_state_folder(), self._config_folder()
        return [
            file
            for file in files
            if file.path != outside
            or file.record.ledger_id == ledger_id
            or (folder and folder.matches(file.record.config_folder))
        ]

    def write(self, url: URL, record: SpendRecord) -> None:
        """Wherever it can be, since a container may have only one place to write, or none."""
        for path in self.paths(url):
            if (wanted := self._update(path, record)) is not None:
                with suppress(OSError):
                    _write(path, wanted)

    def lag_behind(self, url: URL, ledger_id: str, position: Position) -> bool:
        """Whether `write` has anything to do."""
        record = SpendRecord(ledger_id=ledger_id, address=shown(url), position=position)
        return any(self._update(path, record) for path in self.paths(url))

    def _update(self, path: Path, record: SpendRecord) -> SpendRecord | None:
        """What the file should say, unless it says as much already."""
        if path == self._in_state_folder() and not record.position.serial:
            return None  # A trial leaves nothing outside its own folder.
        record = replace(
            record, live=self.live, from_variable=self.from_variable, config_folder=self._config_folder()
        )
        if (file := _read(path)) is None or file.record.ledger_id != record.ledger_id:
            return record
        old = file.record
        record = replace(
            record, live=self.live or old.live, from_variable=self.from_variable or old.from_variable
        )
        said = [(each.position, each.address, each.live, each.from_variable) for each in (old, record)]
        if old.position.order > record.position.order or (said[0] == said[1] and file.original):
            return None
        return record

    def _in_state_folder(self) -> Path | None:
        # `expanduser` leaves the tilde where a container's user has no home.
        home = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))  # noqa: PTH111
        if self.config_path is None or not home.is_absolute():
            return None
        return home / "roigate" / f"{hashlib.sha256(os.fsencode(self.config_path)).hexdigest()[:24]}.spent"

    def _config_folder(self) -> FileIdentity | None:
        with suppress(OSError):
            return identify(self.config_path.parent) if self.config_path else None
        return None


def beside(url: URL) -> Path | None:
    return (file := file_of(url)) and Path(f"{file}-spent")


def _read(path: Path) -> SpendFile | None:
    # Twice, since another process may replace the file between the reading and the look at its identity.
    try:
        for _ in range(2):
            record = msgspec.json.decode(path.read_bytes(), type=SpendRecord)
            if original := identify(path).matches(record.file):
                break
    except (OSError, ValueError):
        return None
    return SpendFile(path, record, original)


def _write(path: Path, record: SpendRecord) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            file.write(msgspec.json.encode(replace(record, file=identify(draft))))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
