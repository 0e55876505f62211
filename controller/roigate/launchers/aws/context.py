"""What the AWS launchers are given by the config and the ledger."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from roigate.domain.jobs import Job
from roigate.launchers.aws.client import Account


@dataclass(frozen=True, slots=True, kw_only=True)
class LauncherStore:
    """The part of the ledger that spans jobs."""

    recall: Callable[[str], str | None]
    revise: Callable[[str, Callable[[str | None], str]], None]
    """Replaces a stored text by a function of it, in one transaction."""
    job: Callable[[str], Job | None]
    """A job as it stands at this moment."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AwsContext:
    account: Account
    store: LauncherStore
    controller_id: str
    bucket: str | None
    subnets: tuple[str, ...]
    security_groups: tuple[str, ...]
    instance_profile: str | None
    folder: Path
    """The config's."""
    work_folder: Path
    private: tuple[Path, ...]
    """Never sent to a worker: the config and the ledger."""
    secrets: tuple[str, ...] = field(repr=False)
    """Nor is a file that holds one of these."""
    tick: timedelta
    closed: str = ""
    """Why nothing more may be launched, if so. Jobs that are under way are followed all the same."""

    @property
    def margin(self) -> timedelta:
        """How late a worker may be stopped: the next ticks must come, and AWS must answer one."""
        return timedelta(minutes=10) + 2 * self.tick
