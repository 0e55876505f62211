"""Odd arguments and odd surroundings end in a message, never in a traceback."""

import gc
import json
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from roigate.cli import main as entry
from roigate.wiring.app import App
from tests.conftest import ROOT
from tests.launchers.test_local import until

ROIGATE = [sys.executable, "-m", "roigate"]
EVALUATE = "evaluate --data t.csv --target y --interval 9"


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "roigate.toml").write_text("[models.m]\n")
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{at % 7},{at / 8}\n" for at in range(200)))


def test_a_seeded_sample_of_odd_options_and_settings():
    command = [sys.executable, "-m", "tests.fuzz.odd_values", "--sample", "160"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = json.loads(done.stdout)
    assert min(counts["taken"], counts["refused"]) >= 4


@pytest.mark.parametrize(
    ("line", "variables", "said"),
    [
        ("pause --reason caf\udce9", {}, "not UTF-8"),
        (f"{EVALUATE} --detector=", {}, "--detector"),
        (f"{EVALUATE} --header-row {10**30}", {}, "--header-row"),
        ("tick", {"ROIGATE_WORK_DIR": "~nobody-here"}, "not a user"),
        ("status", {"ROIGATE_STATE": "sqlite:///~nobody-here/a.db"}, "not a usable path"),
    ],
)
def test_an_odd_value_is_named(roigate, line, variables, said):
    assert said in roigate(*line.split(), env=variables, status=2).stderr


def test_a_file_that_is_not_a_database_is_left_as_it_was(roigate, tmp_path):
    before = (tmp_path / "t.csv").read_bytes()
    assert "not a database" in roigate("tick", env={"ROIGATE_STATE": "sqlite:///t.csv"}, status=1).stderr
    assert (tmp_path / "t.csv").read_bytes() == before


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_ends_it_quietly(tmp_path, options):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*ROIGATE, "status", *options], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_ends_it_quietly(tmp_path):
    (tmp_path / "roigate.toml").write_text('[models.m]\npolicy = "./slow.py"')
    (tmp_path / "slow.py").write_text("import time\nopen('begun', 'w').close()\ntime.sleep(30)")
    # A shell starts background jobs with the signal ignored, and children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "process_group": 0, "preexec_fn": heed}
    with subprocess.Popen([*ROIGATE, "check"], **options) as process:
        until((tmp_path / "begun").exists)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == (b"", 130)


def test_a_fault_of_our_own_is_a_message_too(monkeypatch, capsys, request):
    request.addfinalizer(gc.enable)
    monkeypatch.setattr(sys, "argv", ["roigate", "status"])
    monkeypatch.setattr(App, "from_file", lambda _: {}["lost"])
    with pytest.raises(SystemExit, match="1"):
        entry.main()
    assert "unexpected KeyError: 'lost'" in capsys.readouterr().err
