"""Retraining against staleness: the best interval, what moving to it saves, and how sure that is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from roigate.audit.results import Verdict
from roigate.audit.staleness.curves import Curves, mean_shapes, shapes
from roigate.audit.staleness.regressions import Array

CONFIDENCE_TO_SLOW, CONFIDENCE_TO_SPEED = 0.95, 0.98
"""The chance that a change pays, before it is advised. Advice to spend more has to be surer."""
MIN_SAVING_SHARE = 0.03
"""The least saving, as a share of retraining plus staleness. It is an interval about a quarter off."""
KEEP_TOLERANCE = 0.15
"""`keep` needs a saving above this share to be ruled out."""
MAX_EXTRAPOLATION = 3
_FALLBACK_QUANTILES = (0.5, 0.4, 0.3, 0.2, 0.1)


@dataclass(frozen=True, kw_only=True)
class Tradeoff:
    """Time is in windows, and money in USD per window."""

    curves: Curves
    rows: float
    retrain_usd: float
    current: float
    shortest: float
    longest: float
    min_saving_usd: float
    """A saving below this is not worth anyone's time."""

    def staleness_usd(self, intervals: Array, loss_value: float) -> Array:
        """By curve and interval. A version is never taken to improve with age."""
        return np.maximum(self.curves.mean_over(intervals), 0.0) * self.rows * loss_value

    def best_by_curve(self, loss_value: float) -> Array:
        intervals, gains = self._gains
        worth = self.curves.scale * self.rows * loss_value
        best = np.full(len(worth), float(self.longest))
        for shape in np.unique(self.curves.shape):
            own = (self.curves.shape == shape) & (worth > 0)
            best[own] = np.interp(self.retrain_usd / worth[own], gains[:, shape], intervals)
        return best

    def costs_usd(self, intervals: Array, loss_value: float) -> Array:
        return self.retrain_usd / intervals + self.staleness_usd(intervals, loss_value)

    def cash_saved_usd(self, interval: float) -> float:
        return self.retrain_usd * (1 / self.current - 1 / interval)

    def most_saved_usd(self, loss_value: float) -> Array:
        """By curve, what moving to that curve's own best interval saves."""
        best = self.best_by_curve(loss_value)
        change = self.curves.mean_over(np.array([self.current]))[:, 0] - self.curves.mean_over_own(best)
        cash_usd = self.retrain_usd * (1 / self.current - 1 / best)
        return cash_usd + np.where(self.curves.scale > 0, change, 0.0) * self.rows * loss_value

    def advise(self, loss_value: float) -> tuple[Verdict, float]:
        """The likeliest best interval or, if moving that far might lose money, a shorter, safe move."""
        by_curve = np.sort(self.best_by_curve(loss_value))
        best = float(by_curve[len(by_curve) // 2])
        slower = best > self.current
        shares = np.array(_FALLBACK_QUANTILES if slower else [1 - share for share in _FALLBACK_QUANTILES])
        moves = np.minimum(by_curve[(shares * len(by_curve)).astype(int)], self.max_advised)
        costs = self.costs_usd(np.array([self.current, *moves]), loss_value)
        worthwhile = max(MIN_SAVING_SHARE * float(np.median(costs[:, 0])), self.min_saving_usd)
        for move, savings in zip(moves.tolist(), costs[:, 0] - costs[:, 1:].T, strict=True):
            significant = np.mean(savings > 0) >= (CONFIDENCE_TO_SLOW if slower else CONFIDENCE_TO_SPEED)
            if significant and (move > self.current) == slower and np.median(savings) >= worthwhile:
                if slower:
                    return "slow-down", move
                # A week that grows harder day by day would look the same, and would not be helped.
                return "cannot-tell" if self.curves.design.method == "locked-sawtooth" else "speed-up", move
        near = self.most_saved_usd(loss_value) <= np.maximum(
            KEEP_TOLERANCE * costs[:, 0], self.min_saving_usd
        )
        small = np.median(costs[:, 0] - costs[:, 1]) < worthwhile
        return "keep" if small and np.mean(near) >= 0.95 else "cannot-tell", float(moves[0])

    def holds_between(self, loss_value: float) -> tuple[float | None, float | None]:
        """The range of `loss_value` over which the verdict stays as it is."""
        verdict = self.advise(loss_value)[0]

        def edge(direction: int) -> float | None:
            inside = 0.0
            for outside in (0.5, 1, 2, 3, 4, 6, 9, 14, 20):
                if self.advise(loss_value * 2.0 ** (direction * outside))[0] != verdict:
                    break
                inside = outside
            else:
                return None
            while outside - inside > 0.04:
                middle = (inside + outside) / 2
                same = self.advise(loss_value * 2.0 ** (direction * middle))[0] == verdict
                inside, outside = (middle, outside) if same else (inside, middle)
            return float(loss_value * 2.0 ** (direction * inside))

        return edge(-1), edge(1)

    def balanced_loss_value(self) -> float | None:
        """At this value, the current interval is the best one."""
        now = np.array([self.current])
        return self._value_of(self.current * (self.curves.at(now) - self.curves.mean_over(now)))

    def break_even_loss_value(self) -> float | None:
        """At this value ROI_T is 1: a retrain costs what a second interval in service would lose more."""
        means = self.curves.mean_over(np.array([self.current, 2 * self.current]))
        return self._value_of(2 * self.current * (means[:, 1] - means[:, 0]))

    def _value_of(self, gains: Array) -> float | None:
        """None unless the gain is clearly above zero."""
        significant = np.quantile(gains, 0.05) > 0 and self.retrain_usd > 0
        return self.retrain_usd / (float(np.median(gains)) * self.rows) if significant else None

    @cached_property
    def max_advised(self) -> float:
        """Where no staleness shows, it may yet begin at ages that nobody has seen."""
        if np.quantile(self.curves.scale, 0.01) > 0:
            return self.longest
        return min(
            MAX_EXTRAPOLATION * max(self.curves.design.oldest - self.curves.lag, self.current), self.longest
        )

    @cached_property
    def _gains(self) -> tuple[Array, Array]:
        """By shape, what a retrain must cost for each interval T to be the best: T·(f(T) - mean f)."""
        curves, intervals = self.curves, np.geomspace(self.shortest, self.longest, 160)
        excess = shapes(curves.lag + intervals, curves.gap) - mean_shapes(intervals, curves.gap, curves.lag)
        return intervals, np.maximum.accumulate(intervals[:, None] * excess)
