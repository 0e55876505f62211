"""Whether a model's newest inputs or predictions, labelled or not, have shifted, and how to say so."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from roigate.domain.calendar import window_start
from roigate.domain.formatting import when
from roigate.evidence.losses import Floats
from roigate.evidence.values import Value, shown
from roigate_policies.drift.shifts import MIN_BLOCK_ROWS, Shift, lasting_shifts, summarise

MAX_CLASSES = 20
_CELLS_A_WINDOW, _LEAST_ROWS = 8_192, 32
_LISTED = 3
_WORDS = {
    "missing": "is missing in {now:.0%} of rows, up from {before:.0%}",
    "size": "went from a size of about {before:.3g} to {now:.3g}",
    "values": "moved from about {before:.4g} to {now:.4g}",
    "stuck": "is stuck at one value",
    "share": "went from {before:.0%} of rows to {now:.0%}",
}


@dataclass(frozen=True, slots=True)
class InputSample:
    window: int
    features: Mapping[str, Floats]
    predictions: Sequence[Value | None]

    @staticmethod
    def of(window: int, rows: Sequence[tuple[Mapping[str, float | None], Value | None]]) -> "InputSample":
        """From each row's features and prediction. Of wide rows fewer are kept, to bound the memory."""
        names = set().union(*(features for features, _ in rows))
        rows = rows[: max(_CELLS_A_WINDOW // (len(names) or 1), _LEAST_ROWS)]
        columns = {name: np.array([features.get(name) for features, _ in rows], float) for name in names}
        return InputSample(window, columns, [prediction for _, prediction in rows])


def describe_shifts(samples: Sequence[InputSample], length: timedelta, earliest: int) -> str | None:
    """An alert for what has shifted in window `earliest` or later, and still is. Samples are oldest first."""
    blocks = _blocks(samples)
    names = sorted({name for sample in samples for name in sample.features})
    classes = _classes(sample.predictions for sample in samples)
    titles = [f"the feature {name}" for name in names]
    titles += [f"the prediction {shown(each)}" for each in classes] or ["the prediction"]
    summaries = [summarise(np.vstack([_table(each, names, classes) for each in block])) for block in blocks]
    first = sum(block[-1].window < earliest for block in blocks)
    shifts = lasting_shifts(summaries, range(len(names), len(names) + len(classes)), first)
    if not shifts:
        return None
    since = window_start(blocks[min(shift.since for shift in shifts)][0].window, length)
    listed = "; ".join(f"{titles[shift.column]} {_words(shift)}" for shift in shifts[:_LISTED])
    more = f"; and {len(shifts) - _LISTED:,} more" if len(shifts) > _LISTED else ""
    return (
        f"Since {when(since)} UTC {listed}{more}. Check what feeds the model. "
        "What this costs is unknown until labels come, so it counts in no saving."
    )


def _words(shift: Shift) -> str:
    return _WORDS[shift.kind].format(before=shift.before, now=shift.now)


def _blocks(samples: Sequence[InputSample]) -> list[list[InputSample]]:
    """Quiet windows are pooled, from the newest back."""
    blocks: list[list[InputSample]] = [[]]
    for sample in reversed(samples):
        blocks[-1].insert(0, sample)
        if sum(len(each.predictions) for each in blocks[-1]) >= MIN_BLOCK_ROWS:
            blocks.append([])
    return blocks[-2::-1]


def _classes(predictions: Iterable[Sequence[Value | None]]) -> list[Value]:
    """The commonest classes, or none where predictions are numbers. Of two, one tells all."""
    counts = Counter(value for each in predictions for value in each if value is not None)
    if len(counts) > MAX_CLASSES and not any(isinstance(value, str) for value in counts):
        return []
    common = [value for value, _ in counts.most_common(MAX_CLASSES)]
    return common[1:] if len(common) == 2 else common


def _table(sample: InputSample, names: Sequence[str], classes: Sequence[Value]) -> Floats:
    absent = np.full(len(sample.predictions), np.nan)
    said: list[Sequence[object]] = [[value == each for value in sample.predictions] for each in classes]
    return np.array(
        [*(sample.features.get(name, absent) for name in names), *(said or [sample.predictions])], dtype=float
    ).T
