"""What each version cost and returned, and where the money went."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from math import fsum
from statistics import fmean

import numpy as np

from roigate.audit.history import RECENT_COSTS, History
from roigate.audit.results import Basis, EpisodeReturn, Returns, Spend
from roigate.audit.timeline import Timeline, gain_basis, timeline
from roigate.control.external_runs import EXTERNAL, priced_by_runs, versions_of_runs
from roigate.control.observe import in_windows
from roigate.control.quotes import with_fixed
from roigate.domain.jobs import Cost, Job
from roigate.domain.settings.job import JobSettings
from roigate.evidence.join import micros
from roigate_policies import roi

COMPONENTS = ("compute", "opportunity", "network", "labels", "extra", "pipeline")
_TREND_EPISODES = 200


@dataclass(frozen=True, slots=True)
class RetrainPrice:
    usd: float
    basis: Basis


def retrain_price(history: History) -> RetrainPrice | None:
    """What the next retrain will cost. Versions that an earlier pipeline made say little of that."""
    quote = history.quote
    return RetrainPrice(quote.usd, "estimated") if quote and quote.launcher else _usual_price(history)


def spend(history: History) -> Spend:
    """The first version is no adaptation. A run that the gate booked counts once, as its version."""
    components, markets = dict.fromkeys(COMPONENTS, 0.0), defaultdict[str, float](float)
    measured_usd = scoring_usd = 0.0
    prices = _version_prices(history)
    recorded = {version.name for version in history.versions if version.cost_usd is not None}
    runs = versions_of_runs(history.jobs, history.versions)
    jobs = [job for job in history.jobs if job.status != "rehearsed" and runs.get(job.id) not in recorded]
    for job in jobs:
        if job.outcome is None:
            continue
        for component, usd in _components(job).items():
            components[component] += usd
        markets[job.outcome.market or job.quote.launcher or EXTERNAL] += job.cost_usd
        measured_usd += job.billed_usd or 0.0
        scoring_usd += job.cost_usd if job.kind == "score" else 0.0

    made_by_jobs = {runs.get(job.id, job.version) for job in jobs if job.kind == "train"}
    outside = [version.name for version in history.versions[1:] if version.name not in made_by_jobs]
    for price in (prices[name] for name in outside if name in prices):
        components["pipeline"] += price.usd
        markets[EXTERNAL] += price.usd
        measured_usd += price.usd if price.basis == "measured" else 0.0
    total_usd = fsum(components.values())
    first = history.versions[0] if history.versions else None
    first_usd = prices[first.name].usd if first and first.job_id and first.name in made_by_jobs else 0.0
    return Spend(
        total_usd=total_usd,
        by_component=components,
        by_market=dict(markets),
        adaptation_usd=max(total_usd - scoring_usd - first_usd, 0.0),
        scoring_usd=scoring_usd,
        measured_usd=measured_usd,
        estimated_usd=max(round(total_usd - measured_usd, 9), 0.0),
        unpriced_versions=sum(name not in prices for name in outside),
    )


def returns(history: History) -> Returns:
    """What `status`, `audit`, the dashboard and the metrics all show."""
    settings, served, prices = history.settings, timeline(history), _version_prices(history)
    value, valued = settings.loss_value or 1.0, settings.loss_value is not None
    since = {v.name: v.first_served_at for v in history.versions if v.first_served_at}
    versions = (in_windows(version, settings.window) for version in history.versions if version.name in since)
    firsts = [
        (micros(since[v.name]), replace(v, cost_usd=prices[v.name].usd if v.name in prices else None))
        for v in versions
    ]
    episodes = roi.episodes_by_clock(firsts, served.begins_us, served.windows, value)
    starts = [since[episode.version] for episode in episodes]
    ratios = [episode.roi if valued else None for episode in episodes]
    listed = tuple(
        EpisodeReturn(
            version=episode.version,
            previous=episode.previous,
            start=start,
            rows=episode.rows,
            gain=None if episode.gain_usd is None else episode.gain_usd / value,
            gain_usd=episode.gain_usd if valued else None,
            gain_basis=_gain_basis(served, episode),
            cost_usd=episode.cost_usd,
            cost_basis=prices[episode.version].basis if episode.version in prices else None,
            evaluation_usd=evaluation_usd,
            roi=ratio,
            roi_trend=trend,
        )
        for episode, start, ratio, trend, evaluation_usd in zip(
            episodes, starts, ratios, _robust_trend(ratios), _scoring_usd(history.jobs, starts), strict=True
        )
    )
    baseline_roi, baseline_basis = _baseline(served, episodes, value) if valued else (None, None)
    if baseline_basis and any(each.cost_basis == "estimated" for each in listed if each.rows):
        baseline_basis = "estimated"
    return Returns(
        episodes=listed,
        mean_roi=roi.mean_roi(episodes) if valued else None,
        pooled_roi=roi.pooled_roi(episodes) if valued else None,
        baseline_roi=baseline_roi,
        baseline_basis=baseline_basis,
        net_usd=roi.net_usd(episodes) if valued else None,
        break_even_loss_value=roi.break_even_loss_value(episodes, value),
    )


def _usual_price(history: History) -> RetrainPrice | None:
    """What recent versions cost or, for want of them, the quote."""
    quote, train = history.quote, history.settings.train
    made = [_today(history, *each) for each in list(_known_prices(history).items())[-RECENT_COSTS:]]
    if quote and train.external:
        return RetrainPrice(
            quote.usd, "estimated" if train.model_fields_set & {"extra_usd", "labels"} else "measured"
        )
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


def _version_prices(history: History) -> dict[str, RetrainPrice]:
    """A version with no cost of its own is taken to have cost what the others did."""
    usual = _usual_price(history)
    assumed = (
        {version.name: RetrainPrice(usual.usd, "estimated") for version in history.versions} if usual else {}
    )
    return assumed | _known_prices(history)


def _known_prices(history: History) -> dict[str, RetrainPrice]:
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


def _components(job: Job) -> dict[str, float]:
    cost = job.cost
    return {
        "compute": cost.compute_usd,
        "opportunity": cost.opportunity_usd,
        "network": cost.network_usd,
        "labels": cost.labels_usd,
        "extra": cost.extra_usd,
    }


def _gain_basis(served: Timeline, episode: roi.Episode) -> Basis | None:
    if episode.gain_usd is None:
        return None
    return gain_basis(served.between(episode.start, episode.end), episode.previous)


def _baseline(
    served: Timeline, episodes: Sequence[roi.Episode], loss_value: float
) -> tuple[float | None, Basis | None]:
    """Scaling up from the one episode in which the first version was the previous one would mislead."""
    lived = [episode for episode in episodes if episode.rows]
    if not lived or any(episode.cost_usd is None for episode in lived):
        return None, None
    frozen = episodes[0].previous
    reached = sum(
        any(frozen in part.window.losses and part.window.served != frozen for part in parts)
        for parts in (served.between(episode.start, episode.end) for episode in lived)
    )
    if reached < 0.8 * len(lived):
        return None, None
    later = served.between(episodes[0].start, None)
    cost_usd = fsum(episode.cost_usd or 0.0 for episode in lived)
    found = roi.baseline_roi([part.window for part in later], frozen, loss_value, cost_usd)
    return found, None if found is None else gain_basis(later, frozen)


def _robust_trend(ratios: Sequence[float | None]) -> list[float | None]:
    """Theil and Sen's line, which is robust to outliers. scipy.stats has it, but is slow to import."""
    known = [(place, ratio) for place, ratio in enumerate(ratios) if ratio is not None][-_TREND_EPISODES:]
    if len(known) < 3:
        return [None] * len(ratios)
    x, y = np.array(known).T
    first, second = np.triu_indices(len(x), 1)
    slope = float(np.median((y[second] - y[first]) / (x[second] - x[first])))
    level = float(np.median(y - slope * x))
    return [level + slope * place if x[0] <= place <= x[-1] else None for place in range(len(ratios))]


def _scoring_usd(jobs: Sequence[Job], starts: Sequence[datetime]) -> list[float]:
    totals = [0.0] * len(starts)
    for job in jobs:
        if job.kind == "score" and job.outcome and (place := bisect_right(starts, job.created_at)):
            totals[place - 1] += job.cost_usd
    return totals
