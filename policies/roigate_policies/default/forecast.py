"""What a fresh version of each recipe would save, which recipe is best, and whether it is worth its price."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import hypot, pi, sqrt

import numpy as np

from roigate_policies.api import Recipe, Snapshot
from roigate_policies.default.constants import Constants
from roigate_policies.default.excess_loss import ExcessLoss
from roigate_policies.default.loss_model import LossModel, ageing, mean_ageing
from roigate_policies.default.observations import Floats, Observations

_WAITS = np.unique(np.r_[0:24, np.geomspace(24, 20_000, 72).round()])
"""In windows. The next retrain is looked for among these."""
_Z_90 = 1.645
_INTERVAL_HORIZONS = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class RetrainForecast:
    """Retraining now, by the best recipe."""

    recipe: Recipe
    saving_usd: float
    """Per window. Negative where a fresh version is expected to be worse, and would have to serve."""
    horizon: float
    """The windows of that saving which are credited to this retrain, and not to the next."""
    error_usd: float
    """Half the width of a 90% interval for the whole saving."""
    exploration_usd: float
    """What it is worth to learn more about this recipe."""
    wait: int | None
    """Windows until a retrain is expected to pay. None if that is not in sight."""
    expected_better: bool
    """Otherwise all of its worth lies in the chance that it turns out so."""

    @property
    def net_usd(self) -> float:
        return self.saving_usd * self.horizon - self.recipe.price_usd


def forecast_retrain(
    snapshot: Snapshot,
    seen: Observations,
    model: LossModel,
    excess: ExcessLoss,
    constants: Constants,
    *,
    incumbent: int,
    incumbent_loss: float,
    reusing: bool,
) -> RetrainForecast:
    """`incumbent` is the version to beat. Arrays have a row for each recipe and a column for each wait."""
    recipes = snapshot.recipes or (Recipe("", snapshot.retrain_usd, snapshot.training_windows),)
    share_usd = seen.usd * excess.per_share
    offers = [(each.price_usd, each.training_windows) for each in recipes]
    table = np.array([(*offer, *_last_of(number, snapshot, model)) for number, offer in enumerate(offers)])
    price_usd, training, since_last, inherited = table.T[:, :, None]
    offset, slope = model.offset[: len(recipes), None], model.slope[: len(recipes), None]
    horizon = _horizon(snapshot, model, constants, share_usd, reusing)

    # A version shares data with the last of its recipe, so it resembles that one until time has passed.
    age, alike = np.maximum(snapshot.window - seen.trained_at[incumbent], 0), constants.correlation_windows
    resemblance = alike / (since_last + _WAITS + alike)
    # Being unlike the others is of use only in a pool. Without one, a version gains by being newer.
    novelty = 1 - (resemblance if reusing else alike / (np.full_like(since_last, age) + _WAITS + alike))
    # Drift can end, so what the last retrain really changed limits what is expected of the next.
    ceiling = 2 * model.last_gain * np.sqrt(age + _WAITS + 1)
    version_sd = np.minimum(model.recent_sd * novelty, ceiling / 2)
    own_slope, aged = model.slope[model.recipe[incumbent]], mean_ageing(age + _WAITS, horizon)
    fresh_ageing = mean_ageing(training, horizon)
    to_beat = incumbent_loss + own_slope * (aged - ageing(age))
    to_beat -= np.maximum(own_slope * (aged - fresh_ageing[0]) - ceiling, 0)
    # A run of easy or hard windows passes.
    to_beat += excess.removed(snapshot.window + snapshot.label_delay) * constants.fast_forgetting**_WAITS
    drift = constants.drift_with_pool if reusing else constants.drift
    lead_when_new = to_beat - offset - resemblance * inherited + drift * version_sd
    lead = lead_when_new - slope * fresh_ageing
    # With a pool, a version that turns out worse does not serve: this approximates the mean of max(lead, 0).
    share = (lead + np.hypot(lead, version_sd * sqrt(2 / pi))) / 2 if reusing else lead
    saving_usd = seen.usd * np.minimum(share * excess.per_share, excess.level)

    recipe_sd = _recipe_sd(model, int(model.recipe[incumbent]), fresh_ageing[:, 0])[:, None]
    exploration = constants.exploration * recipe_sd
    # Recipes are compared over a whole interval between retrains, of which the horizon is a part.
    interval = _INTERVAL_HORIZONS * horizon
    worth = lead_when_new - slope * mean_ageing(training, interval) + exploration
    picks = (worth * share_usd - price_usd / interval).argmax(axis=0)
    picked = picks, np.arange(len(_WAITS))
    saving_usd, exploration_usd = saving_usd[picked], exploration[picks, 0] * share_usd * horizon

    proven = False
    for loss, windows in _proven_savings(snapshot, model, excess, incumbent, ceiling):
        longer = (seen.usd * loss * windows > np.maximum(saving_usd * horizon, 0)) & (windows > horizon)
        saving_usd = np.where(longer, seen.usd * loss, saving_usd)
        horizon = np.where(longer, windows, horizon)
        proven |= bool(longer[0])

    pays = (saving_usd * horizon + exploration_usd > price_usd[picks, 0]) & (snapshot.age + _WAITS > 0)
    pick, now_usd = int(picks[0]), float(saving_usd[0])
    noise = constants.error_by_sd * model.recent_sd * float(novelty[pick, 0]) ** 0.5
    sd_usd = hypot(share_usd * noise, share_usd * recipe_sd[pick, 0], constants.error_by_saving * now_usd)
    return RetrainForecast(
        recipe=recipes[pick],
        saving_usd=now_usd,
        horizon=float(horizon[0]),
        error_usd=_Z_90 * sd_usd * float(horizon[0]),
        exploration_usd=float(exploration_usd[0]),
        wait=int(_WAITS[pays.argmax()]) if pays.any() else None,
        expected_better=proven or bool(lead[pick, 0] > 0),
    )


def _proven_savings(
    snapshot: Snapshot, model: LossModel, excess: ExcessLoss, incumbent: int, ceiling: Floats
) -> Iterator[tuple[Floats | float, Floats]]:
    """Losses that are beyond doubt, and for how long each is credited. They justify a dear retrain."""
    if excess.fresh and excess.lasting_rise > 0 and incumbent <= excess.judged:
        # A rise that has lasted is expected to last as long again.
        since = max(excess.fresh["since"], snapshot.newest.trained_at)
        yield excess.lasting_rise, snapshot.window - snapshot.label_delay - since + _WAITS
    if (slope := model.confirmed_slope[model.recipe[incumbent]]) > 0:
        # Under steady drift a retrain is due when the loss to age, over half that age, equals the price.
        ages = snapshot.age + _WAITS
        yield np.minimum(np.minimum(slope * ageing(ages), ceiling) * excess.per_share, excess.level), ages / 2


def _last_of(recipe: int, snapshot: Snapshot, model: LossModel) -> tuple[float, float]:
    """The age and the lasting effect of a recipe's latest version."""
    made = (model.recipe == recipe).nonzero()[0]
    if not len(made):
        return np.inf, 0.0
    return max(snapshot.window - snapshot.versions[made[-1]].trained_at, 0), model.lasting[made[-1]]


def _horizon(
    snapshot: Snapshot, model: LossModel, constants: Constants, share_usd: float, reusing: bool
) -> Floats:
    """Longer where retrains are rare: at a great age, and at a price that dwarfs what is at stake."""
    at_stake_usd = share_usd * model.residual_sd
    dearness = snapshot.retrain_usd / at_stake_usd if at_stake_usd else 0.0
    growth = (np.maximum(snapshot.age + _WAITS, 1) * dearness) ** constants.horizon_power
    windows: Floats = (constants.horizon_with_pool if reusing else constants.horizon) * growth
    # A gate cannot come back before its next slot.
    return np.maximum(windows, max(snapshot.wait_windows, 1.0))


def _recipe_sd(model: LossModel, other: int, aged: Floats) -> Floats:
    """The posterior deviation of each recipe's loss against the `other`'s, with versions so far aged."""
    contrast = np.eye(len(aged), len(model.offset))
    contrast[:, other] -= 1
    contrast = np.concatenate([contrast, contrast * aged[:, None]], axis=1)
    variance: Floats = (contrast @ model.covariance * contrast).sum(axis=1)
    return np.sqrt(np.maximum(variance, 0.0))
