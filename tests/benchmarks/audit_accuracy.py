"""How close the audit comes on generated histories whose best interval is known, and on recorded traces.

python -m tests.benchmarks.audit_accuracy [--runs 200] [--seed 0] [--only WORD]
"""

import argparse
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from roigate.audit.analysis import analyse
from tests.audit.histories import DRIFTS, Spells, World, history_of
from tests.benchmarks.audit_worlds import Classifier, Logarithmic, Regression

TRACES = Path(__file__).parents[3] / "shared" / "referee" / "traces"


def drawn(rng, drift, logs, kind=World, every=None):
    """A world at random: a year or two of daily windows, and a best interval up to four times off."""
    every = every or int(rng.choice([10, 14, 30] if logs == "served" else [3, 7, 7, 14, 30]))
    return kind(
        drift=drift,
        logs=logs,
        every=every,
        best=max(every * float(np.exp(rng.uniform(-1.4, 1.4))), 2.5),
        days=int(rng.choice([365, 730])),
        strength=float(rng.uniform(0.1, 0.4)),
        noise=float(rng.uniform(0.01, 0.06)),
        difficulty=float(rng.uniform(0.02, 0.15)),
        lingering=float(rng.uniform(0, 0.9)),
        quality=float(rng.uniform(0, 0.03)),
        weekly=float(rng.uniform(0, 0.15)),
        trend=float(rng.uniform(-0.2, 0.2)),
        seed=int(rng.integers(2**32)),
    )


def score(world):
    found = analyse(world.history(), min_saving_usd=0.0)
    best, now_usd = world.best_interval(), world.month_usd(found.current_interval_days)
    told = found.verdict != "cannot-tell"
    marks = Counter(told=told, speed_up=found.verdict == "speed-up")
    if found.saving:
        low, high = found.saving.net_range_usd
        saving_usd = now_usd - world.month_usd(found.best_interval_days)
        marks["within"] = abs(found.best_interval_days / best - 1) <= 0.25
        shortest, longest = found.best_interval_range_days
        marks["covered_interval"] = shortest <= best <= longest
        marks["covered"] = low <= saving_usd <= high
        marks["covered_best"] = low <= now_usd - world.month_usd(best) <= high
        changed = found.verdict in ("slow-down", "speed-up")
        missed = found.verdict == "keep" and world.month_usd(best) < 0.85 * now_usd
        marks["wrong"] = bool((changed and saving_usd < 0) or missed)
    return marks


def kinds():
    """Each kind of history by name, as a function of a random generator."""
    drifting = [drift for drift in DRIFTS if drift != "none"]

    def mixed(rng, logs):
        return drawn(rng, str(rng.choice(drifting)), logs)

    def hard(world):
        return replace(
            world, days=180, every=min(world.every, 14), noise=3 * world.noise, quality=2 * world.quality
        )

    for logs in ("previous", "all", "served"):
        yield f"mixed, {logs}", partial(mixed, logs=logs)
        for drift in DRIFTS:
            yield f"{drift}, {logs}", partial(drawn, drift=drift, logs=logs)
    for drift in ("linear", "none"):
        yield f"{drift}, triggered", partial(drawn, drift=drift, logs="triggered")
        yield f"{drift}, frozen", partial(drawn, drift=drift, logs="frozen")
        yield f"{drift}, served, weekly", lambda rng, drift=drift: drawn(rng, drift, "served", every=7)
    for logs in ("previous", "served"):
        yield f"short and noisy, {logs}", lambda rng, logs=logs: hard(mixed(rng, logs))
        yield f"short and noisy, none, {logs}", lambda rng, logs=logs: hard(drawn(rng, "none", logs))
        for kind in (Logarithmic, Classifier, Regression):
            yield (
                f"held out: {kind.__name__.lower()}, {logs}",
                partial(drawn, drift="linear", logs=logs, kind=kind),
            )
    for logs in ("previous", "all", "served"):
        for name, watched in (("spells", False), ("spells, watched", True)):
            kind = partial(Spells, watched=watched)
            yield f"{name}, {logs}", partial(drawn, drift="linear", logs=logs, kind=kind)


def generated(runs, seed, only):
    covers = "covers the interval | covers the true saving | covers the advice's"
    print(f"| history | within 25% | {covers} | verdict | wrong | speed-up |")
    print("|---|---|---|---|---|---|---|---|")
    for place, (name, draw) in enumerate(kinds()):
        if only not in name:
            continue
        rng, marks = np.random.default_rng([seed, place]), Counter()
        for _ in range(runs):
            marks.update(score(draw(rng)))
        shown = [
            f"{marks[key] / runs:.1%}"
            for key in ("within", "covered_interval", "covered_best", "covered", "told", "wrong", "speed_up")
        ]
        print("|", " | ".join([name, *(["-"] * 4 + shown[4:] if "none" in name else shown)]), "|", flush=True)


def periodic_usd(losses, every, retrain_usd):
    """The true cost per window of retraining at this interval, averaged over every phase."""
    count = len(losses)
    by_age = [np.mean([losses[t - age, t] for t in range(every, count)]) for age in range(every)]
    fresh = np.mean([losses[t, t] for t in range(every, count)])
    return np.mean(by_age) - fresh + retrain_usd / every


def recorded():
    """Each trace at three schedules and four prices, judged by what every version would really have lost."""
    print("\n| logs | audits | verdict | changes advised | that lose money | cost after / best | before |")
    print("|---|---|---|---|---|---|---|")
    for logs in ("previous", "served"):
        marks, after, before = Counter(), [], []
        for path in sorted(TRACES.glob("*.npz")):
            losses = np.load(path)["loss"].astype(float)
            scale = np.mean(np.diagonal(losses))
            stale = np.array([periodic_usd(losses, every, 0.0) for every in range(1, len(losses) // 2)])
            for every, price in ((every, price) for every in (3, 6, 12) for price in (0.03, 0.3, 1, 10)):
                costs = scale + stale + price * scale / np.arange(1, len(stale) + 1)
                starts = list(range(0, len(losses), every))
                history = history_of(losses[starts], starts, np.full(len(losses), 100), logs, price * scale)
                found = analyse(history, min_saving_usd=0.0)
                changed = found.verdict in ("slow-down", "speed-up")
                chosen = min(round(found.best_interval_days), len(costs)) if changed else every
                marks.update(
                    audits=1,
                    told=found.verdict != "cannot-tell",
                    changed=changed,
                    wrong=bool(costs[chosen - 1] > costs[every - 1]),
                )
                after.append(costs[chosen - 1] / costs.min())
                before.append(costs[every - 1] / costs.min())
        ratios = [f"{np.exp(np.mean(np.log(each))):.3f}" for each in (after, before)]
        print(
            "|",
            " | ".join(
                map(str, [logs, *(marks[k] for k in ("audits", "told", "changed", "wrong")), *ratios])
            ),
            "|",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="Rows whose name holds this text, or `traces`.")
    options = parser.parse_args()
    if options.only != "traces":
        generated(options.runs, options.seed, options.only)
    if options.only in ("", "traces") and TRACES.is_dir():
        recorded()
