"""Serve the best kept version, and retrain when a fresh one would save more than it costs."""

from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from roigate_policies.api import Policy, Proposal, Snapshot, State
from roigate_policies.default import pool
from roigate_policies.default.fallback import follow_schedule, why_blind
from roigate_policies.default.forecast import RetrainForecast, forecast_retrain
from roigate_policies.default.loss_matrix import LossMatrix
from roigate_policies.default.loss_statistics import measure
from roigate_policies.default.serving import Switch, better_version, unscored_challenger
from roigate_policies.default.tuning import MAX_KEPT, NEWEST_ONLY, REUSING
from roigate_policies.money import usd


class Default(Policy):
    """Retrain when the expected saving passes the price, and serve the best kept version."""

    name: ClassVar[str] = "default"

    reuse: bool = Field(default=True, description="Serve an older version when it is the better one.")
    scoring: bool = Field(default=True, description="Pay to score versions that are not serving.")

    def propose(self, snapshot: Snapshot, state: State) -> Proposal:
        price_usd = snapshot.scoring_usd if self.scoring else None
        can_switch = self.reuse and snapshot.can_switch
        evidence = LossMatrix(snapshot) if snapshot.windows else None
        size = 0
        if can_switch and price_usd is not None:
            size = pool.affordable(evidence.loss_usd, price_usd) if evidence else MAX_KEPT
        dropped = set(state.get("dropped", ()))
        kept = [] if price_usd is None else pool.keep(snapshot, dropped, size, price_usd)
        names = tuple(version.name for version in kept)
        # While it cannot switch, as after a rollback, the pool is not scored, but it is not given up.
        if can_switch and kept:
            dropped = {version.name for version in snapshot.versions} - set(names)
        new_state: dict[str, Any] = {
            "watched_from": state.get("watched_from", snapshot.window),
            "dropped": [version.name for version in snapshot.versions if version.name in dropped],
            "fresh": state.get("fresh"),
        }
        stuck = can_switch and unscored_challenger(snapshot)

        why = why_blind(snapshot)
        if why or evidence is None:
            proposal = follow_schedule(snapshot, why or "", new_state["watched_from"])
            return replace(
                proposal, serve=snapshot.newest.name if stuck else None, score=names, state=new_state
            )

        # Scores that the team supplies unasked are evidence too.
        known = {snapshot.serving, *names, *snapshot.windows[-1].losses}
        versions = [version for version in snapshot.versions if version.name in known]
        losses = evidence.of(versions)
        reusing = size >= 2
        tuning = REUSING if reusing else NEWEST_ONLY
        statistics = measure(snapshot, evidence, versions, losses, tuning)
        switch = better_version(snapshot, evidence, versions, losses, statistics, reusing=reusing)
        forecast = forecast_retrain(
            snapshot, evidence, statistics, tuning, reusing=reusing, fresh=new_state["fresh"]
        )

        retrain = forecast.wait == 0 and not snapshot.training
        challenger = retrain and reusing and not forecast.shown
        net_usd = forecast.staleness_usd * forecast.horizon - snapshot.retrain_usd
        net_range_usd = (net_usd - forecast.error_usd, net_usd + forecast.error_usd)
        reason = _why_retrain(snapshot, forecast, net_usd, net_range_usd)
        serve = None
        if stuck:
            serve = snapshot.newest.name
            reason += f" No scores have come for version {serve}, so it serves unjudged."
        elif challenger:
            reason += " It is not sure to be better, so it serves only once its scores say so."
        if switch and not stuck and (challenger or not retrain):
            serve = switch.version if self.reuse else None
            reason += _why_switch(snapshot, switch, can_switch)
        return Proposal(
            retrain=retrain,
            reason=reason,
            serve=serve,
            challenger=challenger,
            score=names,
            net_usd=net_usd,
            net_range_usd=net_range_usd,
            staleness_usd=forecast.staleness_usd,
            next_retrain=None
            if forecast.wait is None or snapshot.training
            else snapshot.window + forecast.wait,
            state={**new_state, "fresh": forecast.fresh},
        )


def _why_retrain(
    snapshot: Snapshot, forecast: RetrainForecast, net_usd: float, net_range_usd: tuple[float, float]
) -> str:
    later = ""
    if snapshot.training:
        verdict = "A version is being trained"
    elif forecast.wait == 0:
        verdict = "Retraining pays"
    elif forecast.wait is None:
        verdict = "Retraining does not pay, and no time is in sight when it would"
    else:
        verdict = "Retraining does not pay yet"
        wait = f"{forecast.wait:,} window{'s' * (forecast.wait > 1)}"
        later = f" The saving should grow as the version ages, and cover the cost in about {wait}."
    low_usd, high_usd = net_range_usd
    return (
        f"{verdict}: a fresh version would now save about {usd(forecast.staleness_usd)} a window for "
        f"{forecast.horizon:,.1f} windows and cost {usd(snapshot.retrain_usd)}, "
        f"net {usd(net_usd)} (90% range {usd(low_usd)} to {usd(high_usd)}).{later}"
    )


def _why_switch(snapshot: Snapshot, switch: Switch, can_switch: bool) -> str:
    lead = (
        f"Version {switch.version} should lose {usd(switch.saving_usd)} a window less than {snapshot.serving}"
    )
    return f" {lead}, so it takes over." if can_switch else f" {lead}: consider serving it."
