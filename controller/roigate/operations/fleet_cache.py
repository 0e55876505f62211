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
from roigate.audit.savings.results import FleetSavings, ModelSavings, add_up
from roigate.config.schema import Config
from roigate.domain.calendar import last_due_window, month_bounds
from roigate.ledger.repositories.change_tokens import change_marks
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.status import FleetStatus, ModelStatus, fleet_status, model_status
from roigate.wiring.app import App

TTL_SECONDS = 600.0
"""Nothing is kept for longer, since a few changes change no token, such as a bill for an earlier month."""

Value = TypeVar("Value")


@dataclass(frozen=True, slots=True, kw_only=True)
class Earnings:
    """What a model's retrains saved against its schedule, and returned against the version before each."""

    savings: ModelSavings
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

    @property
    def savings(self) -> FleetSavings | None:
        """None until every history has been read."""
        whole = len(self.earnings) >= len(self.fleet.models)
        return add_up(each.savings for each in self.earnings.values()) if whole else None


@dataclass(frozen=True, slots=True)
class _Cached(Generic[Value]):
    value: Value
    token: Hashable
    read_at: float

    def is_valid(self, token: Hashable) -> bool:
        return token == self.token and time.monotonic() - self.read_at < TTL_SECONDS


class _Cache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.statuses: dict[str, _Cached[ModelStatus]] = {}
        self.earnings: dict[str, _Cached[Earnings]] = {}


# A reload replaces the app, and so forgets all that was worked out under the old config.
_CACHES: WeakKeyDictionary[App, _Cache] = WeakKeyDictionary()


def overview(app: App, now: datetime, history_seconds: float) -> Overview:
    """States and spend are current, and earnings may lag.

    They take whole histories, so a call reads them for only `history_seconds` of its own processor time.
    """
    cache = _CACHES.setdefault(app, _Cache())
    with cache.lock:
        # Before what they stand for, so that a change in between is read twice rather than never.
        with app.ledger.read() as tx:
            changes = change_marks(tx.connection, now)
        tokens: dict[str, Hashable] = {}

        def status_of(
            tx: SqlTransaction, config: Config, name: str, now: datetime, month_usd: float
        ) -> ModelStatus:
            settings = config.models[name]
            due = last_due_window(now, settings.window, settings.label_delay)
            token = tokens[name] = (changes.get(name), due, month_usd)
            if name not in cache.statuses or not cache.statuses[name].is_valid(token):
                status = model_status(tx, config, name, now, month_usd)
                cache.statuses[name] = _Cached(status, token, time.monotonic())
            return cache.statuses[name].value

        fleet = fleet_status(app, now, versions=False, status_of=status_of)
        cached, deadline = cache.earnings, time.thread_time() + history_seconds
        stale = [
            name for name, token in tokens.items() if name not in cached or not cached[name].is_valid(token)
        ]

        def priority(name: str) -> tuple[bool, float]:
            """Those never read, then those that have changed, then those that are merely old."""
            return (
                (cached[name].token == tokens[name], cached[name].read_at)
                if name in cached
                else (False, -1.0)
            )

        for name in sorted(stale, key=priority):
            if time.thread_time() >= deadline:
                break
            cached[name] = _Cached(_read_earnings(app, name, now), tokens[name], time.monotonic())
        return Overview(fleet, {name: each.value for name, each in cached.items()})


def earnings(savings: ModelSavings, returns: Returns, history: History) -> Earnings:
    month = month_bounds(history.now)[0]
    paid = [job for job in history.jobs if job.cost_usd and (job.ended_at or history.now) >= month]
    return Earnings(
        savings=savings,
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
    from roigate.audit.savings.compare import compare
    from roigate.operations.audit import read_history

    with app.ledger.read() as tx:
        history = read_history(app, tx, name, now)
    return earnings(compare(history), spend.returns(history), history)
