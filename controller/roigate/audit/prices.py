"""What a retrain costs now, and what each version cost."""

from dataclasses import dataclass
from statistics import fmean

from roigate.audit.history import RECENT_COSTS, History
from roigate.audit.results import Basis
from roigate.control.external_runs import priced_by_runs
from roigate.control.quotes import with_fixed
from roigate.domain.jobs import Cost
from roigate.domain.settings.job import JobSettings


@dataclass(frozen=True, slots=True)
class RetrainPrice:
    usd: float
    basis: Basis


def retrain_price(history: History) -> RetrainPrice | None:
    """What the next retrain will cost. Versions that an earlier pipeline made say little of that."""
    quote = history.quote
    return RetrainPrice(quote.usd, "estimated") if quote and quote.launcher else _usual_price(history)


def _usual_price(history: History) -> RetrainPrice | None:
    """What recent versions cost or, for want of them, the quote."""
    quote, train = history.quote, history.settings.train
    usual = {v.name for v in history.by_default_recipe(priced_by_runs(history.versions, history.jobs))}
    known = [(name, price) for name, price in known_prices(history).items() if name in usual]
    made = [_today(history, *each) for each in known[-RECENT_COSTS:]]
    if quote and train.external:
        stated = train.model_fields_set & {"extra_usd", "labels"}
        as_set = stated and quote.usd == with_fixed(Cost(), train).total_usd
        return RetrainPrice(quote.usd, "estimated" if as_set else "measured")
    if made:
        measured = all(price.basis == "measured" for price in made)
        return RetrainPrice(fmean(price.usd for price in made), "measured" if measured else "estimated")
    return RetrainPrice(quote.usd, "estimated") if quote else None


def _today(history: History, version: str, price: RetrainPrice) -> RetrainPrice:
    """A version's cost, had its job run under the labels and extras that are set now."""
    job = next((job for job in reversed(history.jobs) if (job.kind, job.version) == ("train", version)), None)
    if job is None:
        return price
    then, now = (with_fixed(Cost(), each).total_usd for each in (JobSettings.of(job), history.settings.train))
    return price if then == now else RetrainPrice(max(price.usd - then, 0.0) + now, "estimated")


def version_prices(history: History) -> dict[str, RetrainPrice]:
    """A version with no cost of its own is taken to have cost what the others did."""
    usual = _usual_price(history)
    assumed = (
        {version.name: RetrainPrice(usual.usd, "estimated") for version in history.versions} if usual else {}
    )
    return assumed | known_prices(history)


def known_prices(history: History) -> dict[str, RetrainPrice]:
    """Oldest first."""
    billed = {job.id for job in history.jobs if job.billed_usd is not None}
    stated = {v.name for v in history.versions if v.cost_usd is not None and v.job_id is None}
    return {
        v.name: RetrainPrice(
            v.cost_usd, "measured" if v.name in stated or v.job_id in billed else "estimated"
        )
        for v in priced_by_runs(history.versions, history.jobs)
        if v.cost_usd is not None
    }
