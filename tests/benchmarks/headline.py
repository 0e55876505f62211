"""The default policy against fixed schedules in dollars, on the three real series that river ships.

    python -m tests.benchmarks.headline

None of them is in the default policy's fit. Loss is priced so that a fresh version's errors cost $100 a
window, in the windows before those that are scored.
"""

import tempfile

import numpy as np

from roigate_policies.registry import built_in
from tests.benchmarks.default_policy import river_traces
from tests.benchmarks.default_policy.traces import SET_UPS, WINDOWS, load

REAL_SERIES = 3
ERRORS_USD = 100
RETRAIN_USD = (10, 100, 1000)
PERIODS = (1, 2, 3, 5, 7, 10, 14, 20, 30, 60)
SET_UP = {each.name: each for each in SET_UPS}


def real_traces():
    with tempfile.TemporaryDirectory() as folder:
        river_traces.write(folder, REAL_SERIES)
        return load(folder)


def totals(trace, retrain_usd):
    """What errors, retrains and scoring cost in all, by policy."""

    def total_usd(policy, set_up_name):
        set_up = SET_UP[set_up_name]
        run, _ = trace.cut(set_up).play(built_in(policy).propose, set_up, retrain_usd / ERRORS_USD)
        return run.total_usd / trace.unit * ERRORS_USD

    fixed = {period: total_usd(f"periodic:every={period}", "no scores") for period in PERIODS}
    never = total_usd("never", "no scores")
    return {
        "never": never,
        "every window": fixed[1],
        "every 7": fixed[7],
        "every 30": fixed[30],
        "best in hindsight": min(never, *fixed.values()),
        "default, newest only": total_usd("default", "newest only"),
        "default, recipes": total_usd("default", "recipes"),
    }


def main():
    traces = real_traces()
    for retrain_usd in RETRAIN_USD:
        runs = [(trace.stream, totals(trace, retrain_usd)) for trace in traces]
        policies = list(runs[0][1])
        print(f"\nA model's mean cost over {WINDOWS} windows, at ${retrain_usd:,} a retrain")
        print(" " * 12, *(f"{name:>12}" for name in policies), sep="  ")
        for series in (*dict.fromkeys(stream for stream, _ in runs), "all"):
            own = [found for stream, found in runs if series in (stream, "all")]
            means = {name: f"${np.mean([found[name] for found in own]):,.0f}" for name in policies}
            print(f"{series:12}", *(usd.rjust(max(len(name), 12)) for name, usd in means.items()), sep="  ")


if __name__ == "__main__":
    main()
