"""The launcher and infra/kubernetes against one real control plane, under the Role's service account.

The launchers' contract and the tests of Jobs are collected here again, with this module's `cluster`.
"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import pytest
from httpx2 import get

from tests.integration.control_plane import control_plane, until
from tests.launchers.cloud import Fate
from tests.launchers.conftest import fleet  # noqa: F401
from tests.launchers.kubernetes.conftest import launch, pods  # noqa: F401
from tests.launchers.kubernetes.nodes import kubeconfig
from tests.launchers.kubernetes.test_jobs import *  # noqa: F403
from tests.launchers.test_contract import *  # noqa: F403
from tests.launchers.test_contract import Subject
from tests.postgres import free_port

ROLE = "/apis/rbac.authorization.k8s.io/v1/namespaces/roigate/roles/roigate"
ON_HOST = """
import socket, sys
socket.gethostname = lambda name=sys.argv.pop(1): name
from roigate.cli.main import main
main()
"""
SERVICE_LINKS = {
    "ROIGATE_SERVICE_HOST": "10.96.0.7",
    "ROIGATE_SERVICE_PORT": "8750",
    "ROIGATE_SERVICE_PORT_HTTP": "8750",
    "ROIGATE_PORT": "tcp://10.96.0.7:8750",
    "ROIGATE_PORT_8750_TCP": "tcp://10.96.0.7:8750",
    "ROIGATE_PORT_8750_TCP_ADDR": "10.96.0.7",
    "ROIGATE_PORT_8750_TCP_PORT": "8750",
    "ROIGATE_PORT_8750_TCP_PROTO": "tcp",
}


@pytest.fixture(scope="module")
def plane(installed, tmp_path_factory):
    with control_plane(installed / "tools/bin", tmp_path_factory.mktemp("control-plane")) as started:
        yield started


@pytest.fixture
def cluster(plane):
    yield plane
    plane.clear()


@pytest.fixture
def subject(fleet, tmp_path):  # noqa: F811
    return Subject("kubernetes", fleet, tmp_path)


def checked(made):
    launcher = made.start().launcher("kubernetes")
    return [(each.level, each.message) for each in launcher.preflight(made.cloud.now)]


def test_check_names_each_permission_that_is_taken_from_the_role(pods, cluster):  # noqa: F811
    made, role = pods(more='secrets = ["roigate-jobs"]'), cluster.admin.get(ROLE).json()
    assert 'secrets "roigate-jobs" not found' in checked(made)[0][1]
    made.cloud.add_secret("roigate-jobs", LOGIN="correct-horse")
    assert ([level for level, _ in checked(made)], made.cloud.listed("jobs")) == (["ok"], {})
    role["metadata"] = {"name": "roigate"}
    try:
        cluster.admin.put(ROLE, json=role | {"rules": []}).raise_for_status()
        ((_, message),) = until("the Role to change", lambda: [e for e in checked(made) if "create" in e[1]])
        assert "`roigate check` lists all that are missing" in made.retrain().outcome.error
    finally:
        cluster.admin.put(ROLE, json=role).raise_for_status()
        until("the Role to change back", lambda: checked(made)[0][0] == "ok")
    granted = {
        f"{verb} {resource}{'.' * bool(group)}{group}{'/' * bool(name)}{name}"
        for rule in role["rules"]
        for verb in rule["verbs"]
        for resource in rule["resources"]
        for group in rule["apiGroups"]
        for name in rule.get("resourceNames", [""])
    }
    assert granted - {"get persistentvolumeclaims/roigate-jobs"} == set(message.split(": ")[1].split(", "))


def test_check_shows_what_the_server_refuses(pods):  # noqa: F811
    ((level, message),) = checked(pods(more='node_selector = {pool = "not a label"}'))
    assert (level, "nodeSelector" in message) == ("error", True)


def test_the_job_s_own_deadline_ends_a_pod_that_the_kubelet_has_not(pods):  # noqa: F811
    made = pods(Fate("hang"))
    launch(made)
    ((name, job),) = made.cloud.listed("jobs").items()
    assert job["spec"]["activeDeadlineSeconds"] == (30 + 40 + 1) * 60
    # The controller's clock cannot be stepped.
    made.cloud.api("PATCH", f"jobs/{name}", {"spec": {"activeDeadlineSeconds": 1}})
    until("the pod to be deleted", lambda: made.cloud.schedule() or not made.cloud.running_pods())
    assert "its timeout had both passed" in made.finish().outcome.error


def test_a_real_eviction_is_retried(pods):  # noqa: F811
    made = pods(Fate("hang"))
    launch(made)
    (name,) = made.cloud.pods
    made.cloud.api(
        "POST",
        f"pods/{name}/eviction",
        {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}},
    )
    made.cloud.schedule()
    assert (made.finish(10).status, len(made.cloud.pods)) == ("succeeded", 2)


def test_the_daemon_s_pod_is_admitted_under_the_restricted_standard(cluster):
    path = "/api/v1/namespaces/roigate/pods?labelSelector=app.kubernetes.io/name"
    (pod,) = until("the daemon's pod", lambda: cluster.admin.get(path).json()["items"])
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["enableServiceLinks"]) == ("roigate", False)
    label = "pod-security.kubernetes.io/enforce=restricted"
    assert cluster.kubectl("label", "--dry-run=server", "namespace", "roigate", label).stderr == ""


def test_a_rescheduled_daemon_stays_in_charge_and_follows_its_job(pods, cluster, tmp_path):  # noqa: F811
    cloud, state = pods().cloud, tmp_path / "state"
    cloud.now = datetime.now(UTC)
    pod = json.loads(cluster.kubectl("get", "deployment/roigate", "-o=json").stdout)["spec"]["template"][
        "spec"
    ]
    (container,), config = (
        pod["containers"],
        next(each["configMap"] for each in pod["volumes"] if "configMap" in each),
    )
    text = cloud.api("GET", f"configmaps/{config['name']}")["data"]["roigate.toml"]
    state.mkdir()
    (tmp_path / "volume/train.py").write_text(
        "import os; open(os.environ['ROIGATE_OUTPUT'] + '/w', 'w').write('1')"
    )
    (tmp_path / "service-account").write_text(kubeconfig(cluster))
    listen = f"127.0.0.1:{free_port()}"
    variables = (
        os.environ
        | SERVICE_LINKS
        | {
            "KUBECONFIG": str(tmp_path / "service-account"),
            "XDG_STATE_HOME": str(state / ".local/state"),
            "ROIGATE_LISTEN": listen,
            "ROIGATE_TOKEN": "t" * 32,
            "ROIGATE_DRY_RUN": "false",
            "ROIGATE_TICK": "1s",
            "ROIGATE_MODELS__DEMAND__TRAIN__VOLUME_PATH": str(tmp_path / "volume"),
            "ROIGATE_MODELS__DEMAND__TRAIN__COMMAND": json.dumps([sys.executable, "train.py"]),
        }
    )

    def command(host, *arguments):
        return {"args": [sys.executable, "-c", ON_HOST, host, *arguments], "cwd": state, "env": variables}

    @contextmanager
    def daemon(host):
        """A new pod has a new name, and a new file for its config. It ends as when its node dies."""
        (state / "roigate.toml").unlink(missing_ok=True)
        (state / "roigate.toml").write_text(text)
        with subprocess.Popen(**command(host, *container["args"])) as process:
            try:
                probe = f"http://{listen}{container['livenessProbe']['httpGet']['path']}"
                until(
                    "the probe", lambda: process.poll() is not None or get(probe, trust_env=False).is_success
                )
                yield
            finally:
                process.kill()

    def started(count):
        return lambda: cloud.schedule() or len(cloud.pods) == count

    cloud.fates = [Fate(minutes=0.05)] * 2
    with daemon("roigate-a"):
        subprocess.run(**command("roigate-a", "retrain", "demand"), check=True)
        until("the first job", started(1))
    cloud.wait(1)
    with daemon("roigate-b"), closing(sqlite3.connect(state / "roigate.db")) as ledger:
        until("the first job's version", lambda: ledger.execute("SELECT 1 FROM versions").fetchall())
        subprocess.run(**command("roigate-b", "retrain", "demand"), check=True)
        until("the second job", started(2))
