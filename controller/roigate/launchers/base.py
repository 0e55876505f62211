"""What a launcher is given, and what it gets for free."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roigate.control.ports import Save
from roigate.domain.checks import CheckResult
from roigate.domain.jobs import Job, Outcome, Quote
from roigate.launchers.aws.settings import AwsSettings

if TYPE_CHECKING:
    from roigate.launchers.aws.client import Connect
    from roigate_pricing import PriceList


@dataclass(frozen=True, slots=True, kw_only=True)
class LauncherStore:
    """The part of the ledger that spans jobs."""

    recall: Callable[[str], str | None]
    revise: Callable[[str, Callable[[str | None], str]], None]
    """Replaces a stored text by a function of it, in one transaction."""
    job: Callable[[str], Job | None]
    """A job as it stands at this moment."""
    recent_jobs: Callable[[datetime], Sequence[Job]]
    """Those that are running, or that have ended since then."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LauncherContext:
    jobs: Mapping[str, Any]
    """The settings of the config's jobs on this launcher, by their key there. Equal ones stand once."""
    store: LauncherStore
    prices: Callable[[datetime], "PriceList"]
    """Raises RoigateError when there are none to trust."""
    folder: Path
    """The config's."""
    work_folder: Path
    private: tuple[Path, ...]
    """Never sent to a worker: the config and the ledger."""
    secrets: tuple[str, ...] = field(repr=False)
    """Nor is a file that holds one of these."""
    tick: timedelta
    dry_run: bool
    """No new job is given to the launcher then, and one that is under way must start no other worker."""
    aws: AwsSettings
    connect_aws: "Connect | None" = None
    """Makes AWS clients in place of boto3."""

    @property
    def controller_id(self) -> str:
        """Tag workers with it, to tell them from those of another roigate."""
        return str(self.store.recall("controller_id"))


class BaseLauncher(ABC):
    """`control.ports.Launcher` says what each method must do."""

    @abstractmethod
    def quote(
        self, settings: Any, past: Sequence[Job], staleness_usd_per_hour: float, now: datetime
    ) -> Quote: ...

    @abstractmethod
    def advance(self, job: Job, now: datetime, save: Save) -> Outcome | None: ...

    def sweep(self, now: datetime) -> Sequence[str]:
        return ()

    def preflight(self, now: datetime) -> Iterable[CheckResult]:
        return ()

    def log_tail(self, job: Job) -> str:
        return ""

    def fetch_artifact(self, artifact: str) -> str:
        return artifact
