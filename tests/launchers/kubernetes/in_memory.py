"""A quick stand-in for the API server and the Job controller. tests/integration runs the real ones."""

import json
from datetime import datetime, timedelta
from itertools import count

from httpx2 import Client, MockTransport, Response

SERVER = "https://127.0.0.1:1"
"""Never connected to."""


def stamp(time):
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def refusal(code, message):
    return Response(code, json={"kind": "Status", "code": code, "message": message})


def has_ended(job):
    return any(each["type"] in ("Complete", "Failed") for each in job["status"].get("conditions", ()))


class InMemoryCluster:
    namespace, honours_suspend = "ml", True

    def __init__(self):
        self.objects = {kind: {} for kind in ("jobs", "pods", "secrets", "persistentvolumeclaims")}
        self.objects["persistentvolumeclaims"]["roigate-jobs"] = {"metadata": {"name": "roigate-jobs"}}
        self.logs, self.now, self._uids = {}, None, count(1)
        self.transport = MockTransport(self._handle)
        self.admin = Client(base_url=SERVER, transport=self.transport, trust_env=False)
        self.connection = {"server": SERVER, "insecure-skip-tls-verify": True}, {"token": "testing"}

    def settle(self, now):
        """Does what the controllers would have done by then."""
        self.now = now
        for job in list(self.objects["jobs"].values()):
            if has_ended(job):
                ended_at = datetime.fromisoformat(job["status"]["conditions"][0]["lastTransitionTime"])
                if now >= ended_at + timedelta(seconds=job["spec"]["ttlSecondsAfterFinished"]):
                    self._delete_job(job, cascade=True)
            elif not job["spec"].get("suspend"):
                self._run(job)

    def _run(self, job):
        status, meta = job["status"], job["metadata"]
        if "startTime" not in status:
            status |= {"startTime": stamp(self.now), "active": 1}
            template, name = json.loads(json.dumps(job["spec"]["template"])), f"{meta['name']}-{meta['uid']}"
            template["metadata"]["labels"] |= {"job-name": meta["name"], "controller-uid": meta["uid"]}
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": meta["name"], "uid": meta["uid"]}
            template["metadata"] |= {"name": name, "ownerReferences": [owner]}
            self.objects["pods"][name] = template | {"status": {"phase": "Pending"}}
        pod = next(iter(self._pods_of(job)), {"status": {"phase": "Failed"}})["status"]
        deadline = datetime.fromisoformat(status["startTime"])
        deadline += timedelta(seconds=job["spec"]["activeDeadlineSeconds"])
        if pod["phase"] == "Succeeded":
            self._end(job, "Complete", "CompletionsReached", "", self.now)
        elif pod["phase"] == "Failed":
            self._end(job, "Failed", *_cause(job, pod), self.now)
        elif self.now >= deadline:
            for each in self._pods_of(job):
                del self.objects["pods"][each["metadata"]["name"]]
            self._end(job, "Failed", "DeadlineExceeded", "Job was active longer than its deadline", deadline)

    def _end(self, job, kind, reason, message, at):
        condition = {"type": kind, "status": "True", "reason": reason, "message": message}
        job["status"] |= {"active": 0, "conditions": [condition | {"lastTransitionTime": stamp(at)}]}

    def _pods_of(self, job):
        pods = self.objects["pods"].values()
        return [pod for pod in pods if pod["metadata"]["labels"]["controller-uid"] == job["metadata"]["uid"]]

    def _delete_job(self, job, cascade):
        del self.objects["jobs"][job["metadata"]["name"]]
        for pod in self._pods_of(job):
            del pod["metadata"]["ownerReferences"]
            if cascade:
                del self.objects["pods"][pod["metadata"]["name"]]

    def _handle(self, request):
        body, query = json.loads(request.content or "{}"), request.url.params
        if request.url.path.endswith("/selfsubjectaccessreviews"):
            return Response(201, json=body | {"status": {"allowed": True}})
        kind, name, part, *_ = [*request.url.path.partition("/namespaces/")[2].split("/")[1:], None, None]
        stored = self.objects[kind]
        if name is None and request.method == "GET":
            wanted = {
                tuple(each.split("=")) for each in query.get("labelSelector", "").split(",") if "=" in each
            }
            items = [each for each in stored.values() if wanted <= each["metadata"].get("labels", {}).items()]
            return Response(200, json={"metadata": {"resourceVersion": "1"}, "items": items})
        if name is None:
            if body["metadata"]["name"] in stored:
                return refusal(409, "it already exists")
            body["metadata"]["uid"], body["status"] = f"u{next(self._uids)}", {}
            if kind == "jobs":
                body["spec"]["suspend"] = self.honours_suspend and body["spec"].get("suspend", False)
            if "dryRun" not in query:
                stored[body["metadata"]["name"]] = body
            return Response(201, json=body)
        if (found := stored.get(name)) is None:
            return refusal(404, f'{kind} "{name}" not found')
        if part == "log":
            return Response(200, text=self.logs.get(name, ""))
        if request.method == "PATCH":
            if body.get("metadata", {}).get("uid") not in (None, found["metadata"].get("uid")):
                return refusal(422, "metadata.uid: field is immutable")
            _merge(found, body)
        elif request.method == "DELETE" and kind == "jobs":
            self._delete_job(found, cascade=query.get("propagationPolicy") == "Background")
        elif request.method == "DELETE":
            del stored[name]
        return Response(200, json=found)


def _merge(into, patch):
    for key, value in patch.items():
        if isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        else:
            into[key] = value


def _cause(job, pod):
    for rule in job["spec"]["podFailurePolicy"]["rules"]:
        for wanted in rule.get("onPodConditions", ()):
            if any(each["type"] == wanted["type"] for each in pod.get("conditions", ())):
                return "PodFailurePolicy", f"Pod has condition {wanted['type']} matching FailJob rule"
        for each in pod.get("containerStatuses", ()) if "onExitCodes" in rule else ():
            return "PodFailurePolicy", f"failed with exit code {each['state']['terminated']['exitCode']}"
    return "BackoffLimitExceeded", "Job has reached the specified backoff limit"
