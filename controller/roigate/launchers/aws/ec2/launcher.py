"""The EC2 launcher: one instance at a time for each job, within the job's reservation."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from roigate.control.ports import Save
from roigate.domain.checks import CheckResult
from roigate.domain.errors import InputError, LedgerError, SupersededError, TemporaryError
from roigate.domain.jobs import LOG_TAIL_BYTES, Cost, Job, Outcome, Quote
from roigate.launchers.aws import bucket
from roigate.launchers.aws.artifacts import Artifacts
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.instances import end_orphans
from roigate.launchers.aws.ec2.job_checks import check_files, check_image
from roigate.launchers.aws.ec2.placement import Planner
from roigate.launchers.aws.ec2.poll_attempt import AttemptPoller
from roigate.launchers.aws.ec2.settings import Ec2Settings
from roigate.launchers.aws.ec2.start_attempt import AttemptStarter
from roigate.launchers.aws.ec2.state import Progress, Terms
from roigate.launchers.aws.ec2.subnets import known_subnets, look_up_subnets
from roigate.launchers.aws.errors import AwsError
from roigate.launchers.aws.preflight import check_access, try_ec2
from roigate.launchers.base import BaseLauncher, LauncherContext
from roigate.launchers.failures import ALERT_AFTER, FailureStreak
from roigate.launchers.orphans import Sweeper
from roigate.launchers.saved_progress import SavedProgress
from roigate_pricing import PricingError

DEADLINE_GRACE = timedelta(hours=1)
"""How long past its deadline a job goes on asking for an instance."""


class Ec2Launcher(BaseLauncher):
    def __init__(self, given: LauncherContext) -> None:
        self.context, self._given = AwsContext.of(given), given
        self.planner = Planner(self.context, given.prices)
        self._sweeper = Sweeper(self._sweep)

    def quote(
        self, settings: Ec2Settings, past: Sequence[Job], staleness_usd_per_hour: float, now: datetime
    ) -> Quote:
        settings.check(self.context.folder)
        try:
            return self.planner.quote(settings, past, staleness_usd_per_hour, now)
        except PricingError as error:
            raise InputError(str(error)) from error

    def advance(self, job: Job, now: datetime, save: Save) -> Outcome | None:
        saved, settings, terms = SavedProgress(Progress.of(job), save), Ec2Settings.of(job), Terms.of(job)
        failure: Exception | None = None
        try:
            self._step(job, saved, now)
        except (LedgerError, SupersededError):
            raise
        except Exception as error:
            # Whatever it is, the job must still come to an end.
            failure = error

        progress = saved.progress
        if _over(progress, settings):
            return self._outcome(job, terms, progress, "", now)
        transient = _is_transient(failure)
        failing = FailureStreak.after(progress.failing, now) if failure else None
        warning = progress.quota or None
        if failing and (not transient or failing.should_alert(now)):
            warning = f"The {job.kind} job {job.id} is held up: {failure}"
        if attempt := progress.current:
            latest_end = attempt.last_sent_at + timedelta(seconds=terms.limit_seconds)
            if failing and failing.should_give_up(now) and now > latest_end:
                lost = replace(attempt, launched_at=attempt.last_sent_at, ended_at=latest_end)
                lost = replace(lost, usd_per_hour=attempt.ceiling_usd_per_hour, price_changes=())
                cause = f"it could not be followed, so it is booked at its worst case: {failure}"
                return self._outcome(job, terms, replace(progress, ended=(*progress.ended, lost)), cause, now)
            saved.update(failing=failing, warning=warning)
            return None

        if not transient:
            return self._outcome(job, terms, progress, str(failure), now)
        deadline = job.created_at + timedelta(seconds=terms.deadline_seconds)
        waiting_since, why = progress.waiting_since or now, failure or "no pool that fits has capacity"
        if progress.queued and not failure:
            why = "roigate's other workers fill the account's quota, and it waits for them"
        if now > max(deadline, waiting_since, progress.last_queued_at or deadline) + DEADLINE_GRACE:
            return self._outcome(job, terms, progress, f"it got no instance by its deadline: {why}", now)
        if now > deadline and now - waiting_since >= ALERT_AFTER:
            warning = f"The {job.kind} job {job.id} is past its deadline and has no instance: {why}"
        saved.update(failing=failing, waiting_since=waiting_since, warning=warning)
        return None

    def sweep(self, now: datetime) -> Sequence[str]:
        return self._sweeper(now)

    def preflight(self, now: datetime) -> Iterable[CheckResult]:
        for subject, settings in self._given.jobs.items():
            yield from check_files(self.context, subject, settings)
            yield from check_image(self.context, subject, settings)
        if self.context.bucket and self.context.instance_profile:
            checks = try_ec2(self.context, self.planner, self._given.jobs, now)
            yield from check_access(self.context, checks, "a DryRun launch passed")

    def fetch_artifact(self, artifact: str) -> str:
        return Artifacts.of(self._given.aws.region, self._given.work_folder).folder(artifact)

    def _sweep(self) -> Iterator[str]:
        # Sweeping comes before deciding, so the first quote already knows the zones.
        if not known_subnets(self.context):
            with suppress(AwsError, InputError):
                look_up_subnets(self.context)
        return end_orphans(self.context)

    def _step(self, job: Job, saved: SavedProgress[Progress], now: datetime) -> None:
        starter = AttemptStarter(self.context, self.planner, job, saved, now)
        attempt = saved.progress.current
        if attempt and not AttemptPoller(self.context, self.planner, job, saved, now).poll(attempt):
            starter.resolve(attempt)
        elif saved.progress.current is None and not _over(saved.progress, starter.settings):
            starter.start()

    def _outcome(self, job: Job, terms: Terms, progress: Progress, cause: str, now: datetime) -> Outcome:
        """`cause` is why no further attempt was made, where one was wanted."""
        if not progress.ended:
            return Outcome(status="failed", started=False, error=cause)
        last, billed = progress.ended[-1], progress.bill(terms, now)
        error = last.error
        if last.again:
            error += (
                f" in attempt {last.number}, and {f'then {cause}' if cause else 'retries allows no more'}"
            )
        error = error or cause
        report, folder = last.report, f"{bucket.result_uri(terms.bucket, job.id)}/{last.number}"
        seconds = peak_gib = log = None
        if report and report.seconds is not None:
            before = replace(progress, ended=progress.ended[:-1]).saved_seconds if report.resumed else 0.0
            seconds, peak_gib = before + min(report.seconds, last.seconds(now)), report.peak_gib
        # A worker that died without a report has still sent its log each minute.
        with suppress(AwsError):
            log = bucket.tail(self.context.account.within(terms.region), f"{folder}/log.txt", LOG_TAIL_BYTES)
        return Outcome(
            status="failed" if error else "succeeded",
            cost=Cost(
                compute_usd=billed.total_usd - billed.transfer_usd,
                network_usd=billed.transfer_usd,
                ram_hours=(seconds or 0.0) / 3600 * (peak_gib or 0.0),
            ),
            # Of an attempt that could not be followed, it is not known that the command did not run.
            started=any(each.report.started if each.report else not each.error for each in progress.ended),
            error=error,
            seconds=seconds,
            peak_gib=peak_gib,
            artifact=f"{folder}/output",
            empty=bool(report and report.empty),
            result=report.result if report else "",
            log=log.content.decode(errors="replace") if log else "",
            log_place=f"{folder}/log.txt" if log else "",
            market=last.pool.market,
            resources=tuple(
                name
                for each in progress.ended
                for name in (each.instance_id, *each.volume_ids, *each.interface_ids)
                if name
            ),
            address_usd=billed.ipv4_usd,
        )


def _is_transient(failure: Exception | None) -> bool:
    """Stale prices pass, as does a throttled call. A fault in the set-up needs a person."""
    if isinstance(failure, AwsError):
        return failure.transient or failure.kind in ("token-used", "token-ended")
    return failure is None or isinstance(failure, TemporaryError)


def _over(progress: Progress, settings: Ec2Settings) -> bool:
    ended = progress.ended
    return bool(ended) and (not ended[-1].again or len(ended) > settings.retries)


build = Ec2Launcher
