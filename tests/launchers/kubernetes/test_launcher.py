"""Prices, settings and failures that need no real cluster."""

import sys
from pathlib import Path

import pytest

from roigate.control.tick import tick
from roigate.domain.errors import InputError
from roigate.launchers.kubernetes.settings import KubernetesSettings
from tests.launchers.cloud import Fate
from tests.launchers.fleet import config_text
from tests.launchers.kubernetes.conftest import TRAIN, launch
from tests.launchers.kubernetes.nodes import train_table

SPOT = '"karpenter.sh/capacity-type" = "spot"'
ZONE = '"topology.kubernetes.io/zone" = "us-east-1b"'
CONTAINER = {"name": "command", "image": "", "imageID": "", "ready": False, "restartCount": 0}
BASE = {"launcher": "kubernetes", "command": ["train"], "image": "team/train:1", "memory_gib": 4}


def checked(fleet):
    return [
        (each.level, each.message)
        for each in fleet.controller.launcher("kubernetes").preflight(fleet.cloud.now)
    ]


@pytest.mark.parametrize(
    ("keys", "usd_per_hour", "ceiling"),
    [
        ('node_type = "m5.4xlarge"', 0.768 / 8, 0.768 / 8),
        ('node_type = "m5.4xlarge"\nvcpus = 12', 0.768 * 0.75, 0.768 * 0.75),
        (f'node_type = "m5.large"\nmemory_gib = 2\nnode_selector = {{{SPOT}}}', 0.06 / 2, 0.096 / 2),
        (
            f'node_type = "m5.large"\nnode_selector = {{{SPOT}, {ZONE}}}',
            0.036,
            0.096,
        ),
    ],
)
def test_a_job_pays_for_its_share_of_the_node_that_it_is_kept_to(pods, keys, usd_per_hour, ceiling):
    fleet = pods(more=keys)
    job = fleet.retrain(minutes=7)
    assert job.cost_usd == pytest.approx(usd_per_hour * 18 / 60)
    assert job.quote.usd == pytest.approx(usd_per_hour * 20 / 60)
    assert job.quote.worst_usd == pytest.approx(ceiling * 3 * 41 / 60)
    (pod,) = fleet.cloud.pods.values()
    assert f'"{pod.spec["nodeSelector"]["node.kubernetes.io/instance-type"]}"' in keys
    assert launch(fleet).quote.usd == pytest.approx(job.cost_usd)


def test_a_job_too_large_for_its_node_has_no_price(pods):
    fleet = pods(more='node_type = "m5.large"\ngpus = 1')
    with pytest.raises(InputError, match=r"gpus is 1, and m5\.large has 0"):
        fleet.controller.launcher("kubernetes").quote(
            fleet.app.config.models["demand"].train, [], 0, fleet.cloud.now
        )


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({}, "set node_type, or usd_per_vcpu_hour and usd_per_gib_hour"),
        ({"usd_per_vcpu_hour": 0.03, "usd_per_gib_hour": 0.004, "gpus": 1}, "or usd_per_gpu_hour"),
        ({"node_type": "m5.large", "usd_per_gib_hour": 0.004}, "not both"),
        ({"image": None}, "needs an image"),
        ({"memory_gib": None}, "needs memory_gib"),
        ({"volume_path": "jobs"}, "whole path"),
        ({"env": {"ROIGATE_OUTPUT": "/tmp"}}, "env.ROIGATE_OUTPUT"),
    ],
)
def test_settings_that_could_not_run_or_be_priced_are_refused(keys, fault):
    with pytest.raises(ValueError, match=fault):
        KubernetesSettings.model_validate(BASE | keys)


def test_stated_rates_need_no_price_feed(fleet, tmp_path):
    made = fleet(config_text(train_table(tmp_path)).replace('prices = "builtin"', ""))
    assert made.app.prices.read(made.cloud.now).on_demand


def test_without_the_client_the_command_that_adds_it_is_named(pods, monkeypatch):
    fleet = pods()
    monkeypatch.setitem(sys.modules, "lightkube", None)
    job = fleet.retrain()
    assert (job.cost_usd, job.quote.usd > 0) == (0, True)
    assert 'pip install ".[kubernetes]"' in job.outcome.error
    assert checked(fleet) == [("error", job.outcome.error)]


def test_a_volume_that_is_missing_or_holds_the_ledger_is_refused(pods, tmp_path):
    fleet = pods()
    (tmp_path / "volume").rmdir()
    assert "mount the claim roigate-jobs" in checked(fleet)[0][1]
    fleet.configure((tmp_path / "roigate.toml").read_text().replace(f"{tmp_path}/volume", str(tmp_path)))
    assert "every pod could read" in fleet.retrain().outcome.error
    assert not fleet.cloud.listed("jobs")


