"""The options of a model's loss."""

from typing import Any

from pydantic import Field

from roigate.domain.settings.fields import SettingsTable

LOSS_NAMES = ("absolute", "squared", "zero-one", "log", "pinball", "cost-matrix", "auc", "pr-auc")
"""The built-ins. Apart from their formulas, so that a config is checked without importing numpy."""
RANKING_NAMES = ("auc", "pr-auc")
"""Those that are no sum over rows."""
CLASS_NAMES = ("zero-one", "log", "cost-matrix", *RANKING_NAMES)
"""Those whose labels are classes."""
LOSS_PLUGINS = "roigate.losses"
"""The group of entry points."""


def no_such_loss(name: str) -> str:
    return f"there is no loss {name!r}; choose one of {', '.join(LOSS_NAMES)}, or a plugin"


class LossOptions(SettingsTable):
    quantile: float | None = Field(None, gt=0, lt=1, description="pinball: the quantile that is forecast.")
    threshold: float | None = Field(
        None, description="zero-one, cost-matrix: a prediction of at least this means the positive class."
    )
    positive: float | str | bool | None = Field(
        None, description="The class that a score or a probability is for. Without it, labels are 0 and 1."
    )
    classes: tuple[float | str | bool, ...] | None = Field(
        None, min_length=2, description="Every class, in the order of a list of probabilities. Optional."
    )
    costs: dict[str, dict[str, float]] | None = Field(
        None, description="cost-matrix: the loss by true class, then by predicted class."
    )
    plugin: dict[str, Any] | None = Field(None, description="Keyword arguments for a plugin.")
