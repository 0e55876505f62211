"""Choosing the design that says most about a model's staleness, and fitting it."""

from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np

from roigate.audit.history import DAY, History
from roigate.audit.results import Staleness, StalenessPoint
from roigate.audit.staleness.curves import Curves, fit, shapes
from roigate.audit.staleness.regressions import Logs, anchor_of, paired, sawtooth
from roigate.domain.calendar import ORIGIN

MAX_WINDOWS = 5_000
"""Only the latest are fitted, so that an audit's time is bounded."""
_MAX_AGE_GAPS = 3.0


def estimate(history: History, best_interval: Callable[[Curves], float | None]) -> Curves | None:
    """Comparisons with versions far older than the best interval would distort the curve where it matters."""
    logs, gaps = _logs(history), history.retrain_gaps
    if not (logs.windows and gaps):
        return None
    length = history.settings.window
    gap = max(median(gaps), 1.0)
    lag = median(
        max((version.first_served_at - ORIGIN) / length - logs.trained[version.name], 0.0)
        for version in history.dated
        if version.first_served_at
    )
    candidates = partial(shapes, gap=gap)

    def compared(max_age: float) -> Curves | None:
        design = paired(logs, candidates, lag + max_age)
        return fit(design, gap, lag) if design else None

    near = _MAX_AGE_GAPS * gap
    curves = compared(near) or compared(np.inf)
    for _ in range(2):
        best = best_interval(curves) if curves else None
        if best and 1.5 * best > near and _reaches_past(logs, lag + near):
            near = 2 * best
            curves = compared(near) or curves
    if curves and 2 * curves.retrains >= len({window.served for window in logs.windows}):
        return curves

    designs = (sawtooth(logs, candidates, anchor) for anchor in dict.fromkeys((anchor_of(logs), None)))
    fits = (fit(design, gap, lag) for design in designs if design)
    served = min(filter(None, fits), key=_interval_width, default=None)
    # A comparison assumes less, so it is preferred unless it is much less precise.
    return (
        curves
        if curves and not (served and 2 * _interval_width(served) < _interval_width(curves))
        else served
    )


def describe(curves: Curves, history: History, until: float) -> Staleness:
    """The curve for people, up to `until` windows in service."""
    days = history.settings.window / DAY
    service_times = np.linspace(0, until, 41)
    low, middle, high = (
        np.quantile(curves.at(service_times), (0.05, 0.5, 0.95), axis=0) * history.rows_per_window / days
    )
    return Staleness(
        method=curves.design.method,
        retrains=curves.retrains,
        oldest_days=(curves.design.oldest - curves.lag) * days,
        points=tuple(
            StalenessPoint(age_days=age, loss_per_day=loss, low=least, high=most)
            for age, loss, least, most in np.column_stack([service_times * days, middle, low, high]).tolist()
        ),
    )


def _logs(history: History) -> Logs:
    length = history.settings.window
    trained = {version.name: (version.trained_at - ORIGIN) / length for version in history.dated}
    # A version that was scored before its deployment existed by then.
    for window in history.windows:
        for version in window.losses:
            if trained.get(version, -np.inf) >= window.index + 1:
                trained[version] = window.index
    windows = [window for window in history.windows[-MAX_WINDOWS:] if window.served in trained]
    return Logs(windows, trained, length, history.irregular)


def _reaches_past(logs: Logs, age: float) -> bool:
    return any(
        logs.age(w, version) > age for w in logs.windows for version in w.losses if version in logs.trained
    )


def _interval_width(curves: Curves) -> float:
    low, high = np.quantile(curves.at(np.array([curves.gap])), (0.05, 0.95))
    return float(high - low)
