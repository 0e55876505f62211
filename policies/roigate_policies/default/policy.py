"""Serve the best kept version, and retrain when a fresh one would save more than it costs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from roigate_policies.api import Policy, Proposal, Snapshot, State
from roigate_policies.default import loss_model, pool
from roigate_policies.default.constants import FITTED, Constants
from roigate_policies.default.excess_loss import ExcessLoss
from roigate_policies.default.fallback import follow_schedule, why_blind
from roigate_policies.default.forecast import Incumbent, RetrainForecast, RetrainForecaster
from roigate_policies.default.observations import Observations
from roigate_policies.default.promise import promise
from roigate_policies.default.reasons import why_retrain, why_switch
from roigate_policies.default.serving import (
    RECENT_WINDOWS,
    best_version,
    forecast_versions,
    unscored_challenger,
)
from roigate_policies.default.track_record import TrackRecord


class Default(Policy):
    """Retrain when the expected saving passes the price, and serve the best kept version."""

    name: ClassVar[str] = "default"

    reuse: bool = Field(default=True, description="Serve an older version when it is the better one.")
    scoring: bool = Field(default=True, description="Pay to score versions that are not serving.")

    def propose(self, snapshot: Snapshot, state: State, constants: Constants = FITTED) -> Proposal:
        """Only the fitter passes `constants`."""
        can_switch = self.reuse and snapshot.can_switch
        if can_switch != snapshot.can_switch or not self.scoring:
            scoring_usd = snapshot.scoring_usd if self.scoring else None
            snapshot = replace(snapshot, can_switch=can_switch, scoring_usd=scoring_usd)
        state = {
            "watched_from": snapshot.window,
            "dropped": [],
            "fresh": None,
            "due": None,
            "record": None,
            **state,
        }
        stuck = can_switch and unscored_challenger(snapshot)
        if why := why_blind(snapshot):
            score, state = _keep(snapshot, state, pool.MAX_KEPT, None)
            proposal = follow_schedule(snapshot, why, state["watched_from"])
            return replace(proposal, serve=snapshot.newest.name if stuck else None, score=score, state=state)
        return _judge(snapshot, state, constants, stuck=stuck, may_advise=self.reuse)


def _judge(
    snapshot: Snapshot, state: State, constants: Constants, *, stuck: bool, may_advise: bool
) -> Proposal:
    seen = Observations(snapshot, constants)
    model = loss_model.fit(snapshot, seen, constants)
    size = 0
    if snapshot.scoring_usd is not None:
        loss_usd = seen.usd * float(seen.usual[-1])
        at_stake_usd = constants.pool_share * model.residual_sd * loss_usd
        size = pool.affordable(loss_usd=loss_usd, at_stake_usd=at_stake_usd, scoring_usd=snapshot.scoring_usd)
    reusing = snapshot.can_switch and size >= 2
    excess = ExcessLoss(snapshot, seen, model, constants, reusing=reusing, stored=state["fresh"])
    losses = forecast_versions(snapshot, seen, model, excess)

    # Scores that the team supplies unasked are evidence too.
    serving, rivals = seen.numbers[snapshot.serving], seen.scored_lately(RECENT_WINDOWS)
    best = best_version(losses, serving, rivals) if reusing or serving in rivals else serving
    newest = len(snapshot.versions) - 1
    if reusing:
        contenders = {serving, *rivals, *range(excess.judged + 1, newest + 1)}
        incumbent = min(sorted(contenders), key=losses.long_run.__getitem__)
    else:
        incumbent = newest if snapshot.newest.first_served is None else serving
    to_beat = Incumbent(incumbent, losses.long_run[incumbent])
    room = pool.room(snapshot, state["dropped"], size) if reusing else 0.0
    forecaster = RetrainForecaster(snapshot, model, excess, to_beat, constants, reusing=reusing, room=room)
    record = TrackRecord(snapshot, seen, constants, state["record"])

    def pays(forecast: RetrainForecast) -> bool:
        return forecast.pays and promise(forecast, model, excess, record, constants).pays

    forecast = forecaster.after(0)
    wait = 0 if snapshot.age > 0 and pays(forecast) else forecaster.next_wait(pays)
    due = None
    if wait == 0 and not snapshot.training:
        due = state["due"] if state["due"] and state["due"][0] == snapshot.newest.name else None
        due = due or [snapshot.newest.name, snapshot.window]
        # A budget that has held this retrain back for so long would hold the next one as long.
        forecast = forecast._replace(horizon=max(forecast.horizon, snapshot.window - due[1]))
    promised = promise(forecast, model, excess, record, constants)

    retrain = wait == 0 and not snapshot.training
    challenger = retrain and reusing and not forecast.expected_better
    reason, serve = why_retrain(snapshot, forecast, promised, wait), None
    if stuck:
        serve = snapshot.newest.name
        reason += f" No scores have come for version {serve}, so it serves unjudged."
    elif challenger:
        reason += " It is not sure to be better, so it serves only once its scores say so."
    if best != serving and not stuck and (challenger or not retrain):
        name = snapshot.versions[best].name
        serve = name if may_advise else None
        saving_usd = (losses.next_window[serving] - losses.next_window[best]) * excess.share_usd
        reason += " " + why_switch(snapshot, name, saving_usd, can_switch=snapshot.can_switch)
    score, state = _keep(snapshot, state, size, losses.long_run, serve)
    return Proposal(
        retrain=retrain,
        reason=reason,
        recipe=forecast.recipe.name if snapshot.recipes else None,
        serve=serve,
        challenger=challenger,
        score=score,
        net_usd=promised.net_usd,
        net_range_usd=promised.net_range_usd,
        learning_usd=promised.learning_usd,
        staleness_usd=max(promised.saving_usd, 0.0),
        next_retrain=None if wait is None or snapshot.training else snapshot.window + wait,
        state={**state, "fresh": excess.fresh, "due": due, "record": record.stored(forecast)},
    )


def _keep(
    snapshot: Snapshot, state: State, size: int, losses: Sequence[float] | None, serve: str | None = None
) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The versions to score, and the state with those that are given up for good."""
    dropped = set(state["dropped"])
    names: tuple[str, ...] = ()
    if (scoring_usd := snapshot.scoring_usd) is not None and snapshot.can_switch:
        names = pool.keep(snapshot, dropped, size, scoring_usd, losses, serve or snapshot.serving)
        dropped = {version.name for version in snapshot.versions}.difference(names)
    elif scoring_usd is not None:
        # While it cannot switch, as after a rollback, most of the pool is not scored, but none is given up.
        names = pool.keep(snapshot, dropped, min(size, pool.MIN_KEPT), scoring_usd, None, snapshot.serving)
    return names, {**state, "dropped": [each.name for each in snapshot.versions if each.name in dropped]}
