"""Real subprocesses."""

import json
import os
import shutil
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import psutil
import pytest

from roigate.launchers.local.supervisor import REPORT_BYTES
from roigate.launchers.outputs import MAX_RESULT_BYTES
from roigate.operations.requests import request_retrain

SLEEPER = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(60)"


def start(site, code, more="", command=None):
    command = json.dumps(command or [sys.executable, "-c", code])
    s = site(
        f'[models.demand]\npolicy = "never"\n[models.demand.train]\ncommand = {command}\n{more}', workers=None
    )
    request_retrain(s.app, "demand", s.now)
    s.tick()
    return s


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


def ended(s):
    return until(lambda: s.tick().ended)[0]


def worker(s):
    return psutil.Process(int(until(lambda: (s.folder / "pid").exists() and (s.folder / "pid").read_text())))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_time_and_memory_are_measured_priced_and_feed_the_next_quote(site):
    code = "import time; block = b'x' * 2**28; time.sleep(0.4); print('trained')"
    s = start(
        site,
        code,
        "usd_per_ram_hour = 3600\ncopy_serves = true\nlabels = 30\nlabel_usd = 0.2\nnetwork_gb = 5",
    )
    job = ended(s)
    outcome, cost = job.outcome, job.outcome.cost
    assert (outcome.status, outcome.log) == ("succeeded", "trained\n")
    assert 0.25 < outcome.peak_gib < 0.35
    assert outcome.seconds >= 0.4
    assert cost.compute_usd == cost.opportunity_usd == pytest.approx(outcome.seconds * outcome.peak_gib)
    assert (cost.labels_usd, cost.network_usd) == pytest.approx((6, 0.45))
    assert job.quote.usd > 1000 * job.cost_usd, "the first quote could only guess"
    s.tick(timedelta(days=1))
    assert s.decisions()[-1].quote.usd == pytest.approx(job.cost_usd)


def test_the_command_gets_its_variables_as_text_and_none_of_ours(site, monkeypatch):
    monkeypatch.setenv("ROIGATE_TOKEN", "a-long-secret-token")
    ours = "{name: value for name, value in os.environ.items() if 'ROIGATE' in name}"
    code = f"import json, os, sys; print(json.dumps([sys.argv[1], {ours}]))"
    s = start(site, "", command=[sys.executable, "-c", code, "$(touch x); `y`"])
    first = ended(s)
    request_retrain(s.app, "demand", s.now)
    s.tick(timedelta(hours=1))
    second = ended(s)
    argument, variables = json.loads(second.outcome.log)
    assert argument == "$(touch x); `y`"
    assert variables == {
        "ROIGATE_MODEL": "demand",
        "ROIGATE_VERSION": second.version,
        "ROIGATE_OUTPUT": second.outcome.artifact,
        "ROIGATE_CHECKPOINT": str(Path(second.outcome.artifact).with_name("checkpoint")),
        "ROIGATE_RECIPE": "",
        "ROIGATE_RESULT": str(Path(second.outcome.artifact).with_name("result.json")),
        "ROIGATE_PREVIOUS": first.outcome.artifact,
        "ROIGATE_PREVIOUS_VERSION": first.version,
        "ROIGATE_DATA_UNTIL": "2026-03-02T01:00:00+00:00",
    }


def test_a_failure_is_paid_for_and_does_not_serve(site):
    s = start(site, "import sys; print('no data', file=sys.stderr); sys.exit(3)", "extra_usd = 5")
    job = ended(s)
    assert (job.outcome.error, job.outcome.log, s.status().serving) == ("exit status 3", "no data\n", None)
    assert job.cost_usd > 5


def test_a_missing_program_costs_nothing_and_alerts_at_once(site):
    s = start(site, "", "extra_usd = 5", command=["./no-such-program"])
    assert ended(s).cost_usd == 0
    assert "cannot run ./no-such-program" in s.alerts()["demand", "train-failing"]


def test_a_work_dir_that_cannot_be_written_fails_the_job_for_nothing(site, tmp_path):
    (tmp_path / "roigate-work").write_text("a file, which stops even root")
    s = start(site, "pass", "extra_usd = 5")
    (job,) = s.jobs()
    assert (job.status, job.cost_usd) == ("failed", 0)
    assert "(Not a directory): check work_dir" in s.alerts()["demand", "train-failing"]


