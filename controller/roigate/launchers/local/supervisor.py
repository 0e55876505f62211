"""Runs one local job, in a process of its own that outlives the daemon: `supervisor.py FOLDER`.

It reads `job.json`, runs the command under its limits, and keeps `report.json` up to date. It imports
nothing of roigate, so that it starts quickly and an upgrade cannot pull code from under it.
"""

import json
import os
import resource
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

GIB = 2**30
LOG_HEAD_BYTES = 16 * 2**20
LOG_TAIL_BYTES = 2**16
SAMPLE_SECONDS = 0.25
REPORT_SECONDS = 10.0
GRACE_SECONDS = 5.0


class Log:
    """The command's output, less the middle of one that could fill the disk."""

    def __init__(self, pipe: IO[bytes], path: Path) -> None:
        self._pipes = [pipe]
        self._file = path.open("wb", buffering=0)
        self._tail = b""

    def take(self, wait_seconds: float) -> bool:
        """Copy what has been printed, waiting a little for it. Says whether there was any."""
        if not select.select(self._pipes, [], [], wait_seconds if self._pipes else min(wait_seconds, 0.02))[
            0
        ]:
            return False
        chunk = os.read(self._pipes[0].fileno(), LOG_TAIL_BYTES)
        if not chunk:
            self._pipes.clear()
        elif self._file.tell() < LOG_HEAD_BYTES:
            self._file.write(chunk)
        else:
            self._tail = (self._tail + chunk)[-LOG_TAIL_BYTES:]
        return bool(chunk)

    def close(self) -> None:
        deadline = time.monotonic() + 1
        while self.take(0) and time.monotonic() < deadline:
            pass
        if self._tail:
            self._file.write(b"\n[output left out]\n" + self._tail)
        self._file.close()


def supervise(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    report: dict[str, Any] = {"seconds": 0.0, "peak_gib": 0.0}
    # From here on the job counts as started, and will never be started again.
    _write(folder, report)
    try:
        process = subprocess.Popen(
            job["command"],
            cwd=job["cwd"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
    except OSError as error:
        _write(folder, report | {"done": True, "error": f"cannot run {job['command'][0]}: {error.strerror}"})
        return
    try:
        error_text = _watch(process, job, report, folder)
    finally:
        _signal_all(process, signal.SIGKILL)
    # The kernel's figure catches a spike between two samples.
    most = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    _write(
        folder, report | {"done": True, "error": error_text, "peak_gib": max(report["peak_gib"], most / GIB)}
    )


def _watch(
    process: "subprocess.Popen[bytes]", job: dict[str, Any], report: dict[str, Any], folder: Path
) -> str:
    """Follow the command to its end, and return why it failed, or nothing."""
    assert process.stdout is not None
    log, root, start = Log(process.stdout, folder / "log.txt"), psutil.Process(process.pid), time.monotonic()
    report |= {"pid": process.pid, "born": root.create_time()}
    stopped, stopped_at, sampled_at, reported_at = "", 0.0, -SAMPLE_SECONDS, -REPORT_SECONDS
    while process.poll() is None:
        report["seconds"] = seconds = time.monotonic() - start
        if seconds - sampled_at >= SAMPLE_SECONDS:
            report["peak_gib"], sampled_at = max(report["peak_gib"], _memory_gib(root)), seconds
        if seconds - reported_at >= REPORT_SECONDS:
            _write(folder, report)
            reported_at = seconds
        if not stopped and (stopped := _limit_passed(job, seconds, report["peak_gib"])):
            _signal_all(process, signal.SIGTERM)
            stopped_at = seconds
        elif stopped and seconds - stopped_at > GRACE_SECONDS:
            _signal_all(process, signal.SIGKILL)
        log.take(SAMPLE_SECONDS)
    report["seconds"] = time.monotonic() - start
    log.close()
    code = process.returncode
    return stopped or ("" if code == 0 else f"exit status {code}" if code > 0 else f"ended by signal {-code}")


def _limit_passed(job: dict[str, Any], seconds: float, peak_gib: float) -> str:
    if seconds >= job["timeout_seconds"]:
        return f"stopped at its timeout of {job['timeout_seconds']:g} s"
    if seconds / 3600 * peak_gib > job["most_ram_hours"]:
        return f"stopped when its reserved RAM-hours ran out: it held {peak_gib:.2f} GiB, so raise memory_gib"
    return ""


def _memory_gib(root: psutil.Process) -> float:
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total / GIB


def _signal_all(process: "subprocess.Popen[bytes]", number: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.send_signal(number)
    with suppress(OSError):
        os.killpg(process.pid, number)


def _write(folder: Path, report: dict[str, Any]) -> None:
    with (folder / "report.tmp").open("w") as file:
        json.dump(report, file)
        file.flush()
        os.fsync(file.fileno())
    (folder / "report.tmp").replace(folder / "report.json")


if __name__ == "__main__":
    # As an exception, so that the command is not left running with nobody to stop it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    supervise(Path(sys.argv[1]))
