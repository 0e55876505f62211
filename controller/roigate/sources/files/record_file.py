"""Reads a file of records in checked batches, in memory that does not grow with the file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from roigate.domain.errors import InputError
from roigate.domain.records import RECORD_TYPES, Kind, Record, required_fields
from roigate.domain.settings.records import RecordSettings
from roigate.evidence.json_batches import DECODERS, explained
from roigate.evidence.losses import Loss
from roigate.evidence.record_table import RecordTable
from roigate.evidence.validation import MAX_RECORDS, faults, too_many_versions
from roigate.evidence.values import UNKNOWN_MARKS
from roigate.sources.files.plain_rows import plain_rows
from roigate.sources.files.record_fields import Field, Fields
from roigate.tables.cells import Cells, quoted
from roigate.tables.column_names import named_cell
from roigate.tables.files import TableFiles
from roigate.tables.numbers import is_missing
from roigate.tables.open import open_cells

_DEFAULTS = {"shadow": "false", "weight": "1"}
_BATCH_CHARACTERS = 4 << 20
_FAULTS_SHOWN = 5


@dataclass
class RecordFile:
    """The last three fields are filled in as the file is read."""

    path: Path | TableFiles
    kind: Kind
    settings: RecordSettings
    loss: Loss
    skip_bad_rows: bool = False
    name: str = ""
    """What messages call the file, if not its path."""
    memory_mb: int = 400
    mend: str = "Nothing was loaded: mend the file, or pass --skip-bad-rows"
    skipped: int = 0
    first_faults: list[str] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)

    def batches(self) -> Iterator[tuple[Kind, list[Record] | RecordTable]]:
        """Raises InputError at a bad row, which may come after good batches: stage them until the end."""
        names: Mapping[str, str] = getattr(self.settings.columns, self.kind)
        expected = [names.get(name, name) for name in RECORD_TYPES[self.kind].__struct_fields__]
        expected += self.settings.features if self.kind == "predictions" else ()
        source, versions, good = self.name or str(self.path), set[str | None](), 0
        format = self.settings.format
        with open_cells(
            self.path, source, format, expected, memory_mb=self.memory_mb, one_pass=True
        ) as cells:
            if not cells.names and not cells.one("FROM cells"):
                return
            cells, fields, rows = self._check_cells(cells, names)
            table, rest = None, "checked"
            if rows > MAX_RECORDS and self.kind in ("predictions", "labels"):
                table, rest = plain_rows(cells, self.kind, fields, self.loss), "doubtful"
                versions.update(version for version, _ in table.first_seen)
            pairs = ", ".join(f'{quoted(name)}, "{name}"' for name in fields)
            if "version" not in fields and self.kind == "predictions":
                pairs += ", 'version', NULL"
            query = (
                f"SELECT line, json_object({pairs})::VARCHAR FROM {rest} WHERE fault IS NULL ORDER BY line"
            )
            found = cells.database.execute(query)
            for batch in chain(_cut(iter(lambda: found.fetchmany(250), [])), [[]]):
                records = self._records(cells, batch)
                if fault := too_many_versions(self.kind, records, versions):
                    raise InputError(f"{source} has {fault}")
                good += len(records)
                if records:
                    yield self.kind, records
            if table:
                good += len(table)
                yield self.kind, table
        if self.skipped and not good:
            raise InputError(f"{source} has no good row. {self.first_faults[0]}")

    def _fields(self, cells: Cells, names: Mapping[str, str]) -> dict[str, Field]:
        reader = Fields(cells, self.kind, names, self.loss)
        found: dict[str, Field] = {}
        for name in RECORD_TYPES[self.kind].__struct_fields__:
            if name == "features" and self.settings.features:
                found[name] = reader.features(self.settings.features)
            elif read := reader.read(name, name in required_fields(self.kind)):
                found[name] = read
        self.unused_columns = [name for name in cells.names if name not in reader.used]
        if "label" in found and not self.loss.takes_classes("label"):
            cell, marks = named_cell(cells, names.get("label", "label"), set()), tuple(sorted(UNKNOWN_MARKS))
            absent = f"CASE WHEN NOT {is_missing(str(cell), marks)} THEN {found['label'].absent} END"
            found["label"] = replace(found["label"], absent=absent)
        return found

    def _check_cells(self, cells: Cells, names: Mapping[str, str]) -> tuple[Cells, list[str], int]:
        """Makes `checked`: each row's line, fault and fields. Returns the cells, the fields and its size."""
        if not cells.names:
            raise InputError(f"{cells.name} holds no JSON object with a field in it")
        found: dict[str, Field] = {}

        def columns(cells: Cells) -> tuple[str, str]:
            found.update(self._fields(cells, names))
            values = ", ".join(f"{each.value} AS v_{name}" for name, each in found.items())
            why = ", ".join(
                f"CASE WHEN v_{name} IS NULL THEN {each.absent} END" for name, each in found.items()
            )
            shown = ", ".join(
                f'coalesce(v_{name}, {_DEFAULTS.get(name, "NULL")}) AS "{name}"' for name in found
            )
            return values, f"coalesce(fault, {why}) AS fault, {shown}"

        cells, rows = cells.store("checked", columns)
        bad = cells.database.execute(
            f"SELECT line, fault FROM checked WHERE fault IS NOT NULL ORDER BY line LIMIT {_FAULTS_SHOWN}"
        ).fetchall()
        if bad:
            count, ambiguous = cells.one(
                "SELECT count(*), min((line, fault)) FILTER (ends_with(fault, 'in the config)')) "
                "FROM checked WHERE fault IS NOT NULL"
            ) or (0, None)
            if ambiguous:
                # Such rows are not bad, and skipping them would drop good evidence.
                raise InputError(f"{cells.where(ambiguous[0])}: {ambiguous[1]}")
            self._refuse(cells, bad, count)
        return cells, list(found), rows

    def _records(self, cells: Cells, batch: list[tuple[int, str]]) -> list[Record]:
        type, bad = RECORD_TYPES[self.kind], []
        lines = [line for line, _ in batch]
        try:
            records: list[Any] = DECODERS[self.kind].decode(f"[{','.join([text for _, text in batch])}]")
        except msgspec.DecodeError:
            records, lines = [], []
            for line, text in batch:
                try:
                    records.append(msgspec.json.decode(text, type=type, strict=False))
                    lines.append(line)
                except msgspec.DecodeError as error:
                    bad.append((line, explained(error)))
        refused = dict(faults(self.kind, records, self.loss))
        bad += [(lines[at], fault) for at, fault in refused.items()]
        if not bad:
            return records
        self._refuse(cells, sorted(bad), len(bad))
        return [record for at, record in enumerate(records) if at not in refused]

    def _refuse(self, cells: Cells, bad: list[tuple[int, str]], count: int) -> None:
        shown = [f"{cells.where(line)}: {fault}" for line, fault in bad[:_FAULTS_SHOWN]]
        if not self.skip_bad_rows:
            more = f", and {count - len(shown):,} more bad rows" if count > len(shown) else ""
            listed = "\n".join(shown)
            raise InputError(f"{listed}{more}. {self.mend}")
        self.skipped += count
        self.first_faults = (self.first_faults + shown)[:_FAULTS_SHOWN]


def _cut(chunks: Iterator[list[Any]]) -> Iterator[list[tuple[int, str]]]:
    """Batches that are bounded in records and in size, since a record with features can be large."""
    batch: list[tuple[int, str]] = []
    characters = 0
    for chunk in chunks:
        batch += chunk
        characters += sum([len(text) for _, text in chunk])
        if len(batch) >= MAX_RECORDS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
