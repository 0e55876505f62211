"""Reading the end of a job's output."""

import re
from pathlib import PurePath

from roigate.domain.jobs import Job

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f]")
# Not "error" anywhere in a line, which would take a metric such as `mean error 0.3` for a fault.
_ERROR = re.compile(
    r"\w(Error|Exception)\b|\b(ERROR|FATAL|CRITICAL|Killed)\b|^\W*(?i:error|fatal|panic)\b"
    r"|(?i:out of memory|segmentation fault|not found|no such file|permission denied)"
)


def log_place(job: Job, work_folder: PurePath) -> str:
    """Where its whole output is, or nothing if that is not known."""
    ran_here = job.quote.launcher == "local" and (job.outcome is None or job.outcome.started)
    if job.outcome and job.outcome.log_place:
        return job.outcome.log_place
    return str(work_folder / "jobs" / job.id / "log.txt") if ran_here else ""


def readable(log: str) -> str:
    return _TERMINAL_CODES.sub("", log.replace("\r\n", "\n").replace("\r", "\n")).strip("\n")


def split_at_error(log: str) -> tuple[str, str, str]:
    """The last line that names an error, or else the last of all, between what comes before and after."""
    lines = readable(log).rstrip().splitlines(keepends=True) or [""]
    at = next((at for at in reversed(range(len(lines))) if _ERROR.search(lines[at])), len(lines) - 1)
    return "".join(lines[:at]), lines[at], "".join(lines[at + 1 :])
