"""Histories unlike those that the audit's method was developed on."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from tests.audit.histories import World, history_of

FEATURES, TRAINING_ROWS = 8, 400


@dataclass(frozen=True)
class Logarithmic(World):
    """A curve that is none of the audit's shapes."""

    def excess(self, ages):
        return self.strength * np.log1p(4 * np.maximum(ages, 0) / max(self.best, self.every)) / np.log(5)


@dataclass(frozen=True)
class Classifier(World):
    """Zero-one loss on a thousand rows a day. Versions err on the same rows where they can."""

    rows: int = 1_000

    def excess(self, ages):
        return 0.15 * super().excess(ages)

    def history(self, **settings):
        rng, starts = np.random.default_rng(self.seed), np.arange(0, self.days, self.every)
        ages = np.arange(self.days) + 0.5 - starts[:, None]
        season = (
            1 + self.weekly * (np.arange(self.days) % 7 >= 5) + self.difficulty * rng.normal(size=self.days)
        )
        shared = rng.binomial(self.rows, 0.1 * season)
        own = 0.02 + 0.1 * self.quality * rng.normal(size=(len(starts), 1)) + self.excess(ages)
        errors = shared + rng.binomial(self.rows, np.clip(own, 0, 0.8))
        return history_of(errors, starts.tolist(), np.full(self.days, self.rows), self.logs, self.retrain_usd)


@dataclass(frozen=True)
class Regression(World):
    """Least squares, really fitted, on a concept that wanders and reverts. The loss is absolute error."""

    rows: int = 200

    @property
    def memory_days(self):
        return 3 * max(self.best, self.every)

    def excess(self, ages):
        def error(age):
            drifted = self.strength * -np.expm1(-np.maximum(age, 0) / self.memory_days) * 4
            return np.sqrt(2 / np.pi * (1 + FEATURES / TRAINING_ROWS + drifted[..., None] * _spread())).mean(
                -1
            )

        return error(np.asarray(ages, float)) - error(np.zeros(()))

    def history(self, **settings):
        rng, starts = np.random.default_rng(self.seed), np.arange(0, self.days, self.every)
        kept, size = np.exp(-0.5 / self.memory_days), np.sqrt(2 * self.strength / FEATURES)
        concept = size * rng.normal(size=(2 * self.days, FEATURES))
        for half_day in range(1, len(concept)):
            concept[half_day] = kept * concept[half_day - 1] + np.sqrt(1 - kept**2) * concept[half_day]
        fitted = []
        for start in starts:
            x = rng.normal(size=(TRAINING_ROWS, FEATURES))
            fitted.append(np.linalg.lstsq(x, x @ concept[2 * start] + rng.normal(size=len(x)))[0])
        losses, fitted = np.zeros((len(starts), self.days)), np.array(fitted)
        for day in range(self.days):
            x, served = rng.normal(size=(self.rows, FEATURES)), day // self.every
            y, shown = (
                x @ concept[2 * day + 1] + rng.normal(size=self.rows),
                slice(max(served - 1, 0), served + 1),
            )
            losses[shown, day] = np.abs(fitted[shown] @ x.T - y).sum(axis=1)
        return history_of(losses, starts.tolist(), np.full(self.days, self.rows), self.logs, self.retrain_usd)


@cache
def _spread():
    """Quantiles of a squared distance in FEATURES dimensions, over its mean."""
    from scipy.stats import chi2

    return chi2.ppf((np.arange(32) + 0.5) / 32, FEATURES) / FEATURES
