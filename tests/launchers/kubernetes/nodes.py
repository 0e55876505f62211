"""The fault layer for Kubernetes, over a real control plane or its stand-in.

It plays the scheduler and the kubelet on the cloud's clock, and bills by its own arithmetic. No container
runs: with `runs_commands`, a pod's command runs on this machine, with the pod's variables.
"""

import json
import os
import re
import subprocess
from base64 import b64decode, b64encode
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import pytest
from httpx2 import MockTransport, ReadTimeout, Request
from lightkube import Client

from tests.launchers.cloud import LATE_MINUTES, MINUTE, Fate
from tests.launchers.kubernetes.in_memory import InMemoryCluster, has_ended, refusal, stamp
from tests.launchers.pipelines import CloudWithPipelines

USD_PER_HOUR = 0.03 + 8 * 0.004
VERBS = {"POST": "create", "PATCH": "patch", "DELETE": "delete", "GET": "get"}
REFUSALS = {
    "throttle": (429, "too many requests"),
    "quota": (403, "exceeded quota: count/jobs.batch"),
    "denied": (403, 'User "roigate" cannot do that'),
}


def train_table(folder, more=""):
    return f'launcher = "kubernetes"\n{own_keys(folder, more)}'


def own_keys(folder, more):
    (volume := folder / "volume").mkdir(exist_ok=True)
    rates = "" if "node_type" in more else "usd_per_vcpu_hour = 0.03\nusd_per_gib_hour = 0.004"
    return f'image = "team/train:1"\nvolume_path = "{volume}"\n{rates}\n{more}'


def kubeconfig(cluster):
    server, user = cluster.connection
    context = {"cluster": "test", "user": "test", "namespace": cluster.namespace}
    parts = {"cluster": server, "user": user, "context": context}
    return json.dumps({"current-context": "test"} | {f"{k}s": [{"name": "test", k: parts[k]}] for k in parts})


@dataclass
class Pod:
    """It has the fields of a `Machine` that a schedule is judged by."""

    id: str
    tags: dict
    spec: dict
    fate: Fate
    launched_at: datetime
    exit_code: int = 0
    done_at: datetime | None = None
    ended_at: datetime | None = None
    expired: bool = False

    @property
    def due_at(self):
        deadline = self.launched_at + timedelta(seconds=self.spec.get("activeDeadlineSeconds", 10**9))
        end = self.launched_at + max(self.fate.minutes, 0) * MINUTE
        return deadline if self.fate.what == "hang" else min(end, deadline)

    def usd(self):
        return USD_PER_HOUR * (self.ended_at - self.launched_at).total_seconds() / 3600


