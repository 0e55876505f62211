"""Where greedy spot's money goes, and how much of it more knowledge could save.

Run as `python -m tests.benchmarks.placement_limits`. None of the rules here is the product's. Each is
fitted backwards from the deadline (Longstaff and Schwartz, 2001): at every probe it launches in the open
zone with the greatest predicted saving over waiting, or in none. Bills take the price at launch.
"""

import sys
from statistics import fmean

import numpy as np

from roigate.cli.output import print_table
from tests.benchmarks.placement import DATA, JOBS, SETTINGS, recordings
from tests.pricing.replay import BOOT, ON_DEMAND_USD, Case, Greedy, on_demand_usd, run_job

START_EVERY = 6
MAX_PROBES = 350
PARTS = ("work at the lowest price", "dearer zone", "on-demand premium", "lost work", "boots", "refunds")
KNOWLEDGE = ("zone and price", "and time of day", "and past probes of every zone")


class Itemised(Greedy):
    """Greedy, keeping its bill in `PARTS`."""

    def __init__(self, recording, case):
        super().__init__(recording, case)
        self.usd = np.zeros(len(PARTS))

    def pools(self, start, at, left):
        self.at, self.left = at, left
        self.lowest = min(prices[at] for prices in self.recording.prices.values())
        pools = super().pools(start, at, left)
        if pools[0].zone is None:
            premium = ON_DEMAND_USD - self.lowest
            self.usd += np.array([left * self.lowest, 0, left * premium, 0, BOOT * ON_DEMAND_USD, 0]) / 3600
        return pools

    def saw(self, attempt):
        if attempt.outcome == "refused":
            return
        price, seconds = self.recording.prices[attempt.pool.zone][self.at], round(attempt.hours * 3600)
        done = self.left if attempt.outcome == "ended" else self.case.saved(seconds)
        if attempt.outcome == "interrupted" and attempt.hours < 1:
            rest = [0, 0, 0, 0, -done * self.lowest]
        else:
            rest = [done * (price - self.lowest), 0, (seconds - BOOT - done) * price, BOOT * price, 0]
        self.usd += np.array([done * self.lowest, *rest]) / 3600


def itemise(recording, case):
    rule, starts = Itemised(recording, case), range(0, recording.length - MAX_PROBES, 5 * START_EVERY)
    for start in starts:
        run_job(recording, case, rule, start)
    return rule.usd / len(starts) / on_demand_usd(case.work)


def features(recording, zone, knowledge):
    """What is known at each probe, from that probe and earlier ones."""
    at = np.arange(recording.length)
    opened = {name: np.array(fails[:-1]) > at for name, fails in recording.fails_at.items()}
    columns = [np.ones(len(at)), recording.prices[zone] - np.mean(recording.prices[zone])]
    day = 86400 // recording.gap
    if knowledge != KNOWLEDGE[0]:
        columns += [wave(2 * np.pi * at * recording.gap / 86400) for wave in (np.sin, np.cos)]
    if knowledge == KNOWLEDGE[2]:
        columns += [
            np.log1p((at - np.maximum.accumulate(np.where(up, -1, at))) / 5) for up in opened.values()
        ]
        columns.append(np.convolve(opened[zone], np.ones(day))[: len(at)] / np.minimum(at + 1, day))
    return np.array(columns).T


def fitted(recording, case, knowledge, until):
    """Each job's start and cost, under a rule fitted to jobs that start before `until`, or under greedy."""
    gap, interval = recording.gap, case.checkpoint or case.work
    starts = np.arange(0, recording.length - MAX_PROBES, START_EVERY)
    zones = [
        (
            np.array(recording.fails_at[zone]),
            np.array(prices),
            knowledge and features(recording, zone, knowledge),
        )
        for zone, prices in recording.prices.items()
    ]
    # The bill to finish: by intervals left, probes since the start, and job.
    usd = np.zeros((case.work // interval + 1, case.window // gap + 2, len(starts)), "f4")
    for elapsed in reversed(range(usd.shape[1])):
        offers = []
        for fails_at, prices, known in zones:
            jobs = np.flatnonzero(fails_at[starts + elapsed] > starts + elapsed)
            at, seen, solve = starts[jobs] + elapsed, None, None
            if knowledge:
                seen, taught = known[at], known[at] * (starts[jobs] < until)[:, None]
                solve = np.linalg.solve(taught.T @ taught + 1e-3 * np.eye(seen.shape[1]), taught.T)
            lasts = np.minimum(fails_at[at] - at, MAX_PROBES).astype(int) * gap
            offers.append((jobs, lasts, prices[at], seen, solve))
        for intervals in range(1, len(usd)):
            left = intervals * interval
            usd[intervals, elapsed] = on_demand_usd(left)
            if not case.at_risk(left) <= case.window - elapsed * gap - BOOT - left <= case.slack:
                continue
            waiting, best = usd[intervals, elapsed + 1], np.zeros(len(starts))
            usd[intervals, elapsed] = waiting
            for jobs, lasts, price, seen, solve in offers:
                lost, seconds = lasts < BOOT + left, np.minimum(lasts, BOOT + left)
                after = intervals - np.maximum(seconds - BOOT, 0) // interval
                launching = np.where(lost & (seconds < 3600), 0, seconds * price / 3600)
                launching += usd[after, elapsed + seconds // gap, jobs]
                saving = seen @ (solve @ (waiting[jobs] - launching)) if knowledge else 1 / price
                better = saving > best[jobs]
                best[jobs[better]] = saving[better]
                usd[intervals, elapsed, jobs[better]] = launching[better]
    return starts, usd[-1, 0] / on_demand_usd(case.work)


def mean_cost(cases, knowledge, *, until, since):
    results = (fitted(recording, case, knowledge, until) for recording, case in cases)
    return fmean(shares[starts >= since].mean() for starts, shares in results)


def main():
    regions = list(recordings("all"))
    whole = regions[0].length
    for title, checkpoint, _ in SETTINGS[:2]:
        cases = [
            (r, Case(int(hours * 3600), slack * 3600, checkpoint)) for r in regions for hours, slack in JOBS
        ]
        print(f"\ngreedy's bill, {title}; on-demand = 1")
        names = [(recording.region, f"{case.work / 3600:g}") for recording, case in cases]
        parts = [itemise(*each) for each in cases]
        rows = zip([*names, ("mean", "")], [*parts, np.mean(parts, axis=0)], strict=True)
        print_table(
            ("region", "hours", *PARTS, "total"),
            [(*name, *(f"{share:.3f}" for share in (*row, row.sum()))) for name, row in rows],
        )
        splits = ((whole // 2 - MAX_PROBES, whole // 2), (whole, 0))
        print_table(
            ("rule knows", "second half, fitted to the first", "all, fitted to all"),
            [
                (
                    known or "(greedy)",
                    *(f"{mean_cost(cases, known, until=u, since=s):.3f}" for u, s in splits),
                )
                for known in (None, *KNOWLEDGE)
            ],
        )


if __name__ == "__main__":
    if not DATA.is_dir():
        sys.exit("the recorded data is not in ../shared")
    main()
