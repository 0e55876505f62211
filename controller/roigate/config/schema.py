"""The whole config, as checked values."""

from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    SerializeAsAny,
    model_validator,
)

from roigate.config.audit import AuditSettings
from roigate.config.jobs import ModelConfig
from roigate.config.monitoring import AlertSettings, MetricSettings
from roigate.domain.settings.fields import Duration, PositiveDuration, usable_path
from roigate.domain.settings.job import JobSettings
from roigate.domain.settings.model import BudgetSettings
from roigate.launchers.aws.settings import AwsSettings
from roigate.launchers.registry import LauncherType, launcher_type
from roigate.sources.base import SourceSettings
from roigate.sources.registry import source_settings

MIN_RETENTION = timedelta(days=62)


def split_address(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 65_536):
        raise ValueError("write an address and a port, such as 127.0.0.1:8750")
    return host.strip("[]"), int(port)


def _address(listen: str) -> str:
    split_address(listen)
    return listen


def model_name(name: str) -> str:
    if not (0 < len(name) <= 128 and name.isprintable() and name == name.strip()):
        raise ValueError("a model's name is 1 to 128 printable characters, with no space at either end")
    return name


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, validate_default=True)

    state: SecretStr = Field(SecretStr("sqlite:///roigate.db"), description="The ledger's database URL.")
    dry_run: bool = Field(True, description="Decide and record, but launch nothing.")
    listen: Annotated[str, AfterValidator(_address)] = Field(
        "127.0.0.1:8750", description="The daemon's HTTP address."
    )
    token: SecretStr | None = Field(None, description="The bearer token, needed to listen off loopback.")
    operator_token: SecretStr | None = Field(
        None, description="Lets its holder pause, retrain, approve and roll back from the dashboard."
    )
    allowed_hosts: tuple[str, ...] = Field(
        (), description="Other names by which a loopback daemon is called."
    )
    tick: PositiveDuration = Field(timedelta(minutes=1), description="How often the daemon wakes.")
    work_dir: Annotated[Path, AfterValidator(usable_path)] = Field(
        Path("roigate-work"), description="Local jobs' logs and artifacts, and caches."
    )
    policy_timeout: PositiveDuration = Field(
        timedelta(seconds=5),
        description="How long a policy plugin may take over one model, or a loss plugin over 10,000 rows.",
    )
    retention: Duration = Field(
        timedelta(days=400), description="How long decisions, jobs and closed incidents are kept."
    )
    budget: BudgetSettings = Field(default_factory=BudgetSettings, description="The fleet's caps.")
    audit: AuditSettings = Field(default_factory=AuditSettings, description="Audits, and their schedule.")
    aws: AwsSettings = Field(default_factory=AwsSettings, description="Prices, and where workers run.")
    alerts: AlertSettings = Field(default_factory=AlertSettings, description="Where incidents are sent.")
    metrics: MetricSettings = Field(default_factory=MetricSettings, description="Metrics for CloudWatch.")
    sources: dict[str, Annotated[SerializeAsAny[SourceSettings], BeforeValidator(source_settings)]] = Field(
        {}, description="Folders, S3 prefixes and queues of records."
    )
    models: dict[Annotated[str, AfterValidator(model_name)], ModelConfig] = Field(
        {}, description="One table for each model."
    )

    _path: Path = PrivateAttr(Path("roigate.toml"))
    _file_digest: str = PrivateAttr("")

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if self.retention < MIN_RETENTION:
            raise ValueError("retention must be at least 62d, since budgets rest on two months of jobs")
        aliases = Counter(model.registry.key for model in self.models.values() if model.registry)
        if shared := [key for key, count in aliases.items() if count > 1]:
            raise ValueError(
                f"two models would move the one alias {shared[0]}: give each its own registry.name"
            )
        for name, launcher in ({} if self.dry_run else self.launchers).items():
            if launcher.billed and self.budget.monthly_usd is None:
                raise ValueError(f"budget.monthly_usd must be set before roigate launches anything on {name}")
            if unset := self.aws.unset(launcher.aws_keys, name):
                raise ValueError(unset)
        for name, source in self.sources.items():
            if source.model is not None and source.model not in self.models:
                raise ValueError(f"sources.{name}.model: there is no table [models.{source.model}]")
        return self

    @property
    def path(self) -> Path:
        return self._path

    @property
    def file_digest(self) -> str:
        """Of what the file said, whatever variables were laid over it."""
        return self._file_digest

    @property
    def folder(self) -> Path:
        """Relative paths start here, and local commands run here."""
        return self._path.parent

    @property
    def work_folder(self) -> Path:
        return self.folder / self.work_dir.expanduser()

    @property
    def jobs(self) -> dict[str, JobSettings]:
        """Every table that names a launcher, by its key."""
        models = self.models.items()
        return {f"models.{name}.{key}": job for name, model in models for key, job in model.jobs.items()}

    @property
    def launchers(self) -> dict[str, LauncherType]:
        """Those in use."""
        names = {job.launcher for model in self.models.values() for job in model.jobs.values()}
        return {name: launcher_type(name) for name in sorted(names)}
