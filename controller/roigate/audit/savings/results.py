"""Savings against the schedule. Positive is saved, and a figure that cannot be known is None."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from math import fsum, hypot

NOT_IN_CHARGE = "roigate is not in charge yet: turn `dry_run` off, and let it launch or gate the retrains."


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSavings:
    model: str
    since: datetime | None
    """None if roigate is not in charge yet, and no time was given."""
    until: datetime | None = None
    retrains: int | None = None
    scheduled_retrains: int | None = None
    scheduled_usd: float | None = None
    """What those would have cost."""
    spent_usd: float | None = None
    """All that was paid: for retrains, served or not, for failed jobs and for scoring."""
    scoring_usd: float | None = None
    cash_usd: float | None = None
    loss_usd: float | None = None
    """An estimate. Negative where the versions that served lost more than the schedule's would have."""
    total_usd: float | None = None
    low_usd: float | None = None
    high_usd: float | None = None
    """With `low_usd`, the 90% range of the total."""
    missing: str = ""
    """Why there is no total, and how to get one."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class FleetSavings:
    """The sum over the models that have a total, whose errors are taken to be independent."""

    models: int
    since: datetime
    """The earliest of theirs."""
    retrains: int
    scheduled_retrains: int
    cash_usd: float
    loss_usd: float
    total_usd: float
    low_usd: float
    high_usd: float


def add_up(savings: Iterable[ModelSavings | None]) -> FleetSavings | None:
    known = [each for each in savings if each and each.total_usd is not None]
    if not known:
        return None
    total_usd = fsum(each.total_usd or 0.0 for each in known)
    margin_usd = hypot(*((each.high_usd or 0.0) - (each.low_usd or 0.0) for each in known)) / 2
    return FleetSavings(
        models=len(known),
        since=min(each.since for each in known if each.since),
        retrains=sum(each.retrains or 0 for each in known),
        scheduled_retrains=sum(each.scheduled_retrains or 0 for each in known),
        cash_usd=fsum(each.cash_usd or 0.0 for each in known),
        loss_usd=fsum(each.loss_usd or 0.0 for each in known),
        total_usd=total_usd,
        low_usd=total_usd - margin_usd,
        high_usd=total_usd + margin_usd,
    )
