"""From a model's `tables` to a read of them, whose failure becomes the model's alert."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from roigate.config.schema import Config
from roigate.domain.checks import CheckResult
from roigate.domain.errors import InputError, LedgerError, OvertakenError, RoigateError
from roigate.domain.state import ScoringRow
from roigate.engines.registry import open_engine
from roigate.engines.schedule import SyncLog
from roigate.ledger.database import SqlLedger

if TYPE_CHECKING:
    from roigate.engines.sync import SyncResult, TableSync
    from roigate.ledger.evidence.ingest import Ingestor

MAX_WAIT = timedelta(hours=1)


class ModelTables:
    def __init__(
        self,
        config: Config,
        ledger: SqlLedger,
        ingestor: Callable[[], "Ingestor"],
        closed: Callable[[], bool],
    ) -> None:
        self._config, self._ledger, self._ingestor, self._closed = config, ledger, ingestor, closed
        self.models = [name for name, model in config.models.items() if model.tables]
        self._behind_since: dict[str, datetime] = {}

    def behind(self, now: datetime) -> set[str]:
        """The models that must be read before they are decided on. None waits for ever, or unseen."""
        if not self.models:
            return set()
        with self._ledger.read() as tx:
            logs = {name: log for name, log in self._logs(self.models).items() if log.is_behind(tx, now)}
        self._behind_since = {name: self._behind_since.get(name, now) for name in logs}
        for name, since in self._behind_since.items():
            if now - since > MAX_WAIT:
                self._fail(name, "no read has ended in over an hour", now)
                del logs[name]
        return set(logs)

    def sync_if_due(self, name: str, now: datetime) -> None:
        """A failure shows as the model's alert alone."""
        with self._ledger.read() as tx:
            due = any(log.is_due(tx, now) for log in self._logs([name]).values())
        if due and not self._closed():
            self.sync_quietly(name, now)

    def sync_quietly(self, name: str, now: datetime) -> None:
        try:
            self.sync(name, now)
        except LedgerError:
            raise
        except RoigateError:
            pass

    def sync(self, name: str, now: datetime, *, full: bool = False) -> "SyncResult":
        # After a change of loss or window, this hides the old sums and restates any `losses` records.
        self._ingestor().recompute(name, now)
        try:
            return self._read(name, now).run(full=full, stopped=self._closed)
        except OvertakenError:
            raise
        except Exception as error:
            if not self._closed():
                with suppress(LedgerError):
                    self._fail(name, str(error), now)
            raise

    def statement(self, name: str, now: datetime, *, full: bool = False) -> str:
        if self._ingestor().rules[name].loss.kind == "plugin":
            raise InputError("a loss plugin runs in Python, so there is no one query to show")
        return self._read(name, now).statement(full=full)

    def check(self, name: str, now: datetime) -> CheckResult:
        """Lists the files, or asks the warehouse for its columns. No row is read."""
        subject = f"models.{name}.tables"
        try:
            self._read(name, now).statement()
        except RoigateError as error:
            return CheckResult("error", subject, str(error))
        return CheckResult("ok", subject, "both were found; `roigate sync` reads them")

    def scoring_rows(
        self, name: str, windows: Sequence[int], limit: int, now: datetime
    ) -> dict[int, list[ScoringRow]]:
        """Never an InputError, which would fail a job for what is no fault of its own."""
        try:
            drawn = self._read(name, now).scoring_rows(windows, limit)
        except InputError as error:
            raise RoigateError(f"the tables cannot be read: {error}") from None
        if windows and not any(drawn.values()):
            raise RoigateError("the tables no longer have labelled rows of those windows")
        return drawn

    def _fail(self, name: str, cause: str, now: datetime) -> None:
        from roigate.ledger.evidence.writer import EvidenceWriter

        with self._ledger.write() as tx:
            # This makes the model's stream, under which the attempt is noted.
            EvidenceWriter(tx, name, self._ingestor().rules[name], now)
            self._log(name).failed(tx, cause, now)

    def _read(self, name: str, now: datetime) -> "TableSync":
        from roigate.engines.sync import TableSync

        config, settings, rules = self._config, self._config.models[name], self._ingestor().rules[name]
        assert settings.tables is not None
        cache = config.work_folder / "tables" / name
        opener = partial(
            open_engine,
            settings.tables,
            settings.records,
            rules,
            aws_region=config.aws.region,
            base=config.folder,
            cache=cache,
        )
        return TableSync(self._ledger, self._log(name), rules, opener, now)

    def _log(self, name: str) -> SyncLog:
        return SyncLog(name, self._config.models[name], self._ingestor().rules[name].definition_hash)

    def _logs(self, names: Sequence[str]) -> Mapping[str, SyncLog]:
        """A model whose loss cannot be loaded is held for that, and has its alert."""
        return {name: self._log(name) for name in names if name in self._ingestor().rules}
