"""The predictions and labels of one delivery, on their way into segments."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from roigate.domain.calendar import ORIGIN
from roigate.domain.identifiers import version_names
from roigate.domain.records import Label, Prediction
from roigate.evidence.classes import Classes
from roigate.evidence.expressions import literal
from roigate.evidence.join import DAY_US, MICROSECOND, EvidenceRules, Receipt, micros
from roigate.evidence.query import window_sql
from roigate.evidence.record_table import RecordTable
from roigate.ledger.evidence.feature_samples import ROWS_PER_WINDOW, FeatureRow
from roigate.ledger.evidence.rows.keys import DayNumbers, KeyIndex, Keys, key_sql
from roigate.ledger.evidence.rows.packing import SLICE_ROWS, pack_labels, pack_predictions, pack_table
from roigate.ledger.evidence.rows.segments import ROW_KINDS, NewSegment, RowKind
from roigate.ledger.evidence.rows.workspace import COLUMNS


@dataclass
class RowDelivery:
    rules: EvidenceRules
    number: int
    """Of two records with the same time, that of the higher number counts."""
    today: int
    stored: KeyIndex
    """Of the predictions that the ledger had."""
    closed_days: set[int]
    """Their windows have expired."""
    known_versions: list[str]
    """Those that may have another spelling."""
    segments: dict[RowKind, list[NewSegment]] = field(default_factory=lambda: {k: [] for k in ROW_KINDS})
    receipts: dict[RowKind, Receipt] = field(default_factory=lambda: {k: Receipt() for k in ROW_KINDS})
    classes: Classes = field(default_factory=Classes)
    first_seen: dict[tuple[str | None, bool], datetime] = field(default_factory=dict)
    """By version, and whether as a shadow."""
    features: list[FeatureRow] = field(default_factory=list)
    _own: tuple[int, KeyIndex] = (0, KeyIndex())

    def add_records(self, kind: RowKind, records: Sequence[Any]) -> None:
        """They must have passed `validation.faults`."""
        self.receipts[kind].received += len(records)
        if kind == "labels":
            self._add_labels(records)
        else:
            self._add_predictions(records)

    def add_table(self, kind: RowKind, table: RecordTable, folder: Path) -> None:
        """`folder` takes the segments' files."""
        database, kept, day = table.database, "TRUE", f"floor(time_us / {DAY_US})::BIGINT"
        constants = table.constants | {
            "delivery": f"{self.number}::BIGINT",
            "received_day": f"{self.today}::BIGINT",
        }
        columns = {name: name for name in (*COLUMNS[kind], "features")} | {"key": key_sql("id"), "day": day}
        if kind == "predictions":
            renamed = self._renamed([name for name, _ in table.first_seen if name is not None])
            version = "".join(f" WHEN {literal(sent)} THEN {literal(name)}" for sent, name in renamed.items())
            columns["version"] = f"CASE version{version} ELSE version END" if renamed else "version"
            constants["sample_rate"] = literal(self.rules.sample_rate)
            kept = f"{day} NOT IN ({', '.join(map(str, self.closed_days))})" if self.closed_days else kept
            for (name, shadow), time_us in table.first_seen.items():
                self._saw(renamed.get(name or "", name), shadow, time_us)
        else:
            constants["day"] = "0"
        self.classes.count(kind[:-1], table.values.items(), self.rules.loss)
        varying = ", ".join(f"{sql} AS {name}" for name, sql in columns.items() if name not in constants)
        packed = 0
        for start in range(0, table.last_line, SLICE_ROWS):
            database.execute(
                f"CREATE OR REPLACE TABLE slice AS SELECT {varying} FROM ({table.query}) "
                f"WHERE line > {start} AND line <= {start + SLICE_ROWS} AND {kept}"
            )
            if table.has_features:
                self._sample_slice(table)
            new = pack_table(database, "slice", kind, self.filing, folder, constants)
            self.segments[kind] += new
            packed += sum(each.rows for each in new)
        self.receipts[kind].add(Receipt(table.rows, expired=table.rows - packed))

    def filing(self, keys: Keys) -> DayNumbers:
        count, own = self._own
        new = self.segments["predictions"]
        self._own = len(new), own.plus([each.entries for each in new[count:]])
        return KeyIndex(self.stored.runs + self._own[1].runs).last_days(keys)

    def _add_labels(self, records: Sequence[Label]) -> None:
        known = [each for each in records if each.label is not None]
        self.receipts["labels"].unknown += len(records) - len(known)
        if known:
            self._count("label", known)
            self.segments["labels"].append(pack_labels(known, self.filing, self.number, self.today))

    def _add_predictions(self, records: Sequence[Prediction]) -> None:
        if self.closed_days:
            sent, records = records, [r for r in records if micros(r.time) // DAY_US not in self.closed_days]
            self.receipts["predictions"].expired += len(sent) - len(records)
        if not records:
            return
        if renamed := self._renamed({each.version for each in records if each.version}):
            records = [
                msgspec.structs.replace(each, version=renamed.get(each.version or "", each.version))
                for each in records
            ]
        times_us = [(each.time - ORIGIN) // MICROSECOND for each in records]
        roles = [(each.version, each.shadow) for each in records]
        # Of equal keys a dict keeps the last, which here is the earliest.
        order = np.argsort(times_us)[::-1].tolist()
        for (version, shadow), at in {roles[at]: at for at in order}.items():
            self._saw(version, shadow, times_us[at])
        self._count("prediction", records)
        self.features += [(r.id, r.time, r.features) for r in records if r.features and not r.shadow]
        packed = pack_predictions(records, times_us, self.rules.sample_rate, self.number, self.today)
        self.segments["predictions"].append(packed)

    def _count(self, field: str, records: Sequence[Any]) -> None:
        if self.rules.loss.takes_classes(field):
            counts = Counter([getattr(each, field) for each in records])
            self.classes.count(field, counts.items(), self.rules.loss)

    def _renamed(self, sent: set[str] | list[str]) -> dict[str, str]:
        return version_names(sent, {*self.known_versions, *(name for name, _ in self.first_seen if name)})

    def _saw(self, version: str | None, shadow: bool, time_us: int) -> None:
        time = ORIGIN + time_us * MICROSECOND
        self.first_seen[version, shadow] = min(time, self.first_seen.get((version, shadow), time))

    def _sample_slice(self, table: RecordTable) -> None:
        window = window_sql("time_us", self.rules.window_us)
        rows = table.database.execute(
            "SELECT id, time_us, features FROM slice WHERE rowid IN ("
            f"SELECT unnest(min_by(rowid, key, {ROWS_PER_WINDOW})) FROM slice "
            f"WHERE NOT {table.constants.get('shadow', 'shadow')} AND features <> '{{}}' GROUP BY {window})"
        ).fetchall()
        self.features += [(id, ORIGIN + us * MICROSECOND, msgspec.json.decode(text)) for id, us, text in rows]
