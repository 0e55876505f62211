"""The fault layer for SageMaker. moto's executions succeed at once, ignore tokens and cannot be stopped."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache

from botocore.session import get_session
from botocore.validate import validate_parameters

from tests.infra.template import BUCKET
from tests.launchers.cloud import FULL, MINUTE, Cloud, Fate
from tests.launchers.in_memory import client_error

PIPELINE = "roigate-demand"
USD_PER_HOUR = 0.12


def create_pipeline(server):
    role = "arn:aws:iam::123456789012:role/pipelines"
    server.client("sagemaker").create_pipeline(PipelineName=PIPELINE, PipelineDefinition="{}", RoleArn=role)


@dataclass
class Execution:
    """It has the fields of a `Machine` that a schedule is judged by."""

    id: str
    request: dict
    fate: Fate
    launched_at: datetime
    stopped_at: datetime | None = None
    done_at: datetime | None = None
    ended_at: datetime | None = None

    @property
    def parameters(self):
        return {each["Name"]: each["Value"] for each in self.request["PipelineParameters"]}

    @property
    def tags(self):
        job = self.request["PipelineExecutionDisplayName"].rpartition("-")[2]
        return {"roigate:job": job, "roigate:model": self.parameters.get("Model")}

    def usd(self):
        return USD_PER_HOUR * (self.ended_at - self.launched_at).total_seconds() / 3600

    def describe(self):
        status = "Stopped" if self.stopped_at else "Executing"
        if self.done_at:
            status = "Succeeded" if self.fate.what == "succeed" else "Failed"
        changed_at = self.ended_at or self.launched_at
        return {
            "PipelineExecutionStatus": status,
            "FailureReason": "exit status 3" if status == "Failed" else "",
            "CreationTime": self.launched_at,
            "StartTime": self.launched_at,
            "LastModifiedTime": changed_at,
        }


class CloudWithPipelines(Cloud):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.executions = {}

    def wait(self, minutes):
        super().wait(minutes)
        for execution in self.executions.values():
            fate = execution.fate
            end = execution.launched_at + fate.minutes * MINUTE
            if execution.ended_at is None and end <= self.now and fate.what != "hang":
                execution.done_at = execution.ended_at = end
                self._write_outputs(execution)

    def _write_outputs(self, execution):
        for value in execution.parameters.values():
            key = value.removeprefix(f"s3://{BUCKET}/")
            if key.endswith("/output"):
                self._s3.put_object(Bucket=BUCKET, Key=f"{key}/model", Body=execution.fate.artifact.encode())
            elif key.endswith("/result.json") and execution.fate.result:
                self._s3.put_object(Bucket=BUCKET, Key=key, Body=execution.fate.result.encode())

    def _start_pipeline_execution(self, below, **request):
        for arn, execution in self.executions.items():
            if execution.request["ClientRequestToken"] == request["ClientRequestToken"]:
                assert execution.request == request
                return {"PipelineExecutionArn": arn}
        if self.quota_is_full("sagemaker", self.executions.values()):
            raise client_error("ResourceLimitExceeded", message=FULL)
        arn = below(**request)["PipelineExecutionArn"]
        self.executions[arn] = Execution(arn, request, self.next_fate("sagemaker"), self.now)
        return {"PipelineExecutionArn": arn}

    def _describe_pipeline_execution(self, below, PipelineExecutionArn):
        reply = below(PipelineExecutionArn=PipelineExecutionArn)
        return reply | self.executions[PipelineExecutionArn].describe()

    def _list_pipeline_executions(self, below, **arguments):
        listed = [
            each | execution.describe()
            for each in below(**arguments)["PipelineExecutionSummaries"]
            if (execution := self.executions[each["PipelineExecutionArn"]])
            and self.now >= execution.launched_at + execution.fate.hidden_minutes * MINUTE
        ]
        return {"PipelineExecutionSummaries": listed}

    def _stop_pipeline_execution(self, below, **arguments):
        arguments = {"ClientRequestToken": "the SDK makes one where none is given"} | arguments
        validate_parameters(arguments, _stop_arguments())
        execution = self.executions[arguments["PipelineExecutionArn"]]
        if execution.ended_at is None:
            execution.stopped_at = execution.ended_at = self.now
        return {}


@cache
def _stop_arguments():
    return get_session().get_service_model("sagemaker").operation_model("StopPipelineExecution").input_shape
