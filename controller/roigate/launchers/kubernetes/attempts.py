"""Running a job's attempts, one Job at a time.

A Job's name stops a duplicate only until that Job is deleted or expires. So a Job is created suspended, its
uid is saved, and only then is that very Job resumed. A repeated or late create runs nothing.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from roigate.domain.errors import InputError
from roigate.domain.jobs import LOG_TAIL_BYTES, Job
from roigate.launchers.base import LauncherContext
from roigate.launchers.failures import ALERT_AFTER
from roigate.launchers.kubernetes.cluster import Cluster, KubernetesError
from roigate.launchers.kubernetes.manifest import (
    GRACE_SECONDS,
    JobName,
    job_manifest,
    job_seconds,
    pod_seconds,
)
from roigate.launchers.kubernetes.progress import ClusterAddress, EndedAttempt, PodAttempt, PodProgress
from roigate.launchers.kubernetes.settings import KubernetesSettings
from roigate.launchers.kubernetes.status import AttemptStatus, metadata, name_of
from roigate.launchers.kubernetes.volume import JobFolder
from roigate.launchers.masking import Mask, secret_values
from roigate.launchers.saved_progress import SavedProgress

LOG_LINES, RUNNING_LOG_LINES = 100_000, 500
OVERDUE = timedelta(minutes=10)
"""A Job that has not ended this long after its deadline has lost its node."""
DRY_RUN_BEGAN = "dry_run was switched on, so nothing more was launched"


class AttemptRunner:
    """One job at one tick."""

    def __init__(
        self,
        context: LauncherContext,
        connect: Callable[[str | None, str | None], Cluster],
        job: Job,
        saved: SavedProgress[PodProgress],
        now: datetime,
    ) -> None:
        self._context, self._job, self._saved, self._now = context, job, saved, now
        self._settings = KubernetesSettings.of(job)
        self._folder = JobFolder(self._settings, job)
        self.warning: str | None = None
        address = saved.progress.address
        self._cluster = connect((address or self._settings).context, (address or self._settings).namespace)
        if address and address.server != self._cluster.server:
            raise InputError(f"the context {address.context} no longer names its cluster, {address.server}")

    @property
    def _name(self) -> JobName:
        return JobName(self._context.controller_id, self._job.id, self._saved.progress.number)

    def start(self) -> None:
        cluster, name = self._cluster, self._name
        if self._context.dry_run:
            raise InputError(DRY_RUN_BEGAN)
        # Without them its output could not be masked, and a missing one would only keep its pod waiting.
        self._variables()
        variables = self._folder.prepare(name.attempt, self._context, self._now)
        found = cluster.job(str(name)) or cluster.create(
            job_manifest(name, self._job.model, self._settings, variables, self._folder.on_volume)
        )
        if name_of(found) != name:
            raise InputError(f"the Job {name} in {cluster.namespace} is not roigate's, so it was left alone")
        self._saved.update(
            address=ClusterAddress(
                context=cluster.context, server=cluster.server, namespace=cluster.namespace
            ),
            folder=str(self._folder.path),
            current=(attempt := PodAttempt(uid=str(metadata(found).uid), idle_at=self._now)),
        )
        self._resume(attempt)

    def follow(self, attempt: PodAttempt) -> None:
        found = self._cluster.job(str(self._name))
        if found is None or metadata(found).uid != attempt.uid:
            self._gone(attempt)
        elif (status := AttemptStatus(found)).suspended and not status.resumed:
            self._resume(attempt)
        else:
            pods = self._cluster.pods(self._name.labels | {"controller-uid": attempt.uid})
            status = AttemptStatus(found, pods[0] if pods else None)
            (self._finished if status.end else self._watch)(self._seen(attempt, status), status)

    def _seen(self, attempt: PodAttempt, status: AttemptStatus) -> PodAttempt:
        scheduled_at = attempt.scheduled_at or status.scheduled_at
        return replace(
            attempt,
            resumed_at=attempt.resumed_at or self._now,
            scheduled_at=scheduled_at,
            idle_at=self._now if status.waiting and not scheduled_at else attempt.idle_at,
            began=attempt.began or status.command_began,
            stopping=None,
        )

    def _watch(self, attempt: PodAttempt, status: AttemptStatus) -> None:
        self._saved.update(current=attempt)
        settings, age = self._settings, self._now - (attempt.resumed_at or self._now)
        if status.command_began:
            with suppress(KubernetesError):
                self._keep_log(status, RUNNING_LOG_LINES)
        waiting = status.waiting and not attempt.began
        if status.suspended:
            self._stop(attempt, "someone else suspended its Job")
        elif waiting and age >= settings.start_timeout:
            self._stop(attempt, f"it did not start within start_timeout: {status.why_waiting}", ran=False)
        elif age > timedelta(seconds=job_seconds(settings)) + OVERDUE:
            self._stop(attempt, "it did not stop at its timeout, as when its node is lost")
        elif waiting and age >= ALERT_AFTER:
            self.warning = f"The {self._job.kind} job {self._job.id} has not started: {status.why_waiting}"

    def _resume(self, attempt: PodAttempt) -> None:
        name, cause, still_there = str(self._name), DRY_RUN_BEGAN, True
        if not self._context.dry_run:
            try:
                self._cluster.resume(name, attempt.uid)
            except KubernetesError as error:
                if error.transient:
                    raise
                cause, still_there = str(error), error.status not in (404, 422)
            else:
                self._saved.update(current=replace(attempt, idle_at=self._now, resumed_at=self._now))
                return
        self._end(EndedAttempt(seconds=0.0, began=False, error=cause))
        if still_there:
            with suppress(KubernetesError):
                self._cluster.delete_job(name)

    def _stop(self, attempt: PodAttempt, cause: str, *, ran: bool = True) -> None:
        held = attempt.scheduled_at or ran
        seconds = self._most_seconds(attempt) if held else 0.0
        ended = EndedAttempt(seconds=seconds, began=ran, error=cause)
        self._saved.update(current=replace(attempt, stopping=ended))
        self._cluster.delete_job(str(self._name))
        self._end(ended)

    def _gone(self, attempt: PodAttempt) -> None:
        for pod in self._cluster.pods(self._name.labels):
            if name_of(pod) == self._name:
                self._cluster.delete_pod(str(metadata(pod).name))
        cause = "its Job was deleted or had expired before its end was seen, so it is not run again"
        self._end(
            attempt.stopping or EndedAttempt(seconds=self._most_seconds(attempt), began=True, error=cause)
        )

    def _finished(self, attempt: PodAttempt, status: AttemptStatus) -> None:
        number, log, variables = self._name.attempt, "", self._settings.env
        try:
            variables = self._variables()
            if status.command_began:
                log = self._keep_log(status, LOG_LINES)
        except KubernetesError as error:
            # The log of a pod whose node is gone never comes, so it is waited for only briefly.
            failing = self._saved.progress.failing
            if error.transient and not (failing and failing.ticks >= 3):
                raise
            log = f"{self._folder.log_tail(number)}[the end of the log is missing: {error}]\n"
        seconds = status.held_seconds(attempt.scheduled_at, attempt.waited_seconds)
        secrets = secret_values(variables, self._settings.command)
        ended = EndedAttempt(
            seconds=min(seconds, pod_seconds(self._settings)),
            began=attempt.began or status.succeeded or (status.pod is None and seconds > 0),
            error=Mask(secrets).text(status.error(self._settings)),
            evicted=status.evicted,
            result=self._folder.result(number, secrets) if status.succeeded else "",
            log=log[-LOG_TAIL_BYTES:],
        )
        self._end(ended)

    def _end(self, ended: EndedAttempt) -> None:
        self._saved.update(current=None, ended=(*self._saved.progress.ended, ended))

    def _most_seconds(self, attempt: PodAttempt) -> float:
        since_idle = max((self._now - attempt.idle_at).total_seconds(), 0.0)
        return min(since_idle + GRACE_SECONDS, pod_seconds(self._settings))

    def _variables(self) -> dict[str, str]:
        """Those from Secrets are read to mask them, and are stored nowhere."""
        held = (self._cluster.secret(name) for name in self._settings.secrets)
        return {key: value for secret in held for key, value in secret.items()} | self._settings.env

    def _keep_log(self, status: AttemptStatus, lines: int) -> str:
        """Also while it runs, since an evicted pod takes its log with it."""
        settings = self._settings
        secrets = secret_values(settings.env, settings.command)
        for secret in map(self._cluster.secret, settings.secrets):
            secrets |= {*secret.values(), *secret_values(secret)}
        masked = Mask(secrets).text(self._cluster.log(status.pod_name, lines))
        self._folder.store_log(self._name.attempt, masked.encode())
        return masked
