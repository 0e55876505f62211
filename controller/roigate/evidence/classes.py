"""The classes that a model's predictions and labels have named, and whether they can be the same ones."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import msgspec

from roigate.evidence import probabilities
from roigate.evidence.losses import Loss
from roigate.evidence.values import Value, as_truth, canonical, class_name, marks_unknown, shown

SCORE = ""
"""Stands among the predicted classes for a single probability."""
_MAX_KEPT = 1_000
_FEW = 32
_CONVINCING_ROWS, _MANY_ROWS = 10, 200
_UNKNOWN_CODES = (-1.0, -9.0, -99.0, -999.0, -9999.0, 999.0, 9999.0)
_MEND = "Write both the same way or, if these really are different classes, list all in loss_options.classes"


class ClassReading(msgspec.Struct, frozen=True):
    """What the query needs to know of a model's classes. If it changes, every window is summed again."""

    non_labels: tuple[str, ...] = ()
    """Labels such as `unknown`, which no prediction names."""
    binary: bool = True
    """Whether `t`, `yes` and `1` are one class. Among many classes, T and Y may be two letters."""
    few: bool = True
    """Few enough to keep sums for each."""


class Classes(msgspec.Struct):
    """Rows by the name of their class. Only losses that need them have any."""

    predictions: dict[str, int] = {}
    labels: dict[str, int] = {}

    def count(self, field: str, values: Iterable[tuple[Value, int]], loss: Loss) -> None:
        """Add checked values of `prediction` or `label`, each with its number of rows."""
        counts = self.labels if field == "label" else self.predictions
        for value, rows in values:
            if field == "label" or not loss.takes_distributions:
                names = [class_name(value)] if isinstance(value, str) or loss.kind != "plugin" else []
            else:
                names = probabilities.classes_of(value, loss.classes) if isinstance(value, str) else [SCORE]
            for name in names:
                if name in counts or len(counts) < _MAX_KEPT or marks_unknown(name):
                    counts[name] = counts.get(name, 0) + rows

    def plus(self, other: "Classes") -> "Classes":
        def added(mine: dict[str, int], theirs: dict[str, int]) -> dict[str, int]:
            return dict((Counter(mine) + Counter(theirs)).most_common(2 * _MAX_KEPT))

        return Classes(added(self.predictions, other.predictions), added(self.labels, other.labels))

    def reading(self, loss: Loss) -> ClassReading:
        named = {*self.predictions, *map(class_name, [*loss.classes, loss.positive])}
        unknown = sorted(name for name in self.labels if marks_unknown(name) and name not in named)
        names = {*self.predictions, *self.labels} - {*unknown, SCORE}
        sides = [names & side.keys() for side in (self.predictions, self.labels)]
        # One side of nothing but true and false is enough, so that a stray class on the other does no harm.
        binary = not names or any(
            side and all(as_truth(canonical(name)) in (0.0, 1.0) for name in side) for side in sides
        )
        if loss.classes:
            binary = len(set(map(as_truth, loss.classes))) == len(loss.classes)
        return ClassReading(tuple(unknown), binary, len(names) <= _FEW)


def decode_classes(stored: str | None) -> Classes:
    return msgspec.json.decode(stored or "{}", type=Classes)


