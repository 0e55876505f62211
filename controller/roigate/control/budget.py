"""How much of the month's budget is left. A job counts in the month in which it ends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from math import fsum
from typing import Self

from roigate.control.ports import Transaction
from roigate.domain.calendar import month_bounds
from roigate.domain.decisions import Funds
from roigate.domain.jobs import Quote
from roigate.domain.settings.model import BudgetSettings


@dataclass(frozen=True, slots=True)
class Spending:
    """Reading it goes through the month's jobs, so it is read once for many models."""

    fleet: Funds
    by_model_usd: Mapping[str, float]

    def of(self, model: str) -> Funds:
        return replace(self.fleet, model_committed_usd=self.by_model_usd.get(model, 0.0))

    def after(self, quote: Quote) -> Self:
        """What the other models have left once one has booked a job."""
        return replace(self, fleet=self.fleet.after(quote))


def read_spending(tx: Transaction, budget: BudgetSettings, now: datetime) -> Spending:
    start = budget_month(tx, now)
    committed = tx.jobs.committed_usd(start)
    fleet = Funds(
        monthly_usd=budget.monthly_usd,
        max_workers=budget.max_workers,
        committed_usd=fsum(committed.values()),
        last_month_usd=tx.jobs.spent_usd(month_bounds(start - timedelta(days=1))[0], start),
        workers=sum(kind != "promote" for _, kind in tx.jobs.busy()),
    )
    return Spending(fleet, committed)


def budget_month(tx: Transaction, now: datetime) -> datetime:
    """The start of the month whose budget is in force. A clock that has leapt ahead opens no fresh one."""
    return month_bounds(expiry_time(tx, now))[0]


def expiry_time(tx: Transaction, now: datetime) -> datetime:
    """The time by which months end and things expire. It does not follow a leap ahead that is doubted."""
    return min(now, tx.metadata.trusted_time(now))


def booking_time(tx: Transaction, now: datetime) -> datetime:
    """When a job that ends now is booked. Under a clock that was set back, it would drop out of the month."""
    return max(now, tx.metadata.trusted_time(now))
