"""When a model's tables were last read, and whether they are due again. It loads no engine."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import Deployment
from roigate.engines.state import SyncAttempt, SyncState, as_stored, is_behind, wants_another_try
from roigate.ledger.evidence.streams import stream_of
from roigate.ledger.transaction import SqlTransaction

INCIDENT = "tables"


def reading_settings(settings: ModelSettings) -> str:
    """Those that decide which rows are read, and how. A change of password is none of them."""
    address = settings.tables.engine.get_secret_value() if settings.tables and settings.tables.engine else ""
    wanted = {
        "tables": {"predictions", "labels", "partition_by"},
        "records": {"columns", "features", "format", "sample_rate"},
    }
    return re.sub(r"//.*@|\?.*", "", address) + settings.model_dump_json(include=wanted)


@dataclass(frozen=True)
class SyncLog:
    model: str
    settings: ModelSettings
    definition_hash: str

    def state(self, tx: SqlTransaction) -> SyncState:
        key = self._key(tx)
        return msgspec.json.decode((key and tx.metadata.get(key)) or "{}", type=SyncState)

    def is_behind(self, tx: SqlTransaction, now: datetime) -> bool:
        """Until a read has been tried, the model is not decided on. A failed one does not hold it."""
        state = self.state(tx)
        return is_behind(state, self.settings, self._inputs(state, tx.versions.deployments(self.model)), now)

    def is_due(self, tx: SqlTransaction, now: datetime) -> bool:
        is_files = self.settings.tables is not None and self.settings.tables.engine_name == "duckdb"
        return self.is_behind(tx, now) or wants_another_try(self.state(tx), is_files, now)

    def worked(
        self,
        tx: SqlTransaction,
        state: SyncState,
        now: datetime,
        deployments: Sequence[Deployment] | None = None,
    ) -> None:
        """`deployments` are those that the read went by, if they may since have changed."""
        known = tx.versions.deployments(self.model) if deployments is None else deployments
        self._store(tx, state, SyncAttempt(now, self._inputs(state, known)), None)

    def failed(self, tx: SqlTransaction, cause: str, now: datetime) -> None:
        state = self.state(tx)
        since = (state.attempt and state.attempt.failing_since) or now
        attempt = SyncAttempt(now, self._inputs(state, tx.versions.deployments(self.model)), since)
        self._store(tx, state, attempt, f"The tables cannot be read, and the sums stay as they were: {cause}")

    def _store(self, tx: SqlTransaction, state: SyncState, attempt: SyncAttempt, trouble: str | None) -> None:
        if key := self._key(tx):
            tx.metadata.set(
                key, msgspec.json.encode(msgspec.structs.replace(state, attempt=attempt)).decode()
            )
        tx.incidents.report(self.model, {INCIDENT: trouble}, attempt.at)

    def _key(self, tx: SqlTransaction) -> str | None:
        """By the stream, which a model keeps when it is renamed."""
        stream = stream_of(tx.connection, self.model)
        return None if stream is None else f"tables {stream.number}"

    def _inputs(self, state: SyncState, deployments: Sequence[Deployment]) -> str:
        used = () if state.deployments is None else as_stored(deployments)
        text = f"{reading_settings(self.settings)} {self.definition_hash} {used}"
        return hashlib.sha256(text.encode()).hexdigest()[:16]
