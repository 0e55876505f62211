"""Starting a SageMaker pipeline once for a job, and following that execution to its end."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from roigate.control.ports import Save
from roigate.domain.errors import InputError
from roigate.domain.jobs import Cost, Job, Outcome
from roigate.launchers.aws import bucket
from roigate.launchers.aws.bundle import folder_files
from roigate.launchers.aws.client import Account
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.job_spec import sending
from roigate.launchers.aws.ec2.sizing import transfer_usd
from roigate.launchers.aws.errors import AwsError
from roigate.launchers.aws.sagemaker.settings import PIPELINE_VARIABLES, SageMakerSettings
from roigate.launchers.aws.timeouts import CONSISTENCY_DELAY, MAX_SENDS, TOKEN_LIFETIME
from roigate.launchers.failures import GIVE_UP_AFTER, FailureStreak
from roigate.launchers.masking import Mask
from roigate.launchers.outputs import MAX_RESULT_BYTES, RESULT_FILE, result_text
from roigate.launchers.saved_progress import SavedProgress

_MINUTE = timedelta(minutes=1)


@dataclass(frozen=True, slots=True, kw_only=True)
class Execution:
    """A job's progress."""

    request: Mapping[str, Any]
    artifact: str | None
    result_uri: str | None = None
    first_sent_at: datetime
    last_sent_at: datetime
    sends: int = 0
    """Those that may have started the pipeline."""
    refusal: str = ""
    arn: str | None = None
    stopped: bool = False
    failing: FailureStreak | None = None
    warning: str | None = None


