"""The stack's watchdog, run from the template's text while no controller ticks."""

from types import SimpleNamespace

import pytest

from tests.infra.template import allows, resources
from tests.launchers.cloud import MINUTE, Fate
from tests.launchers.fleet import config_text
from tests.launchers.pipelines import PIPELINE

pytest_plugins = ["tests.moto_server"]

ON_SAGEMAKER = f'launcher = "sagemaker"\npipeline = "{PIPELINE}"\nusd_per_hour = 1.2'


@pytest.fixture
def watch(aws, monkeypatch):
    """Lets time pass on a cloud, with the function run on its schedule."""
    monkeypatch.setenv("PIPELINES", "roigate-*")
    assert resources()["WatchdogSchedule"]["Properties"]["ScheduleExpression"] == "rate(5 minutes)"

    def run(cloud, minutes):
        def client(service):
            made = cloud.connect(service, "us-east-1", True)
            made.get_paginator = lambda name: SimpleNamespace(paginate=lambda **k: [getattr(made, name)(**k)])
            return made

        function, before = {}, len(aws.calls)
        exec(resources()["Watchdog"]["Properties"]["Code"]["ZipFile"], function)
        function |= {"client": client, "time": SimpleNamespace(time=lambda: cloud.now.timestamp())}
        try:
            for _ in range(minutes // 5):
                cloud.wait(5)
                function["handler"]({}, None)
        finally:
            assert all(allows("WatchdogPolicy", call.action) for call in aws.calls[before:])
            del aws.calls[before:]

    return run


def test_a_worker_whose_user_data_never_runs_is_ended_within_its_reservation(fleet, aws, watch):
    made = fleet(config_text('markets = ["on-demand"]'))
    made.cloud.fates = [Fate("mute"), Fate("mute")]
    made.request()
    (job,) = made.tick().running
    tags = [{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": "the team's own"}]}]
    other = made.cloud.sent[0] | {"ClientToken": "other", "TagSpecifications": tags}
    made.cloud.call("ec2", "run_instances", other)
    watch(made.cloud, 80)
    ours, theirs = made.cloud.machines
    assert (ours.ended_at - ours.launched_at, theirs.ended_at) == (65 * MINUTE, None)
    job = made.finish()
    assert "never reported" in job.outcome.error
    assert job.cost_usd == pytest.approx(ours.usd())
    assert job.cost_usd < job.quote.worst_usd


def test_a_pipeline_is_stopped_within_its_reservation(fleet, aws, watch):
    made = fleet(config_text(ON_SAGEMAKER))
    made.cloud.fates = [Fate("hang"), Fate("hang")]
    made.request()
    made.tick()
    (ours,) = made.cloud.executions.values()
    nightly = {"PipelineName": PIPELINE, "PipelineExecutionDescription": "", "ClientRequestToken": "n" * 32}
    made.cloud.call("sagemaker", "start_pipeline_execution", nightly)
    watch(made.cloud, 60)
    assert [each.stopped_at for each in made.cloud.executions.values()] == [
        ours.launched_at + 45 * MINUTE,
        None,
    ]
    job = made.finish()
    assert (job.status, job.cost_usd) == ("failed", pytest.approx(1.2 * 45 / 60))
    assert job.cost_usd < job.quote.worst_usd
    assert allows("WatchdogPolicy", "sagemaker:StopPipelineExecution")


def test_an_instance_that_cannot_be_terminated_does_not_spare_the_next(fleet, aws, watch):
    made = fleet(config_text("", ""))
    made.cloud.fates = [Fate("mute"), Fate("mute")]
    made.request()
    made.request("m1")
    made.tick()
    made.cloud.wait(60)
    made.cloud.faults["terminate_instances"] = ["denied"]
    with pytest.raises(Exception, match="UnauthorizedOperation"):
        watch(made.cloud, 5)
    assert (len(made.cloud.machines), len(made.cloud.standing())) == (2, 1)
