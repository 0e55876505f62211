"""The whole fleet for the dashboard and for metrics, reading again only the models that have changed."""

import threading
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from roigate.audit.history import History
from roigate.audit.results import Returns
from roigate.domain.calendar import last_due_window, month_bounds
from roigate.domain.settings.model import ModelSettings
from roigate.ledger.repositories.change_tokens import change_marks
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.status import FleetStatus, ModelStatus, fleet_status, model_status
from roigate.wiring.app import App

TRUSTED_SECONDS = 600.0
"""Nothing is kept for longer, since a few changes leave no mark, such as a bill for an earlier month."""

Value = TypeVar("Value")


@dataclass(frozen=True, slots=True, kw_only=True)
class Earnings:
    """What a model's retrains returned, each against the version before."""

    retrains: int
    counted: int
    net_usd: float | None
    pooled_roi: float | None
    latest_roi: float | None
    break_even_loss_value: float | None
    estimated: bool
    billed: bool
    """Whether every job that counts in this month's spend has its bill."""


@dataclass(frozen=True, slots=True)
class Overview:
    fleet: FleetStatus
    earnings: Mapping[str, Earnings]
    """Without the models whose history has not been read yet."""


@dataclass(frozen=True, slots=True)
class _Kept(Generic[Value]):
    value: Value
    mark: Hashable
    read_at: float

    def stands(self, mark: Hashable) -> bool:
        return mark == self.mark and time.monotonic() - self.read_at < TRUSTED_SECONDS


class _Memory:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.statuses: dict[str, _Kept[ModelStatus]] = {}
        self.earnings: dict[str, _Kept[Earnings]] = {}


# A reload replaces the app, and so forgets all that was worked out under the old config.
_MEMORIES: WeakKeyDictionary[App, _Memory] = WeakKeyDictionary()


def overview(app: App, now: datetime, history_seconds: float) -> Overview:
    """States and spend are current, and earnings may lag.

    They take whole histories, so a call reads them for only `history_seconds` of its own processor time.
    """
    memory = _MEMORIES.setdefault(app, _Memory())
    with memory.lock:
        # Before what they mark, so that a change in between is read twice rather than never.
        with app.ledger.read() as tx:
            changes = change_marks(tx.connection, now)
        marks: dict[str, Hashable] = {}

        def status_of(
            tx: SqlTransaction, name: str, settings: ModelSettings, now: datetime, month_usd: float
        ) -> ModelStatus:
            due = last_due_window(now, settings.window, settings.label_delay)
            mark = marks[name] = (changes.get(name), due, month_usd)
            if name not in memory.statuses or not memory.statuses[name].stands(mark):
                status = model_status(tx, name, settings, now, month_usd)
                memory.statuses[name] = _Kept(status, mark, time.monotonic())
            return memory.statuses[name].value

        fleet = fleet_status(app, now, versions=False, status_of=status_of)
        kept, deadline = memory.earnings, time.thread_time() + history_seconds
        stale = [name for name, mark in marks.items() if name not in kept or not kept[name].stands(mark)]

        def turn(name: str) -> tuple[bool, float]:
            """Those never read, then those that have changed, then those that are merely old."""
            return (kept[name].mark == marks[name], kept[name].read_at) if name in kept else (False, -1.0)

        for name in sorted(stale, key=turn):
            if time.thread_time() >= deadline:
                break
            kept[name] = _Kept(_read_earnings(app, name, now), marks[name], time.monotonic())
        return Overview(fleet, {name: each.value for name, each in kept.items()})


def earnings(returns: Returns, history: History) -> Earnings:
    month = month_bounds(history.now)[0]
    paid = [job for job in history.jobs if job.cost_usd and (job.ended_at or history.now) >= month]
    return Earnings(
        retrains=len(returns.episodes),
        counted=len(returns.counted),
        net_usd=returns.net_usd,
        pooled_roi=returns.pooled_roi,
        latest_roi=returns.episodes[-1].roi if returns.episodes else None,
        break_even_loss_value=returns.break_even_loss_value,
        estimated=returns.estimated,
        billed=all(job.billed_usd is not None for job in paid),
    )


def _read_earnings(app: App, name: str, now: datetime) -> Earnings:
    from roigate.audit import spend
    from roigate.operations.audit import read_history

    with app.ledger.read() as tx:
        history = read_history(app, tx, name, now)
    return earnings(spend.returns(history), history)
