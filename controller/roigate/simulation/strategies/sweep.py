"""Each strategy at each interval: its loss, its cost and its return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from roigate.simulation.learners.base import Floats, Rows
from roigate.simulation.parallel import Stage, no_progress, parallel_map
from roigate.simulation.strategies.costs import Tariff, spending
from roigate.simulation.strategies.measures import Measures, measures, totals
from roigate.simulation.strategies.metering import SECONDS_PER_HOUR, Meter, meter
from roigate.simulation.strategies.prequential import (
    PrequentialOutputs,
    all_at_once,
    on_all_cores,
    one_by_one,
    serving_edges,
)
from roigate.simulation.strategies.schedules import Trigger, UpdateSchedule, make_schedule
from roigate.simulation.strategies.strategies import Trainer
from roigate_policies.roi import roi

GROUP_NUMBERS = 10_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleResult:
    """How a schedule predicted. No price has touched it, so it serves for any."""

    schedule: UpdateSchedule
    measures: Measures
    frozen_mean_loss: float
    gain: float
    """The loss saved over the first version kept frozen."""
    episode_rows: Rows
    episode_gains: Floats
    """Equation 1, in units of loss."""


@dataclass(frozen=True, slots=True)
class StrategyResults:
    meter: Meter
    outcomes: list[ScheduleResult]


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    strategy: str
    buffer_rows: int | None
    """What a nonincremental update is rebuilt from, where that is a fixed number of rows."""
    interval: int
    detector: str | None
    updates: int
    mean_loss: float
    frozen_mean_loss: float
    gain: float
    mae: float | None
    accuracy: float | None
    kappa: float | None
    ram_hours: float
    evaluation_ram_hours: float
    cost_usd: float
    roi: float | None
    """Equation 7."""
    mean_roi: float | None
    """Equation 6."""
    net_usd: float | None
    break_even_loss_value: float | None


def sweep(
    trainers: Sequence[Trainer],
    triggers: Sequence[Trigger],
    *,
    jobs: int | None = None,
    stage: Stage = no_progress,
) -> list[StrategyResults]:
    """The trainers differ only in strategy and buffer. Either all triggers have a detector, or none has."""
    summarised: list[ScheduleResult] = []
    found = []
    for trainer in trainers:
        # The two summary strategies make the same versions, and differ only in what they hold and when.
        shared = summarised if trainer.strategy.keeps_summary else []
        outcomes, on_outcome = [], stage(trainer.strategy.title.capitalize(), len(triggers))
        for outcome in shared or _outcomes(trainer, triggers, jobs, stage):
            outcomes.append(outcome)
            on_outcome()
        if trainer.strategy.keeps_summary:
            summarised = outcomes
        found.append(
            StrategyResults(meter_for(trainer, [outcome.schedule for outcome in outcomes]), outcomes)
        )
    return found


def meter_for(trainer: Trainer, schedules: Sequence[UpdateSchedule]) -> Meter:
    spans = np.concatenate([np.diff(each.ends, prepend=trainer.first_rows) for each in schedules])
    return meter(trainer, int(spans.min()), int(spans.max())) if len(spans) else meter(trainer, 1, 1)


def roi_unit(tariff: Tariff, loss_value: float | None) -> str:
    if loss_value is not None:
        return "USD per USD"
    return "loss per RAM-second" if tariff.only_metered else "loss per USD"


def returns(
    metered: Meter, outcome: ScheduleResult, tariff: Tariff, loss_value: float | None
) -> tuple[Row, Floats]:
    """The outcome's row, and ROI_T of each of its episodes (equation 5), both in `roi_unit`."""
    spent, trigger = spending(metered, outcome.schedule, tariff), outcome.schedule.trigger
    in_ram = loss_value is None and tariff.only_metered
    costs, value = spent.ram_hours * SECONDS_PER_HOUR if in_ram else spent.usd, loss_value or 1.0
    cost_usd, rows = float(spent.usd.sum()), outcome.episode_rows
    by_episode = value * outcome.episode_gains / costs[:-1] if costs[:-1].all() else np.empty(0)
    row = Row(
        strategy=metered.trainer.strategy.name,
        buffer_rows=metered.trainer.buffer_rows,
        interval=trigger.interval,
        detector=trigger.detector,
        updates=len(rows),
        mean_loss=outcome.measures.mean_loss,
        frozen_mean_loss=outcome.frozen_mean_loss,
        gain=outcome.gain,
        mae=outcome.measures.mae,
        accuracy=outcome.measures.accuracy,
        kappa=outcome.measures.kappa,
        ram_hours=float(spent.ram_hours.sum()),
        evaluation_ram_hours=metered.evaluation_ram_hours(int(rows.sum()), tariff.row_hours),
        cost_usd=cost_usd,
        roi=roi(value * outcome.gain, float(costs.sum())),
        mean_roi=float(by_episode @ rows / rows.sum()) if len(by_episode) else None,
        net_usd=None if loss_value is None else loss_value * outcome.gain - cost_usd,
        break_even_loss_value=cost_usd / outcome.gain if outcome.gain > 0 else None,
    )
    return row, by_episode


def _outcomes(
    trainer: Trainer, triggers: Sequence[Trigger], jobs: int | None, stage: Stage
) -> Iterator[ScheduleResult]:
    stream, first = trainer.stream, trainer.first_rows
    # One baseline for all strategies, or one that starts badly would seem to gain the most.
    outputs = trainer.learner.fit(stream.x[:first], stream.y[:first]).predict(stream.x[first:])
    frozen = np.append(np.zeros(first), stream.target.losses(outputs, first))
    if triggers[0].detector or (trainer.strategy.keeps_model and not trainer.batched):
        yield from parallel_map(partial(_one_outcome, trainer, frozen), triggers, jobs)
        return
    for group in _groups(trainer, triggers):
        tests = all_at_once(trainer, group) if trainer.batched else on_all_cores(trainer, group, jobs, stage)
        for schedule, tested in zip(group, tests, strict=True):
            yield _outcome(trainer, frozen, schedule, tested)


def _groups(trainer: Trainer, triggers: Sequence[Trigger]) -> Iterator[list[UpdateSchedule]]:
    """Schedules whose weights, or for an estimator whose predictions, fit in memory together."""
    group: list[UpdateSchedule] = []
    (rows, features), outputs, held = trainer.stream.x.shape, trainer.stream.y.shape[1], 0
    for trigger in triggers:
        group.append(make_schedule(trainer, trigger))
        held += outputs * (len(group[-1].ends) * features if trainer.batched else 2 * rows)
        if held > GROUP_NUMBERS or trigger is triggers[-1]:
            yield group
            group, held = [], 0


def _one_outcome(trainer: Trainer, frozen: Floats, trigger: Trigger) -> ScheduleResult:
    schedule = make_schedule(trainer, trigger)
    return _outcome(trainer, frozen, schedule, one_by_one(trainer, schedule))


def _outcome(
    trainer: Trainer, frozen: Floats, schedule: UpdateSchedule, tested: PrequentialOutputs
) -> ScheduleResult:
    target, start = trainer.stream.target, tested.start
    edges = serving_edges(trainer, schedule) - start
    losses = target.losses(tested.serving, start)
    saved = target.losses(tested.previous, start) - losses
    return ScheduleResult(
        schedule=schedule,
        measures=measures(totals(target, tested.serving, start)),
        frozen_mean_loss=float(frozen[start:].mean()),
        gain=float((frozen[start:] - losses).sum()),
        episode_rows=np.diff(edges)[1:],
        episode_gains=np.add.reduceat(saved, edges[:-1])[1:],
    )
