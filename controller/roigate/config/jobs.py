"""A model's `train` and `score` tables, each read with the keys of its own launcher."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    TypeAdapter,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from roigate.domain.errors import InputError
from roigate.domain.settings.fields import PositiveDuration
from roigate.domain.settings.job import JobSettings, ScoreSettings
from roigate.domain.settings.model import ModelSettings
from roigate.launchers.registry import BUILT_INS, launcher_type

JOB_TABLES = ("train", "score")


def _by_launcher(table: Any, *, score: bool = False) -> Any:
    if not isinstance(table, dict):
        return table
    try:
        settings = settings_class(table, score=score)
    except InputError as error:
        raise ValueError(str(error)) from None
    return settings.model_validate(table | {"launcher": launcher_of(table)})


_RECIPES = TypeAdapter(dict[str, Annotated[Any, BeforeValidator(lambda table: _by_launcher(table))]])


class ModelConfig(ModelSettings):
    @model_validator(mode="before")
    @classmethod
    def _recipes_over_train(cls, model: Any) -> Any:
        return with_whole_recipes(model)

    @field_validator(*JOB_TABLES, mode="before")
    @classmethod
    def _job(cls, table: Any, info: ValidationInfo) -> Any:
        return _by_launcher(table, score=info.field_name == "score")

    @field_validator("recipes", mode="before")
    @classmethod
    def _recipes(cls, tables: Any, info: ValidationInfo) -> Any:
        # A fault of `train` would be reported again for each recipe.
        return _RECIPES.validate_python(tables) if "train" in info.data else {}


def with_whole_recipes(model: Any) -> Any:
    """Each recipe's keys over those of `train` that its launcher has.

    With no `train`, the first stands for it.
    """
    recipes = model.get("recipes") if isinstance(model, dict) else None
    if not (recipes and isinstance(recipes, dict) and all(isinstance(own, dict) for own in recipes.values())):
        return model
    if not isinstance(train := model.get("train"), dict):
        return {"train": next(iter(recipes.values())), **model}
    train, whole = train | {"launcher": launcher_of(train)}, dict(recipes)
    for name, own in recipes.items():
        with suppress(InputError):
            whole[name] = merged(applicable(train, own, [train["launcher"]]), own)
    return {**model, "recipes": whole}


def merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: merged(under.get(key), value) for key, value in over.items()}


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
