"""The embedded DuckDB, over files, folders, globs and S3. A file that has not changed is not read again."""

import fcntl
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from roigate.domain.errors import RoigateError
from roigate.domain.settings.records import RecordSettings
from roigate.engines.base import SCORE_COLUMNS, Engine, Span, matches_query
from roigate.engines.file_parts import COLUMNS, MEMORY_MB, FilePart, PartCache, TableListing, grouped
from roigate.evidence.join import MICROSECOND, EvidenceRules, micros
from roigate.evidence.query import NO_IDS, Scope, join_sql
from roigate.ledger.evidence.rows.keys import key_sql
from roigate.ledger.evidence.rows.segments import ROW_KINDS, RowKind
from roigate.ledger.evidence.rows.summing import run_query
from roigate.ledger.evidence.rows.workspace import Workspace, workspace


@contextmanager
def open_files(
    listings: Mapping[RowKind, TableListing],
    folder: Path,
    settings: RecordSettings,
    rules: EvidenceRules,
    memo: str,
) -> Iterator["FileEngine"]:
    """`folder` is the model's own. Another process that wants it waits."""
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with (folder / "lock").open("w") as lock, workspace(MEMORY_MB, ordered=False) as work:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield FileEngine(listings, folder, work, PartCache(folder, work, settings, rules), rules, memo)
    except (duckdb.Error, OSError) as error:
        cause = str(error).partition("\n")[0][:300]
        raise RoigateError(f"{cause}. If the cache is damaged, delete {folder}") from None


