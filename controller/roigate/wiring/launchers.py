"""From the config to launchers. This is the one place where a dry run differs from a live one."""

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from roigate.config.schema import Config
from roigate.control.ports import Launcher
from roigate.domain.jobs import DRY_RUN, Job, Outcome
from roigate.domain.settings.job import JobSettings
from roigate.domain.settings.model import ModelSettings
from roigate.launchers.base import LauncherContext, LauncherStore
from roigate.launchers.dry_run import DryRunLauncher
from roigate.launchers.external import ExternalLauncher
from roigate.launchers.local.settings import LocalSettings
from roigate.launchers.registry import launcher_type
from roigate.ledger.database import SqlLedger

if TYPE_CHECKING:
    from roigate.launchers.aws.client import Connect
    from roigate_pricing import PriceList, PriceSource

ALIAS_LAUNCHER = "mlflow-alias"
MIN_SECRET = 8
"""A shorter one would turn up in files by chance."""


def make_launcher(
    name: str,
    config: Config,
    ledger: SqlLedger,
    prices: Callable[[], "PriceSource"],
    connect_aws: "Connect | None" = None,
) -> Launcher:
    if name == DRY_RUN:
        return DryRunLauncher(ExternalLauncher())

    if name == ALIAS_LAUNCHER:
        from roigate.model_registry.promotion import AliasLauncher

        mover = AliasLauncher(_store(ledger))
        return DryRunLauncher(mover) if config.dry_run else mover

    def read_prices(now: datetime) -> "PriceList":
        from roigate.launchers.prices import pricing_errors

        with pricing_errors():
            return prices().read(now)

    suffixes = ("", "-wal", "-shm", "-journal", "-leader", "-writer", "-spent")
    context = LauncherContext(
        jobs=_distinct({key: job for key, job in config.jobs.items() if job.launcher == name}),
        store=_store(ledger),
        prices=read_prices,
        folder=config.folder,
        work_folder=config.work_folder,
        private=(config.path, *(Path(f"{ledger.path}{suffix}") for suffix in suffixes if ledger.path)),
        secrets=_secrets(config),
        tick=config.tick,
        dry_run=config.dry_run,
        aws=config.aws,
        connect_aws=connect_aws,
    )
    real = launcher_type(name).build(context)
    return DryRunLauncher(real) if config.dry_run else real


def promote_job(model: ModelSettings) -> JobSettings | None:
    """How a version is put in service: by a registry's alias or a command on this machine.

    Neither is charged.
    """
    if model.registry is not None:
        from roigate.model_registry.promotion import AliasSettings

        return AliasSettings(launcher=ALIAS_LAUNCHER, registry=model.registry)
    if model.promote is None:
        return None
    return LocalSettings(command=model.promote.command, timeout=model.promote.timeout, usd_per_ram_hour=0)


def with_registered_version(model: ModelSettings | None, job: Job, outcome: Outcome) -> Outcome:
    if model is None or model.registry is None:
        return outcome
    from roigate.model_registry import results

    return results.with_registered_version(model.registry, job, outcome)


def _distinct(jobs: dict[str, JobSettings]) -> dict[str, JobSettings]:
    """A fleet's models mostly share one kind of worker, which is checked once."""
    first = {job.model_dump_json(exclude={"extra_usd"}): key for key, job in reversed(jobs.items())}
    return {key: jobs[key] for key in sorted(first.values())}


def _store(ledger: SqlLedger) -> LauncherStore:
    def recall(name: str) -> str | None:
        with ledger.read() as tx:
            return tx.metadata.get(name)

    def revise(name: str, change: Callable[[str | None], str]) -> None:
        with ledger.write() as tx:
            tx.metadata.set(name, change(tx.metadata.get(name)))

    def job(job_id: str) -> Job | None:
        with ledger.read() as tx:
            return tx.jobs.get(job_id)

    def recent_jobs(since: datetime) -> list[Job]:
        with ledger.read() as tx:
            return tx.jobs.running() + tx.jobs.ended_since(since)

    return LauncherStore(recall=recall, revise=revise, job=job, recent_jobs=recent_jobs)


def _secrets(config: Config) -> tuple[str, ...]:
    # The password goes with its user, since alone it may be an ordinary word.
    engines = [model.tables.engine for model in config.models.values() if model.tables]
    urls = [each.get_secret_value() for each in (config.state, *engines) if each]
    login = [found for url in urls for found in re.findall(r"://[^:/@]*:.+@|password=[^&]+", url)]
    given = [
        each.get_secret_value().strip()
        for each in (config.token, config.operator_token, config.alerts.webhook)
        if each
    ]
    return tuple(secret for secret in (*login, *given) if len(secret) >= MIN_SECRET)
