"""A sweep as one object: its rows, the best by each measure, and the config that follows from it."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from operator import attrgetter
from typing import Any

from roigate.domain.durations import format_duration
from roigate.domain.formatting import counted
from roigate.simulation.data.target import Target
from roigate.simulation.parallel import Stage, quietly
from roigate.simulation.strategies.costs import Tariff
from roigate.simulation.strategies.schedules import Trigger
from roigate.simulation.strategies.strategies import Trainer
from roigate.simulation.strategies.sweep import Row, returns, roi_unit, sweep

_BEST = {"mean_loss": min, "cost_usd": min, "roi": max, "mean_roi": max, "net_usd": max}


def sweep_rows(
    trainers: Sequence[Trainer],
    triggers: Sequence[Trigger],
    tariff: Tariff,
    loss_value: float | None,
    *,
    jobs: int | None = None,
    stage: Stage = quietly,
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
    rows: Sequence[Row], tariff: Tariff, loss_value: float | None, target: Target, model: str, delay_rows: int
) -> dict[str, Any]:
    best = {
        measure: choose(known, key=attrgetter(measure))
        for measure, choose in _BEST.items()
        if (known := [row for row in rows if row.updates and getattr(row, measure) is not None])
    }
    by = "roi" if loss_value is None else "net_usd"
    chosen = best[by] if by in best and getattr(best[by], by) > 0 else None
    return {
        "loss_value": loss_value,
        "roi_unit": roi_unit(tariff, loss_value),
        "rows": rows,
        "best": best,
        "recommendation": {
            "by": by,
            "row": chosen,
            "least_loss_wins_above_usd": chosen and _overtakes_at(best["mean_loss"], chosen),
            "config": _config(chosen, tariff, loss_value, target, model, delay_rows),
        },
    }


def _overtakes_at(accurate: Row, cheap: Row) -> float | None:
    """The value of a unit of loss above which the first nets more than the second."""
    further = accurate.gain - cheap.gain
    return max(accurate.cost_usd - cheap.cost_usd, 0.0) / further if further > 0 else None


def _config(
    row: Row | None, tariff: Tariff, loss_value: float | None, target: Target, model: str, delay_rows: int
) -> str:
    def span(rows: int) -> str:
        duration = format_duration(timedelta(seconds=max(min(rows * tariff.row_hours * 3_600, 3e9), 1)))
        return f'"{duration}"  # {counted(rows, "row")}'

    name = re.sub(r"[^A-Za-z0-9]+", "-", model)[:40].strip("-").lower() or "model"
    lines = [f"[models.{name}]", f'loss = "{target.loss.name}"']
    if options := target.loss.options.model_dump(exclude_none=True):
        lines.append(f"loss_options = {_toml(options)}")
    lines.append(
        "# loss_value = ...  roigate acts only once this is set"
        if loss_value is None
        else f"loss_value = {loss_value!r}"
    )
    if delay_rows:
        lines.append(f"label_delay = {span(delay_rows)}")
    if row is None:
        return "\n".join([*lines, 'policy = "never"'])
    policy = f"drift-alarm:detector={row.detector}" if row.detector else "periodic:every=1"
    return "\n".join([*lines, f"window = {span(row.interval)}", f'policy = "{policy}"'])


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
