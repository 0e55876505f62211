"""What is sent to a worker, and what is fetched from one."""

import gzip
import io
import json
import shutil
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from roigate.domain.errors import InputError
from roigate.domain.records import VersionRecord
from tests.infra.template import BUCKET
from tests.launchers.fleet import artifacts, config_text
from tests.site import DAY

pytest_plugins = ["tests.moto_server"]

WHOLE = 'source = "."'
FILES = (
    *("train.py", "lib/features.py", "data/big.csv", "lib/notes.md"),
    *(
        ".env",
        ".git/config",
        "lib/deploy.pem",
        "env/pyvenv.cfg",
        "env/bin/python",
        "roigate-work/jobs/a/log.txt",
    ),
)


def sent(made, name="code"):
    made.request()
    made.tick()
    packed = made.cloud.memory.objects.get((BUCKET, f"orders/job0001/{name}.tar.gz"))
    return packed and sorted(tarfile.open(fileobj=io.BytesIO(packed)).getnames())


def serve(made, artifact):
    record = VersionRecord("old", made.cloud.now - DAY, artifact=artifact)
    made.app.ingestor.put("demand", "versions", [record], made.cloud.now)


@pytest.mark.parametrize(
    ("train", "names"),
    [
        ("", ["train.py"]),
        ('source = ["lib", "d*/*.csv"]', ["data/big.csv", "lib/features.py", "lib/notes.md", "train.py"]),
        ('source = "data/big.csv"', ["data/big.csv", "train.py"]),
        ('source = ["env/bin/python", ".env", "roigate.db", "roigate-work"]', ["train.py"]),
        ('source = "."\nsource_exclude = ["data/", "*.md"]', ["lib/features.py", "train.py"]),
        ('source = "lib"', ["features.py", "notes.md"]),
        ('image = "trainer:3"', None),
    ],
)
def test_the_code_goes_without_the_config_the_ledger_or_secrets(fleet, tmp_path, train, names):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
    (tmp_path / "lib" / "round").symlink_to(tmp_path / "lib")
    assert sent(fleet(config_text(train))) == names


def test_too_much_code_is_refused_before_anything_is_launched(fleet, tmp_path):
    with (tmp_path / "rows.parquet").open("wb") as file:
        file.truncate(300 * 2**20)
    made = fleet(config_text(WHOLE))
    assert "the largest: rows.parquet" in made.retrain().outcome.error
    assert made.cloud.sent == []


def test_a_folder_that_a_record_names_is_not_uploaded(fleet, tmp_path_factory):
    (private := tmp_path_factory.mktemp("private")).joinpath("diary").write_text("text")
    made = fleet(config_text(""))
    serve(made, str(private))
    assert sent(made, "artifact-0") is None
    assert json.loads(made.cloud.memory.objects[BUCKET, "orders/job0001/job.json"])["artifacts"] == {}


def test_a_local_command_gets_an_artifact_in_s3_as_a_folder(fleet, aws):
    made = fleet(config_text("""launcher = "local"\ncommand = ["sh", "-c", 'cat "$ROIGATE_PREVIOUS"/*/*']"""))
    for key in ("output/part/weights", "output-of-another/part/more"):
        aws.client("s3").put_object(Bucket=BUCKET, Key=f"results/old/1/{key}", Body=b"0.25")
    serve(made, f"s3://{BUCKET}/results/old/1/output")
    made.request()
    while made.tick().running:
        time.sleep(0.05)
    (job,) = made.jobs()
    assert artifacts(made.app.config).log(job.outcome.artifact) == b"0.25"
    assert [call.action for call in aws.calls] == ["s3:ListBucket", "s3:GetObject"]


def test_an_artifact_that_is_written_again_at_its_address_is_fetched_again(fleet, aws):
    found = artifacts(fleet(config_text("")).app.config)
    for weights in ("0.25", "0.25", "0.75"):
        aws.client("s3").put_object(Bucket=BUCKET, Key="results/latest/weights", Body=weights)
        assert Path(found.folder(f"s3://{BUCKET}/results/latest"), "weights").read_text() == weights
    assert [call.action for call in aws.calls].count("s3:GetObject") == 2


def test_one_object_is_fetched_and_a_name_that_leaves_the_folder_is_not(fleet, aws):
    found = artifacts(fleet(config_text("")).app.config)
    for key in ("a/model.tar.gz", "b/../../escaped"):
        aws.client("s3").put_object(Bucket=BUCKET, Key=f"results/{key}", Body=b"0.25")
    assert Path(found.folder(f"s3://{BUCKET}/results/a/model.tar.gz"), "model.tar.gz").read_text() == "0.25"
    with pytest.raises(InputError, match="not a plain path"):
        found.folder(f"s3://{BUCKET}/results/b")
    assert len(list(found.cache.iterdir())) == 1


