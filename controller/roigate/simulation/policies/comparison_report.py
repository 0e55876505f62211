"""A comparison as the one object that is printed as JSON, as a table and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from roigate.simulation.policies.comparison import Comparison
from roigate.simulation.policies.replay import PolicyRun, Scenario


@dataclass(frozen=True, slots=True)
class Baseline:
    """The schedule that savings are stated against."""

    windows: int
    assumed: bool
    """The user named none, and a weekly one stands in."""


def comparison_report(
    comparisons: Sequence[Comparison],
    scenario: Scenario,
    recipes: Mapping[str, float],
    schedule: Baseline | None,
) -> dict[str, Any]:
    """`runs` holds each policy at each price in turn. `recipes` has the factor of each one's price."""
    names = list(recipes)

    def chosen(picks: Sequence[str | None]) -> dict[str, Any]:
        return {"recipes": picks} if recipes else {}

    by_policy = zip(*([(each, *run) for run in each.runs] for each in comparisons), strict=True)
    return {
        "windows": len(comparisons[0].runs[0][1].served),
        "loss_value": scenario.loss_value,
        "scoring_cost_usd": scenario.scoring_usd,
        "label_delay": scenario.label_delay,
        "training_time": scenario.training_windows,
        **({"recipes": [{"name": name, "factor": recipes[name]} for name in names]} if recipes else {}),
        "schedule": schedule and asdict(schedule),
        "best": list({each.price.fixed_usd: _best(each, schedule) for each in comparisons}.values()),
        "runs": [
            {
                "policy": name,
                "retrain_cost_usd": comparison.price.fixed_usd,
                **_run(run),
                **chosen(run.recipes),
            }
            for runs in by_policy
            for comparison, name, run in runs
        ],
        "yardsticks": [
            {
                "policy": mark.policy,
                "retrain_cost_usd": comparison.price.fixed_usd,
                "retrains": list(mark.retrains),
                **chosen([names[number] for number in mark.retrains.values() if names]),
                "loss_usd": mark.loss_usd,
                "retrain_usd": mark.retrain_usd,
                "scoring_usd": 0.0,
                "total_usd": mark.total_usd,
            }
            for comparison in comparisons
            for mark in comparison.yardsticks
        ],
    }


def _best(comparison: Comparison, schedule: Baseline | None) -> dict[str, Any]:
    """The cheapest policy that can be run, which leaves out the oracle. In a tie, the schedule stays."""
    totals = {
        mark.policy: mark.total_usd for mark in comparison.yardsticks if not mark.policy.endswith("oracle")
    }
    against = None if not totals else f"periodic:every={schedule.windows}" if schedule else "never"
    totals = {name: run.total_usd for name, run in comparison.runs} | totals
    policy = min(totals, key=lambda name: (totals[name], name != against))
    return {
        "retrain_cost_usd": comparison.price.fixed_usd,
        "policy": policy,
        "total_usd": totals[policy],
        "against": against,
        "saved_usd": totals[against] - totals[policy] if against else None,
    }


def _run(run: PolicyRun) -> dict[str, Any]:
    return {
        "retrains": run.retrains,
        "served": run.served,
        "scored": run.scored,
        "loss_usd": run.loss_usd,
        "retrain_usd": run.retrain_usd,
        "scoring_usd": run.scoring_usd,
        "total_usd": run.total_usd,
        "mean_roi": run.mean_roi,
        "pooled_roi": run.pooled_roi,
        "baseline_roi": run.baseline_roi,
        "net_usd": run.net_usd,
        "episodes": [
            {
                "version": int(episode.version),
                "start": episode.start,
                "end": episode.end,
                "rows": episode.rows,
                "gain_usd": episode.gain_usd,
                "cost_usd": episode.cost_usd,
                "roi": episode.roi,
            }
            for episode in run.episodes
        ],
    }
