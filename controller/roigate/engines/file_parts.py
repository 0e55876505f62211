"""A table's files in groups. Each group is read as `ingest` reads it, once, and kept as Parquet."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from roigate.domain.settings.records import RecordSettings
from roigate.evidence.expressions import literal
from roigate.evidence.join import EvidenceRules, micros
from roigate.evidence.record_table import RecordTable
from roigate.ledger.evidence.rows.segments import RowKind
from roigate.ledger.evidence.rows.workspace import Workspace
from roigate.sources.files.locate import fetched_files, find_files
from roigate.sources.files.record_file import RecordFile
from roigate.tables.files import TableFile, TableFiles

_OF_ANY_ROW = {"id": "VARCHAR", "time_us": "BIGINT", "value_number": "DOUBLE", "value_text": "VARCHAR"}
COLUMNS: dict[RowKind, dict[str, str]] = {
    "labels": _OF_ANY_ROW,
    "predictions": _OF_ANY_ROW
    | {"label_id": "VARCHAR", "version": "VARCHAR", "shadow": "BOOLEAN", "weight": "DOUBLE"}
    | {"features": "VARCHAR"},
}
MEMORY_MB = 2_000
_MEND = "Mend the file, or leave it out of the table"
_MAX_GROUPS, _MIN_FILES = 16, 4
"""Each group costs the reader some queries, and a change to one of its files has all of them read again."""


class FilePart(msgspec.Struct):
    kind: RowKind
    files: dict[str, str]
    """The fingerprint of each, by name."""
    first_us: int | None = None
    last_us: int | None = None
    """Of its predictions, or of those that its labels are for. None while unknown, or if there are none."""
    unmatched: int | None = None
    """Of its labels. None until they have been joined."""
    has_features: bool = False


class TableListing:
    """The files at one address, as they are now."""

    def __init__(self, address: str, base: Path, aws_region: str) -> None:
        self.address, self._path = address, base / Path(address).expanduser()
        if self._path.is_file():
            found = self._path.stat()
            self.fingerprints = {"": f"{found.st_size} {found.st_mtime_ns}"}
        else:
            self._store, entries = find_files(address, base, aws_region)
            self._entries = {entry.name: entry for entry in entries}
            self.fingerprints = {entry.name: entry.fingerprint for entry in entries}

    @contextmanager
    def opened(self, names: Sequence[str]) -> Iterator[TableFiles]:
        if names == [""]:
            yield TableFiles(self.address, [TableFile(self._path, self.address)])
            return
        with fetched_files(self.address, self._store, [self._entries[name] for name in names]) as files:
            yield files


def grouped(kind: RowKind, files: Mapping[str, str]) -> list[FilePart]:
    """Neighbours by name, which are usually neighbours in time. The last groups are the smallest."""
    names, parts, size = sorted(files), list[FilePart](), _MIN_FILES
    largest = max(-(-len(names) // _MAX_GROUPS), _MIN_FILES)
    while names:
        names, some = names[:-size], names[-size:]
        parts.insert(0, FilePart(kind, {name: files[name] for name in some}))
        size = min(2 * size, 4 * largest)
    return parts


class PartCache:
    """Anything in its folder may be deleted, and is then read again when it is needed."""

    def __init__(self, folder: Path, work: Workspace, settings: RecordSettings, rules: EvidenceRules) -> None:
        self._folder, self._work, self._settings, self._rules = folder, work, settings, rules

    def path(self, part: FilePart, listing: TableListing) -> Path:
        reading = self._settings.model_dump_json(include={"columns", "features", "format"})
        identity = [part.kind, listing.address, part.files, reading, self._rules.loss.definition]
        return self._folder / hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:24]

    def scan(self, part: FilePart, listing: TableListing) -> str:
        """A query for its rows, with the COLUMNS of its kind."""
        if not (path := self.path(part, listing)).is_dir():
            with tempfile.TemporaryDirectory(dir=self._folder) as unfinished:
                (folder := Path(unfinished, "part")).mkdir()
                self._convert(part, listing, folder)
                folder.rename(path)
        files = ", ".join(literal(str(file)) for file in sorted(path.iterdir()))
        return f"FROM read_parquet([{files}], hive_partitioning = false)"

    def keep_only(self, paths: set[Path]) -> None:
        for path in self._folder.iterdir():
            if path.is_dir() and path not in paths:
                shutil.rmtree(path, ignore_errors=True)

    def _convert(self, part: FilePart, listing: TableListing, folder: Path) -> None:
        with listing.opened(list(part.files)) as table:
            name = table.name if table.files[1:] else table.files[0].name
            self._copy_rows(part.kind, TableFiles(name, table.files), folder)

    def _copy_rows(self, kind: RowKind, files: TableFiles, folder: Path) -> None:
        lines, loss = folder / "records.json", self._rules.loss
        with lines.open("wb") as records:
            file = RecordFile(files, kind, self._settings, loss, memory_mb=MEMORY_MB, mend=_MEND)
            for _, batch in file.batches():
                if isinstance(batch, RecordTable):
                    batch.database.execute(_copy(kind, batch.query, folder / "table"))
                else:
                    records.write(msgspec.json.Encoder().encode_lines(_rows(kind, batch)))
        options = "format = 'newline_delimited', hive_partitioning = false"
        source = f"read_json({literal(str(lines))}, columns = {COLUMNS[kind]}, {options})"
        self._work.database.execute(_copy(kind, f"FROM {source}", folder / "records"))
        lines.unlink()


def _copy(kind: RowKind, query: str, path: Path) -> str:
    typed = ", ".join(f"{name}::{type} AS {name}" for name, type in COLUMNS[kind].items())
    # Ids are random, so packing them would double the time and save little.
    options = "COMPRESSION uncompressed, WRITE_BLOOM_FILTER false, DICTIONARY_SIZE_LIMIT 4096"
    return f"COPY (SELECT {typed} FROM ({query})) TO {literal(str(path))} (FORMAT parquet, {options})"


def _rows(kind: RowKind, records: Sequence[Any]) -> Iterator[dict[str, Any]]:
    for each in records:
        if (value := getattr(each, kind[:-1])) is None:
            continue
        row = {"id": each.id, "time_us": each.time and micros(each.time)}
        row["value_text" if isinstance(value, str) else "value_number"] = value
        if kind == "predictions":
            row |= {name: getattr(each, name) for name in ("label_id", "version", "shadow", "weight")}
            row["features"] = msgspec.json.encode(each.features).decode() if each.features else None
        yield row
