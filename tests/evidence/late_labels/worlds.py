"""Made-up models whose labels come late, summed as the ledger sums them, with the truth beside."""

from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np

from roigate.evidence.late_labels.assess import LabelRules, assess
from roigate.evidence.late_labels.matrix import MatrixCell, WindowMatrices
from roigate_policies import Window

NEVER = 10**6
HORIZONS = np.repeat(np.arange(1, 15), 100)


@dataclass
class World:
    """Windows 0 to `now - 1` are due. A label has come if its window plus its lag is before `now`."""

    now: int
    timed: bool = True
    windows: list = field(default_factory=list)
    matrices: dict = field(default_factory=dict)
    truth: dict = field(default_factory=dict)
    read: set = field(default_factory=set)

    def add(self, index, labels, lags, answers):
        """`answers` holds each version's predicted classes and losses. The first one served."""
        come, rows = index + lags < self.now, len(lags)
        self.truth[index] = {version: losses.sum() for version, (_, losses) in answers.items()}
        if not come.any():
            return
        scaled = {version: losses[come].mean() * rows for version, (_, losses) in answers.items()}
        self.windows.append(Window(index, next(iter(answers)), scaled, rows, int(come.sum())))
        shift = np.maximum(np.log2(np.maximum(lags, 1)).astype(int) - 3, 0)
        kept = np.where(come, (lags >> shift << shift) * self.timed, -1)
        by_version = {}
        for version, (predicted, losses) in answers.items():
            keys, places = np.unique(
                (kept * 3 + predicted + 1) * 3 + (labels + 1) * come, return_inverse=True
            )
            counts, sums = np.bincount(places), np.bincount(places, losses * come)
            by_version[version] = [
                MatrixCell(
                    ("", "0", "1")[key // 3 % 3],
                    ("", "0", "1")[key % 3] if key >= 0 else None,
                    key // 9 if key >= 0 and self.timed else None,
                    *(count, count, loss),
                )
                for key, count, loss in zip(keys.tolist(), counts.tolist(), sums.tolist(), strict=True)
            ]
        self.matrices[index] = WindowMatrices(by_version, rows)

    def assess(self, **rules):
        def read(windows):
            self.read.update(window.index for window in windows)
            return {window.index: self.matrices[window.index] for window in windows}

        return assess(
            self.windows, read, LabelRules(**{"length": timedelta(days=1), "now": self.now} | rules)
        )

    def error(self, windows, version="v1"):
        """Of their summed loss, as a share of the truth."""
        true = sum(self.truth[window.index][version] for window in windows)
        return sum(window.losses[version] for window in windows) / true - 1


def chargebacks(random, index, positive, flagged):
    return np.where(positive, random.exponential(3, len(positive)).astype(int), 20)


def classifier(lags=chargebacks, *, now=60, rows=2_000, timed=True, seed=0, shadow=False, **changes):
    """5% positives, half of them missed, and 1% false alarms. `changes` give those shares by window."""
    shares = {"positives": lambda _: 0.05, "missed": lambda _: 0.5, "false_alarms": lambda _: 0.01} | changes
    random, world = np.random.default_rng(seed), World(now, timed)
    for index in range(now):
        positive, luck = random.random(rows) < shares["positives"](index), random.random(rows)
        said = {
            "v1": np.where(positive, luck >= shares["missed"](index), luck < shares["false_alarms"](index))
        }
        if shadow:
            # It catches more, and so looks better on the positives alone, but is twice as bad in all.
            said["eager"] = np.where(positive, luck >= 0.1, luck < 0.07)
        answers = {name: (each.astype(int), (each != positive) * 1.0) for name, each in said.items()}
        world.add(index, positive.astype(int), lags(random, index, positive, said["v1"]), answers)
    return world


def forecaster(*, now=60, timed=True, seed=0, level=lambda _: 1.0, lags=None, shadow_from=None):
    """100 series at 14 horizons. The error grows with the horizon, and a flat shadow's does not."""
    random, world = np.random.default_rng(seed), World(now, timed)
    no_class = np.full(1_400, -1)
    for index in range(now):
        errors = np.abs(random.normal(size=1_400))
        answers = {"v1": (no_class, level(index) * errors * HORIZONS)}
        if shadow_from is not None and index >= shadow_from:
            answers["flat"] = (no_class, errors * 6)
        world.add(index, no_class, HORIZONS if lags is None else lags(random, index), answers)
    return world
