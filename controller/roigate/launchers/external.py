"""The team's own pipeline: it has no machine to price, and roigate starts nothing."""

from collections.abc import Sequence
from datetime import datetime

from roigate.control.ports import Save
from roigate.control.quotes import no_machine
from roigate.domain.jobs import Job, Outcome, Quote
from roigate.domain.settings.job import ExternalSettings
from roigate.launchers.base import BaseLauncher, LauncherContext


class ExternalLauncher(BaseLauncher):
    def quote(
        self, settings: ExternalSettings, past: Sequence[Job], staleness_usd_per_hour: float, now: datetime
    ) -> Quote:
        return no_machine(settings)

    def advance(self, job: Job, now: datetime, save: Save) -> Outcome:
        return Outcome(status="failed", started=False, error="roigate cannot start the team's own pipeline")


def build(context: LauncherContext) -> ExternalLauncher:
    return ExternalLauncher()
