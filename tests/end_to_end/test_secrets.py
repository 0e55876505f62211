"""A canary in each secret, looked for in everything that roigate writes, prints, serves or sends."""

import base64
import gzip
import json
import signal
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import make_url

from roigate.ledger.database import SqlLedger
from tests.daemon.server import JSON, Server, call, connect
from tests.infra.template import BUCKET
from tests.launchers.fleet import prepare_account
from tests.launchers.test_local import until
from tests.ledger.databases import run_sql
from tests.operations.alerts.hook import Hook

pytest_plugins = ["tests.moto_server"]

CANARY = "c4nary"
TOKEN = f"{CANARY}-token"
CONFIG = f"""
token = "{TOKEN}"
tick = "300ms"
dry_run = false
budget.monthly_usd = 50
aws = {{ prices = "builtin", bucket = "{BUCKET}", instance_profile = "worker" }}
alerts.sns_topic = "arn:aws:sns:us-east-1:123456789012:absent"
sources.lost = {{ path = "s3://absent/", model = "local", kind = "labels" }}
[defaults]
loss_value = 2.5
policy = "periodic:every=2"
[models.local.train]
command = ["sh", "-c", "env | grep ROIGATE; exit 3"]
[models.cloud.train]
launcher = "ec2"
command = ["python", "train.py"]
instance_types = ["m5.large"]
"""


@pytest.fixture
def hook(monkeypatch):
    with closing(Hook()) as hook:
        monkeypatch.setenv("ROIGATE_ALERTS__WEBHOOK", f"{hook.url}/{CANARY}-webhook")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{CANARY}-key")
        monkeypatch.setenv("AWS_SESSION_TOKEN", f"{CANARY}-session")
        yield hook


def leaks(places):
    return {
        name: text[max(at - 200, 0) : at + 40]
        for name, text in places.items()
        if (at := text.find(CANARY)) >= 0
    }


def printed(folder, line):
    command = [sys.executable, "-m", "roigate", *line.split()]
    return subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def test_no_secret_is_written_printed_served_or_sent(aws, hook, postgres_url, tmp_path, monkeypatch):
    prepare_account(aws)
    monkeypatch.setenv("ROIGATE_STATE", postgres_url.replace("roigate@", f"roigate:{CANARY}-password@"))
    server, log, places, hook.status = Server(tmp_path, CONFIG), tmp_path / "daemon.log", {}, 500
    (tmp_path / ".env").write_text(f"ROIGATE_TOKEN={TOKEN}")
    (tmp_path / "train.py").write_text("print('training')")
    allowed = JSON | {"Authorization": f"Bearer {TOKEN}"}

    def look(moment):
        for path in ("/", "/model?name=local&more=1", "/model?name=cloud", "/metrics", "/healthz"):
            with closing(connect(server.port)) as connection:
                places[f"{path} {moment}"] = call(connection, "GET", path, None, allowed)[1].decode()

    def instances():
        return aws.client("ec2").describe_instances()["Reservations"]

    with server:
        old = [{"version": "old", "serving_from": (datetime.now(UTC) - timedelta(days=9)).isoformat()}]
        for model in ("local", "cloud"):
            assert server.send(f"/v1/models/{model}/versions", json.dumps(old), allowed)[0] == 200
        places["401"] = str(server.send("/", None, {"Authorization": f"Bearer {TOKEN}x"}, "GET"))
        for sign in ("job ended", "HTTP 500", "NoSuchBucket", "sns-alerts"):
            until(lambda sign=sign: sign in log.read_text())
        until(instances)
        (tmp_path / "roigate.toml").write_text(
            good := (tmp_path / "roigate.toml").read_text().replace("token", "tokn", 1)
        )
        server.process.send_signal(signal.SIGHUP)
        until(lambda: "config refused" in log.read_text())
        (tmp_path / "roigate.toml").write_text(good.replace("tokn", "token", 1))
        look("at work")
        for line in (
            *("check", "status cloud --json", "explain local --json", "test-alert", "backup copy.db"),
            "audit --html audit.html --csv audit.csv --json",
        ):
            places[line] = printed(tmp_path, line)
        name = make_url(postgres_url).database
        postgres = postgres_url.replace(name, "postgres")
        run_sql(postgres, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        run_sql(postgres, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
        until(lambda: "tick failed" in log.read_text())
        hook.status = 200
        look("in an outage")
        places["503"] = str(server.send("/v1/models/local/versions", json.dumps(old), allowed))
        places["status in an outage"] = printed(tmp_path, "status")
        until(lambda: hook.accepted)
        # The one page that needs no token says nothing of the ledger either.
        assert name not in str(server.send("/healthz", None, {}, "GET"))
        with closing(connect(server.port)) as connection:
            assert call(connection, "HEAD", "/healthz")[0] == 503

    (instance,) = instances()[0]["Instances"]
    places["instance"], places["alerts"] = str(instance), str(hook.accepted)
    user_data = aws.client("ec2").describe_instance_attribute(
        InstanceId=instance["InstanceId"], Attribute="userData"
    )
    places["user data"] = base64.b64decode(user_data["UserData"]["Value"]).decode()
    for each in aws.client("s3").list_objects_v2(Bucket=BUCKET)["Contents"]:
        body = aws.client("s3").get_object(Bucket=BUCKET, Key=each["Key"])["Body"].read()
        places[each["Key"]] = (gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body).decode(
            "latin-1"
        )
    for path in tmp_path.rglob("*"):
        if path.is_file() and path.name not in ("roigate.toml", ".env"):
            places[path.name] = path.read_text("latin-1")
    with SqlLedger("sqlite:///copy.db", tmp_path) as ledger, ledger.read() as tx:
        places["decisions"] = str([list(tx.decisions.with_inputs(model)) for model in ("local", "cloud")])
    assert {"audit.html", "log.txt", "copy.db"} <= places.keys()
    assert ("worker.py" in places["user data"], "cannot be used" in places["503"]) == (True, True)
    assert leaks(places) == {}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ROIGATE_STATE", f"mysql://roigate:{CANARY}@127.0.0.1/roigate"),
        ("ROIGATE_STATE", f"postgresql://roigate:{CANARY}/roigate"),
        ("ROIGATE_TOKEN", CANARY),
        ("ROIGATE_OPERATOR_TOKEN", CANARY),
        ("ROIGATE_TOKN", TOKEN),
        ("ROIGATE_ALERTS", f'{{"webhook": "{CANARY}'),
        ("ROIGATE_ALERTS__WEBHOOK", f"hooks/{CANARY}"),
    ],
)
def test_a_mistyped_secret_is_not_quoted_back(roigate, tmp_path, name, value):
    (tmp_path / "roigate.toml").write_text('listen = "127.0.0.1:0"')
    assert CANARY not in roigate("run", env={name: value}, status=2).stderr


def test_an_aws_key_with_a_stray_line_break_is_not_quoted_back(aws, hook, tmp_path, monkeypatch):
    """As a secret that was saved with `echo` has. The HTTP library's error quotes the whole header."""
    monkeypatch.setenv("AWS_SESSION_TOKEN", f"{CANARY}-session\n")
    (tmp_path / "roigate.toml").write_text(CONFIG)
    places = {line: printed(tmp_path, line) for line in ("test-alert", "tick")}
    assert "NoSuchBucket" in places["tick"]
    assert leaks(places | {"ledger": (tmp_path / "roigate.db").read_text("latin-1")}) == {}
