"""The experiment of Žliobaitė, Budka and Stahl (2015), and a test of each of its claims."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from roigate.domain.errors import InputError
from roigate.simulation.data.stream import Stream
from roigate.simulation.learners.base import Floats
from roigate.simulation.learners.pls import Pls
from roigate.simulation.strategies.costs import Tariff
from roigate.simulation.strategies.metering import SECONDS_PER_HOUR, meter
from roigate.simulation.strategies.schedules import Trigger
from roigate.simulation.strategies.strategies import STRATEGIES, Trainer
from roigate.simulation.strategies.sweep import returns, sweep
from roigate_policies.costs import Rates

ROWS = 5_808
FIRST_ROWS = 120
INTERVALS = range(1, 241)
SHOWN_INTERVAL = 110
COMPARED = ("summary-batch", "nonincremental")


@dataclass(frozen=True, slots=True)
class PaperSeries:
    """One strategy's results, by interval."""

    mean_loss: Floats
    roi: Floats
    mean_roi: Floats
    adaptation_ram_seconds: Floats
    evaluation_ram_seconds: Floats
    episode_roi: Floats
    """ROI_T at SHOWN_INTERVAL, from the first adaptation."""


def paper_trainers(stream: Stream, forgetting: float | None = None) -> list[Trainer]:
    """The paper standardises all the data up front. Nowhere else does preprocessing see the future."""
    if len(stream) < ROWS or stream.target.classes:
        raise InputError(
            f"the experiment needs {ROWS:,} labelled rows and a numeric target; try `roigate sweep`"
        )
    x, y = (_standardised(values[:ROWS]) for values in (stream.x, stream.y))
    stream = replace(stream, x=x, target=replace(stream.target, y=y))
    learner = Pls(scale=False, forgetting=forgetting)
    return [
        Trainer(stream=stream, learner=learner, strategy=STRATEGIES[name], first_rows=FIRST_ROWS)
        for name in COMPARED
    ]


def run_experiment(
    trainers: list[Trainer], row_seconds: float | None
) -> tuple[dict[str, PaperSeries], dict[str, Any]]:
    """Without `row_seconds`, each row arrives as soon as the one before it has been predicted."""
    found = sweep(trainers, [Trigger(interval) for interval in INTERVALS])
    # Where ROI peaks is a finding here, and a cost read between metered sizes would pull it to one of them.
    meters = [meter(trainer, INTERVALS[0], INTERVALS[-1], every_size=True) for trainer in trainers]
    row_hours = meters[0].predicting.hours if row_seconds is None else row_seconds / SECONDS_PER_HOUR
    tariff, results = Tariff(rates=Rates(usd_per_ram_hour=0.0), row_hours=row_hours), {}
    for name, metered, each in zip(COMPARED, meters, found, strict=True):
        rows, episodes = zip(
            *(returns(metered, outcome, tariff, None) for outcome in each.outcomes), strict=True
        )
        results[name] = PaperSeries(
            mean_loss=np.array([row.mean_loss for row in rows]),
            roi=np.array([row.roi for row in rows]),
            mean_roi=np.array([row.mean_roi for row in rows]),
            adaptation_ram_seconds=np.array([row.ram_hours for row in rows]) * SECONDS_PER_HOUR,
            evaluation_ram_seconds=np.array([row.evaluation_ram_hours for row in rows]) * SECONDS_PER_HOUR,
            episode_roi=episodes[INTERVALS.index(SHOWN_INTERVAL)],
        )
    setting = {
        "rows": ROWS,
        "features": trainers[0].stream.x.shape[1],
        "first_rows": FIRST_ROWS,
        "forgetting": trainers[0].first().summary.forgetting,
        "row_seconds": row_hours * SECONDS_PER_HOUR,
        "frozen_mean_loss": found[0].outcomes[0].frozen_mean_loss,
        "intervals": list(INTERVALS),
        "shown_interval": SHOWN_INTERVAL,
    }
    return results, setting


def _standardised(values: Floats) -> Floats:
    return np.asarray(
        (values - values.mean(axis=0)) / np.where(np.ptp(values, axis=0), values.std(axis=0), 1.0)
    )
