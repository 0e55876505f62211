"""Jobs on Kubernetes. tests/integration runs these against the real control plane too."""

import json
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from roigate.control.jobs.score import open_score_jobs
from roigate.control.tick import tick
from roigate.domain.jobs import Outcome
from roigate.domain.records import Label, Prediction
from roigate.operations.backfill import plan_backfill
from tests.launchers.campaign import Crash
from tests.launchers.cloud import Fate
from tests.launchers.fleet import config_text
from tests.launchers.kubernetes.conftest import launch
from tests.launchers.kubernetes.nodes import USD_PER_HOUR, train_table

SCORE = """
import csv, json, os, pathlib
given, output = (pathlib.Path(os.environ[f"ROIGATE_{name}"]) for name in ("INPUT", "OUTPUT"))
artifacts = {each["version"]: each["artifact"] for each in json.loads((given / "versions.json").read_text())}
with (output / "predictions.csv").open("w") as file:
    print("id,version,prediction", file=file)
    for row in csv.DictReader((given / "rows.csv").open()):
        answer = pathlib.Path(artifacts[row["version"]], "weights").read_text().strip()
        print(row["id"], row["version"], answer, sep=",", file=file)
"""


def test_the_pod_has_what_the_config_asks_for(pods):
    more = """
vcpus = 3
gpus = 2
usd_per_gpu_hour = 0.5
service_account = "roigate"
run_as_user = 10001
node_selector = {pool = "training"}
tolerations = [{key = "nvidia.com/gpu", operator = "Exists", effect = "NoSchedule"}]
secrets = ["roigate-jobs"]
image_pull_secrets = ["registry"]
pod_labels = {team = "demand"}
env = {NOTE = "$(DB_PASSWORD) costs $$5"}
"""
    fleet = pods(script='echo "$NOTE"', more=more)
    fleet.cloud.add_secret("roigate-jobs", DB_PASSWORD="correct-horse")
    launch(fleet)
    (pod,) = fleet.cloud.listed("pods").values()
    spec, (container,) = pod["spec"], pod["spec"]["containers"]
    assert container["resources"]["requests"].keys() == {"cpu", "memory", "nvidia.com/gpu"}
    assert (container["resources"]["requests"]["cpu"], container["image"]) == ("3", "team/train:1")
    assert container["resources"]["limits"]["nvidia.com/gpu"] == "2"
    assert container["resources"]["limits"]["memory"] in ("8192Mi", "8Gi")
    assert (spec["serviceAccountName"], spec["nodeSelector"]) == ("roigate", {"pool": "training"})
    assert {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"} in spec["tolerations"]
    assert (spec["imagePullSecrets"], pod["metadata"]["labels"]["team"]) == ([{"name": "registry"}], "demand")
    assert "correct-horse" not in json.dumps(pod)
    job = fleet.finish(6)
    assert job.outcome.log == "$(DB_PASSWORD) costs $$5\n"
    assert job.cost_usd == pytest.approx((3 * 0.03 + 8 * 0.004 + 2 * 0.5) * 18 / 60)


def test_the_log_of_a_failed_pod_comes_back_masked(pods):
    script = 'echo "connecting as $LOGIN with $API_TOKEN"; echo no rows >&2; exit 7'
    fleet = pods(script=script, more='secrets = ["roigate-jobs"]\nenv = {API_TOKEN = "tok-12345"}')
    fleet.cloud.add_secret("roigate-jobs", LOGIN="correct-horse")
    launch(fleet)
    (running,), log = fleet.tick(1).running, "connecting as *** with ***\nno rows\n"
    assert fleet.controller.launcher("kubernetes").log_tail(running) == log
    job = fleet.finish(20)
    assert (job.outcome.error, job.outcome.log) == ("exit status 7", log)
    assert Path(job.outcome.log_place).read_text() == log
    assert "correct-horse" not in repr(job)


def test_a_missing_secret_fails_the_job_before_it_costs_anything(pods):
    fleet = pods(more='secrets = ["roigate-jobs"]\nextra_usd = 4')
    job = fleet.retrain()
    assert (job.status, job.cost_usd, fleet.cloud.listed("jobs")) == ("failed", 0, {})
    assert "the Secret roigate-jobs" in fleet.alerts()["train-failing"]


def test_an_evicted_job_starts_again_with_its_checkpoint_and_an_empty_output(pods):
    script = 'ls "$ROIGATE_OUTPUT"; cd "$ROIGATE_CHECKPOINT"; echo x >> c; cp c "$ROIGATE_OUTPUT"'
    fleet = pods(Fate("interrupted", 12), Fate(minutes=9), script=script)
    job = fleet.retrain(minutes=5)
    assert (job.status, job.outcome.log, len(fleet.cloud.pods)) == ("succeeded", "", 2)
    assert Path(job.outcome.artifact, "c").read_text() == "x\nx\n"
    assert USD_PER_HOUR * 21 / 60 - 1e-9 <= job.cost_usd <= job.quote.worst_usd


def test_retries_after_eviction_are_bounded_and_stay_within_the_reservation(pods):
    fleet = pods(*[Fate("interrupted", 39)] * 5, script="echo epoch 1", more="retries = 1")
    job = fleet.retrain(minutes=10)
    assert job.outcome.error.endswith("in attempt 2, and retries allows no more")
    assert (len(fleet.cloud.pods), job.outcome.log) == (2, "epoch 1\n")
    assert USD_PER_HOUR * 78 / 60 - 1e-9 <= job.cost_usd <= job.quote.worst_usd
    assert job.quote.worst_usd == pytest.approx(USD_PER_HOUR * 2 * 41 / 60)


def test_the_timeout_holds_with_the_daemon_dead(pods):
    fleet = pods(Fate("hang"))
    launch(fleet)
    fleet.cloud.wait(600)
    (pod,) = fleet.cloud.pods.values()
    assert (pod.ended_at - pod.launched_at).total_seconds() == 2400
    job = fleet.finish()
    assert (job.outcome.error, job.cost_usd) == ("stopped at its timeout of 2400 s", pytest.approx(pod.usd()))


def test_a_pod_with_no_node_raises_an_alert_and_is_deleted_at_no_cost(pods):
    fleet = pods(Fate("mute"), more="extra_usd = 4")
    launch(fleet)
    fleet.tick(16)
    assert "0/3 nodes are available" in fleet.alerts()["train-launcher"]
    job = fleet.finish(8)
    assert job.outcome.error == "it did not start within start_timeout: 0/3 nodes are available"
    assert (job.cost_usd, fleet.cloud.listed("jobs"), fleet.cloud.listed("pods")) == (0, {}, {})


@pytest.mark.parametrize(("lost", "status"), [("create_jobs", "succeeded"), ("patch_jobs", "failed")])
def test_a_lost_reply_and_then_an_expiry_make_no_second_run(pods, lost, status):
    fleet = pods()
    fleet.cloud.faults[lost] = ["lost-reply"]
    launch(fleet)
    fleet.cloud.wait(60)
    fleet.cloud.expire_finished_jobs()
    job = fleet.finish(10)
    (pod,) = fleet.cloud.pods.values()
    assert (job.status, pod.usd() - 1e-9 <= job.cost_usd <= job.quote.worst_usd) == (status, True)


def test_a_controller_that_stalls_until_the_job_has_expired_runs_nothing(pods):
    fleet = pods()
    cloud, rival = fleet.cloud, fleet.start()

    def stall(name):
        if name == "before create_jobs":
            cloud.step = lambda _: None
            for minutes in (0, 20):
                cloud.wait(minutes)
                tick(rival, cloud.now)
            cloud.expire_finished_jobs()

    cloud.step = stall
    fleet.request()
    fleet.tick()
    assert (len(cloud.listed("jobs")), fleet.jobs()[-1].status) == (1, "succeeded")
    fleet.tick(6)
    assert (len(cloud.pods), cloud.listed("jobs"), fleet.alerts()) == (1, {}, {})


def test_a_pod_that_outlives_its_deleted_job_is_ended_and_paid_for(pods):
    fleet = pods(Fate("hang"))
    launch(fleet)
    (name,) = fleet.cloud.listed("jobs")
    fleet.cloud.api("DELETE", f"jobs/{name}")
    fleet.cloud.wait(10)
    (pod,) = fleet.cloud.running_pods()
    job = fleet.finish(1)
    assert (job.status, fleet.cloud.running_pods(), len(fleet.cloud.pods)) == ("failed", [], 1)
    assert pod.usd() <= job.cost_usd < 1.1 * pod.usd()


def test_only_its_own_orphans_are_swept(pods):
    fleet = pods(Fate("hang"))
    job, cloud = launch(fleet), fleet.cloud
    ((name, made),) = cloud.listed("jobs").items()
    labels, pod = made["metadata"]["labels"], made["spec"]["template"]["spec"]
    others = {
        f"{name}-copy": labels,
        f"roigate-other-{job.id}-1": labels | {"roigate/controller": "other"},
        "nightly": {},
    }
    for other, marks in others.items():
        spec = {"suspend": True, "template": {"spec": pod}}
        cloud.api("POST", "jobs", {"metadata": {"name": other, "labels": marks}, "spec": spec})
    assert fleet.start().launcher("kubernetes").sweep(cloud.now) == []
    with fleet.ledger.write() as tx:
        tx.jobs.update(replace(job, outcome=Outcome(status="failed"), ended_at=cloud.now))
    fleet.tick(6)
    assert (cloud.listed("jobs").keys(), cloud.running_pods()) == (others.keys(), [])
    assert f"{name} was deleted" in fleet.alerts()["kubernetes-orphans"]


def test_another_s_job_of_the_same_name_is_left_alone(pods):
    fleet = pods()
    with fleet.ledger.read() as tx:
        name = f"roigate-{tx.metadata.get('controller_id')}-job0001-1"
    pod = {"restartPolicy": "Never", "containers": [{"name": "theirs", "image": "theirs"}]}
    body = {"metadata": {"name": name}, "spec": {"suspend": True, "template": {"spec": pod}}}
    fleet.cloud.api("POST", "jobs", body)
    assert "is not roigate's" in fleet.retrain().outcome.error
    fleet.tick(6)
    assert fleet.cloud.listed("jobs")[name]["spec"]["suspend"]


def test_a_switch_to_a_dry_run_resumes_no_job(pods):
    fleet = pods()

    def crash(name):
        if name == "before patch_jobs":
            raise Crash

    fleet.cloud.step = crash
    with pytest.raises(Crash):
        launch(fleet)
    fleet.configure((fleet.folder / "roigate.toml").read_text().replace("dry_run = false", "dry_run = true"))
    job = fleet.finish()
    assert (job.status, job.cost_usd, fleet.cloud.pods, fleet.cloud.listed("jobs")) == ("failed", 0, {}, {})


def test_score_inputs_and_artifacts_on_the_daemon_s_own_disk_are_carried_in(pods):
    fleet = pods(script='cat "$ROIGATE_PREVIOUS/w" "$ROIGATE_INPUT/rows.csv" "$ROIGATE_INPUT/versions.json"')
    jobs = fleet.app.config.work_folder / "jobs"
    for path, text in ((jobs / "a/output/w", "0.25\n"), (jobs / "b/input/rows.csv", "id\n")):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    artifacts = [str(jobs / "a/output"), str(fleet.folder), "models:/demand/7", None]
    (jobs / "b/input/versions.json").write_text(json.dumps([{"artifact": each} for each in artifacts]))
    launcher = fleet.controller.launcher("kubernetes")
    given = {"input_folder": str(jobs / "b/input"), "environment": {"ROIGATE_PREVIOUS": artifacts[0]}}
    advance = launcher.advance
    launcher.advance = lambda job, *more: advance(replace(job, **given), *more)
    launch(fleet)
    weights, rows, listed = next(iter(fleet.cloud.cluster.logs.values())).splitlines()
    copy, *addresses = (each["artifact"] for each in json.loads(listed))
    assert (weights, rows, addresses) == ("0.25", "id", artifacts[1:])
    assert Path(copy).is_relative_to(fleet.folder / "volume") and Path(copy, "w").read_text() == "0.25\n"
    assert fleet.finish(20).status == "succeeded" and not Path(copy).exists()


def test_a_score_job_reads_an_earlier_pod_s_artifact_and_its_predictions_become_evidence(fleet, tmp_path):
    train = json.dumps(["sh", "-c", 'echo 7 > "$ROIGATE_OUTPUT/weights"'])
    score = train_table(tmp_path, f"command = {json.dumps([sys.executable, '-c', SCORE])}\nmemory_gib = 8")
    made = fleet(config_text(train_table(tmp_path, f"command = {train}")) + f"[models.demand.score]\n{score}")
    old, new = (made.retrain(minutes=20).version for _ in range(2))
    time = made.cloud.now + timedelta(days=1)
    made.cloud.wait(3 * 24 * 60)
    app, now, ids = made.app, made.cloud.now, [f"order-{number}" for number in range(40)]
    app.ingestor.put("demand", "predictions", [Prediction(id, time, new, 9.5) for id in ids], now)
    app.ingestor.put("demand", "labels", [Label(id, 10) for id in ids], now)

    open_score_jobs(made.controller, [plan_backfill(app, "demand", [old], 5, now)], now)
    made.tick()
    job = made.finish(20)
    assert (job.kind, job.status, job.outcome.market) == ("score", "succeeded", "kubernetes")
    assert job.cost_usd == pytest.approx(list(made.cloud.pods.values())[-1].usd())
    with app.ledger.read() as tx:
        (window,) = tx.trusted.windows("demand", app.config.models["demand"], made.cloud.now, limit=5).windows
    assert (window.served, window.losses) == (new, {new: 40 * 0.5, old: 40 * 3})
    assert [path.name for path in (tmp_path / "volume/jobs" / job.id).rglob("*.*")] == ["log.txt"]
