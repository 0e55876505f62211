"""What the control loop needs from the outside: a ledger, and launchers."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Protocol

from roigate.domain.approvals import Approval, Step
from roigate.domain.checks import CheckResult
from roigate.domain.decisions import DecisionEntry, DecisionInputs, GateResult, Guard
from roigate.domain.jobs import Job, JobKind, Outcome, Quote, TrialResult
from roigate.domain.labels import TrustedWindows
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import Deployment, Incident, ModelState, VersionEntry
from roigate_policies import Window

Save = Callable[[Mapping[str, Any]], None]
"""Stores a job's `progress` durably. It raises if another controller has changed the job since."""


class Launcher(Protocol):
    def quote(
        self, settings: Any, past: Sequence[Job], staleness_usd_per_hour: float, now: datetime
    ) -> Quote:
        """Price the machine for one job, given the model's latest jobs of that kind, newest first.

        `settings` is of the launcher's own class. The controller adds labels and `extra_usd`.
        Raises RoigateError when there is no price to trust.
        """

    def advance(self, job: Job, now: datetime, save: Save) -> Outcome | None:
        """Start the job or follow it, without waiting, and return None while it runs.

        It is called on every tick, and again after a crash at any point, so it saves what it is about
        to do before it does it. After an error the job stays open and is advanced again. Text saved
        under `warning` raises an alert.
        """

    def sweep(self, now: datetime) -> Sequence[str]:
        """Stop this controller's workers that belong to no running job, and describe each."""

    def preflight(self, now: datetime) -> Iterable[CheckResult]:
        """Try what a launch would need, without launching."""

    def log_tail(self, job: Job) -> str:
        """The end of a running job's output, where that is at hand. A page waits for it."""

    def fetch_artifact(self, artifact: str) -> str:
        """A folder on this machine that holds what one of its jobs left at that address."""


class ScoreFiles(Protocol):
    def write_input(self, job: Job) -> str:
        """Draw a score job's rows, and return the folder that holds them."""

    def take_output(self, job: Job, folder: str, now: datetime) -> None:
        """Turn its predictions into evidence. Raises InputError if they are not what was asked for."""

    def compare(self, job: Job, folder: str) -> TrialResult:
        """Measure a trial's predictions beside those that served. Raises InputError as `take_output` does."""

    def discard(self, job: Job, artifact: str | None = None) -> None: ...


class MetadataRepository(Protocol):
    def trusted_time(self, now: datetime) -> datetime: ...


class ModelRepository(Protocol):
    def add(self, names: Iterable[str], now: datetime) -> None: ...
    def get(self, name: str) -> ModelState: ...
    def due(self, config_hashes: Mapping[str, str], now: datetime) -> list[str]: ...
    def awaiting_promotion(self) -> list[ModelState]: ...
    def held_by(self, guard: Guard) -> list[str]: ...
    def wake(self, guards: Collection[Guard], name: str | None = None) -> None: ...
    def set(self, name: str, **changes: Any) -> None: ...
    def touch(self, name: str, **changes: Any) -> None: ...


class VersionRepository(Protocol):
    def get(self, model: str, name: str) -> VersionEntry | None: ...
    def recent(self, model: str, limit: int, also: Collection[str] = ()) -> list[VersionEntry]: ...
    def last_deployment(self, model: str, now: datetime) -> Deployment | None: ...
    def add_trained(self, model: str, version: VersionEntry) -> None: ...
    def set(self, model: str, name: str, **changes: Any) -> None: ...
    def deploy(self, model: str, deployment: Deployment) -> None: ...


class EvidenceRepository(Protocol):
    def loading(self, model: str) -> bool: ...

    def windows(self, model: str, *, last: int, limit: int | None = None) -> list[Window]: ...


class TrustedEvidenceRepository(Protocol):
    def windows(
        self,
        model: str,
        settings: ModelSettings,
        now: datetime,
        *,
        limit: int | None = None,
        complete_only: bool = False,
    ) -> TrustedWindows: ...


class ScoringRowRepository(Protocol):
    def exist(self, model: str, window: int) -> bool: ...


class JobRepository(Protocol):
    def add(self, job: Job) -> None: ...
    def get(self, job_id: str) -> Job | None: ...
    def update(self, job: Job) -> Job: ...
    def running(self) -> list[Job]: ...
    def busy(self) -> set[tuple[str, JobKind]]: ...
    def latest(self, model: str, kind: JobKind, limit: int) -> list[Job]: ...
    def committed_usd(self, since: datetime) -> dict[str, float]: ...
    def spent_usd(self, since: datetime, until: datetime) -> float: ...


class DecisionRepository(Protocol):
    def add(self, entry: DecisionEntry, inputs: DecisionInputs) -> None: ...


class GateAnswerRepository(Protocol):
    def get(self, model: str, slot: datetime) -> GateResult | None: ...
    def get_in_place_of(self, model: str, slot: datetime) -> GateResult | None: ...
    def slot_before(self, model: str, slot: datetime) -> datetime | None: ...
    def put(self, answer: GateResult, now: datetime) -> None: ...


class ApprovalRepository(Protocol):
    def add(self, approval: Approval) -> None: ...
    def update(self, approval: Approval) -> None: ...
    def latest(self, model: str, step: Step) -> Approval | None: ...


class IncidentRepository(Protocol):
    def report(self, subject: str, found: Mapping[str, str | None], now: datetime) -> set[str]: ...
    def open_outside(self, subjects: Collection[str]) -> list[Incident]: ...


class Transaction(Protocol):
    """The ledger, inside one transaction."""

    @property
    def metadata(self) -> MetadataRepository: ...
    @property
    def models(self) -> ModelRepository: ...
    @property
    def versions(self) -> VersionRepository: ...
    @property
    def evidence(self) -> EvidenceRepository: ...
    @property
    def trusted(self) -> TrustedEvidenceRepository: ...
    @property
    def scoring_rows(self) -> ScoringRowRepository: ...
    @property
    def jobs(self) -> JobRepository: ...
    @property
    def decisions(self) -> DecisionRepository: ...
    @property
    def gate_answers(self) -> GateAnswerRepository: ...
    @property
    def approvals(self) -> ApprovalRepository: ...
    @property
    def incidents(self) -> IncidentRepository: ...


class Ledger(Protocol):
    def read(self) -> AbstractContextManager[Transaction]:
        """A consistent view that blocks nobody."""

    def write(self) -> AbstractContextManager[Transaction]:
        """All or nothing, and one at a time across every process."""
