"""The local launcher: the user's command in a subprocess, priced by the RAM-hours that it uses."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from typing import IO

import psutil

from roigate.control.ports import Save
from roigate.domain.jobs import LOG_TAIL_BYTES, Cost, Job, Outcome, Quote
from roigate.launchers.aws.artifacts import Artifacts
from roigate.launchers.base import BaseLauncher, LauncherContext
from roigate.launchers.local.settings import LocalSettings
from roigate.launchers.local.supervisor import reserve_report
from roigate.launchers.outputs import RESULT_FILE, is_empty
from roigate.launchers.prices import pricing_errors
from roigate_pricing import UsageQuote, builtin_prices, usage_quote

GUESSED_GIB = 2.0
"""For the first estimate of a job that states no `memory_gib`."""


@dataclass(frozen=True, slots=True)
class SupervisorResult:
    """What the supervisor has written about its job."""

    seconds: float
    peak_gib: float
    done: bool = False
    error: str = ""
    pid: int | None = None
    born: float | None = None
    result: str = ""
    unwritten_log: str = ""
    """The end of the output, where the disk had no room for it."""


class LocalLauncher(BaseLauncher):
    """Each job has a folder under `work_dir`, which is all the state there is."""

    def __init__(self, context: LauncherContext) -> None:
        self._jobs, self._cwd, self._prices = context.work_folder / "jobs", context.folder, context.prices
        self._artifacts = Artifacts.of(context.aws.region, context.work_folder)
        self._supervisors: list[subprocess.Popen[bytes]] = []

    def quote(
        self, settings: LocalSettings, past: Sequence[Job], staleness_usd_per_hour: float, now: datetime
    ) -> Quote:
        rates = self._rates(settings, now)
        ended = [job.outcome for job in past if job.outcome and job.outcome.market == "local"]
        good = [outcome for outcome in ended if outcome.status == "succeeded"][:5]
        seconds = settings.guessed_duration.total_seconds()
        ram_hours = seconds / 3600 * (settings.memory_gib or GUESSED_GIB)
        if good:
            seconds = median(outcome.seconds or 0.0 for outcome in good)
            ram_hours = median(outcome.cost.ram_hours for outcome in good)
        stated_gib = settings.memory_gib or psutil.virtual_memory().total / 2**30
        most_gib = max([stated_gib, *(outcome.peak_gib or 0.0 for outcome in ended)])
        terms = {
            "usd_per_ram_hour": rates.usd_per_ram_hour,
            "network_usd": rates.network_usd,
            "most_ram_hours": most_gib * (settings.timeout / timedelta(hours=1)),
        }
        return Quote(
            launcher="local",
            expected=_cost(ram_hours, settings, terms),
            worst_usd=_cost(terms["most_ram_hours"], settings, terms).total_usd,
            seconds=seconds,
            source=rates.source,
            as_of=rates.as_of,
            placement="this machine",
            terms=terms,
        )

    def advance(self, job: Job, now: datetime, save: Save) -> Outcome | None:
        self._supervisors = [process for process in self._supervisors if process.poll() is None]
        folder, settings = self._jobs / job.id, LocalSettings.of(job)
        if not job.progress:
            try:
                for name in ("output", "checkpoint"):
                    (folder / name).mkdir(parents=True, exist_ok=True)
                (folder / "lock").touch()
            except OSError as error:
                return _not_started(f"cannot write in {self._jobs} ({error.strerror}): check work_dir")
            save({"folder": str(folder)})
        elif not folder.is_dir():
            return _elsewhere(job, settings, now)
        # The supervisor inherits this lock, so it is held from before the launch until the very end.
        with (folder / "lock").open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return None
            if (folder / "report.json").exists():
                return _outcome(job, settings, folder)
            if crash := _crash(folder):
                return _not_started(f"its supervisor failed: {crash}")
            try:
                self._start(self._artifacts.fetch_for(job, now), settings, folder, lock)
            except OSError as error:
                return _not_started(f"cannot start it in {folder}: {error}")
        return None

    def log_tail(self, job: Job) -> str:
        with suppress(OSError):
            return log_tail(self._jobs / job.id / "log.txt")
        return ""

    def _rates(self, settings: LocalSettings, now: datetime) -> UsageQuote:
        """The price of one RAM-hour, and of the job's network traffic."""
        own_rate = settings.usd_per_ram_hour is not None
        with pricing_errors():
            # A job with a rate of its own uses no price list, so a failing feed must not hold it.
            quote = usage_quote(
                builtin_prices("us-east-1") if own_rate else self._prices(now),
                ram_hours=1.0,
                network_gb=settings.network_gb,
                network_usd_per_gb=settings.network_usd_per_gb,
                usd_per_ram_hour=settings.usd_per_ram_hour,
            )
        return replace(quote, as_of=now) if own_rate else quote

    def _start(self, job: Job, settings: LocalSettings, folder: Path, lock: IO[bytes]) -> None:
        spec = {
            "command": settings.command,
            "cwd": str(self._cwd),
            "timeout_seconds": settings.timeout.total_seconds(),
            "most_ram_hours": job.quote.terms["most_ram_hours"],
        }
        (folder / "job.json").write_text(json.dumps(spec))
        reserve_report(folder)
        # roigate's own variables may hold its token and the ledger's password.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ROIGATE_")}
        environment |= {"ROIGATE_OUTPUT": str(folder / "output"), **job.environment}
        environment["ROIGATE_CHECKPOINT"] = str(folder / "checkpoint")
        if job.kind == "train":
            environment["ROIGATE_RESULT"] = str(folder / RESULT_FILE)
        if job.input_folder:
            environment["ROIGATE_INPUT"] = job.input_folder
        with (folder / "supervisor.txt").open("ab") as errors:
            supervisor = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py")), str(folder)],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        self._supervisors.append(supervisor)


