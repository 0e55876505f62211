"""Fit the default policy's constants, by replaying the policy itself on loss traces.

    python -m tests.benchmarks.default_policy.fit FOLDER... --steps 300 > fitted.json
    python -m tests.benchmarks.default_policy.fit FOLDER... --steps 300 --folds 3 > folds.json

The search is stochastic gradient descent with simultaneous perturbations (SPSA). Each run in a step draws its
own start, price and perturbation, and is played with the constants moved both ways. The aim is the mean
logarithm of total cost. The constants of what is promised are then set from what came true.
"""

import argparse
import json
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize

from roigate_policies.default import Default
from roigate_policies.default.constants import FITTED
from tests.benchmarks.default_policy import forecasts
from tests.benchmarks.default_policy.traces import LEAD, PRICES, SET_UPS, load

SEARCHED = {
    "softening": 0.8,
    "slow_forgetting": 0.6,
    "fast_forgetting": 0.5,
    "correlation_windows": 0.6,
    "resemblance_windows": 0.6,
    "persistence": 0.3,
    "prior_sd": 0.4,
    "prior_slope": 0.5,
    "slope_sd": 0.6,
    "offset_sd": 0.5,
    "excess_share": 0.4,
    "drift": 0.3,
    "luck": 0.4,
    "horizon": 0.3,
    "horizon_power": 0.4,
    "exploration": 0.5,
    "variety": 0.4,
    "room_bonus": 0.4,
    "pool_share": 0.5,
}
"""Each constant's scale of search, in its logarithm or, for a forgetting factor, its log odds."""
WEIGHTS = dict(zip(SET_UPS, (1.3, 1.0, 0.7, 0.3, 0.15, 0.15, 0.15, 0.1, 0.1, 0.1), strict=True))
_PERTURBATION = 0.45
_LEARNING_RATE = 0.08
_MAX_DIFFERENCE = 0.25
"""Of log cost, so that one lucky decision on a spiky trace does not set the direction."""


def moved(constants, shifts):
    changes = {}
    for (name, scale), shift in zip(SEARCHED.items(), shifts, strict=True):
        value, factor = getattr(constants, name), float(np.exp(scale * shift))
        changes[name] = value * factor / (1 - value + value * factor if "forgetting" in name else 1)
    return replace(constants, **changes)


def _difference(trace, set_up, price, one, other):
    totals = [
        trace.play(partial(Default().propose, constants=each), set_up, price)[0] for each in (one, other)
    ]
    return np.clip(np.log(totals[0].total_usd / totals[1].total_usd), -_MAX_DIFFERENCE, _MAX_DIFFERENCE)


def _draw(traces, random):
    """A trace from any start, a set-up that it allows, and any price."""
    trace = traces[random.integers(len(traces))]
    allowed = [each for each in SET_UPS if each.recipes <= len(trace.loss)]
    weights = np.array([WEIGHTS[each] for each in allowed])
    set_up = allowed[random.choice(len(allowed), p=weights / weights.sum())]
    price = np.exp(random.uniform(np.log(PRICES[0] / 1.7), np.log(PRICES[-1] * 1.7)))
    return trace.cut(set_up, random.integers(LEAD + 1)), set_up, float(price)


def search(traces, start, *, steps, runs, each=map, seed=0):
    random, shifts, path = np.random.default_rng(seed), np.zeros(len(SEARCHED)), []
    for step in range(steps):
        noise = random.normal(size=(runs, len(SEARCHED)))
        pairs = [[moved(start, shifts + sign * _PERTURBATION * row) for row in noise] for sign in (1, -1)]
        drawn = zip(*(_draw(traces, random) for _ in range(runs)), strict=True)
        differences = np.array(list(each(_difference, *drawn, *pairs)))
        gradient = differences @ noise / (np.linalg.norm(differences) or 1.0)
        # The pull back to the start holds a constant that the traces say little about.
        shifts = shifts - _LEARNING_RATE * (1 - 0.7 * step / steps) * (gradient + 0.1 * shifts)
        path.append(shifts)
        print(f"step {step + 1} of {steps}", file=sys.stderr, end="\r")
    return moved(start, np.mean(path[steps // 2 :], axis=0)) if path else start


def _savings(trace, set_up, price, constants):
    return forecasts.savings(
        trace, *trace.play(partial(Default().propose, constants=constants), set_up, price)
    )


def calibrate_promise(traces, constants, *, runs, each=map, seed=0):
    """Scale the prior shares that come true, so that a typical set-up promises what it saves."""
    random = np.random.default_rng(seed)
    drawn = [_draw(traces, random) for _ in range(runs)]
    by_set_up = defaultdict(list)
    played = each(partial(_savings, constants=constants), *zip(*drawn, strict=True))
    for (_, set_up, _), saved in zip(drawn, played, strict=True):
        by_set_up[set_up].append(saved)
    pooled = [np.concatenate(runs) for runs in by_set_up.values()]
    scale = np.median([1 / forecasts.promised_over_saved(each) for each in pooled if each[:, 0].any()])
    names = ("realised_by_ageing", "realised_by_rise")
    return replace(
        constants, **{name: getattr(constants, name) * float(np.clip(scale, 0.5, 2)) for name in names}
    )


def calibrate_range(traces, constants, *, runs, each=map, seed=0):
    """Set the errors so that the truth falls on each side of the range 5% of the time, and not far."""
    random = np.random.default_rng(seed)
    drawn = list(zip(*(_draw(traces, random) for _ in range(runs)), strict=True))
    # The errors decide nothing, so three plays show how the range depends on them.
    tried = [
        replace(constants, error_by_sd=by_sd, error_above=above) for by_sd, above in ((0, 0), (0, 1), (1, 0))
    ]
    plain, with_above, with_sd = (
        np.concatenate(list(each(partial(_savings, constants=one), *drawn))).T for one in tried
    )
    _, promise, low, high, truth = plain
    miss, base, below = truth - promise, (high - promise) ** 2, 2 * promise - high - low
    modelled, of_sd = with_above[3] - high, np.maximum((with_sd[3] - promise) ** 2 - base, 0)

    def badness(errors):
        by_sd, above = np.abs(errors)
        half = np.sqrt(base + by_sd**2 * of_sd)
        low, high = -half - below, half + above * modelled
        outside = np.array([np.mean(miss < low), np.mean(miss > high)])
        return np.log(forecasts.interval_score(low, high, miss)) + np.abs(outside - 0.05).sum()

    names = ("error_by_sd", "error_above")
    best = minimize(badness, [getattr(constants, name) for name in names], method="Nelder-Mead").x
    return replace(constants, **dict(zip(names, np.abs(best).tolist(), strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--runs", type=int, default=400, help="in each step")
    parser.add_argument("--folds", type=int, default=0, help="fit so many times, each without some streams")
    args = parser.parse_args()
    traces = [trace for folder in args.folders for trace in load(folder)]
    streams, fits = sorted({trace.stream for trace in traces}), []
    with ProcessPoolExecutor() as workers:
        for left_out in [streams[fold :: args.folds] for fold in range(args.folds)] or [[]]:
            kept = [trace for trace in traces if trace.stream not in left_out]
            constants = search(kept, FITTED, steps=args.steps, runs=args.runs, each=workers.map)
            for calibrate in (calibrate_promise, calibrate_range):
                constants = calibrate(kept, constants, runs=3 * args.runs, each=workers.map)
            rounded = {name: float(f"{value:.3g}") for name, value in asdict(constants).items()}
            fits.append({"left_out": left_out, "constants": rounded})
    print(json.dumps(fits, indent=2))


if __name__ == "__main__":
    main()
