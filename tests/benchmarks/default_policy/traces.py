"""Loss traces, and a policy's cost on them against the hindsight oracle's."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from roigate.simulation.data.trace import Trace
from roigate.simulation.policies.oracle import best_schedule
from roigate.simulation.policies.replay import ReplayRecipe, Scenario, replay

WINDOWS = 120
LEAD = 40
"""A policy is scored on the windows after these. They set the unit of prices."""
PRICES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
"""Of a retrain, in times a fresh version's loss per window."""
SCORING_PRICE = 0.001
RECIPE_PRICES = (1.0, 0.625, 2.5)


@dataclass(frozen=True)
class SetUp:
    name: str
    recipes: int = 1
    can_switch: bool = False
    scoring: bool = True
    wait_windows: int = 1
    """Above 1, the policy is asked only so often, as behind a gate."""


SET_UPS = (
    SetUp("recipes", recipes=3, can_switch=True),
    SetUp("full", can_switch=True),
    SetUp("newest only"),
    SetUp("no scores", scoring=False),
    SetUp("weekly gate", wait_windows=7),
    SetUp("weekly gate, no scores", scoring=False, wait_windows=7),
    SetUp("recipes, newest only", recipes=3),
    SetUp("recipes, no scores", recipes=3, scoring=False),
    SetUp("recipes, weekly gate", recipes=3, wait_windows=7),
    SetUp("recipes, weekly gate, no scores", recipes=3, scoring=False, wait_windows=7),
)


@dataclass(frozen=True)
class LossTrace:
    stream: str
    loss: np.ndarray
    """By recipe, version and window."""
    label_delay: int
    unit: float

    def cut(self, set_up, start=LEAD):
        span = slice(start, start + WINDOWS)
        return replace(self, loss=self.loss[: set_up.recipes, span, span])

    def sources(self):
        return [Trace([100.0] * len(each), [row[n:] for n, row in enumerate(each)]) for each in self.loss]

    def play(self, propose, set_up, price):
        """The run, and each snapshot that the policy was asked about with its proposal."""
        calls = []

        def asked(snapshot, state):
            if calls and snapshot.window % set_up.wait_windows:
                return replace(calls[-1][1], retrain=False, serve=None, recipe=None)
            snapshot = replace(snapshot, wait_windows=set_up.wait_windows)
            proposal = propose(snapshot, state)
            calls.append((snapshot, proposal))
            return proposal

        sources, price_usd = self.sources(), price * self.unit
        recipes = [ReplayRecipe(str(n), each, price_usd * RECIPE_PRICES[n]) for n, each in enumerate(sources)]
        scenario = Scenario(
            loss_value=1.0,
            retrain_usd=price_usd,
            recipes=recipes if len(recipes) > 1 else (),
            scoring_usd=SCORING_PRICE * self.unit if set_up.scoring else None,
            can_switch=set_up.can_switch,
            label_delay=self.label_delay,
        )
        return replay(sources[0], asked, scenario), calls

    def oracle_usd(self, price):
        """It picks the best recipe for each retrain, and always serves its newest version."""
        sources = self.sources()
        prices = price * self.unit * np.array(RECIPE_PRICES[: len(sources)])
        schedule = best_schedule(
            [source.losses for source in sources],
            {version: WINDOWS - version for version in range(WINDOWS)},
            loss_value=1.0,
            retrain_usd=np.tile(prices[:, None], WINDOWS + 1),
            training_windows=0,
        )
        starts = {0: 0} | schedule
        episodes = zip(starts.items(), [*schedule, WINDOWS], strict=True)
        loss = sum(self.loss[recipe, start, start:stop].sum() for (start, recipe), stop in episodes)
        return loss + prices[list(schedule.values())].sum()


def load(folder):
    """Each STREAM.ANYTHING.npz, with `loss` by recipe (optional), version and window, and `label_delay`."""
    traces = []
    for path in sorted(Path(folder).glob("*.npz")):
        data = np.load(path)
        loss = np.array(data["loss"], float, ndmin=3)
        unit = float(np.diag(loss[0])[:LEAD].mean())
        traces.append(LossTrace(path.name.split(".")[0], loss, int(data["label_delay"]), unit))
    if not traces:
        raise SystemExit(f"{folder} holds no .npz trace")
    return traces
