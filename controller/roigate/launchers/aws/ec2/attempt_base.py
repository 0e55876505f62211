"""The base class of starting an attempt and polling it, for one EC2 job at one tick."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from roigate.domain.jobs import Job
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.instances import Instance
from roigate.launchers.aws.ec2.placement import Planner
from roigate.launchers.aws.ec2.settings import Ec2Settings
from roigate.launchers.aws.ec2.state import LaunchAttempt, Progress, Terms
from roigate.launchers.aws.timeouts import CONSISTENCY_DELAY
from roigate.launchers.saved_progress import SavedProgress


class AttemptBase:
    def __init__(
        self, context: AwsContext, planner: Planner, job: Job, saved: SavedProgress[Progress], now: datetime
    ) -> None:
        self.context, self.planner, self.job, self.saved, self.now = context, planner, job, saved, now
        self.settings, self.terms = Ec2Settings.of(job), Terms.of(job)
        self.account = context.account.within(self.terms.region)

    def update_attempt(self, attempt: LaunchAttempt, **changes: Any) -> LaunchAttempt:
        self.saved.update(current=(attempt := replace(attempt, **changes)))
        return attempt

    def launched(self, attempt: LaunchAttempt, instance: Instance) -> LaunchAttempt:
        """Note the attempt's instance. The launch is dated within what our own clock allows."""
        self.saved.update(queued=False)
        return self.update_attempt(
            attempt,
            request={},
            instance_id=instance.id,
            launched_at=min(
                max(instance.launched_at, attempt.first_sent_at), attempt.last_sent_at + CONSISTENCY_DELAY
            ),
            volume_ids=instance.volume_ids or attempt.volume_ids,
            interface_ids=instance.interface_ids or attempt.interface_ids,
            missing_since=None,
        )