def test_a_result_that_is_a_link_is_not_followed(pods):
    job = pods(script=f'{TRAIN}; ln -s "$PWD/../roigate.toml" "$ROIGATE_RESULT"').retrain(minutes=20)
    assert (job.status, job.outcome.result) == ("failed", "the file is a link")


def test_a_job_is_followed_on_the_cluster_where_it_began(pods, tmp_path):
    fleet, path = pods(), tmp_path / ".kubeconfig"
    launch(fleet)
    path.write_text((before := path.read_text()).replace("127.0.0.1:1", "127.0.0.1:2"))
    fleet.controller = fleet.start()
    assert fleet.tick(20).running and "no longer names its cluster" in fleet.alerts()["train-launcher"]
    path.write_text(before)
    fleet.controller = fleet.start()
    assert (fleet.finish().status, fleet.alerts()) == ("succeeded", {})


def test_a_job_that_cannot_be_followed_is_booked_at_the_most_that_its_pod_can_cost(pods):
    fleet = pods(Fate("hang"), more="retries = 0")
    launch(fleet)
    fleet.cloud.faults["get_jobs"] = ["lost-request"] * 100
    job = fleet.finish(20)
    assert "could not be followed" in job.outcome.error
    assert (job.cost_usd, fleet.cloud.running_pods()) == (pytest.approx(job.quote.worst_usd), [])


def test_a_log_that_cannot_be_masked_is_left_out(pods):
    fleet = pods(script=f"echo $LOGIN; {TRAIN}", more='secrets = ["roigate-jobs"]')
    fleet.cloud.add_secret("roigate-jobs", LOGIN="correct-horse")
    launch(fleet)
    fleet.cloud.api("DELETE", "secrets/roigate-jobs")
    job = fleet.finish(10)
    assert (job.status, "correct-horse" in job.outcome.log) == ("succeeded", False)
    assert "the end of the log is missing" in job.outcome.log


def ended_as(reason, code, message=""):
    state = {"terminated": {"reason": reason, "exitCode": code, "message": message}}
    return {"containerStatuses": [CONTAINER | {"state": state}]}


@pytest.mark.parametrize(
    ("status", "error", "started"),
    [
        (ended_as("OOMKilled", 137), "it ran out of memory at 8 GiB, so raise memory_gib", True),
        (ended_as("StartError", 128, "no such file"), "cannot run sh: no such file", False),
        ({"reason": "OutOfcpu", "containerStatuses": []}, "its pod was evicted in attempt 1", False),
    ],
)
def test_why_the_kubelet_ended_a_pod_is_told(pods, status, error, started):
    fleet = pods(Fate("mute"), more="retries = 0")
    launch(fleet)
    (name,) = fleet.cloud.listed("pods")
    fleet.cloud.api("PATCH", f"pods/{name}/status", {"status": status | {"phase": "Failed"}})
    outcome = fleet.finish().outcome
    assert (outcome.error[: len(error)], outcome.started) == (error, started)


def test_a_job_that_someone_suspends_is_not_resumed(pods):
    fleet = pods(Fate("hang"))
    launch(fleet)
    (name,) = fleet.cloud.listed("jobs")
    fleet.cloud.api("PATCH", f"jobs/{name}", {"spec": {"suspend": True}})
    assert fleet.finish().outcome.error == "someone else suspended its Job"
    assert (fleet.cloud.calls["patch_jobs"], fleet.cloud.listed("jobs")) == (1, {})


def test_a_controller_that_was_overtaken_leaves_the_running_job_s_files(pods):
    fleet = pods(script='echo 3 > "$ROIGATE_CHECKPOINT/epoch"')
    cloud = fleet.cloud

    def overtake(name):
        if name == "before create_jobs":
            cloud.step = lambda _: None
            tick(fleet.start(), cloud.now)
            cloud.faults["create_jobs"] = ["denied"]

    cloud.step = overtake
    assert Path(fleet.folder, "volume/jobs", launch(fleet).id, "checkpoint/epoch").exists()


def test_a_job_s_name_alone_would_not_stop_a_second_run(pods, cluster):
    fleet, cluster.honours_suspend = pods(), False
    fleet.cloud.faults["create_jobs"] = ["lost-reply"]
    launch(fleet)
    fleet.cloud.wait(60)
    fleet.cloud.expire_finished_jobs()
    fleet.finish(10)
    assert len(fleet.cloud.pods) == 2
