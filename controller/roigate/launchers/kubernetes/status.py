"""What a Job and its pod say of an attempt. Every time here is by the cluster's clock."""

import re
from dataclasses import dataclass
from datetime import datetime

from lightkube.models.batch_v1 import JobCondition, JobStatus
from lightkube.models.core_v1 import ContainerState, PodStatus
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Pod

from roigate.launchers.kubernetes.manifest import CONTAINER, EVICTED, RESUMED, JobName
from roigate.launchers.kubernetes.settings import KubernetesSettings


def metadata(of: Job | Pod) -> ObjectMeta:
    return of.metadata or ObjectMeta()


def name_of(of: Job | Pod) -> JobName | None:
    """Of the Job, or of the pod's Job, if roigate made that."""
    meta = metadata(of)
    name = meta.name if isinstance(of, Job) else (meta.labels or {}).get("job-name")
    return JobName.of(name, meta.labels)


@dataclass(frozen=True, slots=True)
class AttemptStatus:
    job: Job
    pod: Pod | None = None

    @property
    def resumed(self) -> bool:
        return RESUMED in (metadata(self.job).annotations or {})

    @property
    def suspended(self) -> bool:
        return bool(self.job.spec and self.job.spec.suspend)

    @property
    def end(self) -> JobCondition | None:
        """Other conditions come before these, while the pod is still stopping."""
        conditions = self._job_status.conditions or ()
        return next((c for c in conditions if c.type in ("Complete", "Failed") and c.status == "True"), None)

    @property
    def succeeded(self) -> bool:
        return self.end is not None and self.end.type == "Complete"

    @property
    def waiting(self) -> bool:
        """Its pod is pending, or has yet to be made."""
        if self.end or self.suspended:
            return False
        if self.pod:
            return self._pod_status.phase in (None, "Pending") and not self.command_began
        counted = self._job_status
        return not (counted.active or counted.terminating or counted.failed or counted.succeeded)

    @property
    def pod_name(self) -> str:
        return str(self.pod and metadata(self.pod).name)

    @property
    def scheduled_at(self) -> datetime | None:
        """From then on the pod holds its requests."""
        return self._pod_status.startTime

    @property
    def command_began(self) -> bool:
        state = self._container
        unrun = ("StartError", "ContainerCannotRun", "ContainerStatusUnknown")
        return bool(state.running or (state.terminated and state.terminated.reason not in unrun))

    @property
    def evicted(self) -> bool:
        """Or turned away by a node that was full after all."""
        refused = (self._pod_status.reason or "").startswith(("OutOf", "UnexpectedAdmissionError"))
        return not self.succeeded and (refused or EVICTED in self._message)

    def held_seconds(self, scheduled_at: datetime | None, waited_seconds: float) -> float:
        """For an attempt that has ended. Of a pod that is gone, the most that it can have been."""
        ended = self._container.terminated
        ended_at = (ended and ended.finishedAt) or (self.end and self.end.lastTransitionTime)
        began_at = scheduled_at or self._job_status.startTime
        if not (ended_at and began_at):
            return float("inf")
        if self.pod and not scheduled_at:
            return 0.0
        return max((ended_at - began_at).total_seconds() - (0.0 if scheduled_at else waited_seconds), 0.0)

    def error(self, settings: KubernetesSettings) -> str:
        if self.end is None or self.succeeded:
            return ""
        pod, ended = self._pod_status, self._container.terminated
        if self.evicted:
            why = next((each.message for each in pod.conditions or () if each.type == EVICTED), pod.message)
            return "its pod was evicted" + (f" ({why.strip().rstrip('.')})" if why else "")
        if pod.reason == "DeadlineExceeded":
            return f"stopped at its timeout of {settings.timeout.total_seconds():g} s"
        if self.end.reason == "DeadlineExceeded":
            return "Kubernetes stopped it when its start_timeout and its timeout had both passed"
        if ended and ended.reason == "OOMKilled":
            return f"it ran out of memory at {settings.memory_gib:g} GiB, so raise memory_gib"
        if ended and not self.command_began:
            return f"cannot run {settings.command[0][:200]}: {ended.message or ended.reason}"
        if code := re.search(r"exit code (\d+)", self._message):
            return f"exit status {code[1]}"
        return f"its pod failed: {pod.message or self._message}" if self.pod else "its pod was deleted"

    @property
    def why_waiting(self) -> str:
        if self.pod is None:
            name = metadata(self.job).name
            return f"it has no pod, as under a full quota; `kubectl describe job {name}` says why"
        if waiting := self._container.waiting:
            return ": ".join(filter(None, (waiting.reason, waiting.message)))
        unmet = (each.message for each in self._pod_status.conditions or () if each.status != "True")
        return next(filter(None, unmet), "its pod is pending")

    @property
    def _message(self) -> str:
        return (self.end and self.end.message) or ""

    @property
    def _job_status(self) -> JobStatus:
        return self.job.status or JobStatus()

    @property
    def _pod_status(self) -> PodStatus:
        return (self.pod and self.pod.status) or PodStatus()

    @property
    def _container(self) -> ContainerState:
        """A cluster may add containers of its own."""
        states = (each.state for each in self._pod_status.containerStatuses or () if each.name == CONTAINER)
        return next(states, None) or ContainerState()
