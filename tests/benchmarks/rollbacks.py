"""How often a good version is rolled back, and a bad one is: `python -m tests.benchmarks.rollbacks`.

Each trace is served by versions made on a fixed period, or after each window whose loss is high. A rollback
is false if the version taken out would have lost less than the one put back, over the next eight windows.
"""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

from roigate.control.serving.regression import find_regression
from roigate_policies import Window

TRACES = Path(__file__).parents[3] / "shared" / "referee" / "traces"
AHEAD = 8


def schedules(loss, delay):
    """The windows in which versions take over."""
    count = len(loss)
    for period in (2, 5, 9, 14, 28):
        yield list(range(period, count, period))
    starts, served = [], []
    for window in range(count):
        known = served[: len(served) - delay]
        high = len(known) > 7 and known[-1] > 1.3 * np.median(known[-28:])
        if high and (not starts or window - starts[-1] > delay + 1):
            starts.append(window)
        served.append(loss[starts[-1] if starts else 0, window])
    yield starts


def promotions(loss, delay, starts, *, scored, factor):
    """For each: how many windows it served before a rollback, if any, and whether that was false."""
    version_at = [max([0, *(start for start in starts if start <= window)]) for window in range(len(loss))]
    clean = [Window(t, str(v), {str(v): loss[v, t]}, 1.0, 1.0) for t, v in enumerate(version_at)]
    for new, end in pairwise([*starts, len(loss)]):
        old, windows = version_at[new - 1], clean[max(new - 40, 0) : new]
        if end + AHEAD + delay > len(loss):
            continue
        found = None, False
        for t in range(new, end):
            losses = {str(new): factor * loss[new, t]} | ({str(old): loss[old, t]} if scored else {})
            windows = [*windows, Window(t, str(new), losses, 1.0, 1.0)]
            if find_regression(windows, str(new)):
                after = slice(t + 1 + delay, t + 1 + delay + AHEAD)
                found = t + 1 - new, factor * loss[new, after].sum() < loss[old, after].sum()
                break
        yield found


def main():
    traces = {path.stem: np.load(path) for path in sorted(TRACES.glob("*.npz"))}
    traces = {name: (data["loss"].astype(float), int(data["label_delay"])) for name, data in traces.items()}
    print("scores  loss  promotions  rolled back  falsely  after one window  worst trace's false share")
    for scored in (False, True):
        for factor in (1, 2, 10):
            results, totals, false = [], Counter(), Counter()
            for name, (loss, delay) in traces.items():
                for starts in schedules(loss, delay):
                    found = list(promotions(loss, delay, starts, scored=scored, factor=factor))
                    results += found
                    totals[name] += len(found)
                    false[name] += sum(wrong for _, wrong in found)
            count, worst = len(results), max(false[name] / totals[name] for name in totals)
            rolled = [served for served, _ in results if served]
            print(
                f"{'yes' if scored else 'no':<7}{factor:>4}x{count:>12,}{len(rolled) / count:>13.1%}"
                f"{false.total() / count:>9.2%}{rolled.count(1) / count:>18.1%}{worst:>27.1%}"
            )


if __name__ == "__main__":
    main()
