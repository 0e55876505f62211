"""Finding the registered version that a train job has made."""

import json
from dataclasses import replace
from datetime import timedelta
from itertools import takewhile

from roigate.control.jobs.new_version import parse_result
from roigate.domain.errors import InputError
from roigate.domain.jobs import Job, Outcome
from roigate.domain.settings.registry import RegistrySettings
from roigate.model_registry.mlflow import RegisteredModel, RegisteredVersion

CLOCK_SKEW = timedelta(seconds=2)
_MEND = 'have it register its model, and write {"version": NUMBER} to $ROIGATE_RESULT'


def with_registered_version(registry: RegistrySettings, job: Job, outcome: Outcome) -> Outcome:
    """The outcome, with MLflow's name and artifact as its result. Raises InputError if there are none."""
    model, result = RegisteredModel(registry), parse_result(outcome.result)
    version = model.get(result.name) if result.name else _made_during(model, job, registry.name)
    if version is None:
        raise InputError(f"MLflow has no version {result.name} of {registry.name}: {_MEND}")
    return replace(
        outcome, result=json.dumps({"version": version.name, "artifact": result.artifact or version.source})
    )


def _made_during(model: RegisteredModel, job: Job, name: str) -> RegisteredVersion:
    recent = takewhile(
        lambda version: version.created_at >= job.created_at - CLOCK_SKEW, model.newest_first()
    )
    made = list({version.name: version for version in recent}.values())
    if len(made) != 1:
        raise InputError(f"{len(made)} versions of {name} were registered while the command ran: {_MEND}")
    return made[0]
