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

from roigate.audit.history import DAY, WEEK
from roigate.audit.results import Method
from roigate_policies import Window

Array: TypeAlias = NDArray[np.float64]
Shapes: TypeAlias = Callable[[Array], Array]
"""From ages to one column for each candidate shape of the staleness curve. The first is a straight line."""

MIN_RETRAINS = 3
"""With fewer, a lucky or unlucky version cannot be told from the effect of age."""

_EPISODES_PER_KNOT = 3
_MAX_KNOTS = 32
_LOCKED_SHARE = 0.15
_THIN_SHARE = 0.5
"""An episode with less than this share of the usual labelled rows loses say in proportion."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    method: Method
    losses: Array
    shapes: Array
    """Like `losses`: one row per observation, weighted, and free of the nuisances."""
    episodes: NDArray[np.intp]
    """Errors are correlated within an episode, and between neighbouring ones."""
    probe: Array
    """The slope is read from `losses` times this. See `_by_time`."""
    oldest: float
    overlap: float = 1.0
    """How many episodes share a version, and so its luck."""
    doubt: float = 0.0
    """How much of the slope may be the calendar's, or that of what set retrains off. In units of `losses`."""


@dataclass(frozen=True, slots=True)
class Logs:
    """The windows in which a version of known age served. Ages are in windows, at the window's middle."""

    windows: Sequence[Window]
    born: Mapping[str, float]
    length: timedelta
    irregular: bool

    def age(self, window: Window, version: str) -> float:
        return max(window.index + 0.5 - self.born[version], 0.0)

    def episodes(self) -> NDArray[np.intp]:
        """A rollback stays in the episode in which it happened."""
        newest = np.maximum.accumulate([self.born[window.served] for window in self.windows])
        return np.unique(newest, return_inverse=True)[1]


