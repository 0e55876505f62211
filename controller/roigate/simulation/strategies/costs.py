"""What a schedule of updates costs, in RAM-hours and in dollars (equations 2 to 4)."""

from dataclasses import dataclass, replace

import numpy as np

from roigate.simulation.learners.base import Floats
from roigate.simulation.strategies.metering import Meter
from roigate.simulation.strategies.schedules import UpdateSchedule
from roigate_policies.costs import Action, Rates, adaptation_cost, compute_ram_hours, opportunity_ram_hours
from roigate_policies.drift import LOSS_DETECTORS


@dataclass(frozen=True, slots=True, kw_only=True)
class Tariff:
    rates: Rates
    row_hours: float
    """C, the time between rows."""
    update_usd: float = 0.0
    """On top of what is metered: a worker's boot, a review."""
    copy_serves: bool = False

    @property
    def only_metered(self) -> bool:
        """Whether all cost is RAM-hours, so that it can be stated without a price."""
        return not (self.update_usd or self.rates.usd_per_label)


@dataclass(frozen=True, slots=True)
class UpdateCosts:
    """One entry for each update, with the rows that led up to it, and one for the rows after the last."""

    ram_hours: Floats
    usd: Floats


def spending(meter: Meter, schedule: UpdateSchedule, tariff: Tariff) -> UpdateCosts:
    last = len(meter.trainer.stream) - schedule.trigger.delay_rows
    *spans, tail = np.diff(schedule.ends, prepend=meter.trainer.first_rows, append=last).tolist()
    costs = {rows: _cost(meter, schedule, tariff, rows, updates=True) for rows in set(spans)}
    both = np.array([*map(costs.__getitem__, spans), _cost(meter, schedule, tariff, tail, updates=False)])
    return UpdateCosts(both[:, 0], both[:, 1])


def _cost(
    meter: Meter, schedule: UpdateSchedule, tariff: Tariff, rows: int, *, updates: bool
) -> tuple[float, float]:
    checking, trigger = schedule.checking, schedule.trigger
    step = replace(
        meter.step(rows, tariff.row_hours, updates=updates),
        detector_gib=schedule.detector_gib,
        detecting=Action(checking.hours * (rows // trigger.interval), checking.memory_gib),
    )
    # Labels are paid for where an update learns from them, or a detector watches them.
    learnt = rows - int(meter.trainer.starts(np.array(0), np.array(rows))) if updates else 0
    labels = rows if trigger.detector in (*LOSS_DETECTORS, "concept") else learnt
    cost = adaptation_cost([step], tariff.rates, copy_serves=tariff.copy_serves, labels=labels)
    ram_hours = compute_ram_hours([step]) + opportunity_ram_hours([step], copy_serves=tariff.copy_serves)
    return ram_hours, cost.total_usd + updates * tariff.update_usd
