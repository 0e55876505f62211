"""How often the hold on wasted retrains stops a healthy pipeline, and how soon it stops a useless one.

    python -m tests.benchmarks.wasted_retrains [EVERY]

The default policy serves each trace, or every EVERY-th, under that hold. A useless pipeline makes the same
model each time, as when its data has stopped coming.
"""

import sys
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from roigate.control.decide import consult, decide
from roigate.control.serving.futility import find_futility
from roigate.domain.calendar import window_start
from roigate.domain.decisions import Funds
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import VersionEntry
from roigate.plugins.policies import load_policy
from roigate.simulation.policies.replay import Replay, Scenario
from tests.benchmarks.rollbacks import TRACES

PRICES = (0.03, 0.3, 3.0)
"""Of a retrain, in mean losses of a window."""
SCORING_PRICE = 0.001


@dataclass(frozen=True)
class Losses:
    table: np.ndarray
    useless: bool

    @property
    def windows(self):
        return len(self.table)

    def rows(self, window):
        return 200.0

    def loss(self, trained_at, window):
        return float(self.table[0 if self.useless else trained_at, window])


def entry(version):
    trained_at, served_at = (
        None if window is None else window_start(window, timedelta(days=1))
        for window in (version.trained_at, version.first_served)
    )
    job_id = version.name if version.trained_at else None
    return VersionEntry(
        name=version.name, trained_at=trained_at, first_served_at=served_at, cost_usd=1.0, job_id=job_id
    )


def serve(losses, scenario, *, guarded):
    """The run, and after how many retrains a retrain was stopped."""
    model, propose = Replay(losses, scenario), load_policy("default", Path()).propose
    settings = ModelSettings(label_delay=f"{scenario.label_delay}d")
    stops, challengers = set(), set()
    for window in range(1, losses.windows):
        context = model.context(window)
        if guarded:
            seen = context.snapshot
            versions = [entry(version) for version in seen.versions]
            futility = find_futility(versions, seen.windows, seen.serving, settings, seen.now, challengers)
            context = replace(context, futility=futility)
        advice = consult(context, propose)
        decision = decide(context, advice, Funds())
        if decision.guard == "wasted-retrains":
            stops.add(len(model.retrains))
        if decision.challenger:
            challengers.add(str(window))
        model.apply(window, advice, decision)
    return model.result(), stops


def measure(paths, *, scored, useless):
    found = Counter()
    for path in paths:
        data = np.load(path)
        table = data["loss"].astype(float)
        losses, unit = Losses(table, useless), float(np.mean(np.diag(table)))
        for price in PRICES:
            scenario = Scenario(
                loss_value=1.0,
                retrain_usd=price * unit,
                scoring_usd=SCORING_PRICE * unit if scored else None,
                label_delay=int(data["label_delay"]),
            )
            run, stops = serve(losses, scenario, guarded=True)
            free = serve(losses, scenario, guarded=False)[0] if stops else run
            found.update(
                runs=1,
                stopped=bool(stops),
                stops=len(stops),
                retrains=len(run.retrains),
                unguarded=len(free.retrains),
                cost=run.total_usd / free.total_usd,
            )
    return found


def main():
    paths = sorted(TRACES.glob("*.npz"))[:: int(sys.argv[1]) if sys.argv[1:] else 1]
    print("pipeline  scores  runs  stopped  stops  retrains  without the hold  cost against that")
    for useless in (False, True):
        for scored in (False, True):
            found = measure(paths, scored=scored, useless=useless)
            print(
                f"{'useless' if useless else 'healthy':<10}{'yes' if scored else 'no':<6}{found['runs']:>6}"
                f"{found['stopped']:>9}{found['stops']:>7}{found['retrains']:>10,}{found['unguarded']:>18,}"
                f"{found['cost'] / found['runs']:>19.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
