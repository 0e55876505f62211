"""Signing in to MLflow, against a server that only notes what it is sent.

tests/integration has the real one.
"""

import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from roigate.domain.errors import TemporaryError
from roigate.model_registry.transport import call


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers)
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as made:
        made.seen, made.status, made.body, made.url = [], 200, b"{}", f"http://127.0.0.1:{made.server_port}"
        made.start = threading.Thread(target=made.serve_forever, args=(0.01,)).start
        yield made
        made.shutdown()


@pytest.mark.parametrize(
    ("variables", "header", "start"),
    [
        ({"TRACKING_TOKEN": "t0ken\n"}, "Authorization", "Bearer t0ken"),
        ({"TRACKING_USERNAME": "ann", "TRACKING_PASSWORD": "pw"}, "Authorization", "Basic YW5uOnB3"),
        ({"TRACKING_AWS_SIGV4": "True"}, "Authorization", "AWS4-HMAC-SHA256 Credential=testing/"),
        ({"WORKSPACE": "team-a"}, "X-MLFLOW-WORKSPACE", "team-a"),
    ],
)
def test_mlflows_own_variables_sign_in(server, monkeypatch, variables, header, start):
    server.start()
    for name, value in variables.items():
        monkeypatch.setenv(f"MLFLOW_{name}", value)
    call(server.url, "GET", "runs/get", run_id="a b")
    assert server.seen[0][header].startswith(start)


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (401, b"", "check MLFLOW_TRACKING_TOKEN"),
        (302, b"", "HTTP 302"),
        (200, b"<html>", "does not answer as MLflow"),
    ],
)
def test_a_refusal_names_the_mend_and_no_redirect_gets_the_token(server, monkeypatch, status, body, said):
    server.start()
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "t0ken")
    server.status, server.body = status, body
    with pytest.raises(TemporaryError, match=said) as caught:
        call(server.url, "GET", "runs/get")
    assert len(server.seen) == 1 and "t0ken" not in str(caught.value)


def test_a_private_certificate_is_trusted_only_when_named(server, monkeypatch, tmp_path):
    pem = tmp_path / "both.pem"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=m"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    context.load_cert_chain(pem)
    context.verify_mode = ssl.CERT_REQUIRED
    server.socket, url = (
        context.wrap_socket(server.socket, server_side=True),
        server.url.replace("http", "https"),
    )
    server.start()
    with pytest.raises(TemporaryError, match="TLS: CERTIFICATE_VERIFY_FAILED"):
        call(url, "GET", "runs/get")
    monkeypatch.setenv("MLFLOW_TRACKING_SERVER_CERT_PATH", str(pem))
    monkeypatch.setenv("MLFLOW_TRACKING_CLIENT_CERT_PATH", str(pem))
    assert call(url, "GET", "runs/get") == {}
