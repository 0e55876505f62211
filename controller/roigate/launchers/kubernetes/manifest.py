"""The Job that runs one attempt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

from roigate.launchers.kubernetes.settings import NODE_TYPE_LABEL, KubernetesSettings

CONTAINER = "command"
CONTROLLER_LABEL, JOB_LABEL, ATTEMPT_LABEL = "roigate/controller", "roigate/job", "roigate/attempt"
RESUMED = "roigate/resumed"
"""An annotation, set in the patch that lets the Job run."""
EVICTED = "DisruptionTarget"
GRACE_SECONDS = 30
KEPT_SECONDS = 7 * 86_400
"""Then Kubernetes deletes a finished Job, if roigate has not."""


@dataclass(frozen=True, slots=True)
class JobName:
    controller_id: str
    job_id: str
    attempt: int

    def __str__(self) -> str:
        return f"roigate-{self.controller_id}-{self.job_id}-{self.attempt}"

    @property
    def labels(self) -> dict[str, str]:
        return {
            CONTROLLER_LABEL: self.controller_id,
            JOB_LABEL: self.job_id,
            ATTEMPT_LABEL: str(self.attempt),
        }

    @staticmethod
    def of(name: str | None, labels: Mapping[str, str] | None) -> "JobName | None":
        """None unless the name and the labels agree, which they do not on someone's copy of a Job."""
        try:
            given = labels or {}
            found = JobName(given[CONTROLLER_LABEL], given[JOB_LABEL], int(given[ATTEMPT_LABEL]))
        except (KeyError, ValueError):
            return None
        return found if str(found) == name else None


def pod_seconds(settings: KubernetesSettings) -> int:
    """The longest that one pod holds its requests: its deadline, its grace, and as much again."""
    return ceil(settings.timeout.total_seconds()) + 2 * GRACE_SECONDS


def job_seconds(settings: KubernetesSettings) -> int:
    return ceil(settings.start_timeout.total_seconds()) + pod_seconds(settings)


def job_manifest(
    name: JobName, model: str, settings: KubernetesSettings, variables: Mapping[str, str], folder: str
) -> dict[str, Any]:
    """It is suspended, so creating it runs nothing. `folder` is the one on the volume that it may write."""
    selector = settings.node_selector | ({NODE_TYPE_LABEL: settings.node_type} if settings.node_type else {})
    pod = {
        "restartPolicy": "Never",
        # The kubelet keeps the pod that it ends, and so its log. The Job's deadline deletes both.
        "activeDeadlineSeconds": ceil(settings.timeout.total_seconds()),
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        # A Service named roigate would otherwise add ROIGATE_PORT and the like.
        "enableServiceLinks": False,
        "serviceAccountName": settings.service_account,
        "automountServiceAccountToken": None if settings.service_account else False,
        "nodeSelector": selector,
        "tolerations": [each.model_dump(exclude_none=True) for each in settings.tolerations],
        "imagePullSecrets": _named(settings.image_pull_secrets),
        "containers": [_container(settings, variables, folder)],
        "volumes": [
            {"name": "jobs", "persistentVolumeClaim": {"claimName": settings.volume_claim}},
            {"name": "shm", "emptyDir": {"medium": "Memory"}},
        ],
    }
    # These only put the cause in the Job's status, where it outlasts the pod.
    causes = [
        {"action": "FailJob", "onPodConditions": [{"type": EVICTED, "status": "True"}]},
        {
            "action": "FailJob",
            "onExitCodes": {"containerName": CONTAINER, "operator": "NotIn", "values": [0]},
        },
    ]
    return {
        "metadata": {"name": str(name), "labels": name.labels, "annotations": {"roigate/model": model}},
        "spec": {
            "suspend": True,
            # Kubernetes would not count the pods that it replaces, so roigate makes each retry.
            "backoffLimit": 0,
            "podFailurePolicy": {"rules": causes},
            "activeDeadlineSeconds": job_seconds(settings),
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": {
                "metadata": {
                    "labels": settings.pod_labels | name.labels,
                    "annotations": settings.pod_annotations,
                },
                "spec": pod,
            },
        },
    }


def _container(settings: KubernetesSettings, variables: Mapping[str, str], folder: str) -> dict[str, Any]:
    limits = {"memory": f"{ceil((settings.memory_gib or 0) * 1024)}Mi"}
    if settings.gpus:
        limits[settings.gpu_resource] = str(settings.gpus)
    security: dict[str, Any] = {
        "allowPrivilegeEscalation": False,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    if settings.run_as_user:
        security |= {
            "runAsUser": settings.run_as_user,
            "runAsNonRoot": True,
            "capabilities": {"drop": ["ALL"]},
        }
    return {
        "name": CONTAINER,
        "image": settings.image,
        "command": [_literal(word) for word in settings.command],
        "env": [
            {"name": key, "value": _literal(text)} for key, text in {**settings.env, **variables}.items()
        ],
        "envFrom": [{"secretRef": each} for each in _named(settings.secrets)],
        "resources": {"requests": limits | {"cpu": str(settings.vcpus)}, "limits": limits},
        "securityContext": security,
        "volumeMounts": [
            {"name": "jobs", "mountPath": str(settings.volume), "readOnly": True},
            {"name": "jobs", "mountPath": str(settings.volume / folder), "subPath": folder},
            # A container's own is 64 MB, too little for data loaders. This one counts as its memory.
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }


def _named(names: Sequence[str]) -> list[dict[str, str]]:
    return [{"name": name} for name in names]


def _literal(text: str) -> str:
    """The kubelet expands `$(NAME)`, and reads `$$` as `$`."""
    return text.replace("$", "$$")
