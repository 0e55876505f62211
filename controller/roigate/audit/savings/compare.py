"""A model's history beside the one that its schedule would have given."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from math import fsum, nan
from statistics import median, median_low

import numpy as np

from roigate.audit.history import DAY, WEEK, History
from roigate.audit.payments import PaidRetrain, nearest_slot, paid_retrains
from roigate.audit.prices import retrain_price
from roigate.audit.savings.ageing import SMOOTHING_WINDOWS, LossCells
from roigate.audit.savings.counterfactual import LossDifference, loss_difference
from roigate.audit.savings.results import NOT_IN_CHARGE, ModelSavings
from roigate.audit.summary import NO_PRICE
from roigate.domain.calendar import ORIGIN, window_of, window_start
from roigate.domain.formatting import counted
from roigate.domain.labels import describe_outliers

MIN_WINDOWS = 2 * SMOOTHING_WINDOWS + 1
"""With fewer, nothing tells how much the loss varies, so a difference has no range."""
MAX_QUIET = 4 * DAY
"""A longer gap in the evidence is missing labels, and not a weekend without traffic."""
MAX_UNLABELLED = 100_000


def compare(history: History, since: datetime | None = None) -> ModelSavings:
    """From `since`, or else from when roigate took charge, until now or the end of the records."""
    settings, since = history.settings, since or history.in_charge_since
    if since is None:
        return ModelSavings(model=history.model, since=None, missing=NOT_IN_CHARGE)
    until = max(_end(history), since)
    notes = (f"It ends with the records, on {until:%Y-%m-%d}.",) if until < history.now else ()
    found = ModelSavings(model=history.model, since=since, until=until, notes=notes)
    history = replace(history, now=until)
    if not (settings.slots or history.gate_answers):
        return replace(
            found, missing="The saving is not known, since there is no `schedule` to compare with."
        )

    every = paid_retrains(history)
    paid = [each for each in every if each.began >= since]
    first = history.first_sign
    # Before the first sign of the model, nothing says what either side would have done.
    start = max(since, first) if first else history.now
    slots = _slots(history, every, start)
    others = [job for job in history.jobs if job.kind != "train" and job.outcome and job.created_at >= since]
    scheduled_usd = _scheduled_usd(history, every, slots, since)
    spent_usd = _sum([*(each.usd for each in paid), *(job.cost_usd for job in others)])
    found = replace(
        found,
        retrains=sum(not each.failed for each in paid),
        scheduled_retrains=len(slots),
        scheduled_usd=scheduled_usd,
        spent_usd=spent_usd,
        scoring_usd=fsum(job.cost_usd for job in others if job.kind == "score"),
    )
    if scheduled_usd is None or spent_usd is None:
        return replace(found, missing=NO_PRICE)
    found = replace(found, cash_usd=(cash_usd := scheduled_usd - spent_usd))
    if settings.loss_value is None:
        return replace(found, missing="No `loss_value` is set, so a change of loss has no price.")
    difference = schedule_loss(history, start, every)
    if difference is None:
        why = f"What that did to prediction errors is not known until {MIN_WINDOWS} windows have labels."
        return replace(found, missing=history.withheld or why)
    loss_usd, margin_usd = difference.mean * settings.loss_value, difference.margin * settings.loss_value
    return replace(
        found,
        loss_usd=loss_usd,
        total_usd=cash_usd + loss_usd,
        low_usd=cash_usd + loss_usd - margin_usd,
        high_usd=cash_usd + loss_usd + margin_usd,
        notes=(*found.notes, *_notes(history, start, margin_usd)),
    )


def schedule_loss(history: History, start: datetime, paid: Sequence[PaidRetrain]) -> LossDifference | None:
    """In units of loss, over the whole windows since `start`. None where the evidence is too little."""
    length = history.settings.window
    began = {each.version.name: each.began for each in paid if each.version}
    # A version that was trained within a window of a slot stands for that slot's.
    dates = {v.name: nearest_slot(history, began.get(v.name, v.trained_at)) for v in history.versions}
    trained = {name: (date - ORIGIN) / length for name, date in dates.items()}
    known = [window for window in history.windows if window.served in trained]
    if not known:
        return None
    numbers = {None: 0, history.default_recipe: 0}
    for version in history.versions:
        numbers.setdefault(version.recipe, max(numbers.values()) + 1)
    recipes = {trained[version.name]: numbers[version.recipe] for version in history.versions}
    cells = [
        (window.index, trained[name], loss / window.rows)
        for window in known
        for name, loss in window.losses.items()
        if name in trained
    ]
    first = window_of(start + length / 2, length)
    compared = [(w.index, w.rows, trained[w.served]) for w in known if w.index >= first]
    serving, rows = _served(history, dates), history.rows_per_window
    for index in _unlabelled(history, first):
        date = (_at(serving, ORIGIN + (index + 0.5) * length) - ORIGIN) / length
        cells.append((index, date, nan))
        compared.append((index, rows, date))
    if not compared:
        return LossDifference(0.0, (0.0, 0.0, 0.0))

    planned = _planned(history, paid, start, _at(serving, start), dates)
    times = (ORIGIN + (index + 0.5) * length for index, _, _ in compared)
    scheduled = np.array([(_at(planned, time) - ORIGIN) / length for time in times])
    indexes, traffic, served = np.array(compared).T
    if len(known) < MIN_WINDOWS and ((served != scheduled).any() or any(map(recipes.get, served))):
        return None
    windows, dated, losses = np.array(sorted(cells)).T
    evidence = LossCells(windows.astype(np.intp), dated, losses, np.array([recipes[each] for each in dated]))
    cycles = [span // length for span in (WEEK, DAY) if not span % length]
    return loss_difference(evidence, indexes.astype(np.intp), traffic, served, scheduled, cycles)


def _end(history: History) -> datetime:
    """Now, unless nothing has been heard for long: then nobody knows what was retrained since."""
    length, last = history.settings.window, history.last_decision
    labelled = [
        window_start(window.index + 1, length) - timedelta.resolution for window in history.windows[-1:]
    ]
    signs = [
        *(version.trained_at for version in history.versions[-1:]),
        *(job.created_at for job in history.jobs[-1:] if job.status != "rehearsed"),
        *(answer.next_slot - timedelta.resolution for answer in history.gate_answers[-1:]),
        *([last.time] if last and last.quote and last.quote.launches else []),
    ]
    expected = [*signs, *(time + history.settings.label_delay for time in labelled)]
    silent = expected and history.now - max(expected) > max(MAX_QUIET, 3 * length)
    return max([*signs, *labelled]) if silent else history.now


def _slots(history: History, paid: Sequence[PaidRetrain], start: datetime) -> list[datetime]:
    """The schedule's or, with none, those in which the pipeline asked the gate."""
    asked = sorted({answer.slot for answer in history.gate_answers if answer.slot >= start})
    schedule = history.settings.slots
    slots = list(schedule.between(start, max([history.now, *asked]))) if schedule else asked
    first = history.versions[0] if history.versions else None
    if first is None or any(each.version is first for each in paid):
        return slots
    # The first version is no retrain, on either side.
    made_in = nearest_slot(history, first.trained_at)
    return [slot for slot in slots if slot != made_in or slot in asked]


