"""The `train`, `score` and `promote` tables of a model."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from roigate.domain.jobs import Job
from roigate.domain.settings.fields import Amount, PositiveAmount, PositiveDuration, SettingsTable

Command = tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...]
Word = Annotated[str, Field(pattern=r"^[^\s\x00-][^\s\x00]*$", max_length=1_024)]


class JobSettings(SettingsTable):
    """What every job has. A launcher adds its own keys in a subclass."""

    external: ClassVar[bool] = False
    """Whether something other than roigate starts the job, so that the gate is what decides."""

    launcher: str = Field(
        "local",
        description="Where it runs: `local`, `ec2`, `sagemaker`, `kubernetes`, `external` (your own "
        "pipeline) or a plugin. It is `external` if there is `extra_usd` and no `command`.",
    )
    command: Command = Field((), description="The program and its arguments. No shell reads them.")
    timeout: PositiveDuration = Field(timedelta(hours=2), description="The job is stopped after this long.")
    duration: PositiveDuration | None = Field(
        None, description="How long it usually takes, until that is measured. Half of `timeout` if unset."
    )
    memory_gib: PositiveAmount | None = Field(None, description="The memory that it needs.")
    vcpus: int = Field(1, ge=1, le=1_000_000, description="The processors that it needs.")
    gpus: int = Field(0, ge=0, le=1_000_000, description="The GPUs that it needs.")
    extra_usd: Amount = Field(
        0, description="Added to each run: review time, licences, or the whole cost if external."
    )
    labels: Amount = Field(0, description="Labels bought for each run.")
    label_usd: Amount = Field(0, description="The price of one label.")
    network_gb: Amount = Field(0, description="Data that each run moves over a charged network.")
    network_usd_per_gb: Amount | None = Field(None, description="Its price. The internet rate if unset.")

    @property
    def guessed_duration(self) -> timedelta:
        """How long the job is taken to run until a run has been measured."""
        return self.duration or self.timeout / 2

    @property
    def states_its_rates(self) -> bool:
        """Whether it needs no price feed, even on a launcher that may."""
        return False

    def frozen(self) -> dict[str, Any]:
        """What a job keeps of these settings."""
        plain = self.model_dump(mode="json", exclude_none=True)
        spans = {key: f"{value.total_seconds():f}s" for key, value in self if isinstance(value, timedelta)}
        return plain | spans

    @classmethod
    def of(cls, job: Job) -> Self:
        """The settings that a job was opened with, as far as this class has keys for them."""
        return cls.model_validate({key: job.settings[key] for key in job.settings.keys() & cls.model_fields})

    def check(self, folder: Path) -> None:
        """Raise InputError, beginning with the key, for what could never run from the config's `folder`."""

    @model_validator(mode="after")
    def _labels_have_a_price(self) -> Self:
        if self.labels and "label_usd" not in self.model_fields_set:
            raise ValueError("labels needs its price: set label_usd")
        return self


class CommandSettings(JobSettings):
    """For a launcher that runs `command` itself."""

    @model_validator(mode="after")
    def _has_a_command(self) -> Self:
        if not self.command:
            raise ValueError(
                f'the {self.launcher} launcher needs a command, such as command = ["python", "train.py"]; '
                'if your own pipeline runs the job, set launcher = "external"'
            )
        return self


class ExternalSettings(JobSettings):
    """The team's own pipeline makes the versions. So it is for a model with no `train` table."""

    external: ClassVar[bool] = True
    launcher: str = "external"


class ScoreSettings(JobSettings):
    """What a score job has, beside the keys of its launcher."""

    timeout: PositiveDuration = Field(
        timedelta(minutes=30), description=JobSettings.model_fields["timeout"].description
    )
    rows: int = Field(2_000, ge=1, le=1_000_000, description="Labelled rows sampled from each window.")


class PromoteSettings(SettingsTable):
    command: Command = Field(min_length=1, description="Puts `ROIGATE_VERSION` in service. Runs locally.")
    timeout: PositiveDuration = Field(timedelta(minutes=10), description="It is stopped after this long.")
