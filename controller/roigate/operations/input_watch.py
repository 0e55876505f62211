"""The background task that alerts when a model's newest inputs or predictions shift."""

import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from math import ceil, gcd
from statistics import median

import msgspec

from roigate.domain.calendar import window_of
from roigate.domain.settings.model import ModelSettings
from roigate.ledger.database import SqlLedger
from roigate.ledger.transaction import SqlTransaction

INCIDENT = "input-shift"
ALERT_LIFE = timedelta(days=60)
"""Beyond `label_delay`. By then the labels have told what the shift costs, and it is the new normal."""
CPU_SECONDS = 2.0
"""For one run. The models that it does not reach come first in the next."""
_MAX_WINDOWS = 96
_REFERENCE = timedelta(days=28)
_RECHECK = timedelta(hours=6)
_CHECKED = "inputs_checked"


class InputCheck(msgspec.Struct, array_like=True):
    time: datetime
    revision: int
    span: tuple[int, int]
    """The first and the last window that had rows."""


def watch_inputs(models: Mapping[str, ModelSettings], ledger: SqlLedger, now: datetime) -> None:
    with ledger.read() as tx:
        checks = msgspec.json.decode(tx.metadata.get(_CHECKED) or "{}", type=dict[str, InputCheck])
        alerted = {each.subject for each in tx.incidents.open() if each.kind == INCIDENT}
        current = {name: InputCheck(now, n, span) for name, n, span in tx.logged.spans() if name in models}
    due = [name for name, check in current.items() if _is_due(checks.get(name), check, name in alerted)]
    due.sort(key=lambda name: checks[name].time.timestamp() if name in checks else 0.0)
    found, deadline = {}, time.thread_time() + CPU_SECONDS
    for name in due:
        with ledger.read() as tx:
            found[name] = find_shift(tx, name, models[name], now)
        if time.thread_time() > deadline:
            break
    if found:
        kept = {name: check for name, check in checks.items() if name in models}
        with ledger.write() as tx:
            for name, message in found.items():
                kept[name] = current[name]
                if message or name in alerted:
                    tx.incidents.report(name, {INCIDENT: message}, now)
            tx.metadata.set(_CHECKED, msgspec.json.encode(kept).decode())


def _is_due(last: InputCheck | None, current: InputCheck, alerted: bool) -> bool:
    """With each new window, and now and then as records come. An open alert closes as soon as it can."""
    if last is None or last.span != current.span:
        return True
    return last.revision != current.revision and (alerted or abs(current.time - last.time) >= _RECHECK)


def find_shift(tx: SqlTransaction, model: str, settings: ModelSettings, now: datetime) -> str | None:
    length = settings.window
    life = max((ALERT_LIFE + settings.label_delay) // length, 8)
    numbers = tx.logged.numbers(model, window_of(now, length), life + max(_REFERENCE // length, 28))
    traffic = [sum(rows.values()) for rows in tx.logged.up_to(model, window_of(now, length), 8)]
    # The first hours of a window are not like a whole one.
    if traffic and traffic[0] < median(traffic) / 2:
        numbers = numbers[:-1]
    if not numbers:
        return None
    # An odd step that is no multiple of 3 or 7 visits every hour of the day and day of the week.
    step = ceil(len(numbers) / _MAX_WINDOWS) if len(numbers) > 2 * _MAX_WINDOWS else 1
    while step > 1 and gcd(step, 42) > 1:
        step += 1
    chosen = [number for number in numbers[:-1] if number % step == 0] + numbers[-1:]
    rows = ((number, tx.evidence.features(model, number, number)) for number in chosen)
    if not tx.evidence.features(model, numbers[-1], numbers[-1]):
        return None
    from roigate.evidence.input_shifts import InputSample, describe_shifts

    samples = [
        InputSample.of(number, [(r.features, r.prediction) for r in each]) for number, each in rows if each
    ]
    return describe_shifts(samples, length, numbers[-1] - life)
