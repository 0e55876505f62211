"""The join of predictions to labels, by id.

A record changes an example. The example's old part in the sums is taken out and its new part put in,
so the sums depend on what is known, and never on the order or the batches in which it came.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

import msgspec
from msgspec.structs import replace as copied

from roigate.domain.calendar import ORIGIN
from roigate.domain.records import Label, Prediction
from roigate.evidence.losses import Loss
from roigate.evidence.sums import Sums, Tally
from roigate.evidence.values import Value, as_array

MICROSECOND = timedelta(microseconds=1)
DAY_US = 86_400_000_000


def micros(time: datetime) -> int:
    """Microseconds since window 0 began, so that one division gives a window or a day."""
    return (time - ORIGIN) // MICROSECOND


@dataclass(frozen=True)
class EvidenceRules:
    """How one model's records become evidence."""

    loss: Loss
    window: timedelta
    sample_rate: float = 1.0
    retention: timedelta = timedelta(days=180)
    default_label: Value | None = None
    label_delay: timedelta = timedelta(0)

    @cached_property
    def window_us(self) -> int:
        return self.window // MICROSECOND

    @cached_property
    def basis(self) -> str:
        """Sums on one basis mean nothing on another."""
        return hashlib.sha256(f"{self.window_us} {self.loss.definition}".encode()).hexdigest()[:16]


class VersionPrediction(msgspec.Struct, array_like=True, gc=False):
    """One version's prediction for an example."""

    version: str
    time_us: int
    value: Value
    shadow: bool
    weight: float
    sample_rate: float
    """The rate when it was sent, so that a new rate does not rescale the past."""
    loss: float | None = None
    """Kept, so that exactly what went into the sums can be taken out."""


class Example(msgspec.Struct, array_like=True, gc=False):
    """All that is known about one id."""

    answers: list[VersionPrediction]
    label: Value | None = None
    label_time_us: int | None = None
    basis: int = 0
    """The sums that it is counted in, by their place among the bases that the model has had."""

    @property
    def day(self) -> int | None:
        """The day of its last prediction, by which it expires."""
        if len(self.answers) == 1:
            return self.answers[0].time_us // DAY_US
        return max((answer.time_us // DAY_US for answer in self.answers), default=None)


@dataclass(slots=True)
class Receipt:
    """What became of the records that were sent."""

    received: int = 0
    stored: int = 0
    """Records that were new, or corrected an earlier one."""
    unchanged: int = 0
    """Repeats, and records outdated by one with a greater time."""
    expired: int = 0
    """Predictions for days whose raw rows have expired. They cannot be told from repeats."""

    def add(self, other: "Receipt") -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


@dataclass(slots=True)
class Changes:
    """What to add to the sums of each window."""

    window_us: int
    windows: defaultdict[int, Sums] = field(default_factory=lambda: defaultdict(Sums))

    def count(self, examples: Iterable[Example], sign: float) -> None:
        length = self.window_us
        own: defaultdict[tuple[int, str, bool, float], list[VersionPrediction]] = defaultdict(list)
        for example in examples:
            answers = example.answers
            if len(answers) == 1:
                only = answers[0]
                own[only.time_us // length, only.version, not only.shadow, only.sample_rate].append(only)
                continue
            # An id is one row of a window's traffic, even if a shadow was not marked as one.
            taken = set()
            for answer in sorted(answers, key=lambda answer: (answer.time_us, answer.version)):
                window = answer.time_us // length
                served = not answer.shadow and window not in taken
                own[window, answer.version, served, answer.sample_rate].append(answer)
                if served:
                    taken.add(window)
                    if example.label is not None:
                        self._compare(window, answer, answers, sign)
        for (window, version, served, rate), answers in own.items():
            tally = self.windows[window].own.setdefault((version, served, rate), Tally())
            losses = [sign * each.weight * each.loss for each in answers if each.loss is not None]
            tally.rows.append(sign * len(answers))
            tally.weight += [sign * each.weight for each in answers]
            tally.labelled.append(sign * len(losses))
            tally.labelled_weight += [sign * each.weight for each in answers if each.loss is not None]
            tally.losses.setdefault(version, []).extend(losses)

    def _compare(
        self, window: int, served: VersionPrediction, answers: list[VersionPrediction], sign: float
    ) -> None:
        group = served.version, tuple(sorted([answer.version for answer in answers])), served.sample_rate
        compared = self.windows[window].compared
        tally = compared.get(group) or compared.setdefault(group, Tally())
        tally.labelled.append(sign)
        tally.labelled_weight.append(sign * served.weight)
        for answer in answers:
            if answer.loss is not None:
                tally.losses.setdefault(answer.version, []).append(sign * served.weight * answer.loss)


def with_predictions(
    known: dict[str, Example], records: Sequence[Prediction], sample_rate: float, receipt: Receipt
) -> dict[str, Example]:
    """The examples that the records change. Those in `known` are left as they were."""
    changed: dict[str, Example] = {}
    for record in records:
        time_us = (record.time - ORIGIN) // MICROSECOND
        answer = VersionPrediction(
            record.version, time_us, record.prediction, record.shadow, record.weight, sample_rate
        )
        example = changed.get(record.id) or known.get(record.id)
        if example is None:
            changed[record.id] = Example([answer])
            continue
        earlier = next((each for each in example.answers if each.version == record.version), None)
        if earlier is not None and (earlier.time_us > time_us or copied(earlier, loss=None) == answer):
            receipt.unchanged += 1
            continue
        answers = [copied(each) for each in example.answers if each is not earlier]
        changed[record.id] = Example([*answers, answer], example.label, example.label_time_us)
    return changed


def with_labels(known: dict[str, Example], records: Sequence[Label], receipt: Receipt) -> dict[str, Example]:
    """A label with a time outranks one without, so that replaying a file cannot undo a correction."""
    changed: dict[str, Example] = {}
    for record in records:
        time_us = None if record.time is None else micros(record.time)
        example = changed.get(record.id) or known.get(record.id)
        if example is None:
            changed[record.id] = Example([], record.label, time_us)
            continue
        outranked = example.label_time_us is not None and (time_us is None or time_us < example.label_time_us)
        if outranked or (example.label == record.label and example.label_time_us == time_us):
            receipt.unchanged += 1
        else:
            changed[record.id] = Example([copied(each) for each in example.answers], record.label, time_us)
    return changed


def score(examples: Iterable[Example], loss: Loss) -> None:
    """Give each answer of a labelled example its loss."""
    pairs = [(answer, each.label) for each in examples if each.label is not None for answer in each.answers]
    if pairs:
        values = loss.formula(
            as_array([answer.value for answer, _ in pairs]), as_array([y for _, y in pairs])
        )
        for (answer, _), value in zip(pairs, values.tolist(), strict=True):
            answer.loss = value
