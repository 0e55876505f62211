"""The `train`, `score` and `promote` tables of a model."""

from datetime import timedelta
from string import Template
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from roigate.domain.jobs import Job
from roigate.domain.settings.fields import Amount, PathText, PositiveAmount, PositiveDuration, SettingsTable

Command = tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...]
Word = Annotated[str, Field(pattern=r"^[^\s\x00-][^\s\x00]*$", max_length=1_024)]

PIPELINE_VARIABLES = frozenset(
    f"ROIGATE_{name}"
    for name in ("MODEL", "VERSION", "OUTPUT", "INPUT", "PREVIOUS", "PREVIOUS_VERSION", "DATA_UNTIL")
)


class JobSettings(SettingsTable):
    launcher: Literal["local", "ec2", "sagemaker", "external"] = Field(
        "local",
        description="Where it runs. `external`, your own pipeline, if there is `extra_usd` and no `command`.",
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
    usd_per_ram_hour: Amount | None = Field(
        None, description="The price of local compute. That of a general-purpose EC2 type if unset."
    )
    copy_serves: bool = Field(
        False, description="A copy of the model serves during a local update (the opportunity cost)."
    )

    image: Word | None = Field(None, description="EC2: the container image that the command runs in.")
    ami: Word | None = Field(
        None, description="EC2: an AMI's id, or an SSM parameter that holds one. Amazon Linux 2023 if unset."
    )
    source: PathText | None = Field(
        None, description="EC2: the folder sent to the worker. If unset, the config's, or none with `image`."
    )
    source_exclude: tuple[str, ...] = Field((), description="EC2: names or patterns left out of `source`.")
    python: Annotated[str, Field(pattern=r"^3\.\d{1,2}$")] | None = Field(
        None, description="EC2, without `image`: the Python to install, such as `3.12`."
    )
    instance_types: tuple[Word, ...] = Field(
        (), description="EC2: names or patterns such as `g5.*`. Any ordinary type that fits if unset."
    )
    architecture: Literal["x86_64", "arm64"] | None = Field(
        None, description="EC2: if unset, `x86_64`, or that of the types named in full."
    )
    gpu_memory_gib: Amount = Field(0, description="EC2: the memory that it needs on each GPU.")
    markets: tuple[Literal["spot", "on-demand"], ...] = Field(
        ("spot", "on-demand"), min_length=1, description="EC2: the markets that it may use."
    )
    security_groups: tuple[Word, ...] = Field((), description="EC2: in place of `aws.security_groups`.")
    disk_gb: int | None = Field(
        None, ge=1, le=16_384, description="EC2: the gp3 disk. If unset, 30, or 100 with a GPU."
    )
    overhead: PositiveDuration = Field(
        timedelta(minutes=20), description="EC2: time beyond `timeout` for downloads, installs and uploads."
    )
    checkpoint_interval: PositiveDuration | None = Field(
        None, description="EC2: how often the command saves to `ROIGATE_CHECKPOINT`, if it does."
    )
    deadline: PositiveDuration | None = Field(
        None, description="EC2: how soon the result is wanted. If unset, the run time plus twice that or 2h."
    )
    retries: int = Field(5, ge=0, le=50, description="EC2: how many times an interrupted job starts again.")

    pipeline: Word | None = Field(None, description="SageMaker: the name of the pipeline to start.")
    parameters: dict[str, str | int | float | bool] = Field(
        {}, description="SageMaker: its parameters. Values may hold `$ROIGATE_VERSION` and the like."
    )
    usd_per_hour: Amount | None = Field(None, description="SageMaker: what the pipeline costs as it runs.")

    @property
    def guessed_duration(self) -> timedelta:
        """How long the job is taken to run until a run has been measured."""
        return self.duration or self.timeout / 2

    @property
    def pipeline_variables(self) -> set[str]:
        """Those that `parameters` use."""
        return {name for value in self.parameters.values() for name in Template(str(value)).get_identifiers()}

    def frozen(self) -> dict[str, Any]:
        """What a job keeps of these settings."""
        plain = self.model_dump(mode="json", exclude_none=True, include=set(JobSettings.model_fields))
        spans = {key: f"{value.total_seconds():f}s" for key, value in self if isinstance(value, timedelta)}
        return plain | spans

    @staticmethod
    def of(job: Job) -> "JobSettings":
        """The settings that a job was opened with."""
        return JobSettings.model_validate(job.settings)

    @model_validator(mode="before")
    @classmethod
    def _a_price_alone_is_external(cls, table: Any) -> Any:
        priced = isinstance(table, dict) and "extra_usd" in table and not {"launcher", "command"} & set(table)
        return {**table, "launcher": "external"} if priced else table

    @model_validator(mode="after")
    def _runnable(self) -> Self:
        if self.launcher in ("local", "ec2") and not self.command:
            raise ValueError(
                f'the {self.launcher} launcher needs a command, such as command = ["python", "train.py"]; '
                'if your own pipeline runs the job, set launcher = "external"'
            )
        if self.launcher == "sagemaker":
            self._check_pipeline()
        if self.labels and "label_usd" not in self.model_fields_set:
            raise ValueError("labels needs its price: set label_usd")
        return self

    def _check_pipeline(self) -> None:
        if self.pipeline is None:
            raise ValueError('the sagemaker launcher needs a pipeline, such as pipeline = "train-demand"')
        if self.usd_per_hour is None and not self.extra_usd:
            raise ValueError("a pipeline has no list price: set usd_per_hour, or extra_usd for a whole run")
        for name, value in self.parameters.items():
            for variable in Template(str(value)).get_identifiers():
                if variable.startswith("ROIGATE") and variable not in PIPELINE_VARIABLES:
                    known = ", ".join(sorted(PIPELINE_VARIABLES))
                    raise ValueError(f"parameters.{name}: there is no ${variable}; use one of {known}")


class ScoreSettings(JobSettings):
    timeout: PositiveDuration = Field(
        timedelta(minutes=30), description=JobSettings.model_fields["timeout"].description
    )
    rows: int = Field(2_000, ge=1, le=1_000_000, description="Labelled rows sampled from each window.")

    @model_validator(mode="after")
    def _readable(self) -> Self:
        if self.launcher == "sagemaker" and "ROIGATE_OUTPUT" not in self.pipeline_variables:
            raise ValueError("a score pipeline must be told where to write: give a parameter $ROIGATE_OUTPUT")
        return self


class PromoteSettings(SettingsTable):
    command: Command = Field(min_length=1, description="Puts `ROIGATE_VERSION` in service. Runs locally.")
    timeout: PositiveDuration = Field(timedelta(minutes=10), description="It is stopped after this long.")
