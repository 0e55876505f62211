"""Promoting a version by moving the alias. To the control loop it is a job like any other, and it is free."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from roigate.control.ports import Save
from roigate.control.quotes import no_machine
from roigate.domain.jobs import Job, Outcome, Quote
from roigate.domain.settings.job import JobSettings
from roigate.domain.settings.registry import RegistrySettings
from roigate.launchers.base import BaseLauncher, LauncherStore
from roigate.model_registry.mlflow import RegisteredModel
from roigate.model_registry.state import RegistryState
from roigate.model_registry.transport import RefusedByMlflowError


class AliasSettings(JobSettings):
    registry: RegistrySettings


class AliasLauncher(BaseLauncher):
    def __init__(self, store: LauncherStore) -> None:
        self._store = store

    def quote(
        self, settings: AliasSettings, past: Sequence[Job], staleness_usd_per_hour: float, now: datetime
    ) -> Quote:
        return replace(no_machine(settings), launcher=settings.launcher, placement="MLflow")

    def advance(self, job: Job, now: datetime, save: Save) -> Outcome | None:
        """An outage raises, which keeps the job open and raises an alert until MLflow is back."""
        registry = AliasSettings.of(job).registry
        model, key = RegisteredModel(registry), RegistryState.key(registry)
        try:
            aliased = model.aliased()
            if aliased not in (job.version, RegistryState.of(self._store.recall(key)).aliased):
                return _failed(
                    f"someone else has just moved the alias {registry.alias}, so it was left alone"
                )
            if model.get(job.version) is None:
                return _failed(f"MLflow has no version {job.version} of {registry.name}")
            model.move_alias(job.version)
        except RefusedByMlflowError as error:
            return _failed(str(error))
        self._store.revise(key, lambda stored: RegistryState.of(stored).with_changes(aliased=job.version))
        return Outcome(status="succeeded")


def _failed(error: str) -> Outcome:
    return Outcome(status="failed", started=False, error=error)
