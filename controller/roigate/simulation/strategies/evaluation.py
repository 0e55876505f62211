"""One strategy's learning curve: prequential (cumulative, sliding or fading), or by periodic holdout."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from roigate.domain.errors import InputError
from roigate.simulation.data.target import Target
from roigate.simulation.learners.base import Floats, Rows
from roigate.simulation.strategies.costs import Tariff, spending
from roigate.simulation.strategies.measures import Measures, measures, totals
from roigate.simulation.strategies.prequential import (
    PrequentialOutputs,
    all_at_once,
    each_version,
    one_by_one,
    serving_edges,
)
from roigate.simulation.strategies.schedules import Trigger, UpdateSchedule, make_schedule
from roigate.simulation.strategies.strategies import Trainer
from roigate.simulation.strategies.sweep import meter_for

METHODS = ("cumulative", "sliding", "fading", "holdout")


@dataclass(frozen=True, slots=True, kw_only=True)
class Method:
    name: str
    every: int
    """Rows between the points of the curve."""
    size: int
    """The rows of a sliding window, or of each holdout."""
    fading: float
    """The weight of a row, as a share of the next one's."""

    def __post_init__(self) -> None:
        if self.name not in METHODS:
            raise InputError(f"there is no method {self.name!r}. Use one of {', '.join(METHODS)}")
        if not 0 < self.fading <= 1:
            raise InputError("--fading must be above 0 and at most 1, such as 0.999")
        if self.name == "holdout" and self.size >= self.every:
            raise InputError(f"a holdout of {self.size:,} in {self.every:,} rows leaves none; lower --size")


@dataclass(frozen=True, slots=True)
class Point:
    row: int
    measures: Measures
    updates: int
    ram_hours: float
    """Used by the updates so far."""


@dataclass(frozen=True, slots=True)
class Curve:
    points: list[Point]
    overall: Measures
    """On all rows tested, each counted once."""
    updates: int
    ram_hours: float
    cost_usd: float


def evaluate(trainer: Trainer, trigger: Trigger, method: Method, tariff: Tariff) -> Curve:
    stream, start = trainer.stream, trainer.first_rows + trigger.delay_rows
    marks = np.append(np.arange(start + method.every, len(stream), method.every), len(stream))
    if method.name == "holdout":
        marks = marks[np.diff(marks, prepend=start) > method.size]
        if not len(marks):
            raise InputError(f"the {len(stream) - start:,} rows to test on hold no holdout; lower --size")
        learner = _without_holdouts(trainer, marks, method.size)
        schedule = make_schedule(learner, trigger)
        positions = marks - method.size * np.arange(1, len(marks) + 1)
        serving = np.searchsorted(serving_edges(learner, schedule)[1:-1], positions, side="right")
        sums = list(_holdouts(trainer, learner, schedule, serving, marks, method.size))
        overall = np.sum(sums, axis=0)
    else:
        learner, schedule = trainer, make_schedule(trainer, trigger)
        serving = np.searchsorted(serving_edges(trainer, schedule)[1:-1], marks)
        quick = trainer.batched and trigger.detector is None
        tested = next(all_at_once(trainer, [schedule])) if quick else one_by_one(trainer, schedule)
        sums = list(_prequential(stream.target, tested, marks, method))
        overall = totals(stream.target, tested.serving, start)
    spent = spending(meter_for(learner, [schedule]), schedule, tariff)
    used = np.append(0.0, np.cumsum(spent.ram_hours))
    points = [
        Point(mark, measures(each), version, float(used[version]))
        for mark, each, version in zip(marks.tolist(), sums, serving.tolist(), strict=True)
    ]
    return Curve(points, measures(overall), len(schedule.ends), float(used[-1]), float(spent.usd.sum()))


def _prequential(target: Target, tested: PrequentialOutputs, marks: Rows, method: Method) -> Iterator[Floats]:
    fading, running = method.fading if method.name == "fading" else 1.0, np.zeros(1)
    for previous, mark in pairwise([tested.start, *marks.tolist()]):
        start = max(mark - method.size, tested.start) if method.name == "sliding" else previous
        outputs = tested.serving[start - tested.start : mark - tested.start]
        latest = totals(
            target, outputs, start, np.power(fading, np.arange(len(outputs), dtype=np.float64)[::-1])
        )
        running = latest if method.name == "sliding" else running * fading ** len(outputs) + latest
        yield running


def _without_holdouts(trainer: Trainer, marks: Rows, size: int) -> Trainer:
    """The rows just before each mark are held out: no version ever learns from them."""
    stream, held = trainer.stream, (marks[:, None] - np.arange(1, size + 1)).ravel()
    target = replace(stream.target, y=np.delete(stream.y, held, axis=0))
    return replace(trainer, stream=replace(stream, x=np.delete(stream.x, held, axis=0), target=target))


def _holdouts(
    whole: Trainer, learner: Trainer, schedule: UpdateSchedule, serving: Rows, marks: Rows, size: int
) -> Iterator[Floats]:
    for version, model in enumerate(each_version(learner, schedule)):
        for mark in marks[serving == version].tolist():
            yield totals(whole.stream.target, model.predict(whole.stream.x[mark - size : mark]), mark - size)
