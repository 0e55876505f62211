"""The keys of a job that runs on EC2."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from roigate.domain.settings.fields import Amount, PathText, PositiveDuration
from roigate.domain.settings.job import CommandSettings, Word


class Ec2Settings(CommandSettings):
    image: Word | None = Field(None, description="The container image that the command runs in.")
    ami: Word | None = Field(
        None, description="An AMI's id, or an SSM parameter that holds one. Amazon Linux 2023 if unset."
    )
    source: PathText | None = Field(
        None, description="The folder sent to the worker. If unset, the config's, or none with `image`."
    )
    source_exclude: tuple[str, ...] = Field((), description="Names or patterns left out of `source`.")
    python: Annotated[str, Field(pattern=r"^3\.\d{1,2}$")] | None = Field(
        None, description="Without `image`: the Python to install, such as `3.12`."
    )
    instance_types: tuple[Word, ...] = Field(
        (), description="Names or patterns such as `g5.*`. Any ordinary type that fits if unset."
    )
    architecture: Literal["x86_64", "arm64"] | None = Field(
        None, description="If unset, `x86_64`, or that of the types named in full."
    )
    gpu_memory_gib: Amount = Field(0, description="The memory that it needs on each GPU.")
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
