"""The launcher of a dry run: it quotes as the real one would, and starts nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from roigate.control.ports import Launcher, Save
from roigate.domain.checks import CheckResult
from roigate.domain.jobs import DRY_RUN, Job, Outcome, Quote
from roigate.domain.settings.job import JobSettings


@dataclass(frozen=True, slots=True)
class DryRunLauncher:
    real: Launcher

    def quote(
        self, settings: JobSettings, past: Sequence[Job], staleness_usd_per_hour: float, now: datetime
    ) -> Quote:
        quote = self.real.quote(settings, past, staleness_usd_per_hour, now)
        return replace(quote, launcher=DRY_RUN) if quote.launches else quote

    def advance(self, job: Job, now: datetime, save: Save) -> Outcome | None:
        if job.quote.launcher == DRY_RUN:
            return Outcome(status="rehearsed", started=False)
        # A real job from before the dry run began is seen to its end, lest its worker and cost be lost.
        return self.real.advance(job, now, save)

    def sweep(self, now: datetime) -> Sequence[str]:
        return ()

    def preflight(self, now: datetime) -> Iterable[CheckResult]:
        return map(as_warning, self.real.preflight(now))

    def log_tail(self, job: Job) -> str:
        return self.real.log_tail(job)

    def fetch_artifact(self, artifact: str) -> str:
        return self.real.fetch_artifact(artifact)


def as_warning(result: CheckResult) -> CheckResult:
    """A dry run launches nothing, so what would stop a live one is only a warning."""
    return replace(result, level="warning") if result.level == "error" else result
