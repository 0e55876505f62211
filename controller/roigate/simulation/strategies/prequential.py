"""Test, then train: what each row was predicted to be by the version serving it, and by the one before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from roigate.simulation.learners.base import Floats, Model, Rows
from roigate.simulation.learners.linear import apply
from roigate.simulation.parallel import Stage, parallel_map
from roigate.simulation.strategies.schedules import UpdateSchedule
from roigate.simulation.strategies.strategies import Trainer


@dataclass(frozen=True, slots=True)
class PrequentialOutputs:
    """Outputs for the rows from `start` on. While the first version serves, it is its own `previous`."""

    start: int
    serving: Floats
    previous: Floats


def serving_edges(trainer: Trainer, schedule: UpdateSchedule) -> Rows:
    """The first row that each version serves, and the end of the stream."""
    starts = np.append(trainer.first_rows, schedule.ends) + schedule.trigger.delay_rows
    return np.append(starts, len(trainer.stream))


def each_version(trainer: Trainer, schedule: UpdateSchedule) -> Iterator[Model]:
    """The first version and each update. One may be changed in making the next."""
    trained = trainer.first()
    yield trained.model
    for end in schedule.ends.tolist():
        trained = trainer.advance(trained, end)
        yield trained.model


def one_by_one(trainer: Trainer, schedule: UpdateSchedule) -> PrequentialOutputs:
    edges = serving_edges(trainer, schedule)
    versions = zip(each_version(trainer, schedule), edges[:-1], _reach(edges), strict=True)
    return _joined(edges, [model.predict(trainer.stream.x[start:stop]) for model, start, stop in versions])


def on_all_cores(
    trainer: Trainer, schedules: Sequence[UpdateSchedule], jobs: int | None, stage: Stage
) -> Iterator[PrequentialOutputs]:
    """What `one_by_one` gives, for rebuilt versions. One that several schedules need is fitted once."""
    plans, stops = [], dict[tuple[int, int], int]()
    for schedule in schedules:
        edges, ends = serving_edges(trainer, schedule), np.append(trainer.first_rows, schedule.ends)
        buffers = list(zip([0, *trainer.starts(ends[:-1], ends[1:]).tolist()], ends.tolist(), strict=True))
        plans.append((edges, buffers))
        for buffer, stop in zip(buffers, _reach(edges).tolist(), strict=True):
            stops[buffer] = max(stop, stops.get(buffer, 0))
    work, on_version = (
        partial(_rebuilt, trainer, schedules[0].trigger.delay_rows),
        stage("Training", len(stops)),
    )
    outputs = {}
    for buffer, predicted in zip(stops, parallel_map(work, list(stops.items()), jobs), strict=True):
        outputs[buffer] = predicted
        on_version()
    for edges, buffers in plans:
        yield _joined(edges, [outputs[buffer] for buffer in buffers])


def all_at_once(trainer: Trainer, schedules: Sequence[UpdateSchedule]) -> Iterator[PrequentialOutputs]:
    """What `one_by_one` gives, for periodic schedules of a learner that is solved in batches."""
    for schedule, weights in zip(schedules, trainer.weights([each.ends for each in schedules]), strict=True):
        start, interval = trainer.first_rows + schedule.trigger.delay_rows, schedule.trigger.interval
        x, outputs = trainer.stream.x[start:], weights.shape[-1]
        # Each version and the one before it, side by side, so that one product gives both.
        pairs = np.concatenate([weights, np.concatenate([weights[:1], weights[:-1]])], axis=-1)
        whole = (len(weights) - 1) * interval
        blocks = apply(pairs[:-1], x[:whole].reshape(len(weights) - 1, interval, x.shape[1]))
        both = np.concatenate([blocks.reshape(whole, 2 * outputs), apply(pairs[-1], x[whole:])])
        yield PrequentialOutputs(start, both[:, :outputs], both[:, outputs:])


def _reach(edges: Rows) -> Rows:
    """Each version is tested to the end of the episode after its own."""
    return np.append(edges[2:], edges[-1])


def _joined(edges: Rows, by_version: list[Floats]) -> PrequentialOutputs:
    spans = list(zip(by_version, np.diff(edges), _reach(edges) - edges[:-1], strict=True))
    serving = [outputs[:own] for outputs, own, _ in spans]
    later = [outputs[own:both] for outputs, own, both in spans]
    return PrequentialOutputs(int(edges[0]), np.concatenate(serving), np.concatenate([serving[0], *later]))


def _rebuilt(trainer: Trainer, delay_rows: int, task: tuple[tuple[int, int], int]) -> Floats:
    ((start, end), stop), stream = task, trainer.stream
    model = trainer.learner.fit(stream.x[start:end], stream.y[start:end])
    return model.predict(stream.x[end + delay_rows : stop])
