"""Runs one local job, in a process of its own that outlives the daemon: `supervisor.py FOLDER`.

It reads `job.json`, runs the command under its limits, and keeps `report.json` up to date. It imports
little, and all of it at the start, so that it starts quickly and an upgrade cannot pull code from under it.
"""

import errno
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

from roigate.launchers.masking import Mask, secret_values
from roigate.launchers.outputs import RESULT_FILE, read_result

GIB = 2**30
LOG_HEAD_BYTES = 16 * 2**20
LOG_TAIL_BYTES = 2**16
SAMPLE_SECONDS = 0.25
REPORT_SECONDS = 10.0
GRACE_SECONDS = 5.0
UNWRITTEN_BYTES = 2_000
REPORT_BYTES = 2**16
"""The report has this size from the start, so that a full disk has room for the last one."""
REPORT_RETRIES = 3_600


class Log:
    """The command's output with its secrets masked, less the middle of one that could fill the disk."""

    def __init__(self, pipe: IO[bytes], file: IO[bytes], mask: Mask) -> None:
        self._pipes, self._file, self._mask = [pipe], file, mask
        self._tail, self._fault = b"", ""

    def take(self, wait_seconds: float) -> bool:
        """Copy what has been printed, waiting a little for it. Says whether there was any."""
        if not select.select(self._pipes, [], [], wait_seconds if self._pipes else min(wait_seconds, 0.02))[
            0
        ]:
            return False
        chunk = os.read(self._pipes[0].fileno(), LOG_TAIL_BYTES)
        if not chunk:
            self._pipes.clear()
        self._keep(self._mask.feed(chunk))
        return bool(chunk)

    def close(self) -> str:
        """Returns the end of the output if that could not be written, under the reason."""
        deadline = time.monotonic() + 1
        while self.take(0) and time.monotonic() < deadline:
            pass
        self._keep(self._mask.flush())
        if self._tail and self._append(b"\n[output left out]\n" + self._tail):
            end = self._tail[-UNWRITTEN_BYTES:].decode(errors="replace")
            return f"\n[log.txt is cut short: {self._fault}]\n{end}"
        return ""

    def _keep(self, masked: bytes) -> None:
        if not self._tail and self._file.tell() < LOG_HEAD_BYTES:
            masked = self._append(masked)
        self._tail = (self._tail + masked)[-LOG_TAIL_BYTES:]

    def _append(self, content: bytes) -> bytes:
        """Returns what the disk had no room for. The command goes on regardless."""
        try:
            while content:
                content = content[self._file.write(content) :]
        except OSError as error:
            self._fault = str(error.strerror)
        return content


def reserve_report(folder: Path) -> None:
    """For the launcher to call, which can say so if there is no room."""
    (folder / "report.tmp").write_bytes(b"".ljust(REPORT_BYTES))


def supervise(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    report: dict[str, Any] = {"seconds": 0.0, "peak_gib": 0.0}
    secrets = secret_values(os.environ, job["command"])
    mask, log_file = Mask(secrets), (folder / "log.txt").open("wb", buffering=0)
    # From here on the job counts as started, and will never be started again.
    (folder / "report.tmp").replace(folder / "report.json")
    _write(folder, report)
    start = time.monotonic()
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
        cause = mask.text(f"cannot run {job['command'][0][:500]}: {error.strerror}")
        _write(folder, report | {"done": True, "error": cause}, REPORT_RETRIES)
        return
    try:
        assert process.stdout is not None
        log = Log(process.stdout, log_file, mask)
        report["error"] = _watch(process, log, job, report, folder, start)
        report["unwritten_log"] = log.close()
    finally:
        _signal_all(process, signal.SIGKILL)
    # The kernel's figure catches a spike between two samples.
    most = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    report |= {"done": True, "peak_gib": max(report["peak_gib"], most / GIB)}
    _write(folder, report | {"result": read_result(folder / RESULT_FILE, secrets)}, REPORT_RETRIES)


def _watch(
    process: "subprocess.Popen[bytes]",
    log: Log,
    job: dict[str, Any],
    report: dict[str, Any],
    folder: Path,
    start: float,
) -> str:
    """Follow the command to its end, and return why it failed, or nothing."""
    root = psutil.Process(process.pid)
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


def _write(folder: Path, report: dict[str, Any], retries: int = 0) -> None:
    """In place, which needs no free space, except on a copy-on-write file system. There it waits for some.

    The launcher reads the report only once this process has ended.
    """
    for attempt in range(retries + 1):
        time.sleep(bool(attempt))
        try:
            with (folder / "report.json").open("r+b") as file:
                file.write(json.dumps(report).encode().ljust(REPORT_BYTES))
                file.flush()
                os.fsync(file.fileno())
            return
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise


if __name__ == "__main__":
    # As an exception, so that the command is not left running with nobody to stop it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    supervise(Path(sys.argv[1]))
