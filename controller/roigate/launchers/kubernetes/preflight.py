"""Trying what a launch needs, for `roigate check`."""

from collections.abc import Iterator
from tempfile import TemporaryDirectory

from roigate.domain.checks import CheckResult
from roigate.domain.errors import InputError
from roigate.launchers.base import LauncherContext
from roigate.launchers.kubernetes.cluster import PERMISSIONS, Cluster, KubernetesError
from roigate.launchers.kubernetes.manifest import JobName, job_manifest
from roigate.launchers.kubernetes.settings import KubernetesSettings
from roigate.launchers.kubernetes.volume import writing_to


def try_launch(
    cluster: Cluster, context: LauncherContext, subject: str, settings: KubernetesSettings
) -> Iterator[CheckResult]:
    faults = list(_faults(cluster, context, settings))
    yield from (CheckResult("error", subject, fault) for fault in faults)
    if not faults:
        yield CheckResult("ok", subject, f"{cluster.server} took a dry run of its Job in {cluster.namespace}")


def _faults(cluster: Cluster, context: LauncherContext, settings: KubernetesSettings) -> Iterator[str]:
    try:
        with writing_to(settings, context.private), TemporaryDirectory(dir=settings.volume):
            pass
    except InputError as error:
        yield str(error)
    needed = [(verb, resource) for resource, verbs in PERMISSIONS.items() for verb in verbs]
    missing = [f"{verb} {resource}" for verb, resource in needed if not cluster.may(verb, resource)]
    missing += [f"get secrets/{name}" for name in settings.secrets if not cluster.may("get", "secrets", name)]
    if missing:
        yield f"roigate lacks these permissions in the namespace {cluster.namespace}: {', '.join(missing)}"
        return
    try:
        for name in settings.secrets:
            cluster.secret(name)
        # Launching does not need this permission.
        if cluster.may("get", "persistentvolumeclaims", settings.volume_claim):
            cluster.require_claim(settings.volume_claim)
        manifest = job_manifest(JobName(context.controller_id, "check", 1), "", settings, {}, "jobs/check")
        cluster.create(manifest, dry_run=True)
    except KubernetesError as error:
        yield str(error)
