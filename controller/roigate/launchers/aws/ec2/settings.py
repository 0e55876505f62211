"""The keys of a job that runs on EC2."""

import re
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from roigate.domain.errors import InputError
from roigate.domain.settings.fields import Amount, PathText, PositiveDuration
from roigate.domain.settings.job import CommandSettings, Word

AMAZON_LINUX_PYTHONS = ("3.9", "3.11", "3.12", "3.13", "3.14")


class Ec2Settings(CommandSettings):
    image: Word | None = Field(None, description="The container image that the command runs in.")
    ami: Word | None = Field(
        None, description="An AMI's id, or an SSM parameter that holds one. Amazon Linux 2023 if unset."
    )
    source: PathText | tuple[PathText, ...] | None = Field(
        None,
        description="A list of files, folders or patterns sent beside the command's code and requirements. "
        "Or one folder, not in a list, to send whole and to run in.",
    )
    source_exclude: tuple[str, ...] = Field((), description="Names or patterns that are never sent.")
    python: Annotated[str, Field(pattern=r"^3\.\d{1,2}$")] | None = Field(
        None, description="Without `image`: the Python to install. The daemon's if unset, or that of `ami`."
    )
    instance_types: tuple[Word, ...] = Field(
        (), description="Names or patterns such as `g5.*`. Any ordinary type that fits if unset."
    )
    architecture: Literal["x86_64", "arm64"] | None = Field(
        None, description="If unset, `x86_64`, or that of the types named in full."
    )
    gpu_memory_gib: Amount = Field(0, description="The memory that it needs on each GPU, as cards are sold.")
    markets: tuple[Literal["spot", "on-demand"], ...] = Field(
        ("spot", "on-demand"), min_length=1, description="The markets that it may use."
    )
    security_groups: tuple[Word, ...] = Field((), description="In place of `aws.security_groups`.")
    disk_gb: int | None = Field(
        None, ge=1, le=16_384, description="The gp3 disk. If unset, 30, or 100 with a GPU."
    )
    overhead: PositiveDuration = Field(
        timedelta(minutes=20), description="Time beyond `timeout` for downloads, installs and uploads."
    )
    checkpoint_interval: PositiveDuration | None = Field(
        None, description="How often the command saves to `ROIGATE_CHECKPOINT`, if it does."
    )
    deadline: PositiveDuration | None = Field(
        None, description="How soon the result is wanted. If unset, the run time plus twice that or 2h."
    )
    retries: int = Field(5, ge=0, le=50, description="How many times an interrupted job starts again.")

    @property
    def worker_python(self) -> str | None:
        """The version to install. None where an image or the user's AMI brings its own."""
        if self.image or self.ami:
            return self.python
        named = re.fullmatch(r"python(3\.\d+)", self.command[0])
        return self.python or (named[1] if named else "{}.{}".format(*sys.version_info))

    def check(self, folder: Path) -> None:
        if not (self.image or self.ami or self.worker_python in AMAZON_LINUX_PYTHONS):
            raise InputError(
                f"python: a worker's Amazon Linux 2023 has no Python {self.worker_python}: "
                f"set python to one of {', '.join(AMAZON_LINUX_PYTHONS)}, or set image or ami"
            )
