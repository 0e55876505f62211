"""When a strategy updates: every so many rows, or when a detector says so."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from roigate.domain.errors import InputError
from roigate.simulation.data.stream import Stream
from roigate.simulation.learners.base import Rows
from roigate.simulation.strategies.metering import GIB, measure
from roigate.simulation.strategies.strategies import Trainer
from roigate_policies import HISTORY_WINDOWS
from roigate_policies.costs import Action
from roigate_policies.drift import LOSS_DETECTORS, loss_alarm, require

ALARM_P_VALUE = 0.001


@dataclass(frozen=True, slots=True)
class Trigger:
    interval: int
    """Rows between updates or, with a detector, between its checks."""
    detector: str | None = None
    delay_rows: int = 0
    """How late labels are. An update at a row serves from this many rows after it."""

    def __post_init__(self) -> None:
        try:
            require([] if self.detector is None else [self.detector])
        except ValueError as error:
            raise InputError(f"--detector: {error}") from error


@dataclass(frozen=True, slots=True)
class UpdateSchedule:
    trigger: Trigger
    ends: Rows
    """For each update, the row before which it knows the labels."""
    checking: Action
    """One check of the detector."""
    detector_gib: float


def make_schedule(trainer: Trainer, trigger: Trigger) -> UpdateSchedule:
    stream, interval = trainer.stream, trigger.interval
    last = len(stream) - trigger.delay_rows
    if trigger.detector is None:
        return UpdateSchedule(
            trigger, np.arange(trainer.first_rows + interval, last, interval), Action(), 0.0
        )
    trained, ends = trainer.first(), []
    # Like the live policy, a loss detector sees the mean loss of each of the latest windows.
    losses: deque[float] = deque(maxlen=HISTORY_WINDOWS)
    typical: Callable[[], bool] | None = None
    start = trained.end + trigger.delay_rows
    while (end := start + interval) < last:
        if trigger.detector in LOSS_DETECTORS:
            outputs = trained.model.predict(stream.x[start:end])
            losses.append(float(stream.target.losses(outputs, start).mean()))
            check = partial(_loss_rose, list(losses), trigger.detector, interval)
        else:
            reference = slice(trained.end - trainer.first_rows, trained.end)
            check = partial(_rows_differ, stream, reference, slice(start, end), trigger.detector)
        if typical is None or end <= last // 2:
            typical = check
        start = end
        if check():
            trained, start = trainer.advance(trained, end), end + trigger.delay_rows
            ends.append(end)
            losses.clear()
    rows_held = (trainer.first_rows + interval) * (stream.x.shape[1] + stream.y.shape[1])
    numbers_held = HISTORY_WINDOWS if trigger.detector in LOSS_DETECTORS else rows_held
    checking = measure(typical) if typical else Action()
    return UpdateSchedule(
        trigger, np.array(ends, dtype=np.intp), checking, numbers_held * stream.x.itemsize / GIB
    )


def _loss_rose(losses: list[float], detector: str, rows: int) -> bool:
    kind = next(name for name in LOSS_DETECTORS if name == detector)
    return loss_alarm(losses, kind, [rows] * len(losses)) is not None


def _rows_differ(stream: Stream, reference: slice, current: slice, test: str) -> bool:
    return stream.drift(reference, current, [test]).get(test, 1.0) < ALARM_P_VALUE