class FileEngine(Engine):
    """Its memo names a manifest: the parts that the stored sums were made from."""

    sees_changes = True

    def __init__(
        self,
        listings: Mapping[RowKind, TableListing],
        folder: Path,
        work: Workspace,
        cache: PartCache,
        rules: EvidenceRules,
        memo: str,
    ) -> None:
        super().__init__(rules)
        self._listings, self._folder, self._work, self._cache = listings, folder, work, cache
        self._parts: list[FilePart] = []
        with suppress(FileNotFoundError):
            self._parts = msgspec.json.decode((folder / f"{memo}.json").read_bytes(), type=list[FilePart])
        self._rewritten, self._shrunk = list[FilePart](), False
        for part in self._parts:
            present = listings[part.kind].fingerprints
            kept = {name: mark for name, mark in part.files.items() if present.get(name) == mark}
            if any(name in present for name in part.files.keys() - kept.keys()):
                self._rewritten.append(part)
            self._shrunk |= kept != part.files
            part.files = kept
        self._parts = [part for part in self._parts if part.files]
        self._new: list[FilePart] = []
        for kind, listing in listings.items():
            known = {name for part in self._of(kind) for name in part.files}
            self._new += grouped(
                kind, {n: mark for n, mark in listing.fingerprints.items() if n not in known}
            )
        self._parts += self._new
        self._measured, self._selected = False, list[FilePart]()

    def changed_from(self, start_us: int) -> int | None:
        """A file that was only removed has expired, and is no reason to sum a closed window again."""
        if not self._new and not self._shrunk:
            return None
        self._measure()
        times = [part.first_us for part in (*self._rewritten, *self._new)]
        if labels := [part for part in self._new if part.kind == "labels"]:
            times.append(self._first_labelled(labels, min(us for us in (start_us, *times) if us is not None)))
        return min(us for us in (start_us, *times) if us is not None)

    def select(self, span: Span, shadows: str) -> None:
        self._measure()
        self._selected = [
            part
            for part in self._of("labels")
            if part.unmatched is None or span.start_us is None or (part.last_us or 0) >= span.start_us
        ]
        self.has_features = any(part.has_features for part in self._within(span))
        run = self._work.database.execute
        run(f"CREATE OR REPLACE VIEW table_predictions AS {self._predictions(span)}")
        run(f"CREATE OR REPLACE VIEW table_labels AS {self._scan('labels', self._selected)}")
        run(
            "CREATE OR REPLACE TABLE ledger_shadows AS SELECT unnest(from_json(?, ?), max_depth := 2)",
            [shadows, msgspec.json.encode([SCORE_COLUMNS]).decode()],
        )

    def rows(self, query: str) -> list[Any]:
        return self._work.rows(query)

    def statement(self, query: str, span: Span) -> str:
        notes = [
            f"-- table_{kind}: the checked rows of {listing.address!r}. Of its {len(listing.fingerprints):,} "
            f"file(s), {sum(len(p.files) for p in self._new if p.kind == kind):,} are new or changed."
            for kind, listing in self._listings.items()
        ]
        return "\n".join([*notes, query])

    def repeated(self, relations: str) -> tuple[str, str]:
        """Hashes are quicker to count than ids, and each query is spared the counting."""
        queries = []
        for kind in ROW_KINDS:
            self._work.database.execute(
                f"CREATE OR REPLACE TABLE twice_{kind} AS WITH {relations} "
                f"SELECT hash(id) AS key FROM {kind} GROUP BY key HAVING count(*) > 1"
            )
            if not self.rows(f"FROM twice_{kind} LIMIT 1"):
                queries.append(NO_IDS)
                continue
            self._work.database.execute(
                f"CREATE OR REPLACE TABLE twice_{kind} AS WITH {relations} "
                f"SELECT DISTINCT id FROM {kind} WHERE hash(id) IN (FROM twice_{kind})"
            )
            queries.append(f"SELECT id FROM twice_{kind}")
        return queries[0], queries[1]

    def plugin_sums(self, relations: str, scope: Scope) -> list[Any]:
        for kind in ROW_KINDS:
            self._work.database.execute(
                f"CREATE OR REPLACE VIEW {kind} AS WITH {relations} SELECT *, hash(id) AS key FROM {kind}"
            )
        return run_query(self._work, self.rules, scope, join_sql(self.rules, scope))

    def one_in(self, ids: int) -> str:
        return f"hash(id) % {ids} = 0"

    def sample_order(self, id: str) -> str:
        return key_sql(id)

    def unmatched_labels(self) -> int:
        """Labels that have no prediction yet are read for as long as today's predictions are."""
        unsettled = [part for part in self._selected if part.unmatched != 0 or self._overtaken(part)]
        query = matches_query(f"({self._scan('labels', unsettled)})", key="hash")
        found = {row[0]: row[1:] for row in self.rows(query)}
        for number, part in enumerate(unsettled):
            unmatched, last_us, _ = found.get(number, (0, None, None))
            waits_until = self._newest_us() if unmatched and part.unmatched is None else None
            part.last_us = max(
                (us for us in (part.last_us, last_us, waits_until) if us is not None), default=None
            )
            part.unmatched = unmatched if part.unmatched is None else min(part.unmatched, unmatched)
        return sum(part.unmatched or 0 for part in self._of("labels"))

    def memo(self) -> str:
        manifest = msgspec.json.encode(self._parts)
        name = hashlib.sha256(manifest).hexdigest()[:24]
        (unfinished := self._folder / "manifest").write_bytes(manifest)
        self._manifest_path = unfinished.rename(self._folder / f"{name}.json")
        return name

    def committed(self) -> None:
        for path in set(self._folder.glob("*.json")) - {self._manifest_path}:
            path.unlink()
        kept = (part for part in self._parts if (part.last_us or 0) >= self._horizon_us())
        self._cache.keep_only({self._cache.path(part, self._listings[part.kind]) for part in kept})

    def _of(self, kind: RowKind) -> list[FilePart]:
        return [part for part in self._parts if part.kind == kind]

    def _within(self, span: Span) -> list[FilePart]:
        return [
            part
            for part in self._of("predictions")
            if part.first_us is not None and span.overlaps(part.first_us, part.last_us or 0)
        ]

    def _predictions(self, span: Span) -> str:
        return f"FROM ({self._scan('predictions', self._within(span))}) WHERE {span.sql()}"

    def _newest_us(self) -> int:
        """A stray row from the future does not count."""
        newest = max((part.last_us or 0 for part in self._of("predictions")), default=0)
        return min(newest, micros(datetime.now(UTC)))

    def _horizon_us(self) -> int:
        return self._newest_us() - self.rules.retention // MICROSECOND

    def _overtaken(self, labels: FilePart) -> bool:
        """Whether new predictions may share its labels, through `label_id`."""
        return any(p.kind == "predictions" and (p.last_us or 0) > (labels.last_us or 0) for p in self._new)

    def _scan(self, kind: RowKind, parts: Iterable[FilePart]) -> str:
        empty = ", ".join(f"NULL::{type} AS {name}" for name, type in COLUMNS[kind].items())
        scans = [
            f"SELECT *, {number} AS part {self._cache.scan(part, self._listings[kind])}"
            for number, part in enumerate(parts)
        ]
        return " UNION ALL ".join(scans) or f"SELECT {empty}, 0 AS part WHERE FALSE"

    def _measure(self) -> None:
        for part in () if self._measured else self._new:
            if part.kind == "predictions":
                ((part.first_us, part.last_us, part.has_features),) = self.rows(
                    "SELECT min(time_us), max(time_us), count(features) > 0 "
                    f"FROM ({self._scan(part.kind, [part])})"
                )
        self._measured = True

    def _first_labelled(self, labels: list[FilePart], start_us: int) -> int | None:
        """The oldest prediction that these labels are for, within the retention, if it is before `start_us`.

        Older predictions are searched only if the open windows do not account for every label.
        """
        older = Span(min(self._horizon_us(), start_us), start_us)
        ids = f"SELECT id FROM ({self._scan('labels', labels)})"
        recent = f"SELECT id FROM ({self._predictions(Span(start_us))}) WHERE label_id IS NULL"
        if not self._within(older) or not self.rows(f"{ids} ANTI JOIN ({recent}) USING (id) LIMIT 1"):
            return None
        ((first_us,),) = self.rows(
            f"SELECT min(time_us) FROM ({self._predictions(older)}) WHERE coalesce(label_id, id) IN ({ids})"
        )
        return None if first_us is None else int(first_us)
