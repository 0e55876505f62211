"""One poll of a watched folder or S3 prefix.

A file is noted as taken in the transaction that makes its records count, so neither a crash nor a rival
can take it twice.
"""

import hashlib
import logging
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import cast

import msgspec

from roigate.domain.errors import InputError, RoigateError, TemporaryError
from roigate.domain.records import Kind
from roigate.evidence.join import Receipt
from roigate.ledger.repositories.processed_inputs import ProcessedInput
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.ingest.backlog import Backlog
from roigate.operations.logs import log
from roigate.sources.aws import Prefix
from roigate.sources.files.folder import Folder
from roigate.sources.files.pattern import Pattern
from roigate.sources.files.s3_listing import Bookmark, after_full_listing, after_new_files
from roigate.sources.files.store import ChangedError, Entry, Store
from roigate.sources.settings import SourceSettings
from roigate.wiring.app import App

MAX_TRIES = 12
"""For a file that cannot be fetched. The waits double from a minute, so these span about three days."""
FAULTS_SHOWN = 3


class FilePoll:
    def __init__(
        self, app: App, name: str, settings: SourceSettings, now: datetime, backlog: Backlog
    ) -> None:
        self._app, self._name, self._settings, self._now = app, name, settings, now
        self._backlog = backlog
        self._pattern = pattern = Pattern.of(settings.path or "")
        # Neither the source's name nor its wildcards are part of the key: editing them retakes nothing.
        self._key = _digest(pattern.bucket, pattern.root, settings.model, settings.kind)
        self.waits: list[float] = []
        """Seconds until each file that is still settling can be taken."""

    def steps(self) -> Iterator[None]:
        fact = f"listed.{_digest(self._key, self._settings.path)}"
        with self._app.ledger.read() as tx:
            saved = tx.metadata.get(fact) or "null"
        entries, complete, bookmark = self._list(msgspec.json.decode(saved, type=Bookmark | None))
        # Oldest first, since of two labels without a time the last received wins.
        new = sorted(self._new(entries, complete), key=lambda each: (each.modified_seconds, each.name))
        waits = [self._store.unsettled_seconds(entry) for entry in new]
        self.waits = list(filter(None, waits))
        ready = [
            (e, target)
            for e, wait in zip(new, waits, strict=True)
            if not wait and (target := self._target(e.name))
        ]
        pending = Counter(model for _, (model, _) in ready)
        for entry, (model, kind) in ready:
            self._backlog.hold(pending)
            with suppress(ChangedError):
                self._take(entry, model, kind)
            pending[model] -= 1
            yield
        if (text := msgspec.json.encode(bookmark).decode()) != saved:
            with self._app.ledger.write() as tx:
                tx.metadata.set(fact, text)

    def any_file(self) -> str | None:
        """The address of some file that the source covers. Nothing is taken."""
        names = (entry.name for entry in self._store.entries())
        return next((self._store.address(name) for name in names if self._target(name)), None)

    def faults(self) -> dict[str, str]:
        with self._app.ledger.read() as tx:
            faulty = tx.taken(self._key).faulty()
        by_model = defaultdict(list)
        for name, take in sorted(faulty.items(), key=lambda pair: (pair[1].time, pair[0]), reverse=True):
            if target := self._target(name):
                by_model[target[0]].append(f"{take.fault}.")
        return {
            model: f"The source {self._name} has {len(faults):,} file(s) that could not be taken. "
            "Mend or remove them, or settle their form in the model's records table. "
            + " ".join(faults[:FAULTS_SHOWN])
            for model, faults in by_model.items()
        }

    @cached_property
    def _store(self) -> Store:
        config, ledger = self._app.config, self._app.ledger.path
        if self._pattern.bucket:
            return Prefix(self._pattern, config.aws.region)
        # Closing any handle on SQLite's files would drop the locks that this process holds on them.
        files = [Path(f"{ledger}{suffix}") for suffix in ("", "-wal", "-shm", "-journal") if ledger]
        own = [config.path, config.work_folder, *files]
        return Folder(config.folder, self._pattern, self._settings.settle.total_seconds(), own)

    def _list(self, bookmark: Bookmark | None) -> tuple[list[Entry], bool, Bookmark | None]:
        """The entries, whether they are all that there are, and where the next poll starts."""
        store = self._store
        if not isinstance(store, Prefix):
            return list(store.entries()), True, None
        if bookmark is None or bookmark.full_listing_due(self._now):
            entries = list(store.entries())
            return entries, True, after_full_listing(self._pattern, entries, self._now)
        ends = bookmark.newest.items()
        entries = [entry for series, (_, name) in ends for entry in store.entries_after(series, name)]
        return entries, False, after_new_files(bookmark, self._pattern, entries)

    def _new(self, entries: list[Entry], complete: bool) -> list[Entry]:
        names = {entry.name for entry in entries}
        with self._app.ledger.read() as tx:
            taken = tx.taken(self._key)
            marks, faulty = taken.marks(names), taken.faulty()
        # Only refusals are forgotten: a folder that is unmounted for a moment must not be taken again.
        if gone := [name for name in faulty if complete and name not in names and self._target(name)]:
            with self._app.ledger.write() as tx:
                for name in gone:
                    tx.taken(self._key).forget(name)
        changed = [entry for entry in entries if marks.get(entry.name) != entry.mark]
        return [entry for entry in changed if self._due(entry, faulty.get(entry.name))]

    def _target(self, name: str) -> tuple[str, Kind] | None:
        named = self._pattern.read(name)
        if named is None or (model := named.model or self._settings.model) not in self._app.config.models:
            return None
        return str(model), cast(Kind, named.kind or self._settings.kind)

    def _rules(self, model: str) -> str:
        """All that decides whether a file is good, apart from the file."""
        records = self._app.config.models[model].records.model_dump_json()
        return _digest(records, self._app.ingestor.rules[model].basis, self._settings.skip_bad_rows)

    def _due(self, entry: Entry, last: ProcessedInput | None) -> bool:
        if (target := self._target(entry.name)) is None:
            return False
        if last is None or last.mark != entry.mark:
            return True
        if last.fault is None:
            return False
        retry = 0 < last.tries < MAX_TRIES and self._now >= last.time + timedelta(
            minutes=2 ** (last.tries - 1)
        )
        return retry or last.rules != self._rules(target[0])

    def _take(self, entry: Entry, model: str, kind: Kind) -> None:
        with self._app.ledger.read() as tx:
            last = tx.taken(self._key).get(entry.name)
        if not self._due(entry, last):
            return
        address, rules = self._store.address(entry.name), self._rules(model)
        attempt = ProcessedInput(
            time=self._now, mark=entry.mark, content=last.content if last else "", rules=rules
        )
        try:
            self._load(entry, model, kind, last, attempt)
            return
        except (TemporaryError, ChangedError):
            raise
        except InputError as error:
            # The advice about options is for `roigate ingest`.
            fault, tries = str(error).partition(". Nothing was loaded")[0].partition("\n")[0], 0
        except Exception as error:
            log("file failed", logging.ERROR, stack=not isinstance(error, RoigateError), error=str(error))
            fault, tries = str(error), 1 + (last.tries if last and last.mark == entry.mark else 0)
        fault = fault if address in fault else f"{address}: {fault}"
        log("file refused", logging.WARNING, source=self._name, file=address, error=fault)
        with self._app.ledger.write() as tx:
            self._note(tx, entry, last, replace(attempt, fault=fault, tries=tries))

    def _load(
        self, entry: Entry, model: str, kind: Kind, last: ProcessedInput | None, attempt: ProcessedInput
    ) -> None:
        from roigate.sources.files.record_file import RecordFile

        app, address = self._app, self._store.address(entry.name)
        with tempfile.TemporaryDirectory(prefix="roigate-") as folder:
            self._store.fetch(entry, path := Path(folder, "records"))
            with path.open("rb") as copy:
                content = hashlib.file_digest(copy, "sha256").hexdigest()[:32]
            if last and last.content == content:
                # Only touched, or uploaded again. Replaying it could undo a later correction.
                with app.ledger.write() as tx:
                    self._note(tx, entry, last, attempt)
                return
            records, loss = app.config.models[model].records, app.ingestor.rules[model].loss
            file = RecordFile(path, kind, records, loss, self._settings.skip_bad_rows, address)
            receipts = app.ingestor.load(
                model,
                file.batches(),
                self._now,
                claim=lambda tx: self._note(tx, entry, last, replace(attempt, content=content)),
            )
        receipt = asdict(receipts.get(kind, Receipt()))
        log("file taken", source=self._name, file=address, model=model, kind=kind, records=receipt)
        if file.skipped:
            log("rows skipped", logging.WARNING, file=address, rows=file.skipped, faults=file.first_faults)

    def _note(
        self, tx: SqlTransaction, entry: Entry, last: ProcessedInput | None, take: ProcessedInput
    ) -> None:
        taken = tx.taken(self._key)
        if self._app.closed or taken.get(entry.name) != last:
            raise ChangedError
        taken.put(entry.name, take)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