def _cost(ram_hours: float, settings: LocalSettings, terms: dict[str, float]) -> Cost:
    """Equations 2 and 3 for one update. Past the reservation, the moment it takes to stop a job is free."""
    compute_usd = min(ram_hours, terms["most_ram_hours"]) * terms["usd_per_ram_hour"]
    return Cost(
        compute_usd=compute_usd,
        opportunity_usd=compute_usd if settings.copy_serves else 0.0,
        network_usd=terms["network_usd"],
        ram_hours=ram_hours,
    )


def _outcome(job: Job, settings: LocalSettings, folder: Path) -> Outcome:
    try:
        report = SupervisorResult(**json.loads((folder / "report.json").read_text()))
    except ValueError:
        # The supervisor was ended before its first report, or in the middle of one.
        report = SupervisorResult(seconds=0.0, peak_gib=0.0)
    if report.done and report.pid is None:
        return _not_started(report.error)
    if not report.done:
        _stop_abandoned(report)
    shutil.rmtree(folder / "checkpoint", ignore_errors=True)
    error = report.error if report.done else "its supervisor was killed, or the machine was restarted"
    if not report.done and (crash := _crash(folder)):
        error = f"its supervisor failed: {crash}"
    return Outcome(
        status="failed" if error else "succeeded",
        cost=_cost(report.seconds / 3600 * report.peak_gib, settings, dict(job.quote.terms)),
        error=error,
        seconds=report.seconds,
        peak_gib=report.peak_gib,
        artifact=str(folder / "output"),
        empty=not error and job.kind != "promote" and is_empty(folder / "output"),
        result=report.result,
        log=(log_tail(folder / "log.txt") + report.unwritten_log)[-LOG_TAIL_BYTES:],
        market="local",
    )


def _not_started(error: str) -> Outcome:
    return Outcome(status="failed", started=False, error=error, market="local")


def _crash(folder: Path) -> str:
    """The last line of the supervisor's traceback, if it left one."""
    return log_tail(folder / "supervisor.txt").strip().rpartition("\n")[2]


def _elsewhere(job: Job, settings: LocalSettings, now: datetime) -> Outcome | None:
    """Another replica's machine has the job. It may run until its timeout, and then cannot be running."""
    if now < job.created_at + settings.timeout + timedelta(minutes=1):
        return None
    terms = dict(job.quote.terms)
    error = f"its folder {job.progress['folder']} is not on this machine, so it is booked at its worst case"
    return Outcome(status="failed", cost=_cost(terms["most_ram_hours"], settings, terms), error=error)


def _stop_abandoned(report: SupervisorResult) -> None:
    """The birth time tells our process from a later one that was given the same id."""
    with suppress(psutil.Error, OSError):
        if report.pid is not None and psutil.Process(report.pid).create_time() == report.born:
            os.killpg(report.pid, signal.SIGKILL)


def log_tail(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - LOG_TAIL_BYTES, 0))
        return file.read().decode(errors="replace")


build = LocalLauncher
