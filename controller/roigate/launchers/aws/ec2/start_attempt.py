"""Starting an attempt: one instance for a job, and never two.

Every send is saved first, and a save fails if a rival has changed the job. A new token is used only when
the last one is known to have launched nothing.
"""

import roigate_pricing
from roigate.domain.errors import InputError
from roigate.launchers.aws.ec2.attempt_base import AttemptBase
from roigate.launchers.aws.ec2.instances import Instance
from roigate.launchers.aws.ec2.job_spec import upload_job
from roigate.launchers.aws.ec2.quotas import filled_by_our_workers
from roigate.launchers.aws.ec2.run_instances import Image, find_image, launch_request
from roigate.launchers.aws.ec2.spot_history import record_attempt
from roigate.launchers.aws.ec2.state import LaunchAttempt
from roigate.launchers.aws.ec2.subnets import Subnet, look_up_subnets, subnet_in
from roigate.launchers.aws.errors import AwsError
from roigate.launchers.aws.timeouts import CONSISTENCY_DELAY, MAX_SENDS, TOKEN_LIFETIME
from roigate_pricing import Option
from roigate_pricing.families import has_nvidia_gpu

MAX_REFUSALS = 30
"""In one round of asking, for one job."""


class AttemptStarter(AttemptBase):
    def start(self) -> None:
        """Try the pools that are worth it now. Raises InputError or AwsError if waiting cannot help."""
        context, saved = self.context, self.saved
        if context.launch_blocked:
            raise InputError(context.launch_blocked)
        if context.account.region != self.terms.region:
            raise InputError("aws.region has changed since the job was priced")
        subnets = look_up_subnets(context)
        images: dict[tuple[str | None, bool], Image] = {}
        while len(saved.progress.refused) < MAX_REFUSALS:
            barred = saved.progress.barred
            if set(self.settings.markets) <= set(barred):
                raise InputError(saved.progress.quota)
            options = self.planner.options(self.job, self.settings, saved.progress, subnets, self.now)
            if not options:
                break
            for option in options:
                kind = option.hardware.architecture, has_nvidia_gpu(option.pool.instance_type)
                if kind not in images:
                    images[kind] = find_image(context.account, self.settings, option)
                if self._try(option, subnet_in(subnets, option.pool.zone), images[kind]):
                    return
                if saved.progress.barred != barred:
                    break
        saved.update(refused=(), queued=False)

    def resolve(self, attempt: LaunchAttempt) -> None:
        """For a send with no answer, and with no sign of its instance: send it again, or let it go."""
        fresh = attempt.sends < MAX_SENDS and self.now - attempt.first_sent_at < TOKEN_LIFETIME
        if fresh and not (attempt.refusal or self.context.launch_blocked):
            attempt = self.update_attempt(attempt, sends=attempt.sends + 1, last_sent_at=self.now)
            try:
                self._send(attempt)
            except AwsError as error:
                if error.transient:
                    raise
                # An earlier send, ours or a rival's, may still be on its way, so there is no moving on yet.
                self.update_attempt(attempt, refusal=error.kind)
        elif self.now - attempt.last_sent_at > CONSISTENCY_DELAY:
            self.saved.update(current=None)

    def _try(self, option: Option, subnet: Subnet, image: Image) -> bool:
        """False if the pool or its market refuses, and another is to be tried."""
        saved, pool = self.saved, option.pool
        attempt = self._attempt(option, subnet, image)
        if not saved.progress.uploaded:
            upload_job(self.context, self.terms.bucket, self.job, self.settings)
        saved.update(uploaded=True, tokens=saved.progress.tokens + 1, current=attempt)
        try:
            self._send(attempt)
        except AwsError as error:
            if error.kind in ("unknown", "token-used", "token-ended"):
                raise
            if error.kind == "quota":
                saved.update(current=None)
                if filled_by_our_workers(self.context, pool, error, self.now):
                    saved.update(refused=(), queued=True, last_queued_at=self.now)
                    return True
                quota = f"{pool.market} {pool.instance_type} is over this account's quota: {error}"
                saved.update(barred=(*saved.progress.barred, pool.market), quota=quota)
                return False
            if error.kind != "capacity":
                saved.update(current=None)
                raise
            saved.update(current=None, refused=(*saved.progress.refused, pool))
            record_attempt(self.context, roigate_pricing.Attempt(pool, self.now, "refused"))
            return False
        return True

    def _send(self, attempt: LaunchAttempt) -> None:
        reply = self.account.call("ec2", "run_instances", **attempt.request)
        self.launched(attempt, Instance.of(reply["Instances"][0]))

    def _attempt(self, option: Option, subnet: Subnet, image: Image) -> LaunchAttempt:
        progress, prices = self.saved.progress, self.planner.prices(self.now)
        number, token = len(progress.ended) + 1, f"roigate-{self.job.id}-{progress.tokens + 1}"
        request = launch_request(
            self.context,
            self.settings,
            job_id=self.job.id,
            model=self.job.model,
            bucket=self.terms.bucket,
            attempt=number,
            token=token,
            pool=option.pool,
            subnet=subnet,
            image=image,
        )
        return LaunchAttempt(
            number=number,
            token=token,
            request=request,
            pool=option.pool,
            usd_per_hour=option.usd_per_hour,
            ceiling_usd_per_hour=prices.ceiling_usd_per_hour(option.pool),
            extras=prices.extras,
            public_ipv4=subnet.public_ipv4,
            first_sent_at=self.now,
            last_sent_at=self.now,
        )
