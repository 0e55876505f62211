"""Policies replayed at each price, beside the yardsticks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from roigate.domain.decisions import Proposer
from roigate.domain.errors import PolicyError
from roigate.simulation.parallel import Stage
from roigate.simulation.policies.prices import Price
from roigate.simulation.policies.replay import PolicyRun, ReplayRecipe, Scenario, replay
from roigate.simulation.policies.yardsticks import LossHistory, Yardstick, measure_yardsticks
from roigate_policies import Version

RecipeHistories = Mapping[str, LossHistory]
"""By the name of their recipe. The first is the default."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """Everything that was tried at one price."""

    price: Price
    runs: list[tuple[str, PolicyRun]]
    yardsticks: list[Yardstick]


def compare(
    history: LossHistory | RecipeHistories,
    policies: Sequence[tuple[str, Proposer]],
    prices: Sequence[Price],
    scenario: Scenario,
    stage: Stage,
    *,
    yardsticks: bool = True,
    also_every: Sequence[int] = (),
) -> list[Comparison]:
    """Each of `prices` takes the place of the scenario's own in turn. `also_every` adds fixed intervals."""
    names, histories = (
        (list(history), list(history.values())) if isinstance(history, Mapping) else ([], [history])
    )
    marks: list[list[Yardstick]] = [[] for _ in prices]
    if yardsticks:
        marks = measure_yardsticks(histories, prices, scenario, stage, also_every)
    on_window = stage("Replaying policies", len(prices) * len(policies) * (histories[0].windows - 1))
    run = partial(_run, histories, names, scenario, on_window)
    return [
        Comparison(price, [(name, run(name, propose, price)) for name, propose in policies], at_price)
        for price, at_price in zip(prices, marks, strict=True)
    ]


def _run(
    histories: Sequence[LossHistory],
    recipes: Sequence[str],
    scenario: Scenario,
    on_window: Callable[[], object],
    name: str,
    propose: Proposer,
    price: Price,
) -> PolicyRun:
    retrains: list[list[int]] = [[] for _ in histories]
    sources = [history.following(own) for history, own in zip(histories, retrains, strict=True)]
    latest = 0

    def quote(recipe: int, window: int) -> float:
        return float(price.by_gap_usd[recipe, window - latest])

    def note(ordered: Version | None) -> None:
        nonlocal latest
        if ordered is not None:
            latest = ordered.trained_at
            retrains[0 if ordered.recipe is None else recipes.index(ordered.recipe)].append(latest)
        on_window()

    offered = [ReplayRecipe(recipe, sources[at], partial(quote, at)) for at, recipe in enumerate(recipes)]
    try:
        return replay(
            sources[0], propose, replace(scenario, retrain_usd=partial(quote, 0), recipes=offered), note
        )
    except PolicyError as error:
        raise PolicyError(f"{name}: {error}") from error
