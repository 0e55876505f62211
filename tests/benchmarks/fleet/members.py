"""Fleets of models that differ in their drift, in what their errors are worth and in what a retrain costs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roigate.simulation.data.trace import Trace
from roigate.simulation.generators import Phase, generate
from roigate.simulation.policies.replay import Scenario

TRACES = Path(__file__).parents[4] / "shared" / "referee" / "traces"
TUNED_ON = ("air_quality_co", "bike_sharing", "elec2", "occupancy")
"""Pacing rules were compared on these streams and on generated ones, with seeds below 100."""
WINDOWS = 147
"""Days. A replay begins on 5 January, so this one ends with May."""
DRIFTS = ("none", "abrupt", "gradual", "incremental", "recurring", "covariate")


@dataclass(frozen=True)
class Member:
    trace: Trace
    scenario: Scenario


def real_fleet(seed, *, held_out):
    """Each trace twice, at different values and prices."""
    random, members = np.random.default_rng(seed), []
    for path in sorted(TRACES.glob("*.npz")) * 2:
        if path.name.startswith(TUNED_ON) != held_out:
            with np.load(path) as file:
                loss = file["loss"][-WINDOWS:, -WINDOWS:].astype(float)
                members.append(_member(loss, int(file["rows"]), int(file["label_delay"]), random))
    return members


def generated_fleet(seed, models=24, windows=WINDOWS):
    """Least squares on the last four windows, on streams that pass through three kinds of drift."""
    random, rows, members = np.random.default_rng(seed), 60, []
    for _ in range(models):
        phases = [
            Phase(drift, (windows // 3 + 3) * rows, random.uniform(0.3, 2))
            for drift in random.choice(DRIFTS, 3)
        ]
        made = generate(phases, noise=0.4, seed=random.integers(1 << 30))
        x, y = (each[: (windows + 4) * rows] for each in (made.x, made.y))
        spans = (slice(at * rows, (at + 4) * rows) for at in range(windows))
        weights = np.array([np.linalg.lstsq(x[span], y[span])[0] for span in spans])
        loss = abs(weights @ x.T - y).reshape(windows, -1, rows).sum(axis=2)[:, 4:]
        members.append(_member(loss, rows, int(random.integers(3)), random))
    return members


def _member(loss, rows, label_delay, random):
    """In its first fortnight a version loses about $100 a day. A retrain costs 0.1 to 3 such days."""
    daily_usd = 100 * random.lognormal(0, 1)
    scenario = Scenario(
        loss_value=daily_usd / np.mean([np.diag(loss, age).mean() for age in range(14)]),
        retrain_usd=daily_usd * 0.1 * 30 ** random.uniform(),
        scoring_usd=daily_usd / 1_000,
        label_delay=label_delay,
    )
    return Member(Trace([rows] * len(loss), [row[at:] for at, row in enumerate(loss)]), scenario)
