"""What policies are measured against: never retraining, fixed intervals, and the oracle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import fsum
from typing import Protocol

import numpy as np

from roigate.simulation.intervals import round_intervals
from roigate.simulation.learners.base import Floats
from roigate.simulation.parallel import Stage
from roigate.simulation.policies import oracle
from roigate.simulation.policies.prices import Price
from roigate.simulation.policies.replay import LossSource
from roigate_policies.lifecycle import Conditions

FIXED_INTERVALS = 5

Retrains = Mapping[int, int]
"""The windows retrained in, in order, each with the number of its recipe."""


class LossHistory(LossSource, Protocol):
    """A trace, or versions fitted on data, by one recipe."""

    def losses(self, trained_at: int, count: int) -> Floats:
        """A version's losses on `count` windows, from its own."""

    def oracle_horizons(self) -> dict[int, int] | None:
        """None where a version depends on those before it, so that there is no oracle."""

    def prepare(self, spans: dict[int, int], on_version: Callable[[], object]) -> None:
        """Get ready to be asked about these versions, each on so many windows."""

    def following(self, retrains: list[int]) -> "LossHistory":
        """The history of one who retrains by this recipe in these windows. The list may still grow."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Yardstick:
    policy: str
    retrains: Retrains
    loss_usd: float
    retrain_usd: float

    @property
    def total_usd(self) -> float:
        return self.loss_usd + self.retrain_usd


def measure_yardsticks(
    histories: Sequence[LossHistory],
    prices: Sequence[Price],
    conditions: Conditions,
    stage: Stage,
    also_every: Sequence[int] = (),
) -> list[list[Yardstick]]:
    """For each price. Fixed intervals use the first recipe, and the oracle chooses among them all."""
    first, training = histories[0], conditions.training_windows
    intervals = fixed_intervals(first, training, also_every)
    schedules: dict[str, Retrains] = {"never": {}}
    schedules |= {f"periodic:every={n}": every(n, first.windows) for n in intervals}
    horizon = first.oracle_horizons()
    if horizon is not None:
        prepare(first, list(schedules.values()), training, stage, horizon)
    if any(other.oracle_horizons() is None for other in histories[1:]):
        horizon = None
    for other in histories[1:] if horizon else ():
        prepare(other, [], training, stage, horizon)
    losses = {name: loss_usd(histories, retrains, conditions) for name, retrains in schedules.items()}
    found = [[priced(name, schedules[name], losses[name], price) for name in schedules] for price in prices]
    if horizon is not None:
        name = "oracle" if oracle.is_exact(horizon) else "near-oracle"
        for marks, price in zip(found, prices, strict=True):
            best = oracle.best_schedule(
                [history.losses for history in histories],
                horizon,
                loss_value=conditions.loss_value,
                retrain_usd=price.by_gap_usd,
                training_windows=training,
            )
            marks.append(priced(name, best, loss_usd(histories, best, conditions), price))
    return found


def fixed_intervals(history: LossHistory, training: int, also_every: Sequence[int]) -> list[int]:
    # On the oracle's grid, so that they need no versions of their own.
    stride = min((version for version in history.oracle_horizons() or () if version), default=1)
    shortest = max(-(-training // stride), 1)
    steps = round_intervals(shortest, history.windows // 2 // stride, most=FIXED_INTERVALS)
    return sorted({*(n * stride for n in steps), *(n for n in also_every if n >= training)})


def every(interval: int, windows: int, recipe: int = 0) -> dict[int, int]:
    return dict.fromkeys(range(interval, windows, interval), recipe)


def prepare(
    history: LossHistory,
    schedules: Sequence[Retrains],
    training: int,
    stage: Stage,
    horizon: Mapping[int, int] | None = None,
) -> None:
    """Fit and test at once the versions that these schedules and the oracle will ask about."""
    windows, spans = history.windows, dict(horizon or {})
    for retrains in schedules:
        for version, successor in pairwise([*retrains, windows]):
            spans[version] = max(spans.get(version, 0), successor - version)
    spans = {version: min(span + training, windows - version) for version, span in sorted(spans.items())}
    if spans:
        history.prepare(spans, stage("Training versions", len(spans)))


def loss_usd(histories: Sequence[LossHistory], retrains: Retrains, conditions: Conditions) -> float:
    """The dollars lost by these retrains, always serving the newest version."""
    windows = histories[0].windows
    followed = [
        history.following([window for window, recipe in retrains.items() if recipe == number])
        for number, history in enumerate(histories)
    ]
    starts = [0, *(min(window + conditions.training_windows, windows) for window in retrains)]
    periods = zip([(0, 0), *retrains.items()], pairwise([*starts, windows]), strict=True)
    served = [
        followed[recipe].losses(version, stop - version)[start - version :]
        for (version, recipe), (start, stop) in periods
    ]
    return conditions.loss_value * fsum(np.concatenate(served).tolist())


def priced(name: str, retrains: Retrains, lost_usd: float, price: Price) -> Yardstick:
    retrain_usd = fsum(price.by_gap_usd[list(retrains.values()), np.diff([0, *retrains])])
    return Yardstick(policy=name, retrains=retrains, loss_usd=lost_usd, retrain_usd=retrain_usd)
