"""The calls to one namespace of one cluster."""

import os
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from httpx2 import TransportError
from lightkube import ApiError, Client, KubeConfig
from lightkube.config.kubeconfig import SingleConfig
from lightkube.resources.authorization_v1 import SelfSubjectAccessReview
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import PersistentVolumeClaim, Pod, Secret
from lightkube.types import CascadeType, PatchType

from roigate.launchers.failures import CallError
from roigate.launchers.kubernetes.manifest import CONTAINER, RESUMED

PERMISSIONS = {
    "jobs.batch": ("create", "get", "list", "patch", "delete"),
    "pods": ("list", "delete"),
    "pods/log": ("get",),
}
"""With `get` on each Secret that a job names, all that the launcher needs."""


class KubernetesError(CallError):
    def __init__(self, action: str, detail: str, status: int | None) -> None:
        """`status` is that of the reply. Without a reply it is None, or 400 if nothing was sent."""
        self.status, self.over_quota = status, status == 403 and "exceeded quota" in detail
        denied = status == 403 and "cannot " in detail
        hint = ": grant that permission; `roigate check` lists all that are missing" if denied else ""
        super().__init__(f"Kubernetes could not {action} ({detail[:600].rstrip('.')}){hint}")

    @property
    def transient(self) -> bool:
        return self.status is None or self.status >= 500 or self.status in (408, 409, 429) or self.over_quota


class Cluster:
    def __init__(self, context: str | None, namespace: str | None) -> None:
        """From `KUBECONFIG` if that is set, or else the pod's service account or `~/.kube/config`."""
        try:
            named = os.environ.get("KUBECONFIG")
            found = (KubeConfig.from_file(named) if named else KubeConfig.from_env()).get(context)
            self._client = Client(config := cast(SingleConfig, found), namespace=namespace)
        except Exception as error:  # A faulty kubeconfig can raise anything.
            # A parser's message goes on to quote the file, which holds credentials.
            detail = str(error).partition("\n")[0]
            raise KubernetesError("be reached: check KUBECONFIG and context", detail, 400) from None
        self.refused = False
        self.context: str = config.context_name
        self.server: str = config.cluster.server
        self.namespace: str = namespace or config.namespace

    def job(self, name: str) -> Job | None:
        with self._calling(f"get the Job {name}", ignore=404):
            return self._client.get(Job, name)
        return None

    def jobs(self, labels: Mapping[str, str]) -> list[Job]:
        with self._calling("list Jobs"):
            return list(self._client.list(Job, labels=dict(labels)))

    def create(self, manifest: dict[str, Any], *, dry_run: bool = False) -> Job:
        with self._calling("create the Job"):
            return self._client.create(cast(Job, Job.from_dict(manifest)), dry_run=dry_run)

    def resume(self, name: str, uid: str) -> None:
        """With the uid, the server refuses it for any later Job of that name."""
        patch = {"metadata": {"uid": uid, "annotations": {RESUMED: "true"}}, "spec": {"suspend": False}}
        with self._calling(f"start the Job {name}"):
            self._client.patch(Job, name, patch, patch_type=PatchType.MERGE)

    def delete_job(self, name: str) -> None:
        with self._calling(f"delete the Job {name}", ignore=404):
            # A plain deletion would leave its pod running.
            self._client.delete(Job, name, cascade=CascadeType.BACKGROUND)

    def pods(self, labels: Mapping[str, str]) -> list[Pod]:
        with self._calling("list pods"):
            return list(self._client.list(Pod, labels=dict(labels)))

    def delete_pod(self, name: str) -> None:
        with self._calling(f"delete the pod {name}", ignore=404):
            self._client.delete(Pod, name)

    def log(self, pod: str, lines: int) -> str:
        with self._calling(f"read the log of {pod}"):
            return "".join(self._client.log(pod, container=CONTAINER, tail_lines=lines))

    def secret(self, name: str) -> dict[str, str]:
        with self._calling(f"read the Secret {name}"):
            data = self._client.get(Secret, name).data or {}
        return {key: b64decode(value).decode(errors="surrogateescape") for key, value in data.items()}

    def require_claim(self, name: str) -> None:
        with self._calling(f"get the PersistentVolumeClaim {name}"):
            self._client.get(PersistentVolumeClaim, name)

    def may(self, verb: str, resource: str, name: str | None = None) -> bool:
        """`resource` is written as for `kubectl auth can-i`."""
        resource, _, subresource = resource.partition("/")
        resource, _, group = resource.partition(".")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource, "name": name}
        body = {"spec": {"resourceAttributes": asked | {"namespace": self.namespace}}}
        review = cast(SelfSubjectAccessReview, SelfSubjectAccessReview.from_dict(body))
        with self._calling("review its permissions"):
            status = self._client.create(review).status
        return bool(status and status.allowed)

    @contextmanager
    def _calling(self, action: str, ignore: int | None = None) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            self.refused |= error.response.status_code == 401
            if error.response.status_code != ignore:
                raise KubernetesError(action, str(error), error.response.status_code) from None
        except TransportError as error:
            raise KubernetesError(action, str(error) or type(error).__name__, None) from None
        except Exception as error:  # Such as a credential plugin that fails, or a proxy's page for a reply.
            raise KubernetesError(action, f"{type(error).__name__}: {error}", None) from None