class PipelineRun:
    """One job at one tick."""

    def __init__(self, context: AwsContext, job: Job, now: datetime, save: Save) -> None:
        self._context, self._job, self._now = context, job, now
        self._settings, self._account = (
            SageMakerSettings.of(job),
            context.account.within(job.quote.terms["region"]),
        )
        unsent = Execution(request={}, artifact=None, first_sent_at=now, last_sent_at=now)
        self._saved = SavedProgress(
            msgspec.convert(job.progress, Execution) if job.progress else unsent, save
        )

    def step(self) -> Outcome | None:
        try:
            if self._saved.progress.arn is None:
                self._start()
            outcome = self._follow(self._saved.progress.arn) if self._saved.progress.arn else None
        except AwsError as error:
            return self._failing(error)
        self._saved.update(failing=None, warning=None)
        return outcome

    def _request(self) -> None:
        job, context = self._job, self._context
        texts = {n: v if isinstance(v, str) else json.dumps(v) for n, v in self._settings.parameters.items()}
        used = self._settings.pipeline_variables
        values = dict.fromkeys(PIPELINE_VARIABLES, "") | dict(job.environment)
        if used & {"ROIGATE_OUTPUT", "ROIGATE_INPUT", "ROIGATE_RESULT"} and not context.bucket:
            raise InputError("$ROIGATE_OUTPUT, $ROIGATE_INPUT and $ROIGATE_RESULT are in S3: set aws.bucket")
        if "ROIGATE_RESULT" in used and context.bucket and job.kind == "train":
            values["ROIGATE_RESULT"] = f"{bucket.result_uri(context.bucket, job.id)}/1/{RESULT_FILE}"
        if "ROIGATE_OUTPUT" in used and context.bucket:
            values["ROIGATE_OUTPUT"] = f"{bucket.result_uri(context.bucket, job.id)}/1/output"
        if "ROIGATE_INPUT" in used and context.bucket and job.input_folder:
            values["ROIGATE_INPUT"] = f"{bucket.spec_uri(context.bucket, job.id)}/input"
            with sending():
                for name, path in folder_files(Path(job.input_folder)).items():
                    bucket.put(self._account, f"{values['ROIGATE_INPUT']}/{name}", path.read_bytes())
        request = {
            "PipelineName": self._settings.pipeline,
            "PipelineExecutionDisplayName": display_prefix(context) + job.id,
            # The stack's watchdog reads this.
            "PipelineExecutionDescription": f"roigate:minutes={ceil(self._settings.timeout / _MINUTE)}",
            "ClientRequestToken": _token(job.id),
            "PipelineParameters": [
                {"Name": name, "Value": Template(text).safe_substitute(values)}
                for name, text in texts.items()
            ],
        }
        self._saved.update(
            request=request,
            artifact=values["ROIGATE_OUTPUT"] or None,
            result_uri=values["ROIGATE_RESULT"] or None,
        )

    def _start(self) -> None:
        at, now = self._saved.progress, self._now
        if at.sends and (arn := self._find()):
            self._saved.update(arn=arn)
            return
        stale = at.sends >= MAX_SENDS or (at.sends and now - at.first_sent_at > TOKEN_LIFETIME)
        if cause := at.refusal or self._context.launch_blocked or (stale and "SageMaker never answered"):
            # An earlier send, ours or a rival's, may still be on its way.
            if not at.sends or now - at.last_sent_at > CONSISTENCY_DELAY:
                raise InputError(cause)
            return
        if not at.request:
            self._request()
        self._saved.update(
            sends=at.sends + 1, first_sent_at=at.first_sent_at if at.sends else now, last_sent_at=now
        )
        try:
            reply = self._account.call(
                "sagemaker", "start_pipeline_execution", **self._saved.progress.request
            )
        except AwsError as error:
            if error.kind == "quota" and self._others_are_running():
                self._saved.update(sends=at.sends)
                return
            if error.kind != "unknown":
                self._saved.update(sends=at.sends, refusal="" if error.transient else self._masked(error))
            raise
        self._saved.update(arn=reply["PipelineExecutionArn"])

    def _others_are_running(self) -> bool:
        """Their executions then fill the quota, which is free again when they end."""
        return any(
            job.id != self._job.id and job.quote.launcher == "sagemaker" and job.progress.get("sends")
            for job in self._context.store.recent_jobs(self._now - CONSISTENCY_DELAY)
        )

    def _masked(self, text: object) -> str:
        return Mask(self._settings.secrets).text(str(text))

    def _find(self) -> str | None:
        request = self._saved.progress.request
        listed = self._account.items(
            "sagemaker",
            "list_pipeline_executions",
            "PipelineExecutionSummaries",
            PipelineName=request["PipelineName"],
            CreatedAfter=self._saved.progress.first_sent_at - timedelta(hours=1),
        )
        name = request["PipelineExecutionDisplayName"]
        ours = (each for each in listed if each.get("PipelineExecutionDisplayName") == name)
        return next((str(each["PipelineExecutionArn"]) for each in ours), None)

    def _follow(self, arn: str) -> Outcome | None:
        at, now, timeout = self._saved.progress, self._now, self._settings.timeout
        found = self._account.call("sagemaker", "describe_pipeline_execution", PipelineExecutionArn=arn)
        status = found["PipelineExecutionStatus"]
        if status in ("Executing", "Stopping"):
            began = min(max(found["CreationTime"], at.first_sent_at), at.last_sent_at + CONSISTENCY_DELAY)
            if status == "Executing" and now - began >= timeout:
                self._saved.update(stopped=True)
                stop_execution(self._account, arn)
            elif at.stopped and now - began > timeout + GIVE_UP_AFTER:
                return self._ended((now - began).total_seconds(), "it did not stop when asked to")
            return None
        error = "" if status == "Succeeded" else f"the pipeline ended as {status}"
        if error and at.stopped:
            error = f"stopped at its timeout of {timeout.total_seconds():g} s"
        elif error and found.get("FailureReason"):
            error += f": {found['FailureReason']}"
        return self._ended(
            max((found["LastModifiedTime"] - found["CreationTime"]).total_seconds(), 0.0), error
        )

    def _failing(self, error: AwsError) -> Outcome | None:
        at, now = self._saved.progress, self._now
        failing, limit_seconds = FailureStreak.after(at.failing, now), self._job.quote.terms["limit_seconds"]
        if not at.sends and (not error.transient or failing.should_give_up(now)):
            raise InputError(str(error))
        if at.arn and now - at.last_sent_at >= self._settings.timeout:
            with suppress(AwsError):
                stop_execution(self._account, at.arn)
        if failing.should_give_up(now) and now > at.last_sent_at + timedelta(seconds=limit_seconds):
            return self._ended(
                limit_seconds, f"it could not be followed, so it is booked at its worst case: {error}"
            )
        should_alert = not error.transient or failing.should_alert(now)
        warning = self._masked(f"Job {self._job.id} is held up: {error}")
        self._saved.update(failing=failing, warning=warning if should_alert else None)
        return None

    def _ended(self, seconds: float, error: str) -> Outcome:
        at, arn = self._saved.progress, self._saved.progress.arn
        result = (
            bucket.head(self._account, at.result_uri, 2 * MAX_RESULT_BYTES)
            if at.result_uri and not error
            else None
        )
        return Outcome(
            status="failed" if error else "succeeded",
            cost=pipeline_cost(self._settings, seconds),
            error=self._masked(error),
            seconds=seconds,
            artifact=at.artifact or arn,
            empty=not error and at.artifact is not None and bucket.is_empty(self._account, at.artifact),
            result=result_text(result.content, self._settings.secrets) if result else "",
            log_place=f"CloudWatch Logs, under each step of {arn}" if arn else "",
            market="sagemaker",
            resources=(arn,) if arn else (),
        )


def display_prefix(context: AwsContext) -> str:
    """Executions take no tags, so their display name says whose they are."""
    return f"roigate-{context.controller_id}-"


def stop_execution(account: Account, arn: str) -> None:
    account.call(
        "sagemaker", "stop_pipeline_execution", PipelineExecutionArn=arn, ClientRequestToken=_token(arn)
    )


def _token(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


def pipeline_cost(settings: SageMakerSettings, seconds: float) -> Cost:
    return Cost(
        compute_usd=(settings.usd_per_hour or 0.0) * seconds / 3600,
        network_usd=transfer_usd(settings),
        ram_hours=(settings.memory_gib or 0.0) * seconds / 3600,
    )
