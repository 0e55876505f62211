"""One policy replayed on history, through the same `decide()` that runs live."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import fsum
from typing import Protocol

from roigate.control.decide import consult, decide
from roigate.domain.calendar import window_start
from roigate.domain.decisions import Decision, DecisionContext, Funds, PolicyResult, Proposer
from roigate.domain.errors import PolicyError
from roigate.domain.jobs import Cost, Quote
from roigate_policies import Episode, Recipe, State, Version, Window, roi
from roigate_policies.lifecycle import Conditions, Lifecycle

RetrainPrice = float | Callable[[int], float]
"""One price, or the quote for a version trained at a given window."""


class LossSource(Protocol):
    """The loss that each version would have on each window. A version is named by its `trained_at`."""

    @property
    def windows(self) -> int: ...

    def rows(self, window: int) -> float: ...

    def loss(self, trained_at: int, window: int) -> float: ...


@dataclass(frozen=True, slots=True)
class ReplayRecipe:
    """One way to retrain, and the losses of the versions that it would make."""

    name: str
    source: LossSource
    retrain_usd: RetrainPrice


@dataclass(frozen=True, slots=True, kw_only=True)
class Scenario(Conditions):
    """The prices and delays of a replay."""

    retrain_usd: RetrainPrice = 0.0
    """Where there are no recipes, which have their own."""
    recipes: Sequence[ReplayRecipe] = ()
    """The first is the default, and made version 0."""
    drift: Callable[[int, int], dict[str, float]] | None = None
    """Feature drift p-values, given the serving version's `trained_at` and a window."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyRun:
    retrains: list[int]
    recipes: list[str | None]
    """The recipe of each retrain."""
    served: list[int]
    scored: list[list[int]]
    """For each window, the other versions whose loss on it the policy was shown."""
    loss_usd: float
    retrain_usd: float
    scoring_usd: float
    episodes: list[Episode]
    mean_roi: float | None
    pooled_roi: float | None
    """This and `net_usd` count every retrain that was paid for, also those that never served."""
    baseline_roi: float | None
    net_usd: float | None
    versions: list[Version]
    windows: list[Window]
    """Hindsight: also the losses of the first version and of the one that served before each episode."""

    @property
    def total_usd(self) -> float:
        return self.loss_usd + self.retrain_usd + self.scoring_usd


