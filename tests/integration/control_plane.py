"""A real Kubernetes control plane on loopback, with infra/kubernetes applied. Its node serves only logs."""

import os
import secrets
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from httpx2 import Client, HTTPTransport, TransportError

from tests.conftest import ROOT
from tests.launchers.kubernetes.in_memory import has_ended
from tests.launchers.kubernetes.nodes import kubeconfig
from tests.postgres import free_port

JOBS, PODS = "/apis/batch/v1/namespaces/roigate/jobs", "/api/v1/namespaces/roigate/pods"


def until(what, condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(TransportError):
            if found := condition():
                return found
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)


class ControlPlane:
    """It has the fields of an `InMemoryCluster`. `connection` is that of the service account roigate."""

    namespace = "roigate"

    def __init__(self, tools, folder, stack):
        self._tools, self._folder, self._stack, self.logs = tools, folder, stack, {}
        token, port, etcd = secrets.token_hex(16), free_port(), f"http://127.0.0.1:{free_port()}"
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", "sa.key", "2048"], cwd=folder, check=True)
        self._start(
            f"etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} "
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}"
        )
        self._start(
            f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
            f"--secure-port={port} --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv "
            "--authorization-mode=RBAC --service-account-key-file=sa.key --service-account-issuer=test "
            "--service-account-signing-key-file=sa.key --service-cluster-ip-range=10.96.0.0/24 "
            "--kubelet-preferred-address-types=InternalIP"
        )
        certificate, key = folder / "apiserver.crt", folder / "apiserver.key"
        until("a certificate", lambda: key.exists() and key.stat().st_size)
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
        self.transport = HTTPTransport(verify=ssl.create_default_context(cafile=certificate))
        headers = {"Authorization": f"Bearer {token}"}
        self.admin = Client(
            base_url=server["server"], transport=self.transport, headers=headers, timeout=60, trust_env=False
        )
        stack.callback(self.admin.close)
        until("the API server", lambda: self.admin.get("/readyz").is_success)
        as_admin = SimpleNamespace(connection=(server, {"token": token}), namespace=self.namespace)
        (folder / "admin").write_text(kubeconfig(as_admin))
        self._start(
            "kube-controller-manager --kubeconfig=admin --leader-elect=false --secure-port=0 "
            "--kube-api-qps=200 --kube-api-burst=200 "
            "--controllers=job,ttl-after-finished,garbagecollector,serviceaccount,deployment,replicaset"
        )
        self.kubectl("create", "namespace", self.namespace)
        self.kubectl("create", "secret", "generic", "roigate", "--from-literal=ROIGATE_TOKEN=" + "t" * 32)
        self.kubectl("apply", "--kustomize", ROOT / "infra/kubernetes")
        self.connection = server, {"token": self.kubectl("create", "token", "roigate").stdout.strip()}
        self._add_node(certificate, key)
        default = "/api/v1/namespaces/roigate/serviceaccounts/default"
        until("the controllers", lambda: self.admin.get(default).is_success)

    def kubectl(self, *arguments):
        options = ["--kubeconfig=admin", "--cache-dir=cache"]
        done = subprocess.run(
            [self._tools / "kubectl", *options, *arguments], cwd=self._folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    def settle(self, now=None):
        until("the controllers to catch up", self._is_settled)

    def clear(self):
        self.admin.delete(JOBS, params={"propagationPolicy": "Background"})
        self.admin.delete(PODS, params={"gracePeriodSeconds": 0, "labelSelector": "job-name"})
        self.admin.delete("/api/v1/namespaces/roigate/secrets/roigate-jobs")
        until("the pods to go", lambda: not self._pods())
        self.logs.clear()

    def _pods(self):
        return self.admin.get(PODS, params={"labelSelector": "job-name"}).json()["items"]

    def _is_settled(self):
        """Whether the next move is the kubelet's or roigate's."""
        pods, jobs = (
            self._pods(),
            {job["metadata"]["uid"]: job for job in self.admin.get(JOBS).json()["items"]},
        )
        live = set()
        for pod in pods:
            meta, owner = pod["metadata"], pod["metadata"]["labels"]["controller-uid"]
            going, running = "deletionTimestamp" in meta, pod["status"]["phase"] in ("Pending", "Running")
            if (going and not running) or (owner not in jobs and meta.get("ownerReferences") and not going):
                return False
            live |= {owner} if running else set()
        return all(
            "deletionTimestamp" not in job["metadata"]
            and (uid in live or job["spec"]["suspend"] or has_ended(job))
            for uid, job in jobs.items()
        )

    def _start(self, line):
        program, *arguments = line.split()
        log = self._stack.enter_context((self._folder / f"{program}.log").open("w"))
        process = subprocess.Popen(
            [self._tools / program, *arguments],
            cwd=self._folder,
            env={"PATH": os.environ["PATH"]},
            stdout=log,
            stderr=log,
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)

    def _add_node(self, certificate, key):
        logs = self.logs

        class Kubelet(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(logs.get(self.path.split("/")[3], "").encode())

            def log_message(self, *_):
                pass

        server, tls = ThreadingHTTPServer(("127.0.0.1", 0), Kubelet), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._stack.callback(server.server_close)
        self._stack.callback(server.shutdown)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        self.admin.post(
            "/api/v1/nodes", json={"metadata": {"name": "node"}, "status": status}
        ).raise_for_status()


@contextmanager
def control_plane(tools, folder):
    with ExitStack() as stack:
        yield ControlPlane(tools, folder, stack)
