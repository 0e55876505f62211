"""A sweep as one object: its rows, the best by each measure, and the config that follows from it."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from roigate.simulation.parallel import Stage, no_progress
from roigate.simulation.strategies.costs import Tariff
from roigate.simulation.strategies.price_ranges import price_ranges
from roigate.simulation.strategies.schedules import Trigger
from roigate.simulation.strategies.strategies import Trainer
from roigate.simulation.strategies.sweep import Row, returns, roi_unit, sweep
from roigate.simulation.suggested_config import SuggestedModel

_BEST = {"mean_loss": min, "cost_usd": min, "roi": max, "mean_roi": max, "net_usd": max}


def sweep_rows(
    trainers: Sequence[Trainer],
    triggers: Sequence[Trigger],
    tariff: Tariff,
    loss_value: float | None,
    *,
    jobs: int | None = None,
    stage: Stage = no_progress,
) -> list[Row]:
    found = []
    if periodic := [trigger for trigger in triggers if not trigger.detector]:
        found += sweep(trainers, periodic, jobs=jobs, stage=stage)
    if alarmed := [trigger for trigger in triggers if trigger.detector]:
        found += sweep([with_sliding_buffer(each) for each in trainers], alarmed, jobs=jobs, stage=stage)
    return [
        returns(each.meter, outcome, tariff, loss_value)[0] for each in found for outcome in each.outcomes
    ]


def with_sliding_buffer(trainer: Trainer) -> Trainer:
    """At an alarm, the rows since the last update are mostly of the old concept, and may be any number."""
    if trainer.strategy.keeps_model:
        return trainer
    return replace(trainer, buffer_rows=trainer.buffer_rows or trainer.first_rows)


def sweep_report(
    rows: Sequence[Row], tariff: Tariff, model: SuggestedModel, *, priced: bool
) -> dict[str, Any]:
    """Unless an update is `priced`, the shortest interval looks free, so each price gets its own pick."""
    loss_value = model.loss_value
    best = {
        measure: choose(known, key=attrgetter(measure))
        for measure, choose in _BEST.items()
        if (known := [row for row in rows if row.updates and getattr(row, measure) is not None])
    }
    by = "roi" if loss_value is None else "net_usd"
    chosen = best[by] if by in best and getattr(best[by], by) > 0 else None
    ranges = [] if priced else price_ranges(rows)
    # Where nothing pays even for free, the price does not matter.
    ranges = ranges if len(ranges) > 1 else []
    return {
        "loss_value": loss_value,
        "roi_unit": roi_unit(tariff, loss_value),
        "rows": rows,
        "best": best,
        "recommendation": {
            "by": "price" if ranges else by,
            "row": None if ranges else chosen,
            "by_price": ranges,
            "least_loss_wins_above_usd": chosen and _overtakes_at(best["mean_loss"], chosen),
            "config": "\n".join(model.lines() + ([] if ranges else _policy_lines(chosen, model))),
        },
    }


def _overtakes_at(accurate: Row, cheap: Row) -> float | None:
    """The value of a unit of loss above which the first nets more than the second."""
    further = accurate.gain - cheap.gain
    return max(accurate.cost_usd - cheap.cost_usd, 0.0) / further if further > 0 else None


def _policy_lines(row: Row | None, model: SuggestedModel) -> list[str]:
    if row is None:
        return ['policy = "never"']
    policy = f"drift-alarm:detector={row.detector}" if row.detector else "periodic:every=1"
    return [f"window = {model.span(row.interval)}", f'policy = "{policy}"']