def test_a_secret_stays_behind_in_any_letter_case_and_under_a_link_s_name(fleet, tmp_path, tmp_path_factory):
    home, keys = tmp_path_factory.mktemp("home"), ("Secrets.yaml", "DEPLOY.PEM", "ci_accessKeys.csv")
    own = (*keys, "ci_credentials.csv", "roigate.toml.bak", "prod.tfvars", ".env", "roigate-work/jobs/a/log")
    for path in (*(tmp_path / name for name in own), home / ".aws" / "config", home / "lib" / "features.py"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
    links = {"settings": ".env", "runs": "roigate-work/jobs", "aws": home / ".aws", "lib": home / "lib"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    assert sent(fleet(config_text(WHOLE))) == ["lib/features.py"]


def test_a_copy_of_the_ledger_stays_behind_in_any_form_and_the_user_s_database_goes(fleet, tmp_path, roigate):
    made = fleet(config_text(WHOLE))
    (kept := tmp_path / "kept").mkdir()
    roigate("backup", "kept/monday")
    (kept / "blob").write_bytes(bytes(2**21))
    (tmp_path / "monday.gz").write_bytes(gzip.compress((kept / "monday").read_bytes(), 1))
    for form in ("zip", "gztar"):
        shutil.make_archive(tmp_path / "all", form, kept)
    with closing(sqlite3.connect(kept / "monday")) as backup:
        (tmp_path / "dump.sql").write_text("\n".join(backup.iterdump()))
    (kept / "monday-wal").write_bytes(b"pages")
    (tmp_path / "linked.db").hardlink_to(tmp_path / "roigate.db")
    shutil.copy(tmp_path / "roigate.toml", tmp_path / "staging.toml")
    with closing(sqlite3.connect(tmp_path / "features.db")) as own:
        own.execute("CREATE TABLE models (name TEXT)")
    (tmp_path / "cut-short.zip").write_bytes(b"PK")
    assert sent(made) == ["cut-short.zip", "features.db", "kept/blob"]


SECRETS = {
    "deploy": "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3Bl" * 17,
    "account.json": json.dumps({"private_key": "-----BEGIN PRIVATE KEY-----\n" + "MIIE" * 16}),
    "setup.sh": "export AWS_SECRET_ACCESS_KEY=" + "x7/Q" * 10,
    "keys.py": f'os.environ["AWS_SECRET_ACCESS_KEY"] = "{"x7/Q" * 10}"',
    "study.ipynb": json.dumps({"source": [f'client("s3", aws_secret_access_key="{"x7/Q" * 10}")']}),
    "Dockerfile": "ENV AWS_SECRET_ACCESS_KEY " + "x7/Q" * 10,
    "notes.txt": "the token is a-long-secret-token",
}


@pytest.mark.parametrize("variable", ["ROIGATE_TOKEN", "ROIGATE_OPERATOR_TOKEN"])
def test_a_file_that_holds_a_secret_stays_behind_under_any_name(fleet, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "a-long-secret-token")
    code = 'token = "-----BEGIN PRIVATE KEY-----"\nsecret_access_key = os.environ["AWS_SECRET_ACCESS_KEY"]'
    values = f"secretAccessKey: {'/run/secrets' * 4}\nsecret_access_key: {'X' * 40}"
    for name, text in (SECRETS | {"train.py": code, "values.yaml": values}).items():
        (tmp_path / name).write_text(text)
    made = fleet(config_text(WHOLE))
    assert sent(made) == ["train.py", "values.yaml"]
    order = json.loads(made.cloud.memory.objects[BUCKET, "orders/job0001/job.json"])
    assert order["withheld"].keys() == SECRETS.keys()


def test_a_command_that_holds_a_secret_is_refused_before_anything_is_launched(fleet, tmp_path):
    (tmp_path / "setup.sh").write_text(SECRETS["setup.sh"])
    made = fleet(config_text('command = ["sh", "./setup.sh"]'))
    assert "setup.sh holds an AWS secret key" in made.retrain().outcome.error
    assert (made.cloud.sent, made.cloud.memory.objects) == ([], {})


@pytest.mark.parametrize(
    "command",
    [
        '["python", "t.py", "./rows.csv"]',
        '["python", "t.py", "--data=rows.csv"]',
        '["sh", "-c", "x <rows.csv"]',
    ],
)
def test_no_worker_is_paid_for_that_lacks_a_file_of_its_command(fleet, tmp_path, command):
    (tmp_path / "t.py").write_text("print(7)")
    (tmp_path / "rows.csv").write_text("id,label")
    made = fleet(config_text(f"command = {command}"))
    job = made.retrain()
    assert "names rows.csv, which no worker is sent" in job.outcome.error
    assert (job.cost_usd, made.cloud.sent, made.cloud.memory.objects) == (0, [], {})
