"""History lengths and adaptation strategies tried as recipes, and the config that follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from roigate.domain.decisions import Proposer
from roigate.domain.formatting import counted
from roigate.simulation.learners.linear import LinearLearner
from roigate.simulation.parallel import Stage, no_progress
from roigate.simulation.policies import yardsticks
from roigate.simulation.policies.comparison import compare
from roigate.simulation.policies.plan import plan_recipe, recipe_name
from roigate.simulation.policies.prices import Price, Pricing
from roigate.simulation.policies.replay import Scenario
from roigate.simulation.policies.versions import FittedVersions
from roigate.simulation.strategies.strategies import STRATEGIES
from roigate.simulation.suggested_config import SuggestedModel, toml

HISTORY_FACTORS = (0.25, 4)
"""The other lengths of history to try, in times the usual one."""
SUGGESTED = 3
"""A live policy pays to learn what each recipe returns, so a short list serves it best."""
MAX_RETRAINS = 1_000
"""Intervals that make more are left out, unless there are no others."""
MAX_REPLAYED_WINDOWS = 1_000


@dataclass(frozen=True, slots=True, kw_only=True)
class TriedRecipe:
    """A recipe at the fixed interval that suited it best."""

    name: str
    method: str
    factor: float
    every: int
    retrains: int
    loss_usd: float
    retrain_usd: float
    total_usd: float


def usual_recipes(usual: FittedVersions) -> dict[str, FittedVersions]:
    """The usual one, a shorter and a longer history, and every strategy that the learner can follow."""
    trainer = usual.trainer
    rows = trainer.buffer_rows or trainer.first_rows
    lengths = [min(max(round(factor * rows), 2), len(trainer.stream)) for factor in (1, *HISTORY_FACTORS)]
    updating = [name for name, each in STRATEGIES.items() if each.keeps_model and trainer.learner.incremental]
    names = [recipe_name(trainer), *(f"last-{length}" for length in lengths), *updating]
    return {name: plan_recipe(usual, name) for name in dict.fromkeys(names)}


def try_recipes(
    recipes: Mapping[str, FittedVersions],
    factors: Mapping[str, float],
    pricing: Pricing,
    scenario: Scenario,
    policy: tuple[str, Proposer],
    model: SuggestedModel,
    stage: Stage,
) -> dict[str, Any]:
    """Rank the recipes, of which the first is the usual one, and replay `policy` on the best few."""
    usual, multiples = next(iter(recipes.values())), [factors.get(name, 1.0) for name in recipes]
    # A config has one price, so of several the first is used.
    price = pricing.of(list(recipes.values()), multiples)[0][0]
    intervals, tried = _intervals(usual, price, scenario), []
    on_recipe = stage("Trying recipes", len(recipes))
    for number, (name, versions) in enumerate(recipes.items()):
        own = replace(price, by_gap_usd=price.by_gap_usd[[number]])
        every, best = _best_interval(versions, intervals, own, scenario)
        tried.append(
            TriedRecipe(
                name=name,
                method=_method(versions),
                factor=multiples[number],
                every=every,
                retrains=len(best.retrains),
                loss_usd=best.loss_usd,
                retrain_usd=best.retrain_usd,
                total_usd=best.total_usd,
            )
        )
        on_recipe()
    suggested = _suggested(tried)
    run = None
    if usual.windows <= MAX_REPLAYED_WINDOWS:
        own = replace(price, by_gap_usd=price.by_gap_usd[[tried.index(each) for each in suggested]])
        offered = {each.name: recipes[each.name] for each in suggested}
        (comparison,) = compare(offered, [policy], [own], scenario, stage, yardsticks=False)
        chosen = comparison.runs[0][1]
        run = {"retrains": chosen.retrains, "recipes": chosen.recipes, "total_usd": chosen.total_usd}
    return {
        "retrain_cost_usd": price.fixed_usd,
        "usual": tried[0].name,
        "recipes": sorted(tried, key=lambda each: each.total_usd),
        "suggested": [each.name for each in suggested],
        "policy": policy[0],
        "run": run,
        "config": _config(model, usual.window_rows, policy[0], suggested, price.fixed_usd),
    }


def _intervals(usual: FittedVersions, price: Price, scenario: Scenario) -> list[int]:
    schedule = [scenario.schedule_windows] if scenario.schedule_windows else []
    intervals = yardsticks.fixed_intervals(usual, scenario.training_windows, schedule) or [usual.windows]
    intervals = [n for n in intervals if usual.windows // n <= MAX_RETRAINS] or intervals[-1:]
    if isinstance(usual.trainer.learner, LinearLearner):
        return intervals
    # Other learners take long to fit, so all recipes get the one interval that suits the usual recipe.
    return [_best_interval(usual, intervals, price, scenario)[0]]


def _best_interval(
    versions: FittedVersions, intervals: Sequence[int], price: Price, scenario: Scenario
) -> tuple[int, yardsticks.Yardstick]:
    schedules = {n: yardsticks.every(n, versions.windows) for n in intervals}
    if not versions.trainer.strategy.path_dependent:
        yardsticks.prepare(versions, list(schedules.values()), scenario.training_windows, no_progress)
    marks = {
        n: yardsticks.priced("", retrains, yardsticks.loss_usd([versions], retrains, scenario), price)
        for n, retrains in schedules.items()
    }
    return min(marks.items(), key=lambda item: item[1].total_usd)


def _suggested(tried: Sequence[TriedRecipe]) -> list[TriedRecipe]:
    """The cheapest few, best first. The two summary strategies make the same versions, so one will do."""
    distinct: dict[str, TriedRecipe] = {}
    for each in sorted(tried, key=lambda each: each.total_usd):
        distinct.setdefault("summary" if each.name == "summary-batch" else each.name, each)
    return list(distinct.values())[:SUGGESTED]


def _method(versions: FittedVersions) -> str:
    trainer = versions.trainer
    if trainer.buffer_rows is None:
        return trainer.strategy.method
    return f"rebuild from the latest {counted(trainer.buffer_rows, 'row')}"


def _config(
    model: SuggestedModel, window_rows: int, policy: str, recipes: Sequence[TriedRecipe], usd: float | None
) -> str:
    lines = [*model.lines(), f"window = {model.span(window_rows)}", f"policy = {toml(policy)}"]
    for position, recipe in enumerate(recipes):
        table = f"recipes.{recipe.name}" if position else "train"
        lines += ["", f"[{model.table}.{table}]  # {recipe.method}"]
        lines += ['launcher = "local"'] * (not position)
        lines.append(f"command = {toml(['python', 'train.py', recipe.name])}")
        if usd is not None:
            lines.append(f"extra_usd = {usd * recipe.factor:.12g}")
    return "\n".join(lines)