def class_fault(known: Classes, new: Classes, loss: Loss, default_label: Value | None = None) -> str | None:
    """Why the new rows cannot have the classes of the rest. A few rows may well share none by chance."""
    if loss.kind == "plugin" or not (new.predictions or new.labels):
        return None
    both = known.plus(new)
    if default_label is not None:
        both = both.plus(Classes(labels={class_name(default_label): _CONVINCING_ROWS}))
    reading = both.reading(loss)
    ignored, as_truths = {*reading.non_labels, SCORE}, reading.binary or loss.kind != "classes"
    said, true, new_said, new_true, known_true = (
        _values(counts, ignored, as_truths)
        for counts in (both.predictions, both.labels, new.predictions, new.labels, known.labels)
    )
    if loss.takes_distributions and SCORE in both.predictions:
        # Mistaken labels that are stored already must not bar their corrections.
        labels = new_true if SCORE in known.predictions else true
        if stray := [each for each in labels if each not in (0.0, 1.0)]:
            return (
                f"the label {shown(stray[0])} is not one of the classes 0, 1; name the positive class in "
                "loss_options.positive, or give each class a probability"
            )
    if loss.classes:
        return None
    if loss.options.positive is not None:
        positive = {as_truth(loss.positive): 1}
        for labels in (true, new_true) if new_true else ():
            fresh = labels is true or not labels.keys() & known_true.keys()
            if fresh and not labels.keys() & positive and _lacks_positive(labels, positive):
                return (
                    f"the labels have the classes {_shown(labels)}, and never loss_options.positive, "
                    f"{shown(loss.positive)}. {_MEND}"
                )
        return None
    for predictions, labels in ((said, true), (new_said, true), (said, new_true)):
        if predictions and labels and _differ(predictions, labels):
            return (
                f"the predictions have the classes {_shown(predictions)} and the labels {_shown(labels)}, "
                f"so they cannot be compared. {_MEND}"
            )
    return _unknown_code(said, true, new_true)


def _unknown_code(said: Mapping[Value, int], true: Mapping[Value, int], new: Collection[Value]) -> str | None:
    """A number that often stands for a missing label, and that a model of few classes has never predicted."""
    if not 2 <= len(said) <= _FEW or sum(said.values()) < sum(true.values()):
        return None
    for code in _UNKNOWN_CODES:
        if code in new and code not in said and true[code] >= _CONVINCING_ROWS:
            return (
                f"the label {shown(code)} is never predicted, and may stand for a missing label. If it does, "
                f"leave it empty or pass --missing={shown(code)}. If not, list it in loss_options.classes"
            )
    return None


def _values(counts: Mapping[str, int], ignored: Collection[str], as_truths: bool) -> dict[Value, int]:
    values: Counter[Value] = Counter()
    for name, rows in counts.items():
        if name not in ignored:
            values[as_truth(canonical(name)) if as_truths else canonical(name)] += rows
    return values


def _differ(said: Mapping[Value, int], true: Mapping[Value, int]) -> bool:
    only_said, only_true = said.keys() - true.keys(), true.keys() - said.keys()
    if _spelt_two_ways(only_said, only_true):
        return True
    if not said.keys() & true.keys():
        shapes = [
            {(type(each), probabilities.is_distribution(each)) for each in side} for side in (said, true)
        ]
        many = min(len(said), len(true)) > 1 and min(sum(said.values()), sum(true.values())) >= _MANY_ROWS
        return many or not shapes[0] & shapes[1] or (_repeats(said) and _repeats(true))
    if len(only_said) == len(only_true) == 1 and len(said) <= _FEW:
        # One class differs: 0 and 1 against -1 and 1, or classes counted from 0 against those counted from 1.
        fewest = min(said[min(only_said)], true[min(only_true)])
        return (len(said) == 2 and only_said | only_true == {0.0, -1.0}) or fewest >= _CONVINCING_ROWS
    return False


def _lacks_positive(labels: Mapping[Value, int], positive: Mapping[Value, int]) -> bool:
    """Labels of one class may all be negative. Of two, one would be the positive class."""
    return _spelt_two_ways(labels, positive) or len(labels) > 1


def _repeats(counts: Mapping[Value, int]) -> bool:
    """Whether there are several classes, and rows enough to have shown most of them."""
    return len(counts) > 1 and sum(counts.values()) >= 2 * len(counts)


def _spelt_two_ways(these: Iterable[Value], those: Iterable[Value]) -> bool:
    def folded(values: Iterable[Value]) -> set[str]:
        words = ("".join(filter(str.isalnum, each.casefold())) for each in values if isinstance(each, str))
        return {word for word in words if len(word) > 1}

    return bool(folded(these) & folded(those))


def _shown(counts: Mapping[Value, int]) -> str:
    common = sorted(counts, key=lambda each: (-counts[each], str(each)))
    return ", ".join(map(shown, common[:6])) + ", ..." * (len(common) > 6)
