"""From what the user asked for to what is trained: the sizes that were not given."""

import re
from collections.abc import Sequence
from dataclasses import replace

from roigate.domain.errors import InputError
from roigate.simulation.data.stream import Stream
from roigate.simulation.intervals import round_intervals
from roigate.simulation.learners.base import Learner
from roigate.simulation.learners.linear import LinearLearner
from roigate.simulation.policies.versions import FittedVersions
from roigate.simulation.strategies.strategies import STRATEGIES, Trainer, find_strategy

TRAINING_WINDOWS = 8
MIN_FIRST_ROWS = 120
ROWS_PER_FEATURE = 10
MAX_WINDOWS = 200_000
MAX_INTERVALS = 2_000
USUAL_INTERVALS = 12
# Default intervals start where a strategy makes at most this many updates.
QUICK_UPDATES, SLOW_UPDATES = 20_000, 200


def plan_trainer(
    stream: Stream,
    learner: Learner,
    strategy: str,
    *,
    first_rows: int | None,
    buffer_rows: int | None,
    delay_rows: int,
) -> Trainer:
    chosen = find_strategy(strategy, learner)
    first_rows = first_rows or usual_first_rows(stream)
    if first_rows + delay_rows >= len(stream):
        raise InputError(
            f"of {len(stream):,} labelled rows, the first training takes {first_rows:,} and the label delay "
            f"{delay_rows:,}, which leaves none to test on. Lower --first-rows or --label-delay"
        )
    return Trainer(
        stream=stream,
        learner=learner,
        strategy=chosen,
        first_rows=first_rows,
        buffer_rows=None if chosen.keeps_model else buffer_rows or learner.buffer_rows,
    )


def usual_first_rows(stream: Stream) -> int:
    return max(min(max(MIN_FIRST_ROWS, ROWS_PER_FEATURE * stream.x.shape[1]), len(stream) // 4), 1)


def plan_intervals(
    trainer: Trainer, named: Sequence[int], longest: int | None, delay_rows: int, *, watched: bool = False
) -> list[int]:
    """Those named and all up to `longest`; or else round ones, as short as the learner's speed allows."""
    rows = len(trainer.stream) - trainer.first_rows - delay_rows
    if len(named) + (longest or 0) > MAX_INTERVALS:
        raise InputError(f"a sweep takes at most {MAX_INTERVALS:,} intervals; name some with --interval")
    intervals = sorted({*named, *range(1, (longest or 0) + 1)})
    if not intervals:
        updates = (
            QUICK_UPDATES if isinstance(trainer.learner, LinearLearner) and not watched else SLOW_UPDATES
        )
        intervals = round_intervals(-(-rows // updates), max(rows // 4, 1), most=USUAL_INTERVALS)
    if intervals[-1] >= rows:
        raise InputError(
            f"an interval of {intervals[-1]:,} rows allows no update in the {rows:,} rows after the first "
            "training; lower --max-interval or --interval"
        )
    return intervals


def plan_versions(
    stream: Stream,
    learner: Learner,
    strategy: str,
    *,
    window_rows: int,
    first_rows: int | None = None,
    buffer_rows: int | None = None,
    label_delay: int = 0,
    jobs: int | None = None,
) -> FittedVersions:
    """By default each version learns from 8 windows, or fewer if that is over a quarter of the data."""
    windows = min(
        max(TRAINING_WINDOWS, -(-usual_first_rows(stream) // window_rows)), len(stream) // 4 // window_rows
    )
    first_rows = first_rows or min(buffer_rows or max(windows, 1) * window_rows, max(len(stream) // 2, 1))
    trainer = plan_trainer(
        stream,
        learner,
        strategy,
        first_rows=first_rows,
        buffer_rows=buffer_rows or learner.buffer_rows or first_rows,
        delay_rows=label_delay * window_rows,
    )
    versions = FittedVersions(trainer=trainer, window_rows=window_rows, label_delay=label_delay, jobs=jobs)
    if not 2 <= versions.windows <= MAX_WINDOWS:
        raise InputError(
            f"--window {window_rows} cuts the {len(stream) - versions.edges[0]:,} rows to test on "
            f"into {versions.windows:,}, and a replay needs 2 to {MAX_WINDOWS:,} windows; "
            f"make it {'smaller' if versions.windows < 2 else 'larger'}"
        )
    return versions


def plan_recipe(usual: FittedVersions, name: str) -> FittedVersions:
    """The same windows, with versions made by a strategy, or by `last-N`: rebuilt from the latest N rows."""
    trainer, length = usual.trainer, re.fullmatch(r"last-([1-9][0-9]{0,8})", name)
    if not length and name not in STRATEGIES:
        raise InputError(
            f"--recipe {name}: with --data, a recipe is last-N, which rebuilds from the latest N rows, "
            f"or one of {', '.join(STRATEGIES)}"
        )
    strategy = find_strategy("nonincremental" if length else name, trainer.learner)
    rows = int(length[1]) if length else trainer.buffer_rows or trainer.first_rows
    other = replace(trainer, strategy=strategy, buffer_rows=None if strategy.keeps_model else rows)
    same = (other.strategy, other.buffer_rows) == (trainer.strategy, trainer.buffer_rows)
    return usual if same else replace(usual, trainer=other)


def recipe_name(trainer: Trainer) -> str:
    return trainer.strategy.name if trainer.strategy.keeps_model else f"last-{trainer.buffer_rows}"
