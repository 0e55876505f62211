"""The fault layer for SageMaker. moto's executions succeed at once, ignore tokens and cannot be stopped."""

from dataclasses import dataclass
from datetime import datetime

from botocore.validate import validate_parameters

from tests.launchers.cloud import MINUTE, Cloud, Fate

PIPELINE = "roigate-demand"


def create_pipeline(server):
    role = "arn:aws:iam::123456789012:role/pipelines"
    server.client("sagemaker").create_pipeline(PipelineName=PIPELINE, PipelineDefinition="{}", RoleArn=role)


@dataclass
class Execution:
    request: dict
    fate: Fate
    started_at: datetime
    stopped_at: datetime | None = None

    def at(self, now):
        end = self.started_at + self.fate.minutes * MINUTE
        if self.stopped_at:
            status, changed_at = "Stopped", self.stopped_at
        elif now < end or self.fate.what == "hang":
            status, changed_at = "Executing", self.started_at
        else:
            status, changed_at = "Succeeded" if self.fate.what == "succeed" else "Failed", end
        return {
            "PipelineExecutionStatus": status,
            "FailureReason": "exit status 3" if status == "Failed" else "",
            "CreationTime": self.started_at,
            "StartTime": self.started_at,
            "LastModifiedTime": changed_at,
        }


class CloudWithPipelines(Cloud):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.executions = {}

    def _start_pipeline_execution(self, below, **request):
        for arn, execution in self.executions.items():
            if execution.request["ClientRequestToken"] == request["ClientRequestToken"]:
                assert execution.request == request
                return {"PipelineExecutionArn": arn}
        reply = below(**request)
        self.executions[reply["PipelineExecutionArn"]] = Execution(request, self.next_fate(""), self.now)
        return reply

    def _describe_pipeline_execution(self, below, PipelineExecutionArn):
        reply = below(PipelineExecutionArn=PipelineExecutionArn)
        return reply | self.executions[PipelineExecutionArn].at(self.now)

    def _list_pipeline_executions(self, below, **arguments):
        listed = [
            each | execution.at(self.now)
            for each in below(**arguments)["PipelineExecutionSummaries"]
            if (execution := self.executions[each["PipelineExecutionArn"]])
            and self.now >= execution.started_at + execution.fate.hidden_minutes * MINUTE
        ]
        return {"PipelineExecutionSummaries": listed}

    def _stop_pipeline_execution(self, below, **arguments):
        model = below.__self__.meta.service_model
        arguments = {"ClientRequestToken": "the SDK makes one where none is given"} | arguments
        validate_parameters(arguments, model.operation_model("StopPipelineExecution").input_shape)
        execution = self.executions[arguments["PipelineExecutionArn"]]
        execution.stopped_at = execution.stopped_at or self.now
        return {}
