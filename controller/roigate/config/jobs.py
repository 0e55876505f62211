"""A model's `train` and `score` tables, each read with the keys of its own launcher."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from pydantic import ValidationInfo, create_model, field_validator

from roigate.domain.errors import InputError
from roigate.domain.settings.fields import PositiveDuration
from roigate.domain.settings.job import JobSettings, ScoreSettings
from roigate.domain.settings.model import ModelSettings
from roigate.launchers.registry import BUILT_INS, launcher_type

JOB_TABLES = ("train", "score")


class ModelConfig(ModelSettings):
    @field_validator(*JOB_TABLES, mode="before")
    @classmethod
    def _by_launcher(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict):
            return table
        try:
            settings = settings_class(table, score=info.field_name == "score")
        except InputError as error:
            raise ValueError(str(error)) from None
        return settings.model_validate(table | {"launcher": launcher_of(table)})


def launcher_of(table: Mapping[str, Any]) -> str:
    priced = "extra_usd" in table and "command" not in table
    return str(table.get("launcher", "external" if priced else "local"))


def settings_class(table: Mapping[str, Any], *, score: bool = False) -> type[JobSettings]:
    settings = launcher_type(launcher_of(table)).settings
    return _for_scoring(settings) if score else settings


def launchers_with(key: str) -> list[str]:
    """The built-in launchers that take this key."""
    return [name for name, launcher in BUILT_INS.items() if key in launcher.settings.model_fields]


def applicable(defaults: Mapping[str, Any], own: Mapping[str, Any], in_use: Iterable[str]) -> dict[str, Any]:
    """The defaults for one job table, less the keys that are there for the fleet's other launchers."""
    known = settings_class({**defaults, **own}).model_fields
    theirs = {key for name in in_use for key in launcher_type(name).settings.model_fields}
    return {key: value for key, value in defaults.items() if key in known or key not in theirs}


@cache
def _for_scoring(settings: type[JobSettings]) -> type[JobSettings]:
    timeout = ScoreSettings.model_fields["timeout"]
    return create_model(
        f"Score{settings.__name__}", __base__=(settings, ScoreSettings), timeout=(PositiveDuration, timeout)
    )
