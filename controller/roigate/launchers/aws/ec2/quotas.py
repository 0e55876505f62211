"""Telling a quota that our own workers fill, which frees itself, from one that is too small."""

from datetime import datetime, timedelta

from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.state import Progress
from roigate.launchers.aws.errors import AwsError
from roigate_pricing import Pool
from roigate_pricing.families import quota_group

RELEASE_DELAY = timedelta(minutes=10)
"""How long an instance may count against a quota after it was told to end."""


def filled_by_our_workers(context: AwsContext, pool: Pool, error: AwsError, now: datetime) -> bool:
    """It asks the ledger, since a listing may show neither a new instance nor one that has just ended."""
    for job in context.store.recent_jobs(now - RELEASE_DELAY):
        if job.quote.launcher != "ec2":
            continue
        progress = Progress.of(job)
        for attempt in filter(None, (progress.current if job.outcome is None else None, *progress.ended)):
            counts = attempt.ended_at is None or now - attempt.ended_at < RELEASE_DELAY
            if counts and (error.code == "VolumeLimitExceeded" or _quota(attempt.pool) == _quota(pool)):
                return True
    return False


def _quota(pool: Pool) -> tuple[str, str]:
    return pool.market, quota_group(pool.instance_type)