def paired(logs: Logs, shapes: Shapes, reach: float) -> Design | None:
    """Another version's loss less the served one's, on the same rows: a window's difficulty cancels."""
    rows, others = [], set()
    # A challenger that never served does not part one episode from the next.
    serving = {logs.born[window.served] for window in logs.windows}
    births = sorted(serving | {born for born in logs.born.values() if born <= logs.windows[0].index})
    rank = {version: bisect_left(births, born) for version, born in logs.born.items()}
    for window, episode in zip(logs.windows, logs.episodes().tolist(), strict=True):
        served = window.served
        for version in window.losses.keys() & logs.born.keys() - {served}:
            ages, behind = (logs.age(window, version), logs.age(window, served)), rank[served] - rank[version]
            # The version just before counts at any age, or the calm times with few retrains would drop out.
            if behind == 1 or max(ages) <= reach:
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
    waits = np.diff(births, prepend=births[0])[np.maximum.reduceat(ranks, first).astype(int)]
    seen = np.bincount(episodes, labelled)
    waits = waits * np.minimum(seen / (_THIN_SHARE * np.median(seen)), 1.0)
    return Design(
        method="paired",
        losses=differences * weights,
        shapes=columns,
        episodes=episodes,
        probe=_by_time(columns[:, 0], columns[:, 0], episodes, waits),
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
    both = np.column_stack([trend, _calendar(index, logs.length) * weights])
    detrended, adjusted = _without(trend, data), _without(both, data)
    spread = float(detrended[:, 1] @ detrended[:, 1])
    if spread < 0.05 * len(index):
        return None
    method: Method = "anchored" if anchor else "sawtooth"
    doubt = 0.0
    if adjusted[:, 1] @ adjusted[:, 1] < _LOCKED_SHARE * spread:
        # Retrains keep step with the calendar. An anchor cancels most of its pattern, and nothing else does.
        method = "anchored" if anchor else "locked-sawtooth"
        doubt = _calendar_doubt(detrended, adjusted, both.shape[1] - trend.shape[1])
        both, adjusted = trend, detrended

    # Prais-Winsten: where a window's difficulty lingers, the drop at a retrain says more than the climb.
    # It also keeps a bad spell that set off a retrain, and then passed, from being credited to that retrain.
    errors = _without(adjusted[:, 1:2], adjusted[:, :1])[:, 0]
    lingering = float(np.clip(errors[1:] @ errors[:-1] / max(float(errors @ errors), 1e-300), 0.0, 0.95))
    lengths = np.bincount(episodes).astype(float)
    climb = (ages - (np.bincount(episodes, ages) / lengths)[episodes])[:, None] * weights
    if not doubt:
        both, data, climb = (_whitened(each, index, lingering) for each in (both, data, climb))
        adjusted = _without(both, data)
    probe = line = adjusted[:, 1]
    if logs.irregular:
        # A drop belongs to the episode that it ends.
        by_time = _by_time(climb[:, 0], data[:, 1], np.concatenate([[0], episodes[:-1]]), lengths)
        probe = _without(both, by_time[:, None])[:, 0]
        if probe @ line < 1e-9:
            return None
        # Least squares misreads retrains that follow drift, and this misreads those that follow a bad spell.
        apart = (probe / (probe @ line) - line / (line @ line)) @ adjusted[:, 0]
        doubt = hypot(doubt, apart * np.linalg.norm(line))
    return Design(
        method=method,
        losses=adjusted[:, 0],
        shapes=adjusted[:, 1:],
        episodes=episodes,
        probe=probe,
        oldest=float(ages.max()),
        doubt=doubt,
    )


def anchor_of(logs: Logs) -> str | None:
    """A version scored in most windows, such as the first one kept frozen, shows their difficulty."""
    counts = Counter(version for w in logs.windows for version in w.losses if version != w.served)
    return next((version for version, count in counts.most_common(1) if 2 * count > len(logs.windows)), None)


def _by_time(probe: Array, line: Array, episodes: NDArray[np.intp], lengths: Array) -> Array:
    """Gives each episode a say in proportion to the time that it stands for.

    Least squares would not. A policy retrains often while the concept drifts and seldom while it is calm,
    so the fit would be that of one kind of time alone. No episode gets over a third of the say.
    """
    said = np.bincount(episodes, probe * line, len(lengths))
    wanted = np.minimum(lengths, np.sort(lengths)[:-2].sum())
    scaled: Array = probe * np.divide(wanted, said, out=np.zeros(len(said)), where=said > 1e-9)[episodes]
    return scaled


def _trend(index: NDArray[np.intp], pieces: int) -> Array:
    """A broken line, too stiff to follow a single episode."""
    place = (index - index[0]) / (index[-1] - index[0]) * max(pieces, 1)
    hats: Array = np.maximum(1 - np.abs(place[:, None] - np.arange(max(pieces, 1) + 1)), 0.0)
    return hats


def _calendar(index: NDArray[np.intp], length: timedelta) -> Array:
    """Indicators of the day of the week and the hour of the day, where the logs span several."""
    hours = index * (length / timedelta(hours=1))
    span = length * int(index[-1] - index[0])
    columns = [np.empty((len(index), 0))]
    for period, phase in ((WEEK, hours // 24 % 7), (DAY, hours % 24 // 1)):
        if 2 * length <= period <= span / 2:
            columns.append(phase[:, None] == np.unique(phase)[1:])
    return np.column_stack(columns)


def _calendar_doubt(detrended: Array, adjusted: Array, phases: int) -> float:
    """A calendar pattern that bends could tilt as well, so twice its bend counts as doubt about the slope."""
    line = _without(detrended[:, 1:2], detrended[:, :1])
    noise = float(adjusted[:, 0] @ adjusted[:, 0])
    bend = float(np.sum(line**2)) - noise - (phases - 1) * noise / max(len(line) - phases, 1)
    return 2 * sqrt(max(bend, 1e-300))


def _whitened(columns: Array, index: NDArray[np.intp], lingering: float) -> Array:
    carried = np.concatenate([[0.0], lingering ** np.diff(index)])[:, None]
    whitened: Array = (columns - carried * np.roll(columns, 1, axis=0)) / np.sqrt(1 - carried**2)
    return whitened


def _without(nuisances: Array, columns: Array) -> Array:
    """What least squares leaves of each column."""
    fitted = np.linalg.lstsq(nuisances.T @ nuisances, nuisances.T @ columns, rcond=1e-10)[0]
    rest: Array = columns - nuisances @ fitted
    return rest
