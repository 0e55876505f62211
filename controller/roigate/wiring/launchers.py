"""Launchers by name. This is the one place where a dry run differs from a live one."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from roigate.config.schema import Config
from roigate.control.ports import Launcher
from roigate.domain.jobs import DRY_RUN, Job
from roigate.domain.settings.job import JobSettings
from roigate.launchers.aws.artifacts import Artifacts
from roigate.launchers.aws.client import Account, Connect, boto_client
from roigate.launchers.aws.context import AwsContext, LauncherStore
from roigate.launchers.aws.ec2.launcher import Ec2Launcher
from roigate.launchers.aws.sagemaker.launcher import SageMakerLauncher
from roigate.launchers.dry_run import DryRunLauncher
from roigate.launchers.local.launcher import LocalLauncher
from roigate.ledger.database import SqlLedger
from roigate.wiring.prices import pricing_errors
from roigate_pricing import PriceList, PriceSource, UsageQuote, builtin_prices, usage_quote

Prices = Callable[[], PriceSource]

MIN_SECRET = 8
"""A shorter one would turn up in files by chance."""


def make_launcher(
    name: str, config: Config, ledger: SqlLedger, prices: Prices, connect: Connect = boto_client
) -> Launcher:
    real: Launcher
    if name == "ec2":
        real = ec2_launcher(aws_context(config, ledger, connect), prices)
    elif name == "sagemaker":
        pipelines = {job.pipeline for job in jobs_on(name, config).values() if job.pipeline}
        real = SageMakerLauncher(aws_context(config, ledger, connect), sorted(pipelines))
    else:
        real = _local(config, prices)
    return DryRunLauncher(real) if config.dry_run or name == DRY_RUN else real


def artifacts(config: Config) -> Artifacts:
    """A finished job's output and log, wherever it ran."""
    return Artifacts(Account(config.aws.region), config.work_folder / "artifacts")


def jobs_on(launcher: str, config: Config) -> dict[str, JobSettings]:
    """By their key in the config."""
    return {
        f"models.{name}.{kind}": job
        for name, model in config.models.items()
        for kind, job in (("train", model.train), ("score", model.score))
        if job and job.launcher == launcher
    }


def ec2_launcher(context: AwsContext, prices: Prices) -> Ec2Launcher:
    def read(now: datetime) -> PriceList:
        with pricing_errors():
            return prices().read(now)

    return Ec2Launcher(context, read)


def aws_context(config: Config, ledger: SqlLedger, connect: Connect = boto_client) -> AwsContext:
    def recall(name: str) -> str | None:
        with ledger.read() as tx:
            return tx.metadata.get(name)

    def revise(name: str, change: Callable[[str | None], str]) -> None:
        with ledger.write() as tx:
            tx.metadata.set(name, change(tx.metadata.get(name)))

    def job(job_id: str) -> Job | None:
        with ledger.read() as tx:
            return tx.jobs.get(job_id)

    aws, suffixes = config.aws, ("", "-wal", "-shm", "-journal", "-leader")
    return AwsContext(
        account=Account(aws.region, connect),
        store=LauncherStore(recall=recall, revise=revise, job=job),
        controller_id=str(recall("controller_id")),
        bucket=aws.bucket,
        subnets=aws.subnets,
        security_groups=aws.security_groups,
        instance_profile=aws.instance_profile,
        folder=config.folder,
        work_folder=config.work_folder,
        private=(config.path, *(Path(f"{ledger.path}{suffix}") for suffix in suffixes if ledger.path)),
        secrets=_secrets(config),
        tick=config.tick,
        closed="dry_run was switched on, so nothing more was launched" if config.dry_run else "",
    )


def _secrets(config: Config) -> tuple[str, ...]:
    # The password goes with its user, since alone it may be an ordinary word.
    login = re.findall(r"://[^:/@]*:.+@", config.state.get_secret_value())
    given = [each.get_secret_value() for each in (config.token, config.alerts.webhook) if each]
    return tuple(secret for secret in (*login, *given) if len(secret) >= MIN_SECRET)


def _local(config: Config, prices: Prices) -> Launcher:
    def rates(settings: JobSettings, now: datetime) -> UsageQuote:
        own_rate = settings.usd_per_ram_hour is not None
        with pricing_errors():
            # A job with a rate of its own uses no price list, so a failing feed must not hold it.
            quote = usage_quote(
                builtin_prices("us-east-1") if own_rate else prices().read(now),
                ram_hours=1.0,
                network_gb=settings.network_gb,
                network_usd_per_gb=settings.network_usd_per_gb,
                usd_per_ram_hour=settings.usd_per_ram_hour,
            )
        return replace(quote, as_of=now) if own_rate else quote

    return LocalLauncher(config.work_folder / "jobs", config.folder, rates, artifacts(config).fetch_for)
