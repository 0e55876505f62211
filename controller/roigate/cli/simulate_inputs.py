"""What `roigate simulate` makes of its options: the history to replay, the recipes and the schedule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from roigate.cli.data_options import MAX_USD, DataOptions
from roigate.cli.file_options import FileOptions
from roigate.domain.calendar import Schedule
from roigate.domain.durations import format_duration, parse_duration
from roigate.domain.errors import InputError
from roigate.simulation.data import trace
from roigate.simulation.parallel import Stage
from roigate.simulation.policies.comparison import RecipeHistories
from roigate.simulation.policies.comparison_report import Baseline
from roigate.simulation.policies.plan import plan_recipe, plan_versions
from roigate.simulation.policies.prices import Price, Pricing
from roigate.simulation.policies.versions import FittedVersions
from roigate.simulation.policies.yardsticks import LossHistory
from roigate.simulation.suggested_config import SuggestedModel
from roigate.tables.read import read_columns

WEEK_SECONDS = 7 * 86_400


@dataclass(frozen=True, slots=True)
class FittedHistory:
    """What only a table of data has, where versions are trained."""

    usual: FittedVersions
    recipes: Mapping[str, FittedVersions]
    """Those that the user named. The first is `usual`."""
    pricing: Pricing
    model: SuggestedModel


@dataclass(frozen=True, slots=True, kw_only=True)
class SimulationInput:
    losses: LossHistory | RecipeHistories
    windows: int
    prices: list[Price]
    described: dict[str, Any]
    """What the report says of it. `window_seconds` is None where it has no times."""
    scoring_usd: float = 0.0
    fitted: FittedHistory | None = None


def from_trace(
    path: Path, options: FileOptions, factors: Mapping[str, float], costs: Sequence[float]
) -> SimulationInput:
    if not costs:
        raise InputError("--trace needs --retrain-cost USD, since a trace has no training to meter")
    table = read_columns(path, options.format(), expected=trace.FIELDS)
    recipes = trace.read_recipe_traces(table, list(factors)) if factors else {}
    usual = next(iter(recipes.values())) if recipes else trace.read_trace(table)
    return SimulationInput(
        losses=recipes or usual,
        windows=usual.windows,
        prices=[Price.fixed(usd, usual.windows, list(factors.values()) or [1.0]) for usd in costs],
        described={"window_seconds": None},
    )


def from_data(
    path: Path,
    target: str,
    options: DataOptions,
    factors: Mapping[str, float],
    costs: Sequence[float],
    *,
    loss_value: float,
    strategy: str,
    window_rows: int,
    label_delay: int,
    jobs: int | None,
) -> SimulationInput:
    buffer_rows, loaded = options.one_buffer(), options.load(path, target)
    usual = plan_versions(
        loaded.stream,
        loaded.learner,
        strategy,
        window_rows=window_rows,
        first_rows=options.first_rows,
        buffer_rows=buffer_rows,
        label_delay=label_delay,
        jobs=jobs,
    )
    recipes = {name: plan_recipe(usual, name) for name in factors}
    usual = next(iter(recipes.values()), usual)
    described: dict[str, Any] = {
        "data": loaded.described | usual.trainer.described() | {"window_rows": window_rows},
        "window_seconds": window_rows * loaded.row_seconds if loaded.described["row_time_known"] else None,
        **({} if costs else {"price": options.price()}),
    }
    pricing = Pricing(costs, loaded.row_seconds, 0.0 if costs else described["price"]["usd_per_ram_hour"])
    prices, scoring_usd = pricing.of(list(recipes.values()) or [usual], list(factors.values()) or [1.0])
    model = loaded.suggested_model(target, loss_value, label_delay * window_rows)
    return SimulationInput(
        losses=recipes or usual,
        windows=usual.windows,
        prices=prices,
        described=described,
        scoring_usd=scoring_usd,
        fitted=FittedHistory(usual, recipes, pricing, model),
    )


def schedules(
    given: str | None, history: SimulationInput, training: int
) -> tuple[Baseline | None, list[int]]:
    """The schedule that savings are stated against, and the intervals that the table must therefore have."""
    seconds = history.described["window_seconds"]
    week = round(WEEK_SECONDS / seconds) if seconds else 0
    weekly = [week] if max(training, 1) <= week < history.windows else []
    if given is None:
        return (Baseline(week, assumed=True) if weekly else None), weekly
    windows = _parse_schedule(given, seconds)
    if windows < training:
        raise InputError(f"--schedule {given} is shorter than --training-time, and retrains cannot overlap")
    return Baseline(windows, assumed=False), [windows, *weekly]


def _parse_schedule(text: str, window_seconds: float | None) -> int:
    """The windows between retrains, from a count of them, a duration or cron text."""
    text = text.strip()
    if text.isascii() and text.isdigit() and len(text) < 10 and int(text):
        return int(text)
    try:
        gap = parse_duration(text)
    except InputError:
        try:
            gap = Schedule(f"@{text}" if text.isalpha() else text).usual_gap
        except ValueError:
            raise InputError(
                f"--schedule {text[:40]!r}: write a duration (7d), cron text ('0 3 * * 1'), "
                "daily, weekly or monthly, or a number of windows"
            ) from None
    if not gap:
        raise InputError("--schedule must be more than 0")
    if not window_seconds:
        raise InputError(
            f"--schedule {text}: the history has no times. Give it as a number of windows, "
            "or with --data set --row-time"
        )
    windows = round(gap.total_seconds() / window_seconds)
    if not windows:
        length = format_duration(timedelta(seconds=window_seconds))
        raise InputError(f"--schedule {text} is shorter than one window ({length}); lower --window")
    return windows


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


def save_trace(path: Path, fitted: FittedHistory, stage: Stage) -> None:
    usual, recipes = fitted.usual, fitted.recipes
    on_version = stage("Writing the trace", usual.windows * max(len(recipes), 1))
    by_recipe = {name: versions.whole_trace(on_version) for name, versions in recipes.items()}
    rows = [usual.rows(window) for window in range(usual.windows)]
    trace.write_trace(path, rows, by_recipe or usual.whole_trace(on_version))
