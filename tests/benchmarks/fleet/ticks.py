"""A tick with ten times the models, where some of them buy scores every day.

Run as `python -m tests.benchmarks.fleet.ticks`. Each fleet has a year of windows and is at the end of a
month, with two months of score jobs behind it. Workers are scripted, so that only roigate's time counts.
"""

import argparse
import gc
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from roigate.cli.main import COLLECT_AFTER_OBJECTS
from roigate.domain.calendar import window_of
from roigate.domain.jobs import Cost, Job, Outcome, Quote
from roigate.domain.records import Label, LossRecord, Prediction, VersionRecord
from tests.site import DAY, Site

TODAY = datetime(2026, 3, 24, tzinfo=UTC)
CONFIG = "[budget]\nmonthly_usd = 1e9\nmax_workers = {workers}\n[defaults]\nloss_value = 0.4\n"
MODEL = '[models.m{at}]\ntrain = {{ launcher = "external", extra_usd = 25 }}\n'
SCORE = 'score = { command = ["true"] }\n'
COST = Cost(compute_usd=0.02)
QUOTE = Quote(launcher="local", expected=COST, worst_usd=0.5, seconds=60, source="made", as_of=None)


class Fleet:
    def __init__(self, folder, models, scored_share, workers, dry_run):
        self._scored = [f"m{at}" for at in range(round(models * scored_share))]
        tables = (MODEL.format(at=at) + SCORE * (at < len(self._scored)) for at in range(models))
        text = CONFIG.format(workers=workers or models) + "".join(tables)
        self.site = Site(folder, text, now=TODAY, dry_run=dry_run)
        self._random, self._put = np.random.default_rng(models), self.site.app.ingestor.put
        versions = [VersionRecord(name, TODAY - ago * DAY) for name, ago in (("old", 400), ("new", 380))]
        for model in self.site.app.config.models:
            self._put(model, "versions", versions, TODAY)
            self._put(model, "losses", [self._loss(TODAY - ago * DAY) for ago in range(365, 0, -1)], TODAY)
        done = {"kind": "score", "version": "", "outcome": Outcome(status="succeeded", cost=COST)}
        with self.site.app.ledger.write() as tx:
            for then in (TODAY - ago * DAY for ago in range(54, 0, -1)):
                for model in self._scored:
                    times = {
                        "created_at": then,
                        "ended_at": then,
                        "scored": {window_of(then, DAY) - 1: ("old",)},
                    }
                    tx.jobs.add(
                        Job(id=f"{model}{then}", model=model, quote=QUOTE, settings={}, **done, **times)
                    )
        self.site.tick()

    def close(self):
        self.site.close()

    def next_day(self):
        """The CPU seconds of the tick that finds a new window for every model, and the jobs that it opens."""
        site = self.site
        for model in site.app.config.models:
            if model in self._scored:
                ids = [f"{site.now}-{row}" for row in range(20)]
                self._put(
                    model, "predictions", [Prediction(id, site.now, "new", 7.5) for id in ids], site.now
                )
                self._put(model, "labels", [Label(id, 5.0) for id in ids], site.now)
            else:
                self._put(model, "losses", [self._loss(site.now)], site.now)
        with site.app.ledger.write() as tx:
            for model in self._scored:
                tx.models.set(model, to_score=("old",))
        started = time.process_time()
        opened = site.tick(DAY).opened
        seconds = time.process_time() - started
        with site.app.ledger.write() as tx:
            for job in tx.jobs.running():
                tx.jobs.update(
                    replace(job, outcome=Outcome(status="succeeded", cost=COST), ended_at=site.now)
                )
        return seconds, len(opened)

    def _loss(self, when):
        return LossRecord(when, "new", 1_000, 2_500 * self._random.lognormal(0, 0.1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=50, help="Of the smaller fleet.")
    parser.add_argument("--scored", type=float, default=0.5, help="The share that has a score command.")
    parser.add_argument("--workers", type=int, help="max_workers. By default, one for each model.")
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--days", type=int, default=5, help="The quickest of them counts.")
    chosen = parser.parse_args()
    gc.set_threshold(COLLECT_AFTER_OBJECTS)  # As in the daemon's process.
    sizes = chosen.models, 10 * chosen.models
    with ExitStack() as stack:
        fleets = []
        for size in sizes:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            fleet = Fleet(folder, size, chosen.scored, chosen.workers, chosen.dry_run)
            fleets.append(stack.enter_context(closing(fleet)))
        days = [[fleet.next_day() for fleet in fleets] for _ in range(chosen.days)]
    best = [min(each) for each in zip(*days, strict=True)]
    for size, (seconds, jobs) in zip(sizes, best, strict=True):
        print(f"{size:,} models: {seconds:.3f} s of CPU, {jobs:,} score jobs opened")
    print(f"Ten times the models take {best[1][0] / best[0][0]:.1f} times as long. The target is at most 11.")


if __name__ == "__main__":
    main()
