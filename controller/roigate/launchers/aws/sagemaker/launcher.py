"""The SageMaker launcher: it quotes a team's own pipeline, and stops executions that no job is following."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from statistics import median

from roigate.control.ports import Save
from roigate.domain.checks import CheckResult
from roigate.domain.errors import InputError
from roigate.domain.jobs import Job, Outcome, Quote
from roigate.launchers.aws.artifacts import Artifacts
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.preflight import check_access, try_sagemaker
from roigate.launchers.aws.sagemaker.execution import (
    PipelineRun,
    display_prefix,
    pipeline_cost,
    stop_execution,
)
from roigate.launchers.aws.sagemaker.settings import SageMakerSettings
from roigate.launchers.base import BaseLauncher, LauncherContext
from roigate.launchers.masking import Mask
from roigate.launchers.orphans import Sweeper

_NEWEST = {"SortOrder": "Descending", "MaxResults": 100}


class SageMakerLauncher(BaseLauncher):
    def __init__(self, given: LauncherContext) -> None:
        self._context, self._given = AwsContext.of(given), given
        self._pipelines = sorted({job.pipeline for job in given.jobs.values()})
        self._prefix = display_prefix(self._context)
        self._sweeper = Sweeper(self._sweep)

    def quote(
        self, settings: SageMakerSettings, past: Sequence[Job], staleness_usd_per_hour: float, now: datetime
    ) -> Quote:
        good = [
            j.outcome
            for j in past
            if j.outcome and (j.quote.launcher, j.status) == ("sagemaker", "succeeded")
        ]
        guess = settings.guessed_duration.total_seconds()
        seconds = median([outcome.seconds or 0.0 for outcome in good[:5]] or [guess])
        limit_seconds = (settings.timeout + self._context.margin).total_seconds()
        return Quote(
            launcher="sagemaker",
            expected=pipeline_cost(settings, seconds),
            worst_usd=pipeline_cost(settings, limit_seconds).total_usd,
            seconds=seconds,
            source="the job's settings",
            as_of=None,
            placement=f"the pipeline {settings.pipeline}",
            terms={"region": self._context.account.region, "limit_seconds": limit_seconds},
        )

    def advance(self, job: Job, now: datetime, save: Save) -> Outcome | None:
        try:
            return PipelineRun(self._context, job, now, save).step()
        except InputError as error:
            masked = Mask(SageMakerSettings.of(job).secrets).text(str(error))
            return Outcome(status="failed", started=False, error=masked, market="sagemaker")

    def sweep(self, now: datetime) -> Sequence[str]:
        return self._sweeper(now)

    def preflight(self, now: datetime) -> Iterable[CheckResult]:
        checks = try_sagemaker(self._context, self._given.jobs)
        return check_access(self._context, checks, "each pipeline was found")

    def fetch_artifact(self, artifact: str) -> str:
        return Artifacts.of(self._given.aws.region, self._given.work_folder).folder(artifact)

    def _sweep(self) -> Iterator[str]:
        account = self._context.account
        for pipeline in self._pipelines:
            listed = account.call("sagemaker", "list_pipeline_executions", PipelineName=pipeline, **_NEWEST)
            for each in listed["PipelineExecutionSummaries"]:
                name, arn = each.get("PipelineExecutionDisplayName") or "", each["PipelineExecutionArn"]
                if each["PipelineExecutionStatus"] != "Executing" or not name.startswith(self._prefix):
                    continue
                # Read after the listing, so that a job that a rival has just opened is there.
                job = self._context.store.job(name.removeprefix(self._prefix))
                if job is None or job.outcome or job.progress.get("arn") not in (None, arn):
                    stop_execution(account, arn)
                    yield f"The pipeline execution {arn} was stopped: no running job was following it."


build = SageMakerLauncher
