"""Artifacts in S3 as local folders, for commands that run on the controller's machine."""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from roigate.domain.errors import InputError
from roigate.domain.jobs import Job
from roigate.launchers.aws import bucket
from roigate.launchers.aws.client import Account
from roigate.launchers.aws.errors import AwsError
from roigate.launchers.failures import ALERT_AFTER

KEPT_SECONDS = 7 * 86_400
MAX_LOG_BYTES = 17 * 2**20
VERSIONS_FILE = "versions.json"


@dataclass(frozen=True, slots=True)
class Artifacts:
    account: Account
    cache: Path

    @classmethod
    def of(cls, region: str, work_folder: Path) -> Self:
        return cls(Account(region), work_folder / "artifacts")

    def folder(self, artifact: str) -> str:
        """A local copy of an artifact in S3, kept while it is in use. Any other is returned as it is."""
        if not artifact.startswith(bucket.SCHEME):
            return artifact
        # Named by content too, since a team may write each version to one address.
        objects = bucket.listing(self.account, artifact)
        kept = self.cache / hashlib.sha256(repr((artifact, objects)).encode()).hexdigest()[:24]
        if not kept.is_dir():
            self.cache.mkdir(parents=True, exist_ok=True)
            for other in self.cache.iterdir():
                with suppress(OSError):
                    if time.time() - other.stat().st_mtime > KEPT_SECONDS:
                        shutil.rmtree(other)
            with TemporaryDirectory(dir=self.cache) as scratch:
                (partial := Path(scratch, "copy")).mkdir()
                bucket.download(self.account, artifact, objects, partial)
                partial.rename(kept)
        os.utime(kept)
        return str(kept)

    def log(self, artifact: str) -> bytes | None:
        """The whole log of the job that made an artifact: every launcher keeps it beside the output."""
        log = f"{artifact.rstrip('/').rpartition('/')[0]}/log.txt"
        if log.startswith(bucket.SCHEME):
            stored = bucket.tail(self.account, log, MAX_LOG_BYTES)
            return stored.content if stored else None
        return Path(log).read_bytes() if Path(log).is_file() else None

    def fetch_for(self, job: Job, now: datetime) -> Job:
        """A local job that is about to start, with folders in place of its addresses in S3."""
        # A promote command hands the artifact to a serving system, which wants its lasting address.
        if job.kind == "promote":
            return job
        if job.input_folder and (path := Path(job.input_folder, VERSIONS_FILE)).exists():
            listed = [
                each | {"artifact": each["artifact"] and self._local(each["artifact"], job, now)}
                for each in json.loads(path.read_bytes())
            ]
            path.with_suffix(".tmp").write_text(json.dumps(listed))
            path.with_suffix(".tmp").replace(path)
        if previous := job.environment.get("ROIGATE_PREVIOUS"):
            environment = {**job.environment, "ROIGATE_PREVIOUS": self._local(previous, job, now)}
            return replace(job, environment=environment)
        return job

    def _local(self, artifact: str, job: Job, now: datetime) -> str:
        """One that cannot be copied keeps its address: the command may not need it, or may have access."""
        try:
            return self.folder(artifact)
        except InputError:
            return artifact
        except AwsError as error:
            if error.transient and now - job.created_at < ALERT_AFTER:
                raise
            return artifact
