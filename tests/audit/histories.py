"""Generated histories of daily windows, whose expected staleness at each age is known."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np

from roigate.audit.history import History
from roigate.config.jobs import ModelConfig
from roigate.control.quotes import quote_external
from roigate.domain.calendar import window_of
from roigate.domain.state import Deployment, VersionEntry
from roigate_policies import Window

DAY, MONTH_DAYS = timedelta(days=1), 365.25 / 12
START = datetime(2023, 1, 2, tzinfo=UTC)
DRIFTS = ("linear", "levelling", "quadratic", "wandering", "shocks", "none")


def history_of(losses, starts, rows, logs, retrain_usd, **settings):
    """`losses[v, t]` is the summed loss in window t of the version that starts at `starts[v]`."""
    first, windows = window_of(START, DAY), []
    for t, served in enumerate(np.searchsorted(starts, np.arange(len(rows)), side="right") - 1):
        oldest = {"previous": served - 1, "all": served - 24}.get(logs, served)
        kept = {*range(max(oldest, 0), served + 1), *([0] if logs == "frozen" else [])}
        shown = {f"v{v}": float(losses[v, t]) for v in kept}
        windows.append(Window(first + t, f"v{served}", shown, float(rows[t]), float(rows[t])))
    versions = [
        VersionEntry(
            name=f"v{v}", trained_at=START + t * DAY, first_served_at=START + t * DAY, cost_usd=retrain_usd
        )
        for v, t in enumerate(starts)
    ]
    model = ModelConfig(**{"loss_value": 1.0} | settings)
    return History(
        model="demand",
        settings=model,
        now=START + len(rows) * DAY,
        windows=windows,
        versions=versions,
        deployments=[Deployment(version=each.name, serving_from=each.trained_at) for each in versions],
        quote=None if retrain_usd is None else quote_external(model.train, versions),
    )


@dataclass(frozen=True)
class World:
    """A fresh version loses 1 a row on average. Every other size is relative to that."""

    drift: str = "linear"
    logs: str = "previous"
    """What is logged beside the served version: `previous`, `all`, the `frozen` first one, or nothing
    (`served`). `triggered` logs nothing either, and retrains when the loss is high."""
    every: int = 7
    best: float = 21.0
    """The price of a retrain is set so that this interval is the best one."""
    days: int = 365
    strength: float = 0.2
    """The expected excess loss at the longer of the two intervals."""
    noise: float = 0.02
    difficulty: float = 0.08
    """A factor that all versions share in a window."""
    lingering: float = 0.6
    """The autocorrelation of that factor."""
    quality: float = 0.01
    weekly: float = 0.1
    trend: float = 0.1
    rows: int = 2_000
    seed: int = 0

    def excess(self, ages):
        x = np.maximum(ages, 0) / max(self.best, self.every)
        bent = {"levelling": np.expm1(-x) / np.expm1(-1), "quadratic": x**2}
        return self.strength * bent.get(self.drift, x)

    @cached_property
    def retrain_usd(self):
        return float(self.rows * self.best * (self.excess(self.best) - self._mean_excess(self.best)))

    def month_usd(self, interval):
        stale = 0.0 if self.drift == "none" else self._mean_excess(interval)
        return MONTH_DAYS * (self.retrain_usd / interval + self.rows * stale)

    def best_interval(self):
        return self.days if self.drift == "none" else self.best

    def history(self, **settings):
        rng, days = np.random.default_rng(self.seed), np.arange(self.days)
        shared = np.zeros(self.days)
        for t, step in enumerate(rng.normal(size=self.days)):
            shared[t] = self.lingering * shared[t - 1] + np.sqrt(1 - self.lingering**2) * step
        week = rng.normal(size=7)
        factor = np.exp(self.difficulty * shared - self.difficulty**2 / 2)
        factor *= (1 + self.weekly * (week - week.mean()))[days % 7] * (
            1 + self.trend * (days / self.days - 0.5)
        )
        starts = self._starts(factor)
        rows = rng.poisson(self.rows, self.days)
        rates = 1 + self._staleness(rng, np.array(starts)) + self.quality * rng.normal(size=(len(starts), 1))
        rates = rates * factor + self.noise * rng.standard_t(5, rates.shape) * np.sqrt(3 / 5)
        price_usd = settings.get("train", {}).get("extra_usd", self.retrain_usd)
        return history_of(rates * rows, starts, rows, self.logs, price_usd, **settings)

    def _staleness(self, rng, starts):
        ages, daily = np.arange(self.days) + 0.5 - starts[:, None], self.excess(1.0)
        if self.drift == "wandering":
            # The concept takes a random walk, and a version loses its squared distance from it.
            walk = rng.normal(size=(2 * self.days, 12)).cumsum(axis=0) * np.sqrt(daily / 24)
            return ((walk[None, 1::2] - walk[2 * starts, None]) ** 2).sum(axis=2)
        if self.drift == "shocks":
            # Nothing changes for days, and then every version that exists is hurt at once.
            harm = (rng.poisson(1 / 10, 2 * self.days) * 5 * daily).cumsum()
            return harm[1::2] - harm[2 * starts, None]
        return self.excess(ages) * (self.drift != "none")

    def _starts(self, factor):
        if self.logs != "triggered":
            return list(range(0, self.days, self.every))
        starts = [0]
        for t in range(1, self.days):
            age = t - starts[-1]
            if age >= 2 * self.every or (
                age > self.every / 2 and factor[t - 1] > np.quantile(factor, 1 - 1 / self.every)
            ):
                starts.append(t)
        return starts

    def _mean_excess(self, interval):
        return float(np.mean(self.excess((np.arange(200) + 0.5) / 200 * interval)))


@dataclass(frozen=True)
class Spells(World):
    """Calm and drifting spells take turns at random. Over the long run, staleness is that of `linear`."""

    watched: bool = False
    """Retrains follow the drift, as under a policy, and do not keep to a timetable."""

    @cached_property
    def _harm(self):
        """By half day, all the harm that drift has done so far."""
        rng = np.random.default_rng([self.seed, 1])
        share, cycle_days = rng.uniform(0.25, 0.6), rng.uniform(60, 180)
        drifting, rates = rng.random() < share, []
        while len(rates) < 2 * self.days + cycle_days:
            mean_days = cycle_days * (share if drifting else 1 - share)
            rates += [drifting / share] * round(2 * rng.gamma(3, mean_days / 3))
            drifting = not drifting
        return np.cumsum(rates[-2 * self.days :]) * self.excess(0.5)

    def _staleness(self, rng, starts):
        return self._harm[1::2] - self._harm[2 * starts, None]

    def _starts(self, factor):
        if not self.watched:
            return super()._starts(factor)
        starts = [0]
        for t in range(1, self.days):
            harm = self._harm[2 * t] - self._harm[2 * starts[-1]]
            if harm >= self.excess(self.every) or t - starts[-1] >= 6 * self.every:
                starts.append(t)
        return starts
