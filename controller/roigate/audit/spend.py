"""What each version cost and returned, and where the money went."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from math import fsum

import numpy as np

from roigate.audit.history import History
from roigate.audit.payments import paid_retrains
from roigate.audit.prices import version_prices
from roigate.audit.recipes import recipe_returns
from roigate.audit.results import Basis, EpisodeReturn, Returns, Spend
from roigate.audit.timeline import Timeline, gain_basis, timeline
from roigate.control.external_runs import EXTERNAL, priced_by_runs, versions_of_runs
from roigate.control.observe import in_windows
from roigate.domain.jobs import Job
from roigate.evidence.join import micros
from roigate_policies import roi

COMPONENTS = ("compute", "opportunity", "network", "labels", "extra", "pipeline")
_TREND_EPISODES = 200


def spend(history: History) -> Spend:
    """The first version is no adaptation. A run that the gate booked counts once, as its version."""
    components, markets = dict.fromkeys(COMPONENTS, 0.0), defaultdict[str, float](float)
    measured_usd = scoring_usd = 0.0
    prices = version_prices(history)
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
    times = [version.trained_at for version in history.versions[:1]] + [job.created_at for job in jobs[:1]]
    return Spend(
        since=min(times, default=None),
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
    settings, served, prices = history.settings, timeline(history), version_prices(history)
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
    recipes = {each.name: each.recipe for each in priced_by_runs(history.versions, history.jobs)}
    listed = tuple(
        EpisodeReturn(
            version=episode.version,
            recipe=recipes.get(episode.version),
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
    unserved_usd = _unserved_usd(history)
    baseline_roi, baseline_basis = (
        _baseline(served, episodes, value, unserved_usd) if valued else (None, None)
    )
    if baseline_basis and any(each.cost_basis == "estimated" for each in listed if each.rows):
        baseline_basis = "estimated"
    counted = [each for each in episodes if each.net_usd is not None]
    gain_usd = fsum(each.gain_usd or 0.0 for each in counted)
    cost_usd = fsum(each.cost_usd or 0.0 for each in counted) + unserved_usd
    # Where versions served and their gain is unknown, the cost of the others alone is no net figure.
    known = bool(counted or (unserved_usd and not episodes))
    pooled = roi.roi(gain_usd, cost_usd) if known else None
    return Returns(
        episodes=listed,
        recipes=recipe_returns(history, listed),
        mean_roi=roi.mean_roi(episodes) if valued else None,
        pooled_roi=pooled if valued else None,
        baseline_roi=baseline_roi,
        baseline_basis=baseline_basis,
        net_usd=gain_usd - cost_usd if known and valued else None,
        unserved_usd=unserved_usd,
        break_even_loss_value=value / pooled if pooled and pooled > 0 else None,
    )


def _unserved_usd(history: History) -> float:
    """What is in no episode's cost. A version's own cost includes the failed jobs that came before it."""
    if not history.versions:
        return 0.0
    paid, prices = paid_retrains(history), version_prices(history)
    versions = [each.version for each in paid if each.version and each.usd is not None]
    served_usd = fsum(prices[v.name].usd for v in versions if v.first_served_at and v.name in prices)
    return max(round(fsum(each.usd or 0.0 for each in paid) - served_usd, 9), 0.0)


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
    served: Timeline, episodes: Sequence[roi.Episode], loss_value: float, unserved_usd: float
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
    cost_usd = fsum(episode.cost_usd or 0.0 for episode in lived) + unserved_usd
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
