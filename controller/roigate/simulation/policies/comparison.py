"""Policies replayed at each price, beside yardsticks: never, a few fixed intervals, and the oracle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import fsum
from typing import Protocol

import numpy as np

from roigate.domain.decisions import Proposer
from roigate.domain.errors import PolicyError
from roigate.simulation.intervals import round_intervals
from roigate.simulation.learners.base import Floats
from roigate.simulation.parallel import Stage
from roigate.simulation.policies import oracle
from roigate.simulation.policies.prices import Price
from roigate.simulation.policies.replay import LossSource, PolicyRun, Scenario, replay

FIXED_INTERVALS = 5


class LossHistory(LossSource, Protocol):
    """A trace, or versions fitted on data."""

    def losses(self, trained_at: int, count: int) -> Floats:
        """A version's losses on `count` windows, from its own."""

    def oracle_reach(self) -> dict[int, int] | None:
        """None where a version depends on those before it, so that there is no oracle."""

    def prepare(self, spans: dict[int, int], on_version: Callable[[], object]) -> None:
        """Get ready to be asked about these versions, each on so many windows."""

    def following(self, retrains: list[int]) -> "LossHistory":
        """The history of one who retrains in these windows. The list may still grow."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Yardstick:
    policy: str
    retrains: list[int]
    loss_usd: float
    retrain_usd: float

    @property
    def total_usd(self) -> float:
        return self.loss_usd + self.retrain_usd


@dataclass(frozen=True, slots=True)
class Comparison:
    """Everything that was tried at one price."""

    price: Price
    runs: list[tuple[str, PolicyRun]]
    yardsticks: list[Yardstick]


def compare(
    history: LossHistory,
    policies: Sequence[tuple[str, Proposer]],
    prices: Sequence[Price],
    scenario: Scenario,
    stage: Stage,
    *,
    yardsticks: bool = True,
) -> list[Comparison]:
    """Each of `prices` takes the place of the scenario's own in turn."""
    reach, schedules = None, {}
    if yardsticks:
        reach = history.oracle_reach()
        schedules = _fixed_schedules(history.windows, reach, scenario.training_windows)
    if reach is not None:
        spans = _spans(reach, schedules, scenario.training_windows)
        history.prepare(spans, stage("Training versions", len(spans)))
    fixed_losses = {name: _loss(history, retrains, scenario) for name, retrains in schedules.items()}
    on_window = stage("Replaying policies", len(prices) * len(policies) * (history.windows - 1))
    comparisons = []
    for price in prices:
        runs = [
            (name, _run(history, name, propose, price, scenario, on_window)) for name, propose in policies
        ]
        marks = [_priced(name, schedules[name], loss, price) for name, loss in fixed_losses.items()]
        if reach is not None:
            best = oracle.best_schedule(
                history.losses,
                reach,
                loss_value=scenario.loss_value,
                retrain_usd=price.by_gap_usd,
                training_windows=scenario.training_windows,
            )
            name = "oracle" if oracle.is_exact(reach) else "near-oracle"
            marks.append(_priced(name, best, _loss(history, best, scenario), price))
        comparisons.append(Comparison(price, runs, marks))
    return comparisons


def _run(
    history: LossHistory,
    name: str,
    propose: Proposer,
    price: Price,
    scenario: Scenario,
    on_window: Callable[[], object],
) -> PolicyRun:
    retrains: list[int] = []

    def quote(window: int) -> float:
        return float(price.by_gap_usd[window - (retrains[-1] if retrains else 0)])

    def note(window: int, retrained: bool) -> None:
        if retrained:
            retrains.append(window)
        on_window()

    try:
        return replay(history.following(retrains), propose, replace(scenario, retrain_usd=quote), note)
    except PolicyError as error:
        raise PolicyError(f"{name}: {error}") from error


def _fixed_schedules(windows: int, reach: Mapping[int, int] | None, training: int) -> dict[str, list[int]]:
    # On the oracle's grid, so that they need no versions of their own.
    stride = min((version for version in reach or () if version), default=1)
    shortest = max(-(-training // stride), 1)
    steps = round_intervals(shortest, windows // 2 // stride, most=FIXED_INTERVALS)
    fixed = {f"periodic:every={n * stride}": list(range(n * stride, windows, n * stride)) for n in steps}
    return {"never": [], **fixed}


def _spans(reach: Mapping[int, int], schedules: Mapping[str, list[int]], training: int) -> dict[int, int]:
    windows, spans = reach[0], dict(reach)
    for retrains in schedules.values():
        for version, successor in pairwise([*retrains, windows]):
            spans[version] = max(spans[version], successor - version)
    return {version: min(span + training, windows - version) for version, span in spans.items()}


def _loss(history: LossHistory, retrains: list[int], scenario: Scenario) -> float:
    """The dollars lost by retraining in these windows and always serving the newest version."""
    history = history.following(retrains)
    starts = [0, *(min(window + scenario.training_windows, history.windows) for window in retrains)]
    spells = zip([0, *retrains], pairwise([*starts, history.windows]), strict=True)
    served = [history.losses(version, stop - version)[start - version :] for version, (start, stop) in spells]
    return scenario.loss_value * fsum(np.concatenate(served).tolist())


def _priced(name: str, retrains: list[int], loss_usd: float, price: Price) -> Yardstick:
    retrain_usd = fsum(price.by_gap_usd[np.diff([0, *retrains])])
    return Yardstick(policy=name, retrains=retrains, loss_usd=loss_usd, retrain_usd=retrain_usd)
