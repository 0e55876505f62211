"""What the page of a model says of a job that failed in the cloud."""

import pytest

from roigate.daemon.loop import Loop
from tests.daemon.dashboard.fleets import getter
from tests.infra.template import BUCKET
from tests.launchers.aws.test_sagemaker import TRAIN
from tests.launchers.cloud import Fate
from tests.launchers.conftest import cluster, fleet  # noqa: F401
from tests.launchers.fleet import config_text


def page_of(made):
    made.app.controller = made.controller
    return getter(Loop(made.app, lambda: made.cloud.now))("/model?name=demand").text


@pytest.mark.parametrize("fate", ["fail", "hang"])
def test_an_ec2_jobs_log_opens_at_its_error_even_if_the_worker_never_reported(fleet, fate):  # noqa: F811
    made = fleet(config_text("retries = 0"))
    made.cloud.fates = [Fate(fate)]
    log = b"epoch\n" * 2_000 + b"MemoryError: 9 GiB\nexiting\n"
    made.cloud.memory.objects[BUCKET, "results/job0001/1/log.txt"] = log
    assert made.retrain(minutes=10).status == "failed"
    page = page_of(made)
    assert 'id="job-job0001" class="job" open' in page and "<mark>MemoryError: 9 GiB\n</mark>" in page
    assert f"The whole log is in <code>s3://{BUCKET}/results/job0001/1/log.txt</code>" in page


def test_a_failed_pipeline_names_its_execution(fleet):  # noqa: F811
    made = fleet(config_text(TRAIN))
    made.cloud.fates = [Fate("fail")]
    (execution,) = made.retrain().outcome.resources
    assert f"CloudWatch Logs, under each step of {execution}" in page_of(made)
