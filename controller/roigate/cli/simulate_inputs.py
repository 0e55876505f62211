"""What `roigate simulate` replays on: a trace or a table of data, with its recipes and prices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roigate.cli.data_options import MAX_USD
from roigate.cli.file_options import FileOptions
from roigate.domain.errors import InputError
from roigate.simulation.data import trace
from roigate.simulation.parallel import Stage
from roigate.simulation.policies.comparison import RecipeHistories
from roigate.simulation.policies.prices import Price, metered_prices
from roigate.simulation.policies.versions import FittedVersions
from roigate.simulation.policies.yardsticks import LossHistory
from roigate.tables import read_columns


@dataclass(frozen=True, slots=True)
class Pricing:
    """Prices a list of recipes: at each `--retrain-cost` times their factors, or else by metering."""

    retrain_usd: Sequence[float]
    row_seconds: float
    usd_per_ram_hour: float

    def of(self, recipes: Sequence[FittedVersions], factors: Sequence[float]) -> tuple[list[Price], float]:
        """The prices to replay at, and that of scoring a version on a window."""
        if self.retrain_usd:
            return [Price.fixed(usd, recipes[0].windows, factors) for usd in self.retrain_usd], 0.0
        by_gap, scoring_usd = zip(
            *(metered_prices(each, self.row_seconds, self.usd_per_ram_hour) for each in recipes), strict=True
        )
        return [Price(None, np.array(by_gap) * np.array(factors)[:, None])], scoring_usd[0]


def parse_recipes(given: Sequence[str]) -> dict[str, float]:
    """Each `NAME=FACTOR`, in order. A name alone has the factor 1."""
    factors: dict[str, float] = {}
    for text in given:
        name, equals, number = (part.strip() for part in text.partition("="))
        try:
            factor = float(number) if equals else 1.0
        except ValueError:
            factor = -1.0
        if not name or not 0 <= factor <= MAX_USD:
            raise InputError(
                f"--recipe {text[:60]!r}: write NAME=FACTOR, such as long=2.5. "
                "The factor is the recipe's price in times that of a retrain, and is 0 or more"
            )
        if name in factors:
            raise InputError(f"--recipe {name} is given twice; keep one")
        factors[name] = factor
    if len(factors) > trace.MAX_RECIPES:
        raise InputError(f"there are {len(factors)} recipes, and the limit is {trace.MAX_RECIPES}")
    return factors


def read_history(path: Path, options: FileOptions, recipes: Sequence[str]) -> LossHistory | RecipeHistories:
    table = read_columns(path, options.format(), expected=trace.FIELDS)
    return trace.read_recipe_traces(table, recipes) if recipes else trace.read_trace(table)


def save_trace(
    path: Path, usual: FittedVersions, recipes: Mapping[str, FittedVersions], stage: Stage
) -> None:
    on_version = stage("Writing the trace", usual.windows * max(len(recipes), 1))
    by_recipe = {name: versions.whole_trace(on_version) for name, versions in recipes.items()}
    rows = [usual.rows(window) for window in range(usual.windows)]
    trace.write_trace(path, rows, by_recipe or usual.whole_trace(on_version))