def _scheduled_usd(
    history: History, paid: Sequence[PaidRetrain], slots: Sequence[datetime], since: datetime
) -> float | None:
    """Each slot costs what the nearest retrain by the default recipe did, so one that ran saves nothing."""
    usual = [each for each in paid if each.began >= since and not each.failed and each.usd is not None]
    if history.settings.recipes:
        usual = [each for each in usual if each.recipe == history.default_recipe]
    if not usual:
        price = retrain_price(history)
        return _sum([price.usd if price else None] * len(slots))
    midpoints = [a.began + (b.began - a.began) / 2 for a, b in pairwise(usual)]
    return _sum([usual[bisect_right(midpoints, slot)].usd for slot in slots])


Changes = list[tuple[datetime, datetime]]
"""From each time on, oldest first: when the version in service was trained."""


def _served(history: History, dates: dict[str, datetime]) -> Changes:
    firsts = {v.first_served_at: v.name for v in history.versions if v.first_served_at}
    changes = firsts | {each.serving_from: each.version for each in history.deployments}
    known = sorted((time, dates[name]) for time, name in changes.items() if name in dates)
    return known or [(date, date) for date in sorted(dates.values())]


def _planned(
    history: History, paid: Sequence[PaidRetrain], start: datetime, held: datetime, dates: dict[str, datetime]
) -> Changes:
    """The schedule starts with the version that was `held`, and trains for as long as retrains usually do."""
    made = [each for each in paid if each.version]
    usual = median_low([each.duration for each in made] or [timedelta(0)])
    own = {dates[each.version.name]: each.duration for each in made if each.version}
    # Within roigate's time in charge, the schedule would already have had a version of its own.
    slots = _slots(history, paid, min(start, history.in_charge_since or start))
    if history.in_charge_since and history.in_charge_since < start:
        held = _at(_served(history, dates), history.in_charge_since)
    return [(ORIGIN, held), *sorted((slot + own.get(slot, usual), slot) for slot in slots)]


def _at(changes: Changes, time: datetime) -> datetime:
    return changes[max(bisect_right(changes, time, key=lambda change: change[0]) - 1, 0)][1]


def _unlabelled(history: History, first: int) -> list[int]:
    """The past windows whose labels are late or missing. Their loss is unknown, but not zero."""
    length, indexes = history.settings.window, [window.index for window in history.windows]
    step = median([b - a for a, b in pairwise(indexes)] or [1])
    longest = max(MAX_QUIET / length, 3 * step)
    gaps = [(a + 1, b) for a, b in pairwise([first - 1, *indexes]) if b - a > longest]
    gaps.append((indexes[-1] + round(step), window_of(history.now, length)))
    return [index for a, b in gaps for index in range(max(a, first, b - MAX_UNLABELLED), b)]


def _notes(history: History, start: datetime, margin_usd: float) -> Iterator[str]:
    length = history.settings.window
    if unlabelled := len(_unlabelled(history, window_of(start + length / 2, length))):
        yield f"For {counted(unlabelled, 'window')} without labels, the loss is estimated from age alone."
    if history.outliers:
        yield describe_outliers(history.outliers, length)
    if margin_usd >= 0.01 and not any(len(window.losses) > 1 for window in history.windows):
        yield "Only the served version has losses. A `score` command or shadow rows would narrow the range."


def _sum(amounts_usd: Sequence[float | None]) -> float | None:
    return None if None in amounts_usd else fsum(amount or 0.0 for amount in amounts_usd)
