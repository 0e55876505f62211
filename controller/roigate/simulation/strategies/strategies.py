"""The five adaptation strategies: what each keeps between updates, and what one update does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roigate.domain.errors import InputError
from roigate.simulation.data.stream import Stream
from roigate.simulation.learners.base import Floats, Learner, Model, Rows
from roigate.simulation.learners.linear import Linear, LinearLearner


@dataclass(frozen=True, slots=True)
class Strategy:
    name: str
    title: str
    keeps_model: bool
    keeps_summary: bool
    keeps_buffer: bool
    method: str
    """What one update does, in plain words."""

    @property
    def path_dependent(self) -> bool:
        """Whether a version depends on when the versions before it were made."""
        return self.keeps_model and not self.keeps_summary


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy(
            "incremental", "fully incremental", True, False, False, "correct the model from the newest row"
        ),
        Strategy(
            "summary",
            "summary incremental",
            True,
            True,
            False,
            "refit from a running summary, kept row by row",
        ),
        Strategy("batch", "batch incremental", True, False, True, "correct the model from all new rows"),
        Strategy(
            "summary-batch",
            "summary batch incremental",
            True,
            True,
            True,
            "refit from a running summary, kept in batches",
        ),
        Strategy(
            "nonincremental", "nonincremental", False, False, True, "rebuild the model from the latest rows"
        ),
    )
}


def find_strategy(name: str, learner: Learner) -> Strategy:
    if name not in STRATEGIES:
        raise InputError(f"there is no strategy {name!r}. Use one of {', '.join(STRATEGIES)}")
    if STRATEGIES[name].keeps_model and not learner.incremental:
        raise InputError(
            f"this learner can only be rebuilt, so the strategy {name} is not open to it. "
            "Use --strategy nonincremental, or a learner that updates, such as ridge or hoeffding-tree"
        )
    return STRATEGIES[name]


@dataclass(frozen=True, slots=True)
class Trained:
    """A version, and what its strategy carries on to the next."""

    model: Model
    summary: Any
    end: int
    """It knows the labels of the rows before this one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trainer:
    """One learner under one strategy on one stream."""

    stream: Stream
    learner: Learner
    strategy: Strategy
    first_rows: int
    buffer_rows: int | None = None
    """What a nonincremental update is rebuilt from. None means the rows since the update before."""

    def described(self) -> dict[str, Any]:
        return {
            "strategy": self.strategy.name,
            "first_rows": self.first_rows,
            "buffer_rows": self.buffer_rows,
        }

    def first(self) -> Trained:
        x, y = self.stream.x[: self.first_rows], self.stream.y[: self.first_rows]
        model = self.learner.update(None, x, y) if self.strategy.keeps_model else self.learner.fit(x, y)
        summary = self.learner.summarise(None, x, y) if self.strategy.keeps_summary else None
        return Trained(model, summary, self.first_rows)

    def starts(self, previous_ends: Rows, ends: Rows) -> Rows:
        """The first row that each update learns from."""
        if self.strategy.name == "incremental":
            return ends - 1
        if self.strategy.keeps_model or self.buffer_rows is None:
            return previous_ends
        return np.maximum(ends - self.buffer_rows, 0)

    def advance(self, previous: Trained, end: int) -> Trained:
        """The version after `previous`, which may be changed in the making."""
        return self.update(previous, int(self.starts(np.array(previous.end), np.array(end))), end)

    def update(self, previous: Trained, start: int, end: int) -> Trained:
        x, y = self.stream.x[start:end], self.stream.y[start:end]
        if self.strategy.keeps_summary:
            summary = self.learner.summarise(previous.summary, x, y)
            return Trained(self.learner.refresh(previous.model, summary), summary, end)
        if self.strategy.keeps_model:
            return Trained(self.learner.update(previous.model, x, y), None, end)
        return Trained(self.learner.fit(x, y), None, end)

    @property
    def batched(self) -> bool:
        """Whether `weights` can make all versions at once."""
        return isinstance(self.learner, LinearLearner) and not self.strategy.path_dependent

    def weights(self, schedules: Sequence[Rows]) -> Iterator[Floats]:
        """For each schedule, the weights of the first version and of what `advance` gives at each end."""
        learner, x, y, first = self.learner, self.stream.x, self.stream.y, self.first()
        if not isinstance(learner, LinearLearner) or not isinstance(first.model, Linear):
            raise TypeError("only linear learners are solved in batches")
        ends = np.concatenate(schedules)
        if not len(ends):
            weights, positions = first.model.weights[None], ends
        elif self.strategy.keeps_summary:
            # A summary holds the same rows however often it was read, so schedules share their versions.
            distinct, positions = np.unique(ends, return_inverse=True)
            later = slice(first.end, distinct[-1])
            weights = learner.refresh_many(
                first.model, first.summary, x[later], y[later], distinct - first.end
            )
        else:
            previous = np.concatenate([np.append(first.end, each)[:-1] for each in schedules])
            weights, positions = (
                learner.fit_many(x, y, self.starts(previous, ends), ends),
                np.arange(len(ends)),
            )
        for own in np.split(positions, np.cumsum([len(each) for each in schedules[:-1]], dtype=np.intp)):
            yield np.concatenate([first.model.weights[None], weights[own]])
