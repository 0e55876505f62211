"""What is particular to pipelines. The contract tests cover the rest."""

import pytest
from pydantic import ValidationError

from roigate.config.jobs import settings_class
from roigate.launchers.aws.sagemaker.settings import SageMakerSettings
from tests.launchers.cloud import Fate
from tests.launchers.fleet import config_text
from tests.launchers.pipelines import PIPELINE

pytest_plugins = ["tests.moto_server"]

TRAIN = f'launcher = "sagemaker"\npipeline = "{PIPELINE}"\nusd_per_hour = 1.2\n'


def test_parameters_carry_the_job_and_its_run_time_is_billed_and_learnt(fleet, aws):
    parameters = (
        'parameters = {Out = "$ROIGATE_OUTPUT", Name = "v-${ROIGATE_VERSION}", Epochs = 7, Fee = "$5"}'
    )
    made = fleet(config_text(TRAIN + parameters))
    made.cloud.fates = [Fate(minutes=35)]
    job = made.retrain(minutes=15)
    ((arn, execution),) = made.cloud.executions.items()
    given = {each["Name"]: each["Value"] for each in execution.request["PipelineParameters"]}
    assert given == {"Out": job.outcome.artifact, "Name": f"v-{job.version}", "Epochs": "7", "Fee": "$5"}
    assert job.outcome.artifact.startswith("s3://roigate-test/results/")
    assert (job.quote.usd, job.quote.worst_usd, job.cost_usd) == pytest.approx((0.4, 1.2 * 52 / 60, 0.7))
    assert job.outcome.resources == (arn,)
    assert made.retrain(minutes=20).quote.usd == pytest.approx(0.7)


@pytest.mark.parametrize("fault", ["lost-reply", "lost-request", "server-error", "throttle"])
@pytest.mark.parametrize("hidden_minutes", [0, 6])
def test_an_unanswered_start_runs_once(fleet, aws, fault, hidden_minutes):
    made = fleet(config_text(TRAIN))
    made.cloud.faults["start_pipeline_execution"] = [fault]
    made.cloud.fates = [Fate(minutes=5, hidden_minutes=hidden_minutes)]
    assert (made.retrain(minutes=4).status, len(made.cloud.executions), made.alerts()) == ("succeeded", 1, {})


@pytest.mark.parametrize(
    ("faults", "error"), [(["denied"], "Unauthorized"), (["lost-request"] * 99, "never")]
)
def test_a_start_that_cannot_work_fails_for_nothing(fleet, aws, faults, error):
    made = fleet(config_text(TRAIN + "extra_usd = 25"))
    made.cloud.faults["start_pipeline_execution"] = faults
    assert made.retrain(minutes=10).cost_usd == 0
    assert error in made.alerts()["train-failing"]


def test_only_our_own_orphans_are_stopped(fleet, aws):
    made = fleet(config_text(TRAIN))
    made.request()
    made.tick()
    (ours,) = made.cloud.executions.values()
    orphan = ours.request["PipelineExecutionDisplayName"].replace("job0001", "forgotten")
    for name in (orphan, "nightly"):
        changes = {"PipelineExecutionDisplayName": name, "ClientRequestToken": name.ljust(32, "x")}
        made.cloud.call("sagemaker", "start_pipeline_execution", ours.request | changes)
    assert len(made.tick(5).swept) == 1
    assert [bool(each.stopped_at) for each in made.cloud.executions.values()] == [False, True, False]


@pytest.mark.parametrize(
    ("table", "mend"),
    [
        ({"usd_per_hour": 2}, "needs a pipeline"),
        ({"pipeline": "p"}, "set usd_per_hour"),
        ({"pipeline": "p", "extra_usd": 9, "parameters": {"V": "$ROIGATE_VERSON"}}, "no \\$ROIGATE_VERSON"),
    ],
)
def test_settings_that_could_not_work_are_refused(table, mend):
    with pytest.raises(ValidationError, match=mend):
        SageMakerSettings(launcher="sagemaker", **table)


def test_a_score_pipeline_whose_predictions_could_not_be_read_is_refused():
    table = {"launcher": "sagemaker", "pipeline": "p", "extra_usd": 9}
    score = settings_class(table, score=True)
    assert score(**table, parameters={"Out": "${ROIGATE_OUTPUT}"}).pipeline == "p"
    with pytest.raises(ValidationError, match="where to write"):
        score(**table)


def test_a_pipeline_waits_for_a_quota_that_our_own_executions_fill(fleet):
    made = fleet(config_text(TRAIN, TRAIN))
    made.cloud.quotas = {"sagemaker": 1}
    made.request()
    made.request("m1")
    made.tick()
    assert (len(made.cloud.executions), made.alerts()) == (1, {})
    made.finish()
    assert [job.status for job in made.jobs()] == ["succeeded"] * 2


def test_a_secret_parameter_is_masked_in_what_sagemaker_says(fleet):
    made = fleet(config_text(TRAIN + 'parameters = {DbPass = "status"}'))
    made.cloud.fates = [Fate("fail")]
    assert made.retrain().outcome.error.endswith("exit *** 3")