@pytest.mark.parametrize(("python", "cause"), [("missing", "No such file"), ("broken", "No module named")])
def test_a_supervisor_that_cannot_start_is_not_tried_for_ever(site, tmp_path, monkeypatch, python, cause):
    (tmp_path / "broken").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    (tmp_path / "broken").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / python))
    s = start(site, "pass", "extra_usd = 5")
    until(lambda: not s.tick().running)
    assert s.jobs()[0].cost_usd == 0
    assert cause in s.alerts()["demand", "train-failing"]


def test_the_timeout_ends_the_command_and_its_children(site):
    s = start(
        site, f"import subprocess, sys; subprocess.run([sys.executable, '-c', {SLEEPER!r}])", 'timeout = "2s"'
    )
    child = worker(s)
    job = ended(s)
    assert "timeout" in job.outcome.error
    assert job.cost_usd <= job.quote.worst_usd
    until(lambda: gone(child))


def test_a_job_cannot_use_more_than_was_reserved(site):
    s = start(
        site, "import time; block = b'x' * 2**28; time.sleep(60)", 'timeout = "100s"\nmemory_gib = 0.001'
    )
    job = ended(s)
    assert "raise memory_gib" in job.outcome.error
    assert job.cost_usd == pytest.approx(job.quote.worst_usd)


def test_a_restart_follows_the_job_and_a_killed_supervisor_does_not_start_it_again(site):
    s = start(site, SLEEPER)
    process = worker(s)
    s.restart()
    assert len(s.tick().running) == 1
    until(lambda: "pid" in Path(s.jobs()[0].progress["folder"], "report.json").read_text())
    os.kill(process.ppid(), signal.SIGKILL)
    assert "supervisor was killed" in ended(s).outcome.error
    until(lambda: gone(process))
    assert int((s.folder / "pid").read_text()) == process.pid


def test_a_job_on_another_machine_is_left_alone_until_its_timeout(site):
    s = start(site, "pass", 'timeout = "1h"')
    folder = Path(s.jobs()[0].progress["folder"])
    until(lambda: (folder / "report.json").exists() and "done" in (folder / "report.json").read_text())
    shutil.rmtree(folder)
    assert s.tick(timedelta(minutes=59)).running
    (job,) = s.tick(timedelta(minutes=3)).ended
    assert (job.status, job.cost_usd, folder.exists()) == ("failed", job.quote.worst_usd, False)


def test_endless_output_keeps_its_start_and_its_end(site):
    job = ended(start(site, "print('start'); [print('x' * 2**20) for _ in range(40)]; print('end')"))
    log = Path(job.progress["folder"], "log.txt")
    assert job.outcome.log.endswith("end\n")
    assert log.read_bytes().startswith(b"start")
    assert log.stat().st_size < 17 * 2**20


def test_a_secret_is_masked_before_it_is_stored_even_if_it_comes_in_pieces(site, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0123456789abcdef")
    code = (
        "import os, time; key = os.environ['WANDB_API_KEY']; print('key', key[:7], end='', flush=True); "
        "time.sleep(0.3); print(key[7:], 'db', 'postgresql://app:hunter' + '2@db', end=''); exit(1)"
    )
    job = ended(start(site, code))
    stored = Path(job.progress["folder"], "log.txt").read_text()
    assert stored == job.outcome.log == "key *** db postgresql://app:***@db"


def test_a_result_of_any_size_is_read_only_up_to_a_limit(site):
    job = ended(start(site, "import os; open(os.environ['ROIGATE_RESULT'], 'w').write('\\1' * 2**20)"))
    assert job.outcome.result == "\1" * MAX_RESULT_BYTES


@pytest.mark.parametrize(("code", "error"), [(0, ""), (3, "exit status 3")])
def test_a_job_that_finishes_on_a_full_disk_has_its_own_outcome(site, code, error):
    # From here on no file of the supervisor's can grow, as on a full disk.
    limit = f"resource.prlimit(os.getppid(), resource.RLIMIT_FSIZE, ({REPORT_BYTES},) * 2)"
    weights = "open(os.environ['ROIGATE_OUTPUT'] + '/weights', 'w').write('7')"
    job = ended(
        start(site, f"import os, resource; {limit}; {weights}; print('x\\n' * 2**17, 'end'); exit({code})")
    )
    assert job.outcome.error == error
    assert "[log.txt is cut short: File too large]" in job.outcome.log
    assert job.outcome.log.endswith("end\n")
