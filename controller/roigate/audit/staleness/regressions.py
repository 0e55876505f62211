"""What in a model's logs can tell the effect of age from everything else that moves its loss.

Each design is a regression of loss per row on a function of age, with the nuisances taken out.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from math import hypot, sqrt
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from roigate.audit.history import DAY, MIN_RETRAINS, WEEK
from roigate.audit.results import Method
from roigate_policies import Window

Array: TypeAlias = NDArray[np.float64]
Shapes: TypeAlias = Callable[[Array], Array]
"""From ages to one column for each candidate shape of the staleness curve. The first is a straight line."""

_EPISODES_PER_KNOT = 3
_MAX_KNOTS = 32
_LOCKED_SHARE = 0.15
_FULL_WEIGHT_SHARE = 0.5
"""An episode with less than this share of the usual labelled rows loses weight in proportion."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    method: Method
    losses: Array
    shapes: Array
    """Like `losses`: one row per observation, weighted, and free of the nuisances."""
    episodes: NDArray[np.intp]
    """Errors are correlated within an episode, and between neighbouring ones."""
    instrument: Array
    """The instrumental variable for age. See `_weighted_by_time`."""
    oldest: float
    overlap: float = 1.0
    """How many episodes share a version, and so its random effect."""
    bias_sd: float = 0.0
    """The standard deviation of the slope's bias, from the calendar or from what triggered retrains."""


@dataclass(frozen=True, slots=True)
class Logs:
    """The windows in which a version of known age served. Ages are in windows, at the window's middle."""

    windows: Sequence[Window]
    trained: Mapping[str, float]
    length: timedelta
    irregular: bool

    def age(self, window: Window, version: str) -> float:
        return max(window.index + 0.5 - self.trained[version], 0.0)

    def episodes(self) -> NDArray[np.intp]:
        """A rollback stays in the episode in which it happened."""
        newest = np.maximum.accumulate([self.trained[window.served] for window in self.windows])
        return np.unique(newest, return_inverse=True)[1]


def paired(logs: Logs, shapes: Shapes, max_age: float) -> Design | None:
    """Another version's loss less the served one's, on the same rows: a window's difficulty cancels."""
    rows, others = [], set()
    # A challenger that never served does not part one episode from the next.
    serving = {logs.trained[window.served] for window in logs.windows}
    training_times = sorted(
        serving | {trained for trained in logs.trained.values() if trained <= logs.windows[0].index}
    )
    rank = {version: bisect_left(training_times, trained) for version, trained in logs.trained.items()}
    for window, episode in zip(logs.windows, logs.episodes().tolist(), strict=True):
        served = window.served
        for version in window.losses.keys() & logs.trained.keys() - {served}:
            ages, behind = (logs.age(window, version), logs.age(window, served)), rank[served] - rank[version]
            # The version just before counts at any age, or the calm times with few retrains would drop out.
            if behind == 1 or max(ages) <= max_age:
                difference = (window.losses[version] - window.loss) / window.rows
                rows.append((episode, rank[served], abs(behind), difference, *ages, window.labelled))
                others.add(version)
    if len(others) < MIN_RETRAINS:
        return None
    episodes, ranks, behind, differences, ages, served_ages, labelled = np.array(sorted(rows)).T
    _, first, episodes = np.unique(episodes, return_index=True, return_inverse=True)
    weights = np.sqrt(labelled / labelled.mean())
    columns = (shapes(ages) - shapes(served_ages)) * weights[:, None]
    # What a version gains over the one before is the drift of the time between them.
    gaps = np.diff(training_times, prepend=training_times[0])[np.maximum.reduceat(ranks, first).astype(int)]
    episode_rows = np.bincount(episodes, labelled)
    gaps = gaps * np.minimum(episode_rows / (_FULL_WEIGHT_SHARE * np.median(episode_rows)), 1.0)
    return Design(
        method="paired",
        losses=differences * weights,
        shapes=columns,
        episodes=episodes,
        instrument=_weighted_by_time(columns[:, 0], columns[:, 0], episodes, gaps),
        oldest=float(max(ages.max(), served_ages.max())),
        overlap=(float(behind.max()) + 1) / 2,
    )


