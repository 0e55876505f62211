"""Polling one attempt until its instance has gone. Success is a report in S3, never an instance's state."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import roigate_pricing
from roigate.domain.errors import RoigateError
from roigate.launchers.aws import bucket
from roigate.launchers.aws.ec2.attempt_base import AttemptBase
from roigate.launchers.aws.ec2.instances import Instance, find, terminate
from roigate.launchers.aws.ec2.result import MAX_BYTES, WorkerResult, read_report
from roigate.launchers.aws.ec2.sizing import worker_minutes
from roigate.launchers.aws.ec2.spot_history import record_attempt
from roigate.launchers.aws.ec2.state import LaunchAttempt
from roigate.launchers.aws.errors import AwsError
from roigate.launchers.aws.timeouts import CONSISTENCY_DELAY
from roigate_pricing import SPOT, PricingError

BOOT = timedelta(minutes=2)
"""From the launch until the worker has set its own timer."""
FIRST_REPORT_TIMEOUT = timedelta(minutes=15)
POWER_OFF = timedelta(seconds=15)

_RECLAIMED = "Server.SpotInstanceTermination"
_ABORTED = (
    "AWS gave up on the launch: check the account's EBS quota, and that roigate may use the KMS keys of the "
    "AMI and of EBS encryption by default"
)
_NO_REPORT = (
    "the worker never reported: check that its subnet reaches S3, that aws.instance_profile may use the "
    "bucket, and that the AMI has cloud-init, python3 and the AWS CLI"
)


class AttemptPoller(AttemptBase):
    def poll(self, attempt: LaunchAttempt) -> bool:
        """Bring the attempt up to date. False if nothing shows that it was ever launched."""
        try:
            found = find(self.account, self.context.controller_id, attempt.token)
            instance = next((each for each in found if attempt.instance_id in (None, each.id)), None)
            if instance is not None:
                attempt = self.launched(attempt, instance)
            # Read second: a worker writes its report before it powers off, so none can be missed.
            report, reported_at = self._report(attempt)
        except AwsError:
            if attempt.instance_id and self.now >= self._limit(attempt):
                terminate(self.account, attempt.instance_id)
            raise
        if instance is not None:
            self._seen(attempt, instance, report, reported_at)
        elif attempt.launched_at or report or attempt.refusal == "token-ended":
            self._unseen(attempt, report, reported_at)
        else:
            return False
        return True

    def _seen(
        self,
        attempt: LaunchAttempt,
        instance: Instance,
        report: WorkerResult | None,
        reported_at: datetime | None,
    ) -> None:
        age = timedelta(seconds=attempt.seconds(self.now))
        busy = not report.done if report else age < FIRST_REPORT_TIMEOUT
        if instance.running and busy and self.now < self._limit(attempt):
            self._follow_price(attempt)
            return
        if not instance.gone:
            terminate(self.account, instance.id)
        ended_at = self.now if instance.running else instance.changed_at or self._end(attempt, reported_at)
        self._close(attempt, report, ended_at, instance.reason or "it was stopped")

    def _unseen(
        self, attempt: LaunchAttempt, report: WorkerResult | None, reported_at: datetime | None
    ) -> None:
        """A new instance may not be listed yet, a listing can miss one, and an old one drops out."""
        attempt = self.update_attempt(
            attempt,
            request={},
            launched_at=attempt.launched_at or attempt.first_sent_at,
            missing_since=attempt.missing_since or self.now,
        )
        over = self.now >= self._limit(attempt) or (report is not None and report.done)
        if not over and self.now - (attempt.missing_since or self.now) < CONSISTENCY_DELAY:
            return
        if attempt.instance_id:
            try:
                terminate(self.account, attempt.instance_id)
            except AwsError as error:
                # A policy that asks for our tag denies the call for an instance that AWS has forgotten.
                if not error.denied:
                    raise
        self._close(attempt, report, self._end(attempt, reported_at), "")

    def _close(
        self, attempt: LaunchAttempt, report: WorkerResult | None, ended_at: datetime, reason: str
    ) -> None:
        attempt = replace(attempt, report=report, ended_at=min(ended_at, self.now))
        spot, hours = attempt.pool.market == SPOT, attempt.seconds(self.now) / 3600
        if report and report.succeeded:
            error, again = "", False
        elif reason == _RECLAIMED:
            error, again = "AWS took its spot instance back", True
        elif report and report.done:
            error, again = report.error or "", False
        elif not reason or reason.startswith("Server."):
            error, again = f"its instance was lost ({reason or 'AWS no longer lists it'})", True
        elif report is None and reason.startswith("Client.") and not reason.endswith("InitiatedShutdown"):
            error, again = f"{_ABORTED} ({reason})", False
        elif report is None:
            error, again = f"{_NO_REPORT} ({reason})", False
        elif hours * 60 >= worker_minutes(self.settings):
            error, again = "its worker ran past timeout and overhead, and was stopped", False
        else:
            error, again = f"its instance ended before the command did ({reason})", False
        attempt = replace(attempt, reclaimed=spot and reason == _RECLAIMED, error=error, again=again)
        self.saved.update(
            current=None, ended=(*self.saved.progress.ended, attempt), refused=(), waiting_since=None
        )
        at = attempt.launched_at or attempt.first_sent_at
        observed = roigate_pricing.Attempt(attempt.pool, at, "interrupted" if again else "ended", hours)
        record_attempt(self.context, observed)

    def _follow_price(self, attempt: LaunchAttempt) -> None:
        """Spot is billed each hour at the price in force when that hour begins."""
        if attempt.pool.market != SPOT:
            return
        with suppress(RoigateError, PricingError):
            listed = self.planner.prices(self.now).usd_per_hour(attempt.pool)
            price = min(listed, attempt.ceiling_usd_per_hour)
            changes = attempt.price_changes
            if price != (changes[-1][1] if changes else attempt.usd_per_hour):
                attempt = replace(attempt, price_changes=(*changes, (attempt.seconds(self.now), price)))
        self.saved.update(current=attempt)

    def _limit(self, attempt: LaunchAttempt) -> datetime:
        start = attempt.launched_at or attempt.last_sent_at
        return start + BOOT + timedelta(minutes=worker_minutes(self.settings))

    def _end(self, attempt: LaunchAttempt, reported_at: datetime | None) -> datetime:
        """When a worker stopped, if AWS does not say. Without a last report, the latest that it can have."""
        if reported_at is None or reported_at < attempt.first_sent_at:
            return self._limit(attempt)
        return min(reported_at + POWER_OFF, self._limit(attempt))

    def _report(self, attempt: LaunchAttempt) -> tuple[WorkerResult | None, datetime | None]:
        """The worker's report and, if it is the last, when S3 took it."""
        uri = f"{bucket.result_uri(self.terms.bucket, self.job.id)}/{attempt.number}/report.json"
        if (stored := bucket.head(self.account, uri, MAX_BYTES + 1)) is None:
            return None, None
        report = read_report(stored.content)
        return report, stored.written_at if report.done else None
