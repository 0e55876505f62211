"""A comparison as the one object that is printed as JSON, as a table and as a page."""

from collections.abc import Mapping, Sequence
from typing import Any

from roigate.simulation.policies.comparison import Comparison
from roigate.simulation.policies.replay import PolicyRun, Scenario


def comparison_report(
    comparisons: Sequence[Comparison], scenario: Scenario, recipes: Mapping[str, float]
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
