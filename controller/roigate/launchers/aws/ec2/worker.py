"""Runs one attempt of a job on its worker: `order/worker.pyz ATTEMPT SECONDS_LEFT GPU`.

It needs only Python 3.9 and the AWS CLI, which Amazon Linux has, and the modules packed with it.
"""

from __future__ import annotations

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from roigate.launchers.masking import MAX_LINE_BYTES, Mask, secret_values
from roigate.launchers.outputs import RESULT_FILE, is_empty, read_result

LOG_BYTES = 16 * 2**20
LOOK_SECONDS = 2.0
LOG_SECONDS = 60.0
GRACE_SECONDS = 10.0
ECR_REGISTRY = re.compile(r"\d{12}\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(amazonaws\.com(\.cn)?|on\.aws)(?=/)")


class StepError(Exception):
    """A step round the user's command failed."""


class Worker:
    def __init__(self, root: Path, attempt: int, seconds_left: float, gpu: bool) -> None:
        self.root, self.attempt, self.gpu = root, attempt, gpu
        self.job = json.loads((root / "order" / "job.json").read_text())
        self.results = f"{self.job['results']}/{attempt}"
        # A quarter of the overhead is kept for the upload, so that running out of time can be reported.
        self.stop_at = time.monotonic() + seconds_left - self.job["overhead_seconds"] / 4
        self.log = (root / "log.txt").open("ab", buffering=0)
        self.report: dict[str, Any] = {"started": False, "done": False}
        self.environment: dict[str, str] = {"PYTHONUNBUFFERED": "1", **self.job["environment"]}
        self.secrets = secret_values({**os.environ, **self.environment}, self.job["command"])

    def run(self) -> None:
        self.send_report()
        for name, what in self.job["withheld"].items():
            self.log.write(f"roigate did not send {name!r}, which holds {what}\n".encode())
        for name in self.job["unsent"]:
            self.log.write(f"roigate did not send {name!r}, which source does not name\n".encode())
        try:
            self.fetch()
            command = self.in_container() if self.job["image"] else self.on_host()
            error = self.watch(command)
            if not error:
                self.describe_output()
                self.copy("--recursive", str(self.root / "output"), f"{self.results}/output/", tries=3)
        except (StepError, OSError, tarfile.TarError) as failure:
            error = str(failure)
        self.send_log(final=True)
        # The report comes last: it is what says that the artifact is whole.
        self.report.update(done=True, error=Mask(self.secrets).text(error)[:1_000])
        self.send_report(tries=5)

    def describe_output(self) -> None:
        output, result = self.root / "output", read_result(self.root / RESULT_FILE, self.secrets)
        # The folder ends with this machine, so a path in it becomes the address of its copy.
        self.report.update(
            result=result.replace(str(output), f"{self.results}/output"), empty=is_empty(output)
        )

    def fetch(self) -> None:
        for name in ("output", "checkpoint", "code"):
            (self.root / name).mkdir()
        for name in self.job["bundles"]:
            self.unpack(self.root / "order" / f"{name}.tar.gz", name)
        local = {each: self.artifact(each, name) for each, name in self.job["artifacts"].items()}
        if previous := self.environment.get("ROIGATE_PREVIOUS"):
            self.environment["ROIGATE_PREVIOUS"] = local.get(previous, previous)
        if (versions := self.root / "input" / "versions.json").exists():
            listed = json.loads(versions.read_text())
            for each in listed:
                each["artifact"] = local.get(each["artifact"], each["artifact"])
            versions.write_text(json.dumps(listed))
        for name in ("output", "checkpoint", *(["input"] if "input" in self.job["bundles"] else [])):
            self.environment[f"ROIGATE_{name.upper()}"] = str(self.root / name)
        if self.job["wants_result"]:
            self.environment["ROIGATE_RESULT"] = str(self.root / RESULT_FILE)
        if self.attempt > 1:
            # Unlike a copy of the one object, this succeeds when there is none, and fails when S3 does.
            self.copy("--recursive", f"{self.job['checkpoints']}/", str(self.root / "saved"), tries=3)
            if (saved := self.root / "saved" / "checkpoint.tar").exists():
                self.unpack(saved, "checkpoint")
                self.report["resumed"] = True

    def artifact(self, address: str, name: str) -> str:
        """One that cannot be copied keeps its address: the command may not need it."""
        folder = self.root / name
        folder.mkdir(exist_ok=True)
        if address.startswith("s3://"):
            try:
                self.copy("--recursive", f"{address.rstrip('/')}/", str(folder), tries=2)
            except StepError:
                return address
            if not any(folder.iterdir()):
                with suppress(StepError):
                    self.copy(address, f"{folder}/")
        return str(folder)

    def on_host(self) -> list[str]:
        """Make `python` mean what it does on the user's machine, with their requirements installed."""
        python = f"python{self.job['python'] or 3}"
        if not shutil.which(python):
            self.install(python)
        programs, requirements = self.root / "python" / "bin", self.root / "code" / "requirements.txt"
        if requirements.exists() or self.job["python"] or not shutil.which("python"):
            bare = () if requirements.exists() else ("--without-pip",)
            self.step(python, "-m", "venv", "--system-site-packages", *bare, str(programs.parent))
            self.environment["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
        if requirements.exists():
            self.step(str(programs / "python"), "-m", "pip", "install", "-r", requirements.name)
        return list(self.job["command"])

    def in_container(self) -> list[str]:
        image = self.job["image"]
        if not shutil.which("docker"):
            self.install("docker")
        try:
            self.step("docker", "version")
        except StepError:
            self.step("systemctl", "start", "docker")
        if registry := ECR_REGISTRY.match(image):
            login = 'aws ecr get-login-password --region "$1" | docker login -u AWS --password-stdin "$2"'
            self.step("sh", "-c", login, "sh", registry[1], registry[0])
        self.step("docker", "pull", "--quiet", image)
        inspect = ["docker", "inspect", "--format", "{{range .Config.Env}}{{println .}}{{end}}", image]
        built_in = os.fsdecode(subprocess.run(inspect, capture_output=True).stdout).splitlines()
        self.secrets |= secret_values(
            {name: value for name, _, value in (e.partition("=") for e in built_in)}
        )
        # The image may run as any user.
        self.step("chmod", "-R", "a+rwX", str(self.root))
        # On the host's network, the instance's credentials are within the one hop that IMDSv2 allows.
        options = ["--rm", "--init", "--network", "host", "--ipc", "host", "-v", f"{self.root}:{self.root}"]
        options += ["--gpus", "all"] if self.gpu else []
        options += ["-w", str(self.root / "code")] if "code" in self.job["bundles"] else []
        for name in (*self.environment, "AWS_DEFAULT_REGION"):
            options += ["-e", name]
        return ["docker", "run", *options, image, *self.job["command"]]

    def watch(self, command: list[str]) -> str:
        """Run the command to its end, and return why it failed, or nothing."""
        idle_gib, start = _used_gib(), time.monotonic()
        limit = min(self.job["timeout_seconds"], self.stop_at - start)
        seen = saved = self.checkpoint_state()
        try:
            process = subprocess.Popen(
                command,
                cwd=self.root / "code",
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=self.log,
                start_new_session=True,
            )
        except OSError as error:
            raise StepError(f"cannot run {command[0]}: {error.strerror}") from None
        self.report["started"] = True
        self.send_report()
        peak_gib, logged_at = 0.0, start
        while not _ends(process, min(LOOK_SECONDS, start + limit - time.monotonic())):
            now, peak_gib = time.monotonic(), max(peak_gib, _used_gib() - idle_gib)
            if now - start >= limit:
                break
            # A checkpoint is taken only once it has stopped changing.
            before, seen = seen, self.checkpoint_state()
            if seen == before != saved and self.send_checkpoint(seen, now - start):
                saved = seen
            if now - logged_at >= LOG_SECONDS:
                self.send_log()
                logged_at = now
        code = process.poll()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(OSError):
                os.killpg(process.pid, number)
            _ends(process, GRACE_SECONDS)
        most_gib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        self.report.update(seconds=time.monotonic() - start, peak_gib=max(peak_gib, most_gib))
        if code is None:
            short = limit < self.job["timeout_seconds"]
            cause = ", because setting up took so long: raise overhead" if short else ""
            return f"stopped at its timeout of {limit:g} s{cause}"
        return "" if code == 0 else f"exit status {code}" if code > 0 else f"ended by signal {-code}"

    def checkpoint_state(self) -> object:
        try:
            found = {path: path.lstat() for path in (self.root / "checkpoint").rglob("*")}
        except OSError:
            return object()
        return {path: (each.st_mtime_ns, each.st_size) for path, each in found.items()}

    def send_checkpoint(self, state: object, seconds: float) -> bool:
        """As one object, so that an interruption leaves the old checkpoint or the new, never a mixture."""
        packed = self.root / "checkpoint.tar"
        try:
            with tarfile.open(packed, "w") as archive:
                archive.add(self.root / "checkpoint", ".")
            if self.checkpoint_state() != state:
                return False
            self.copy(str(packed), f"{self.job['checkpoints']}/checkpoint.tar")
        except (StepError, OSError):
            return False
        finally:
            packed.unlink(missing_ok=True)
        self.report["saved_seconds"] = seconds
        self.send_report()
        return True

    def send_log(self, final: bool = False) -> None:
        with suppress(StepError, OSError), (self.root / "log.txt").open("rb") as log:
            if log.seek(max(log.seek(0, os.SEEK_END) - LOG_BYTES, 0)):
                # It may start within a secret, which could then not be recognised.
                log.readline(MAX_LINE_BYTES)
            mask = Mask(self.secrets)
            masked = mask.feed(log.read(LOG_BYTES)) + (mask.flush() if final else b"")
            self.copy("-", f"{self.results}/log.txt", given=masked)

    def send_report(self, tries: int = 2) -> None:
        # From memory, so that a full disk can be reported.
        with suppress(StepError):
            self.copy("-", f"{self.results}/report.json", given=json.dumps(self.report).encode(), tries=tries)

    def copy(self, *arguments: str, given: bytes = b"", tries: int = 1) -> None:
        for number in range(tries):
            time.sleep(2**number - 1)
            command = ["aws", "s3", "cp", "--only-show-errors", *arguments]
            done = subprocess.run(command, input=given, capture_output=True)
            if done.returncode == 0:
                return
        raise StepError(f"copying with S3 failed: {done.stderr.decode(errors='replace').strip()[-500:]}")

    def unpack(self, archive: Path, name: str) -> None:
        (self.root / name).mkdir(exist_ok=True)
        self.step("tar", "--no-same-owner", "-xf", str(archive), "-C", str(self.root / name))

    def install(self, package: str) -> None:
        # Just after boot, the system's own agents may hold the lock of RPM's database, and dnf does not wait.
        for pause in (1, 10, 30):
            with suppress(StepError):
                return self.step("dnf", "install", "-y", package)
            time.sleep(pause)
        return self.step("dnf", "install", "-y", package)

    def step(self, *command: str) -> None:
        left = self.stop_at - time.monotonic()
        try:
            subprocess.run(
                command, cwd=self.root / "code", stdout=self.log, stderr=self.log, timeout=left, check=True
            )
        except subprocess.SubprocessError as error:
            raise StepError(f"setting up failed: {error}") from None


def _ends(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(max(seconds, 0))
    return process.returncode is not None


def _used_gib() -> float:
    """Of the whole machine, which counts a container too."""
    kib = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
    return (int(kib["MemTotal"]) - int(kib["MemAvailable"])) / 2**20


if __name__ == "__main__":
    # SIGTERM is left to end this process at once: a worker that AWS takes back must report no failure.
    Worker(Path.cwd(), int(sys.argv[1]), float(sys.argv[2]), sys.argv[3] == "1").run()
