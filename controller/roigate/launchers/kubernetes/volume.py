"""A job's folder on the volume that the daemon shares with pods. Both see it at the same path.

jobs/JOB/given/            score inputs, and copies of artifacts that only the daemon had
jobs/JOB/checkpoint/
jobs/JOB/ATTEMPT/          output/, result.json and log.txt
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from roigate.domain.errors import InputError
from roigate.domain.jobs import Job
from roigate.launchers.aws.artifacts import VERSIONS_FILE, Artifacts
from roigate.launchers.base import LauncherContext
from roigate.launchers.kubernetes.settings import KubernetesSettings
from roigate.launchers.local.launcher import log_tail
from roigate.launchers.outputs import RESULT_FILE, read_result


@contextmanager
def writing_to(settings: KubernetesSettings, private: Iterable[Path]) -> Iterator[None]:
    """Raises InputError unless the volume can be written, and holds nothing that pods must not see."""
    volume = settings.volume
    mend = f"mount the claim {settings.volume_claim} there for the daemon, or set volume_path"
    if not volume.is_dir():
        raise InputError(f"{volume} is not a folder: {mend}")
    if exposed := [path for path in private if path.resolve().is_relative_to(volume.resolve())]:
        raise InputError(f"every pod could read {exposed[0]}: give jobs a volume of their own")
    try:
        yield
    except OSError as error:
        raise InputError(f"the job's files cannot be put in {volume}: {error}") from None


class JobFolder:
    def __init__(self, settings: KubernetesSettings, job: Job) -> None:
        self._settings, self._job = settings, job
        self.on_volume = f"jobs/{job.id}"
        self.path = settings.volume / self.on_volume

    def output(self, attempt: int) -> Path:
        return self.path / str(attempt) / "output"

    def log(self, attempt: int) -> Path:
        return self.path / str(attempt) / "log.txt"

    def prepare(self, attempt: int, context: LauncherContext, now: datetime) -> dict[str, str]:
        """Makes what an attempt needs, and returns its variables. Doing so twice changes nothing."""
        job, given, output = self._job, self.path / "given", self.output(attempt)
        with writing_to(self._settings, context.private):
            for folder in (self.path / "checkpoint", output.parent, output):
                folder.mkdir(parents=True, exist_ok=True)
                # The image's user may be anyone. Some network volumes have one mode for everything.
                with suppress(OSError):
                    folder.chmod(0o777)
            if not given.is_dir():
                self._give(Artifacts.of(context.aws.region, context.work_folder).fetch_for(job, now), context)
        variables = {"ROIGATE_OUTPUT": str(output), **job.environment}
        variables["ROIGATE_CHECKPOINT"] = str(self.path / "checkpoint")
        if job.kind == "train":
            variables["ROIGATE_RESULT"] = str(output.with_name(RESULT_FILE))
        if job.input_folder:
            variables["ROIGATE_INPUT"] = str(given / "input")
        if (given / "previous").is_dir():
            variables["ROIGATE_PREVIOUS"] = str(given / "previous")
        return variables

    def result(self, attempt: int, secrets: Iterable[str]) -> str:
        path = self.output(attempt).with_name(RESULT_FILE)
        # Here a link would lead to one of the daemon's own files.
        return "the file is a link" if path.is_symlink() else read_result(path, secrets)

    def log_tail(self, attempt: int) -> str:
        with suppress(OSError):
            return "" if self.log(attempt).is_symlink() else log_tail(self.log(attempt))
        return ""

    def store_log(self, attempt: int, masked: bytes) -> None:
        """A full volume does not change how the job ended."""
        draft = self.log(attempt).with_suffix(f".{token_hex(4)}")
        with suppress(OSError):
            try:
                draft.write_bytes(masked)
                draft.replace(self.log(attempt))
            finally:
                draft.unlink(missing_ok=True)

    def tidy(self, attempts: int) -> None:
        """Leaves the logs and the last attempt's output."""
        for folder in (self.path / "given", self.path / "checkpoint", *map(self.output, range(1, attempts))):
            shutil.rmtree(folder, ignore_errors=True)

    def _give(self, job: Job, context: LauncherContext) -> None:
        given, own = self.path / "given", [context.work_folder / name for name in ("jobs", "artifacts")]
        with TemporaryDirectory(dir=self.path) as scratch:
            (draft := Path(scratch, "given")).mkdir()

            def carried(artifact: str | None, name: str) -> str | None:
                """Any other than those that roigate keeps on its own disk is passed on as an address."""
                source = Path(os.path.realpath(artifact or "/"))
                if not (any(source.is_relative_to(each.resolve()) for each in own) and source.is_dir()):
                    return artifact
                shutil.copytree(source, draft / name, symlinks=True)
                return str(given / name)

            carried(job.environment.get("ROIGATE_PREVIOUS"), "previous")
            if job.input_folder:
                shutil.copytree(job.input_folder, draft / "input")
                listed = json.loads((versions := draft / "input" / VERSIONS_FILE).read_bytes())
                for number, each in enumerate(listed):
                    each["artifact"] = carried(each["artifact"], f"version-{number}")
                versions.write_text(json.dumps(listed), encoding="utf-8")
            for path in (draft, *draft.rglob("*")):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(path.stat().st_mode | (0o555 if path.is_dir() else 0o444))
            if not given.is_dir():
                draft.rename(given)
