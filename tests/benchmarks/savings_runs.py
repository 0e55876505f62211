"""Closed-loop runs on loss traces, in which what the team's schedule would have lost is known."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from roigate.control.decide import consult, decide
from roigate.domain.decisions import Funds
from roigate.simulation.data.trace import Trace
from roigate.simulation.policies.replay import Replay, ReplayRecipe, Scenario
from roigate_policies import Proposal
from roigate_policies.default import Default

TRACES = Path(__file__).parents[3] / "shared" / "referee" / "traces"
EARLIER_WINDOWS = 40
PRICES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
"""Of a retrain, in times a fresh version's loss per window."""
SCORING_PRICE = 0.001
RECIPE_PRICES = {"usual": 1.0, "short": 0.625, "long": 2.5}
"""Where a trace has recipes, in its order. The schedule uses the first."""
PERIODS = (7, 1, 7, 3, 7, 14, 28)


@dataclass(frozen=True, kw_only=True)
class Setup:
    trace: str
    price: float
    gated: bool
    scores: bool
    period: int
    """The schedule's gap, in windows."""
    start: int
    """The schedule ran for so many logged windows before roigate took charge."""


def setups(names):
    """Every trace, price and way to run, with the periods and the earlier logs taking turns."""
    found = []
    for name in names:
        for price in PRICES:
            for gated in (False, True):
                turn = len(found) // 2
                period = PERIODS[turn % len(PERIODS)]
                start = EARLIER_WINDOWS // period * period * (turn // 2 % 3 == 0)
                shared = {"trace": name, "price": price, "gated": gated, "period": period, "start": start}
                found += [Setup(scores=scores, **shared) for scores in (True, False)]
    return found


def load(setup, folder=TRACES):
    """Loss by recipe, version and window; rows in a window; the label delay; a fresh version's usual loss."""
    data = np.load(folder / f"{setup.trace}.npz")
    full, first = np.array(data["loss"], float, ndmin=3), EARLIER_WINDOWS - setup.start
    unit = float(np.diag(full[0])[:EARLIER_WINDOWS].mean())
    return full[:, first:, first:], float(data["rows"]), int(data["label_delay"]), unit


def run(setup, folder=TRACES):
    """The windows and recipes of the retrains and, for each window, the version served and those scored."""
    loss, rows, delay, unit = load(setup, folder)
    traces = [Trace([rows] * len(each), [row[at:] for at, row in enumerate(each)]) for each in loss]
    recipes = [
        ReplayRecipe(name, trace, factor * setup.price * unit)
        for (name, factor), trace in zip(RECIPE_PRICES.items(), traces, strict=False)
    ]
    scenario = Scenario(
        recipes=recipes if len(recipes) > 1 else (),
        loss_value=1.0,
        retrain_usd=setup.price * unit,
        scoring_usd=SCORING_PRICE * unit if setup.scores else None,
        label_delay=delay,
        can_switch=setup.scores and not setup.gated,
    )
    model = Replay(traces[0], scenario)
    policy = Default()
    for window in range(1, loss.shape[1]):
        context, slot = model.context(window), window % setup.period == 0
        snapshot = replace(
            context.snapshot,
            schedule_windows=setup.period,
            schedule_due=context.snapshot.newest.trained_at < window - window % setup.period,
            wait_windows=setup.period if setup.gated else 1,
        )
        context = replace(context, snapshot=snapshot)
        if window <= setup.start:
            advice = consult(context, lambda *_, slot=slot: Proposal(retrain=slot, reason="The schedule."))
        else:
            advice = consult(context, policy.propose)
        decision = decide(context, advice, Funds())
        model.apply(window, advice, replace(decision, retrain=decision.retrain and (slot or not setup.gated)))
    result = model.result()
    return {
        "retrains": result.retrains,
        "recipes": result.recipes,
        "served": result.served,
        "scored": result.scored,
    }
