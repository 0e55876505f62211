"""What adaptation uses, as equation 2 counts it: time and memory of the buffer, detector and update.

Timing every update of a run would give costs that jump with the machine's load. Instead single updates of a
few sizes are metered, each by the least CPU time of several repeats, and costs are read off that curve.
"""

import pickle
import time
import tracemalloc
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np

from roigate.simulation.learners.linear import LinearLearner
from roigate.simulation.strategies.strategies import Trained, Trainer
from roigate_policies.costs import Action, Step, evaluation_ram_hours

GIB = 2**30
SECONDS_PER_HOUR = 3_600
LINEAR_SIZES, ESTIMATOR_SIZES = 12, 5
REPEATS = 7
# Repeats stop here, after two. A slow update's time is steady enough.
PROBE_SECONDS = 1.0
# An estimator's cost is metered once it has learnt this many rows, because trees grow.
MATURE_ROWS = 4_096


@dataclass(frozen=True, slots=True, kw_only=True)
class Meter:
    trainer: Trainer
    sizes: tuple[int, ...]
    """Rows learnt from, in the updates that were metered."""
    updates: tuple[Action, ...]
    storing: Action
    """Putting one row in the buffer or the summary."""
    predicting: Action
    """One row."""
    comparing: Action
    """The losses of one row, for ROI."""
    row_gib: float
    summary_gib: float
    model_gib: float

    def step(self, rows: int, row_hours: float, *, updates: bool = True) -> Step:
        """Equation 2 for `rows` rows that arrive `row_hours` apart, and the update at their end."""
        strategy, buffer_rows = self.trainer.strategy, self.trainer.buffer_rows
        held = rows if strategy.keeps_model or buffer_rows is None else min(buffer_rows, self.sizes[-1])
        updating = Action(
            float(np.interp(held, self.sizes, [update.hours for update in self.updates])),
            float(np.interp(held, self.sizes, [update.memory_gib for update in self.updates])),
        )
        return Step(
            hours=rows * row_hours,
            buffer_gib=self.summary_gib + strategy.keeps_buffer * held * self.row_gib,
            buffering=Action(rows * self.storing.hours, self.storing.memory_gib),
            updating=updating if updates else Action(),
        )

    def evaluation_ram_hours(self, rows: int, row_hours: float) -> float:
        """Equation 10: keeping the earlier version for `rows` rows, running it, and comparing."""
        return evaluation_ram_hours(
            hours=rows * row_hours,
            model_gib=self.model_gib,
            predicting=[Action(rows * self.predicting.hours, self.predicting.memory_gib)],
            computing_roi=Action(rows * self.comparing.hours, self.comparing.memory_gib),
        )


def meter(trainer: Trainer, shortest: int, longest: int, *, every_size: bool = False) -> Meter:
    """Meter a strategy whose updates come between `shortest` and `longest` rows apart."""
    stream, learner, strategy = trainer.stream, trainer.learner, trainer.strategy
    trained = trainer.first()
    if strategy.keeps_model and len(stream) // 2 > trained.end:
        trained = trainer.advance(trained, min(len(stream) // 2, trained.end + MATURE_ROWS))
    if not strategy.keeps_buffer:
        shortest = longest = 1
    elif not strategy.keeps_model and trainer.buffer_rows:
        shortest = longest = min(trainer.buffer_rows, len(stream))
    count = LINEAR_SIZES if isinstance(learner, LinearLearner) else ESTIMATOR_SIZES
    spaced = np.arange(shortest, longest + 1) if every_size else np.geomspace(shortest, longest, count)
    sizes = np.unique(spaced.round().astype(int)).tolist()
    x, y = stream.x[trained.end - 1 : trained.end], stream.y[trained.end - 1 : trained.end]
    if strategy.keeps_buffer:
        storing = Action(measure(partial(np.copyto, x.copy(), x)).hours, (x.nbytes + y.nbytes) / GIB)
    elif strategy.keeps_summary:
        storing = measure(partial(learner.summarise, deepcopy(trained.summary), x, y))
    else:
        storing = Action()
    return Meter(
        trainer=trainer,
        sizes=tuple(sizes),
        updates=_updates(trainer, trained, sizes),
        storing=storing,
        predicting=measure(partial(trained.model.predict, x)),
        comparing=measure(partial(stream.target.losses, y, trained.end - 1)),
        row_gib=(x.nbytes + y.nbytes) / GIB,
        summary_gib=size_gib(trained.summary) if strategy.keeps_summary else 0.0,
        model_gib=size_gib(trained.model),
    )


def measure(action: Callable[[], object]) -> Action:
    return _measure([lambda: action])[0][0]


def size_gib(value: object) -> float:
    return len(pickle.dumps(value)) / GIB


def _updates(trainer: Trainer, trained: Trained, sizes: list[int]) -> tuple[Action, ...]:
    """One update of each size. How long PLS takes depends on the rows, so each is a mean of a few places."""
    linear = isinstance(trainer.learner, LinearLearner)
    places = (0.2, 0.4, 0.8) if linear else (0.6,)

    def prepare(size: int, place: float) -> Callable[[], object]:
        if trainer.strategy.name == "summary":
            return partial(trainer.learner.refresh, trained.model, trained.summary)
        start, changed = (
            int(place * (len(trainer.stream) - size)),
            trainer.strategy.keeps_model and not linear,
        )
        return partial(trainer.update, deepcopy(trained) if changed else trained, start, start + size)

    probes = _measure([partial(prepare, size, place) for size in sizes for place in places])
    # Python does not see what compiled code allocates, but an update holds at least what it makes.
    figures = np.array([(action.hours, max(action.memory_gib, made_gib)) for action, made_gib in probes])
    return tuple(Action(*pair) for pair in figures.reshape(len(sizes), -1, 2).mean(axis=1).tolist())


def _measure(prepares: Sequence[Callable[[], Callable[[], object]]]) -> list[tuple[Action, float]]:
    """The least CPU time and the peak memory of the action that each returns, and the size of its result.

    Repeats take turns, so that a busy spell of the machine falls on all alike.
    """
    rounds: list[list[float]] = []
    while len(rounds) < 2 or (len(rounds) < REPEATS and sum(map(sum, rounds)) < PROBE_SECONDS):
        rounds.append([_seconds(prepare()) for prepare in prepares])
    found = []
    for prepare, seconds in zip(prepares, zip(*rounds, strict=True), strict=True):
        action = prepare()
        tracemalloc.start()
        try:
            made = action()
            peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        found.append((Action(min(seconds) / SECONDS_PER_HOUR, peak_bytes / GIB), size_gib(made)))
    return found


def _seconds(action: Callable[[], object]) -> float:
    started = time.thread_time()
    action()
    return time.thread_time() - started
