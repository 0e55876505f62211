"""The Kubernetes launcher: one pod at a time for each job, within the job's reservation.

Quotes need no cluster, so lightkube is imported only by what talks to one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from importlib.util import find_spec
from math import fsum
from statistics import median
from typing import TYPE_CHECKING

from roigate.control.ports import Save
from roigate.domain.checks import CheckResult
from roigate.domain.errors import InputError, LedgerError, RoigateError, SupersededError
from roigate.domain.jobs import Cost, Job, Outcome, Quote
from roigate.launchers.base import BaseLauncher, LauncherContext
from roigate.launchers.failures import CallError, FailureStreak
from roigate.launchers.kubernetes.manifest import job_seconds, pod_seconds
from roigate.launchers.kubernetes.progress import EndedAttempt, PodProgress
from roigate.launchers.kubernetes.rates import pod_rate
from roigate.launchers.kubernetes.settings import KubernetesSettings
from roigate.launchers.kubernetes.volume import JobFolder
from roigate.launchers.masking import Mask, secret_values
from roigate.launchers.orphans import Sweeper
from roigate.launchers.outputs import is_empty
from roigate.launchers.saved_progress import SavedProgress
from roigate_pricing import traffic_usd

if TYPE_CHECKING:
    from roigate.launchers.kubernetes.cluster import Cluster

NAME = "kubernetes"


class KubernetesLauncher(BaseLauncher):
    def __init__(self, context: LauncherContext) -> None:
        self._context, self._sweeper = context, Sweeper(self._sweep)
        self._clusters: dict[tuple[str | None, str | None], Cluster] = {}

    def quote(
        self, settings: KubernetesSettings, past: Sequence[Job], staleness_usd_per_hour: float, now: datetime
    ) -> Quote:
        rate = pod_rate(settings, lambda: self._context.prices(now))
        good = [j.outcome for j in past if j.outcome and (j.quote.launcher, j.status) == (NAME, "succeeded")]
        most_seconds = (settings.retries + 1) * pod_seconds(settings)
        guess = settings.guessed_duration.total_seconds()
        seconds = min(median([outcome.seconds or 0.0 for outcome in good[:5]] or [guess]), most_seconds)
        return Quote(
            launcher=NAME,
            expected=_cost(settings, rate.usd_per_hour, seconds),
            worst_usd=_cost(settings, rate.ceiling_usd_per_hour, most_seconds).total_usd,
            seconds=seconds,
            source=rate.source,
            as_of=rate.as_of,
            placement=rate.placement,
            terms={"usd_per_hour": rate.usd_per_hour},
        )

    def advance(self, job: Job, now: datetime, save: Save) -> Outcome | None:
        saved, settings = SavedProgress(PodProgress.of(job), save), KubernetesSettings.of(job)
        try:
            warning = self._step(job, settings, saved, now)
        except (LedgerError, SupersededError):
            raise
        except Exception as error:
            # Whatever it is, the job must still come to an end.
            return _after_failure(job, settings, saved, error, now)
        saved.update(failing=None, warning=warning)
        return _outcome(job, settings, saved.progress) if _over(saved.progress, settings) else None

    def sweep(self, now: datetime) -> Sequence[str]:
        return self._sweeper(now)

    def preflight(self, now: datetime) -> Iterable[CheckResult]:
        for subject, settings in self._context.jobs.items():
            try:
                _require_client()
                from roigate.launchers.kubernetes.preflight import try_launch

                cluster = self._connect(settings.context, settings.namespace)
                yield from try_launch(cluster, self._context, subject, settings)
            except RoigateError as error:
                yield CheckResult("error", subject, _masked(error, settings))

    def log_tail(self, job: Job) -> str:
        return JobFolder(KubernetesSettings.of(job), job).log_tail(PodProgress.of(job).number)

    def _connect(self, context: str | None, namespace: str | None) -> "Cluster":
        from roigate.launchers.kubernetes.cluster import Cluster

        # Credentials that were refused are read again, since they may have been renewed.
        if (cluster := self._clusters.get((context, namespace))) is None or cluster.refused:
            cluster = self._clusters[context, namespace] = Cluster(context, namespace)
        return cluster

    def _step(
        self, job: Job, settings: KubernetesSettings, saved: SavedProgress[PodProgress], now: datetime
    ) -> str | None:
        if _over(saved.progress, settings):
            return None
        _require_client()
        from roigate.launchers.kubernetes.attempts import AttemptRunner

        runner, attempt = AttemptRunner(self._context, self._connect, job, saved, now), saved.progress.current
        if attempt:
            runner.follow(attempt)
        if saved.progress.current is None and not _over(saved.progress, settings):
            runner.start()
        return runner.warning

    def _sweep(self) -> Iterator[str]:
        _require_client()
        from roigate.launchers.kubernetes.sweep import delete_orphans

        for place in dict.fromkeys((job.context, job.namespace) for job in self._context.jobs.values()):
            yield from delete_orphans(self._connect(*place), self._context.store, self._context.controller_id)


def _require_client() -> None:
    if find_spec("lightkube") is None:
        raise InputError('Kubernetes needs an extra: in the roigate folder, pip install ".[kubernetes]"')


def _over(progress: PodProgress, settings: KubernetesSettings) -> bool:
    ended = progress.ended
    return bool(ended) and (not ended[-1].evicted or len(ended) > settings.retries)


def _after_failure(
    job: Job, settings: KubernetesSettings, saved: SavedProgress[PodProgress], error: Exception, now: datetime
) -> Outcome | None:
    progress, cause = saved.progress, _masked(error, settings)
    failing = FailureStreak.after(progress.failing, now)
    transient = isinstance(error, CallError) and error.transient
    warning = f"The {job.kind} job {job.id} is held up: {cause}"
    # First, so that a controller that was overtaken stops here, and tidies no running job's folder.
    saved.update(failing=failing, warning=warning if not transient or failing.should_alert(now) else None)
    attempt, overdue = progress.current, now - failing.since > timedelta(seconds=job_seconds(settings))
    if attempt is None and (not transient or failing.should_give_up(now)):
        saved.update(warning=None)
        return _outcome(job, settings, progress, cause)
    if attempt and overdue and failing.should_give_up(now):
        cause = f"it could not be followed, so it is booked at its worst case: {cause}"
        lost = attempt.stopping or EndedAttempt(seconds=pod_seconds(settings), began=True, error=cause)
        saved.update(current=None, ended=(*progress.ended, lost), warning=None)
        return _outcome(job, settings, saved.progress)
    return None


def _outcome(job: Job, settings: KubernetesSettings, progress: PodProgress, cause: str = "") -> Outcome:
    """`cause` is why no further attempt was made, where one was wanted."""
    folder, attempts = JobFolder(settings, job), len(progress.ended)
    folder.tidy(attempts)
    if not attempts:
        return Outcome(status="failed", started=False, error=cause, market=NAME)
    last, began = progress.ended[-1], any(each.began for each in progress.ended)
    error, seconds = last.error, fsum(each.seconds for each in progress.ended)
    if last.evicted:
        error += f" in attempt {attempts}, and {f'then {cause}' if cause else 'retries allows no more'}"
    cost = _cost(settings, job.quote.terms["usd_per_hour"], seconds)
    return Outcome(
        status="failed" if error else "succeeded",
        cost=cost if began else replace(cost, network_usd=0.0),
        started=began,
        error=error,
        seconds=seconds,
        artifact=str(folder.output(attempts)),
        empty=not error and is_empty(folder.output(attempts)),
        result=last.result,
        log=last.log or folder.log_tail(attempts),
        log_place=str(folder.output(attempts).with_name("log.txt")) if began else "",
        market=NAME,
    )


def _cost(settings: KubernetesSettings, usd_per_hour: float, seconds: float) -> Cost:
    return Cost(
        compute_usd=usd_per_hour * seconds / 3600,
        network_usd=traffic_usd(settings.network_gb, settings.network_usd_per_gb),
        ram_hours=(settings.memory_gib or 0.0) * seconds / 3600,
    )


def _masked(error: Exception, settings: KubernetesSettings) -> str:
    return Mask(secret_values(settings.env, settings.command)).text(str(error))


build = KubernetesLauncher
