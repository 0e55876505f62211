"""Finding this controller's instances by their tags, and ending them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from roigate.launchers.aws.client import Account
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.run_instances import CONTROLLER_TAG, JOB_TAG, TOKEN_TAG
from roigate.launchers.aws.ec2.state import Progress
from roigate.launchers.aws.errors import AwsError

_NOT_TERMINATED = ("pending", "running", "stopping", "stopped")


@dataclass(frozen=True, slots=True, kw_only=True)
class Instance:
    id: str
    job_id: str
    token: str
    state: str
    launched_at: datetime
    changed_at: datetime | None
    """When it left the running state, where AWS says."""
    reason: str
    volume_ids: tuple[str, ...]
    interface_ids: tuple[str, ...]

    @staticmethod
    def of(described: Mapping[str, Any]) -> "Instance":
        tags = {tag["Key"]: tag["Value"] for tag in described.get("Tags", ())}
        changed = re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", described.get("StateTransitionReason") or "")
        return Instance(
            id=described["InstanceId"],
            job_id=tags.get(JOB_TAG, ""),
            token=tags.get(TOKEN_TAG, ""),
            state=described["State"]["Name"],
            launched_at=described["LaunchTime"],
            changed_at=datetime.fromisoformat(changed[0]).replace(tzinfo=UTC) if changed else None,
            reason=described.get("StateReason", {}).get("Code") or "",
            volume_ids=tuple(m["Ebs"]["VolumeId"] for m in described.get("BlockDeviceMappings", ())),
            interface_ids=tuple(
                each["NetworkInterfaceId"] for each in described.get("NetworkInterfaces", ())
            ),
        )

    @property
    def running(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def gone(self) -> bool:
        return self.state not in _NOT_TERMINATED


def find(account: Account, controller_id: str, token: str | None = None) -> list[Instance]:
    """Those launched with a token, in any state, or else all that still stand. Oldest first."""
    narrow = (f"tag:{TOKEN_TAG}", [token]) if token else ("instance-state-name", list(_NOT_TERMINATED))
    filters = [{"Name": n, "Values": v} for n, v in ((f"tag:{CONTROLLER_TAG}", [controller_id]), narrow)]
    reservations = account.items("ec2", "describe_instances", "Reservations", Filters=filters)
    found = [Instance.of(each) for reservation in reservations for each in reservation["Instances"]]
    return sorted(found, key=lambda instance: (instance.launched_at, instance.id))


def terminate(account: Account, instance_id: str) -> bool:
    """One at a time, since one bad id fails a whole call. False if AWS knows no such instance."""
    try:
        account.call("ec2", "terminate_instances", InstanceIds=[instance_id])
    except AwsError as error:
        if error.kind != "missing":
            raise
        return False
    return True


def end_orphans(context: AwsContext) -> Iterator[str]:
    """Terminate the instances that no job is following, and describe each."""
    # The ledger is read after the listing. A token is saved before it is sent, so an instance that was
    # listed and is wanted is sure to be in what is read, whatever a rival is doing.
    for instance in find(context.account, context.controller_id):
        job = context.store.job(instance.job_id)
        progress = Progress.of(job) if job and job.quote.launcher == "ec2" else Progress()
        attempt = progress.current if job and job.outcome is None else None
        if attempt and attempt.token == instance.token and attempt.instance_id in (None, instance.id):
            continue
        try:
            terminate(context.account, instance.id)
        except AwsError as error:
            yield f"Instance {instance.id} belongs to no running job and cannot be terminated: {error}"
            continue
        # A listing can lag behind the end of an attempt, and that needs nobody's attention.
        if instance.id not in [each.instance_id for each in progress.ended]:
            yield f"Instance {instance.id} was terminated: job {instance.job_id} was not following it."
