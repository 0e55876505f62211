"""Deleting this controller's Jobs and pods that no running job follows."""

from collections.abc import Iterator

from roigate.launchers.base import LauncherStore
from roigate.launchers.kubernetes.cluster import Cluster
from roigate.launchers.kubernetes.manifest import CONTROLLER_LABEL, JobName
from roigate.launchers.kubernetes.progress import PodProgress
from roigate.launchers.kubernetes.status import AttemptStatus, metadata, name_of


def delete_orphans(cluster: Cluster, store: LauncherStore, controller_id: str) -> Iterator[str]:
    """Describes each that may have been running. A failed Job stays for people to look at."""
    ours, unfollowed = {CONTROLLER_LABEL: controller_id}, "no running job was following it"
    for job in cluster.jobs(ours):
        name, status = name_of(job), AttemptStatus(job)
        if name is None or (status.end and not status.succeeded) or _followed(name, store):
            continue
        cluster.delete_job(str(name))
        if not (status.end or status.suspended):
            yield f"The Job {cluster.namespace}/{name} was deleted: {unfollowed}."
    for pod in cluster.pods(ours):
        name, meta = name_of(pod), metadata(pod)
        # One that still has its Job goes with that.
        if name and not (meta.ownerReferences or meta.deletionTimestamp or _followed(name, store)):
            cluster.delete_pod(str(meta.name))
            yield f"The pod {cluster.namespace}/{meta.name} was deleted: {unfollowed}."


def _followed(name: JobName, store: LauncherStore) -> bool:
    # Read after the listing, so that a job that a rival has just opened is there.
    job = store.job(name.job_id)
    return job is not None and job.outcome is None and name.attempt >= PodProgress.of(job).number