class Replay:
    """One model in simulated time. For each window, call `context`, decide, then call `apply`."""

    def __init__(self, source: LossSource, scenario: Scenario, name: str = "simulated") -> None:
        self._source, self._scenario = source, scenario
        self._sources = {None: source} | {recipe.name: recipe.source for recipe in scenario.recipes}
        first = scenario.recipes[0].name if scenario.recipes else None
        self._model = Lifecycle(name, scenario, self._evidence, recipe=first)
        # Version 0 serves window 0, with no decision.
        self._model.end()
        self._state: State = {}
        self._shown: dict[int, Window] = {}

    @property
    def retrains(self) -> Sequence[Version]:
        return self._model.retrains

    def context(self, window: int) -> DecisionContext:
        """Reveal what is known at the start of `window`, which counts from 1."""
        scenario, length = self._scenario, self._scenario.window_length
        recipes = tuple(
            Recipe(recipe.name, _price_usd(recipe.retrain_usd, window), scenario.training_windows)
            for recipe in scenario.recipes
        )
        snapshot = self._model.begin(
            window_start(window, length), _price_usd(scenario.retrain_usd, window), recipes
        )
        seconds = scenario.training_windows * length.total_seconds()
        return DecisionContext(
            snapshot=snapshot,
            state=self._state,
            quote=_quote(snapshot.retrain_usd, seconds),
            quotes={recipe.name: _quote(recipe.price_usd, seconds) for recipe in snapshot.recipes},
            trained_at=window_start(snapshot.newest.trained_at, length),
        )

    def apply(self, window: int, advice: PolicyResult, decision: Decision) -> None:
        if advice.proposal is None:
            raise PolicyError(f"the policy failed in window {window}: {advice.error}")
        self._state = advice.proposal.state
        self._model.score(decision.score)
        self._model.serve(decision.serve)
        if decision.retrain:
            self._model.train(decision.recipe, challenger=decision.challenger)
        self._model.end()

    def result(self) -> PolicyRun:
        model, value, windows = self._model, self._scenario.loss_value, self._hindsight()
        episodes = roi.episodes(model.versions.values(), windows, value)
        retrain_usd = fsum(version.cost_usd or 0.0 for version in model.retrains)
        gain_usd = fsum(episode.gain_usd or 0.0 for episode in episodes)
        scored = [[v.trained_at for v in model.scored.get(at, ())] for at in range(self._source.windows)]
        return PolicyRun(
            retrains=[version.trained_at for version in model.retrains],
            recipes=[version.recipe for version in model.retrains],
            served=[int(name) for name in model.served],
            scored=scored,
            loss_usd=value * fsum(window.loss for window in windows),
            retrain_usd=retrain_usd,
            scoring_usd=(self._scenario.scoring_usd or 0.0) * sum(map(len, scored)),
            episodes=episodes,
            mean_roi=roi.mean_roi(episodes),
            pooled_roi=roi.roi(gain_usd, retrain_usd),
            baseline_roi=roi.baseline_roi(windows, "0", value, retrain_usd),
            net_usd=gain_usd - retrain_usd if model.retrains else None,
            versions=list(model.versions.values()),
            windows=windows,
        )

    def _evidence(self, window: int, versions: Sequence[Version]) -> Window:
        known, drift = self._window(window, versions), self._scenario.drift
        self._shown[window] = known
        return replace(known, drift=drift(versions[0].trained_at, window)) if drift else known

    def _hindsight(self) -> list[Window]:
        model = self._model
        served = [model.versions[name] for name in model.served]
        starts = {version.first_served for version in model.versions.values()}
        previous, windows = served[0], []
        for window, version in enumerate(served):
            if window and window in starts:
                previous = served[window - 1]
            shown = self._shown.get(window) or self._window(window, [version])
            losses = (
                {version.name: shown.loss} | self._losses(window, [served[0], previous]) | dict(shown.losses)
            )
            windows.append(Window(window, version.name, losses, shown.rows, shown.rows))
        return windows

    def _window(self, window: int, versions: Sequence[Version]) -> Window:
        """The first of `versions` served it."""
        rows = self._source.rows(window)
        return Window(window, versions[0].name, self._losses(window, versions), rows, rows)

    def _losses(self, window: int, versions: Sequence[Version]) -> dict[str, float]:
        return {v.name: self._sources[v.recipe].loss(v.trained_at, window) for v in versions}


@lru_cache(maxsize=256)
def _quote(cost_usd: float, seconds: float) -> Quote:
    return Quote(
        launcher="simulated",
        expected=Cost(compute_usd=cost_usd),
        worst_usd=cost_usd,
        seconds=seconds,
        source="simulation",
        as_of=None,
    )


def _price_usd(price: RetrainPrice, window: int) -> float:
    return price(window) if callable(price) else price


def replay(
    source: LossSource,
    propose: Proposer,
    scenario: Scenario,
    on_window: Callable[[Version | None], object] = lambda ordered: None,
) -> PolicyRun:
    """Version 0 exists, free, and serves window 0. Raises PolicyError if the policy fails.

    After each decision, `on_window` is given the version that it ordered, if any.
    """
    model, unlimited = Replay(source, scenario), Funds()
    for window in range(1, source.windows):
        context = model.context(window)
        advice = consult(context, propose)
        decision = decide(context, advice, unlimited)
        model.apply(window, advice, decision)
        on_window(model.retrains[-1] if decision.retrain else None)
    return model.result()
