"""A launcher as another package would write it, for a batch system that is a folder of submissions."""

import json
from contextlib import suppress
from datetime import datetime, timedelta

from roigate.domain.jobs import Cost, Outcome, Quote
from roigate.domain.settings.job import JobSettings
from roigate.launchers.base import BaseLauncher
from roigate.launchers.registry import LauncherType


class BatchSettings(JobSettings):
    usd_per_minute: float
    minutes: float = 3
    exit_status: int = 0


class BatchLauncher(BaseLauncher):
    def __init__(self, context):
        self._submissions = context.folder / "batch"

    def quote(self, settings, past, staleness_usd_per_hour, now):
        return Quote(
            launcher=settings.launcher,
            expected=_cost(settings, settings.guessed_duration),
            worst_usd=_cost(settings, settings.timeout).total_usd,
            seconds=settings.guessed_duration.total_seconds(),
            source="usd_per_minute",
            as_of=None,
        )

    def advance(self, job, now, save):
        settings, submission = BatchSettings.of(job), self._submissions / job.id
        if not job.progress:
            save({"submission": str(submission)})
        self._submissions.mkdir(exist_ok=True)
        with suppress(FileExistsError), submission.open("x") as file:
            json.dump(now.isoformat(), file)
        needed = timedelta(minutes=settings.minutes)
        took = min(needed, settings.timeout)
        if now < datetime.fromisoformat(json.loads(submission.read_text())) + took:
            return None
        error = (
            "timeout" if took < needed else f"exit status {settings.exit_status}" * bool(settings.exit_status)
        )
        status = "failed" if error else "succeeded"
        return Outcome(status=status, cost=_cost(settings, took), error=error, artifact=str(submission))


def _cost(settings, span):
    return Cost(compute_usd=settings.usd_per_minute * (span / timedelta(minutes=1)))


BATCH = LauncherType(settings=BatchSettings, build=BatchLauncher, billed=True)