def sawtooth(logs: Logs, shapes: Shapes, anchor: str | None = None) -> Design | None:
    """The served loss, which climbs with age and drops at each retrain, on top of trend and calendar."""
    if anchor:
        shared = [window for window in logs.windows if anchor in window.losses and anchor != window.served]
        logs = replace(logs, windows=shared)
    episodes = logs.episodes()
    if episodes[-1] < MIN_RETRAINS:
        return None
    index = np.array([window.index for window in logs.windows])
    labelled = np.array([window.labelled for window in logs.windows])
    ages = np.array([logs.age(window, window.served) for window in logs.windows])
    losses = np.array([(w.loss - (w.losses[anchor] if anchor else 0.0)) / w.rows for w in logs.windows])
    if len(index) < 2 * (episodes[-1] + 1):
        return None

    weights = np.sqrt(labelled / labelled.mean())[:, None]
    data = np.column_stack([losses, shapes(ages)]) * weights
    trend = _trend(index, min(int(episodes[-1] + 1) // _EPISODES_PER_KNOT, _MAX_KNOTS)) * weights
    nuisances = np.column_stack([trend, _calendar(index, logs.length) * weights])
    detrended, adjusted = _residuals(trend, data), _residuals(nuisances, data)
    age_variation = float(detrended[:, 1] @ detrended[:, 1])
    if age_variation < 0.05 * len(index):
        return None
    method: Method = "anchored" if anchor else "sawtooth"
    bias_sd = 0.0
    if adjusted[:, 1] @ adjusted[:, 1] < _LOCKED_SHARE * age_variation:
        # Retrains keep step with the calendar. An anchor cancels most of its pattern, and nothing else does.
        method = "anchored" if anchor else "locked-sawtooth"
        bias_sd = _calendar_bias_sd(detrended, adjusted, nuisances.shape[1] - trend.shape[1])
        nuisances, adjusted = trend, detrended

    # Prais-Winsten: where the errors are autocorrelated, the drop at a retrain says more than the climb.
    # It also keeps a bad spell that set off a retrain, and then passed, from being credited to that retrain.
    errors = _residuals(adjusted[:, 1:2], adjusted[:, :1])[:, 0]
    autocorrelation = float(
        np.clip(errors[1:] @ errors[:-1] / max(float(errors @ errors), 1e-300), 0.0, 0.95)
    )
    lengths = np.bincount(episodes).astype(float)
    centred_ages = (ages - (np.bincount(episodes, ages) / lengths)[episodes])[:, None] * weights
    if not bias_sd:
        nuisances, data, centred_ages = (
            _whitened(each, index, autocorrelation) for each in (nuisances, data, centred_ages)
        )
        adjusted = _residuals(nuisances, data)
    instrument = line = adjusted[:, 1]
    if logs.irregular:
        # A drop belongs to the episode that it ends.
        by_time = _weighted_by_time(
            centred_ages[:, 0], data[:, 1], np.concatenate([[0], episodes[:-1]]), lengths
        )
        instrument = _residuals(nuisances, by_time[:, None])[:, 0]
        if instrument @ line < 1e-9:
            return None
        # Least squares misreads retrains that follow drift, and this misreads those that follow a bad spell.
        disagreement = (instrument / (instrument @ line) - line / (line @ line)) @ adjusted[:, 0]
        bias_sd = hypot(bias_sd, disagreement * np.linalg.norm(line))
    return Design(
        method=method,
        losses=adjusted[:, 0],
        shapes=adjusted[:, 1:],
        episodes=episodes,
        instrument=instrument,
        oldest=float(ages.max()),
        bias_sd=bias_sd,
    )


def anchor_of(logs: Logs) -> str | None:
    """A version scored in most windows, such as the first one kept frozen, shows their difficulty."""
    counts = Counter(version for w in logs.windows for version in w.losses if version != w.served)
    return next((version for version, count in counts.most_common(1) if 2 * count > len(logs.windows)), None)


def _weighted_by_time(instrument: Array, line: Array, episodes: NDArray[np.intp], lengths: Array) -> Array:
    """Weights each episode in proportion to the time that it stands for.

    Least squares would not. A policy retrains often while the concept drifts and seldom while it is calm,
    so the fit would be that of one kind of time alone. No episode gets over a third of the weight.
    """
    influence = np.bincount(episodes, instrument * line, len(lengths))
    target = np.minimum(lengths, np.sort(lengths)[:-2].sum())
    scaled: Array = (
        instrument
        * np.divide(target, influence, out=np.zeros(len(influence)), where=influence > 1e-9)[episodes]
    )
    return scaled


def _trend(index: NDArray[np.intp], pieces: int) -> Array:
    """A linear spline, with too few knots to follow a single episode."""
    place = (index - index[0]) / (index[-1] - index[0]) * max(pieces, 1)
    basis: Array = np.maximum(1 - np.abs(place[:, None] - np.arange(max(pieces, 1) + 1)), 0.0)
    return basis


def _calendar(index: NDArray[np.intp], length: timedelta) -> Array:
    """Indicators of the day of the week and the hour of the day, where the logs span several."""
    hours = index * (length / timedelta(hours=1))
    span = length * int(index[-1] - index[0])
    columns = [np.empty((len(index), 0))]
    for period, phase in ((WEEK, hours // 24 % 7), (DAY, hours % 24 // 1)):
        if 2 * length <= period <= span / 2:
            columns.append(phase[:, None] == np.unique(phase)[1:])
    return np.column_stack(columns)


def _calendar_bias_sd(detrended: Array, adjusted: Array, phases: int) -> float:
    """A curved calendar pattern may also have a slope, so twice its curvature counts as possible bias."""
    line = _residuals(detrended[:, 1:2], detrended[:, :1])
    noise = float(adjusted[:, 0] @ adjusted[:, 0])
    curvature = float(np.sum(line**2)) - noise - (phases - 1) * noise / max(len(line) - phases, 1)
    return 2 * sqrt(max(curvature, 1e-300))


def _whitened(columns: Array, index: NDArray[np.intp], autocorrelation: float) -> Array:
    correlation = np.concatenate([[0.0], autocorrelation ** np.diff(index)])[:, None]
    whitened: Array = (columns - correlation * np.roll(columns, 1, axis=0)) / np.sqrt(1 - correlation**2)
    return whitened


def _residuals(nuisances: Array, columns: Array) -> Array:
    """What least squares leaves of each column."""
    fitted = np.linalg.lstsq(nuisances.T @ nuisances, nuisances.T @ columns, rcond=1e-10)[0]
    rest: Array = columns - nuisances @ fitted
    return rest