class CloudWithCluster(CloudWithPipelines):
    """A pod's fate may be succeed, fail, hang, interrupted (evicted), or mute (it gets no node)."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.cluster, self.pods, self.runs_commands = InMemoryCluster(), {}, False
        self._unschedulable, self._late_requests, self._in_use = set(), [], False

    @contextmanager
    def connected(self, folder):
        """Launchers in this process then reach `cluster`, through the faults."""
        (path := folder / ".kubeconfig").write_text(kubeconfig(self.cluster))
        client = partial(Client, transport=MockTransport(self._call), trust_env=False)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KUBECONFIG", str(path))
            patch.setattr("roigate.launchers.kubernetes.cluster.Client", client)
            yield

    def api(self, method, path, body=None, **query):
        """As the cluster's administrator."""
        group = "apis/batch/v1" if path.startswith("jobs") else "api/v1"
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        url = f"/{group}/namespaces/{self.cluster.namespace}/{path}"
        reply = self.cluster.admin.request(
            method, url, json=body, params=query, headers={"Content-Type": kind}
        )
        assert reply.is_success or (method, reply.status_code) == ("DELETE", 404), reply.text
        return reply.json()

    def listed(self, kind):
        """Of pods, those that a Job made."""
        found = self.api("GET", kind, labelSelector="job-name" * (kind == "pods"))
        return {each["metadata"]["name"]: each for each in found["items"]}

    def add_secret(self, name, **values):
        data = {key: b64encode(value.encode()).decode() for key, value in values.items()}
        self.api("POST", "secrets", {"metadata": {"name": name}, "data": data})

    def expire_finished_jobs(self):
        """As their time to live would, or a cluster's own clean-up."""
        for name, job in self.listed("jobs").items():
            if has_ended(job):
                self.injected["expired"] += 1
                self.api("DELETE", f"jobs/{name}", propagationPolicy="Background")
                for pod in self.pods.values():
                    pod.expired |= pod.id.startswith(f"{name}-")
        self.schedule()

    def wait(self, minutes):
        began, until = self.now, self.now + minutes * MINUTE
        while self._in_use:
            pod = min(self.running_pods(), key=lambda each: each.due_at, default=None)
            late_at = self._late_requests[0][0] if self._late_requests else None
            at = min(filter(None, (pod and pod.due_at, late_at)), default=None)
            if at is None or at > until:
                self.now = until
                self.schedule()
                break
            self.now = at
            if at == late_at:
                self.cluster.transport.handle_request(self._late_requests.pop(0)[1]).read()
            else:
                self._finish(pod)
            self.schedule()
        self.now = began
        super().wait(minutes)

    def schedule(self):
        """Starts the pods that are new, and ends those that were deleted."""
        self._in_use = True
        self.cluster.settle(self.now)
        listed = self.listed("pods")
        for name, pod in listed.items():
            if "deletionTimestamp" in pod["metadata"]:
                if name in self.pods and self.pods[name].ended_at is None:
                    self._stopped(self.pods[name], 143)
                self.api("DELETE", f"pods/{name}", gracePeriodSeconds=0)
            elif name not in self.pods and name not in self._unschedulable:
                self._start(name, pod)
        for pod in self.running_pods():
            if pod.id not in listed:
                pod.ended_at = self.now

    def running_pods(self):
        return [pod for pod in self.pods.values() if pod.ended_at is None]

    def _call(self, request):
        kind, *rest = request.url.path.rpartition("/namespaces/")[2].split("/")[1:]
        operation = f"{VERBS[request.method]}_{rest[1] if len(rest) > 1 else kind}"
        self.step(f"before {operation}")
        self.calls[operation] += 1
        if fault := self.next_fault(operation):
            self.injected[fault] += 1
        request = Request(request.method, request.url, headers=request.headers, content=request.read())
        if fault == "late":
            self._late_requests.append((self.now + LATE_MINUTES * MINUTE, request))
        self._in_use |= request.method != "GET"
        if fault in ("late", "lost-request"):
            raise ReadTimeout("timed out")
        if fault in REFUSALS:
            return refusal(*REFUSALS[fault])
        (reply := self.cluster.transport.handle_request(request)).read()
        if request.method != "GET":
            self.schedule()
        self.step(f"after {operation}")
        if fault == "lost-reply":
            raise ReadTimeout("timed out")
        return refusal(500, "etcdserver: request timed out") if fault == "server-error" else reply

    def _start(self, name, described):
        fate = self.next_fate("kubernetes")
        self.injected[f"pod: {fate.what}"] += 1
        if fate.what == "mute":
            self._unschedulable.add(name)
            why = {"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available"}
            self.api("PATCH", f"pods/{name}/status", {"status": {"conditions": [why]}})
            return
        labels = described["metadata"]["labels"]
        job = self.api("GET", f"jobs/{labels['job-name']}")["metadata"]
        tags = {"roigate:job": labels["roigate/job"], "roigate:model": job["annotations"]["roigate/model"]}
        pod = self.pods[name] = Pod(name, tags, described["spec"], fate, self.now, 3 * (fate.what == "fail"))
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": "node"}}
        self.api("POST", f"pods/{name}/binding", binding)
        if self.runs_commands and fate.what != "hang":
            self._run_command(pod)
        self._set_status(pod, "Running", {"running": {"startedAt": stamp(self.now)}})

    def _run_command(self, pod):
        (container,) = pod.spec["containers"]
        variables = {}
        for each in container.get("envFrom", ()):
            data = self.api("GET", f"secrets/{each['secretRef']['name']}")["data"]
            variables |= {key: b64decode(value).decode() for key, value in data.items()}

        def expanded(text):
            return re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)

        for each in container["env"]:
            variables[each["name"]] = expanded(each.get("value", ""))
        done = subprocess.run(
            list(map(expanded, container["command"])),
            env={"PATH": os.environ["PATH"], **variables},
            cwd=container["volumeMounts"][0]["mountPath"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        pod.exit_code, self.cluster.logs[pod.id] = done.returncode, done.stdout

    def _finish(self, pod):
        if pod.fate.what == "hang" or self.now < pod.launched_at + pod.fate.minutes * MINUTE:
            self._stopped(pod, 143, reason="DeadlineExceeded")
        elif pod.fate.what == "interrupted":
            why = {"type": "DisruptionTarget", "status": "True", "message": "Eviction API: evicting"}
            self._stopped(pod, 143, conditions=[why])
            self.cluster.settle(self.now)
            self.api("DELETE", f"pods/{pod.id}", gracePeriodSeconds=0)
        else:
            pod.done_at = self.now
            self._stopped(pod, pod.exit_code)

    def _stopped(self, pod, code, **more):
        pod.ended_at = self.now
        state = {"terminated": {"exitCode": code, "finishedAt": stamp(self.now)}}
        self._set_status(pod, "Failed" if code else "Succeeded", state, **more)

    def _set_status(self, pod, phase, state, **more):
        container = {"name": "command", "image": "", "imageID": "", "ready": False, "restartCount": 0}
        status = {"phase": phase, "startTime": stamp(pod.launched_at), **more}
        status["containerStatuses"] = [container | {"state": state}]
        self.api("PATCH", f"pods/{pod.id}/status", {"status": status})
