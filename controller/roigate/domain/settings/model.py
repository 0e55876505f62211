"""A model's table in the config, and the fleet's budget."""

import hashlib
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, SerializeAsAny, model_validator

from roigate.domain.approvals import Step
from roigate.domain.calendar import Schedule
from roigate.domain.settings.fields import (
    Amount,
    Duration,
    PositiveAmount,
    PositiveDuration,
    SettingsTable,
    Zone,
)
from roigate.domain.settings.job import ExternalSettings, JobSettings, PromoteSettings, ScoreSettings
from roigate.domain.settings.loss import LOSS_NAMES, LossOptions
from roigate.domain.settings.records import RecordSettings
from roigate.domain.settings.registry import RegistrySettings
from roigate.domain.settings.tables import TableSettings

DEFAULT_RECIPE = "default"
MAX_RECIPES = 16
RecipeName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


class BudgetSettings(SettingsTable):
    monthly_usd: Amount | None = Field(
        None, description="The cap on all jobs in a UTC calendar month. Needed before anything runs on AWS."
    )
    max_workers: int = Field(4, ge=0, description="The most train and score jobs that run at once.")


class ModelSettings(SettingsTable):
    loss: str = Field(
        "absolute",
        description=f"How a prediction is compared with its label: `{'`, `'.join(LOSS_NAMES)}`, or a plugin.",
    )
    loss_options: LossOptions = Field(default_factory=LossOptions, description="Parameters of the loss.")
    loss_value: PositiveAmount | None = Field(
        None, description="USD per unit of loss. Without it roigate reports, and never retrains unasked."
    )
    point_value: PositiveAmount | None = Field(
        None,
        description="In place of `loss_value`: USD a day for 0.01 of the mean loss, such as a point of AUC.",
    )
    window: PositiveDuration = Field(timedelta(days=1), description="The span over which loss is summed.")
    label_delay: Duration = Field(timedelta(0), description="How long after a prediction its label is due.")
    schedule: str | None = Field(
        None, description="Cron text for what the team does today: the fallback and the yardstick."
    )
    timezone: Zone = Field("UTC", description="The zone in which `schedule` is read.")
    policy: str = Field("default", description="A built-in, a plugin's name, or `./file.py`.")
    min_interval: Duration | None = Field(
        None, description="The least time between two retrains. If unset, a policy gets one per window."
    )
    max_age: PositiveDuration | None = Field(
        None, description="Retrain when the newest version is this old, whatever the policy says."
    )
    monthly_usd: Amount | None = Field(None, description="The cap on this model's jobs in a month.")
    train: SerializeAsAny[JobSettings] = Field(
        default_factory=ExternalSettings, description="How a version is made."
    )
    recipes: dict[RecipeName, SerializeAsAny[JobSettings]] = Field(
        {},
        max_length=MAX_RECIPES,
        description="Other ways to retrain. Each takes any key of `train`, over those there.",
    )
    score: SerializeAsAny[ScoreSettings] | None = Field(None, description="How kept versions are scored.")
    promote: PromoteSettings | None = Field(None, description="How a version is put in service.")
    registry: RegistrySettings | None = Field(
        None, description="The MLflow registry that holds its versions."
    )
    approve: tuple[Step, ...] = Field(
        (), description="The steps that wait for `roigate approve`: `train`, `promote` or both."
    )
    alert_advice: bool = Field(
        False, description="Send an alert when a retrain is advised and not launched, as in a dry run."
    )
    drift_tests: tuple[Literal["welch", "ks", "covariate", "concept"], ...] = Field(
        (), description="Feature drift tests whose p-values a plugin reads in `Window.drift`."
    )
    records: RecordSettings = Field(default_factory=RecordSettings, description="How its records are read.")
    tables: TableSettings | None = Field(
        None, description="Its predictions and labels, to be summed where they lie."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.loss_value and self.point_value:
            raise ValueError("loss_value and point_value are two ways to say one thing: remove one")
        if self.window < timedelta(seconds=1):
            raise ValueError("window must be at least 1s")
        if self.schedule is not None:
            Schedule(self.schedule, self.timezone)
        if self.max_age and self.min_interval and self.max_age < self.min_interval:
            raise ValueError("max_age is shorter than min_interval, so both cannot hold: change one")
        if self.score and self.score.external:
            raise ValueError("score cannot be external: remove the table and send shadow records instead")
        if self.tables and self.tables.engine_name != "duckdb" and self.loss not in LOSS_NAMES:
            raise ValueError("a loss plugin cannot run on tables.engine: use a built-in loss, or files")
        if self.promote and self.registry:
            raise ValueError("roigate promotes by moving the registry's alias: remove promote, or registry")
        if "promote" in self.approve and not self.can_promote:
            raise ValueError(
                'approve has "promote", but with no promote command the train command deploys: add one'
            )
        if any(recipe.external != self.train.external for recipe in self.recipes.values()):
            raise ValueError(
                "train and its recipes must all be external, or none: roigate starts all or none"
            )
        if DEFAULT_RECIPE in self.recipes and self.train not in self.recipes.values():
            raise ValueError(f"the recipe {DEFAULT_RECIPE} is the train table itself: choose another name")
        return self

    @property
    def can_promote(self) -> bool:
        return self.promote is not None or self.registry is not None

    @property
    def follows_schedule(self) -> bool:
        """Its retrains are the team's order, and are not expected to show a gain."""
        return self.policy.partition(":")[0] == "periodic"

    @cached_property
    def all_recipes(self) -> dict[str, JobSettings]:
        """With that of `train` first, which a recipe with no keys of its own names.

        Empty if there is no other.
        """
        first = next((name for name, each in self.recipes.items() if each == self.train), DEFAULT_RECIPE)
        return {first: self.train} | self.recipes if self.recipes else {}

    def train_by(self, recipe: str | None) -> JobSettings:
        return self.recipes.get(recipe or "", self.train)

    @property
    def jobs(self) -> dict[str, JobSettings]:
        """Every table that names a launcher, by its key."""
        recipes = {f"recipes.{name}": recipe for name, recipe in self.recipes.items()}
        return {"train": self.train} | recipes | ({"score": self.score} if self.score else {})

    @cached_property
    def slots(self) -> Schedule | None:
        return None if self.schedule is None else Schedule(self.schedule, self.timezone)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()
