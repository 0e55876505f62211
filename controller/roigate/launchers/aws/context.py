"""What the AWS launchers are given by the config and the ledger."""

from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Self

from roigate.launchers.aws.client import Account, boto_client
from roigate.launchers.base import LauncherContext, LauncherStore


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
    launch_blocked: str = ""
    """Why nothing more may be launched, if so. Jobs that are under way are followed all the same."""

    @classmethod
    def of(cls, given: LauncherContext) -> Self:
        aws = given.aws
        return cls(
            account=Account(aws.region, given.connect_aws or boto_client),
            store=given.store,
            controller_id=given.controller_id,
            bucket=aws.bucket,
            subnets=aws.subnets,
            security_groups=aws.security_groups,
            instance_profile=aws.instance_profile,
            folder=given.folder,
            work_folder=given.work_folder,
            private=given.private,
            secrets=given.secrets,
            tick=given.tick,
            launch_blocked="dry_run was switched on, so nothing more was launched" if given.dry_run else "",
        )

    @property
    def margin(self) -> timedelta:
        """How late a worker may be stopped: the next ticks must come, and AWS must answer one."""
        return timedelta(minutes=10) + 2 * self.tick
