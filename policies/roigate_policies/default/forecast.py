"""What a fresh version of each recipe would save, which recipe is best, and whether it is worth its price."""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, hypot, inf, pi, sqrt
from typing import NamedTuple

from roigate_policies.api import Recipe, Snapshot
from roigate_policies.default.constants import Constants
from roigate_policies.default.excess_loss import ExcessLoss
from roigate_policies.default.loss_model import LossModel, mean_ageing

_MAX_WAIT = 20_000
"""In windows. A retrain that is further off is not in sight."""
_INTERVAL_HORIZONS = 4
"""Recipes are compared over a whole interval between retrains, which is about so many horizons."""
_RISE_REMOVED = 0.8
"""The share of a lasting rise in loss that a retrain is expected to remove."""
_VERSION_SPREAD = 1.25
"""How far a new version may turn out from its forecast, against how far versions differ now."""
_POOL_HORIZON_POWER = 0.4
"""The share of `horizon_power` that holds in a pool, where a fresh version serves only while it leads."""


class RetrainForecast(NamedTuple):
    """Retraining by the best recipe."""

    recipe: Recipe
    saving_usd: float
    """Per window. Negative where a fresh version is expected to be worse, and would have to serve."""
    horizon: float
    """The windows of that saving which are credited to this retrain, and not to the next."""
    exploration_usd: float
    """What it is worth to learn more about this recipe."""
    expected_better: bool
    """Otherwise all of its worth lies in the chance that it turns out so."""
    proven: bool
    """The saving is beyond doubt."""
    ageing_evidence: float
    """How far the incumbent's recipe has been seen to age, in standard errors."""
    novelty: float
    """How unlike the present versions a fresh one is, from 0 to 1."""
    recipe_sd: float

    @property
    def pays(self) -> bool:
        return self.saving_usd * self.horizon + self.exploration_usd > self.recipe.price_usd


@dataclass(frozen=True, slots=True)
class Incumbent:
    """The version that a fresh one has to beat."""

    number: int
    loss: float
    """Its forecast in the long run, as a share of the loss."""


class _RecipeEstimate(NamedTuple):
    recipe: Recipe
    offset: float
    slope: float
    sd: float
    """Of its loss against that of the incumbent's recipe."""
    last_age: float
    """Of its latest version, as is the effect."""
    last_effect: float


class RetrainForecaster:
    """Leads and losses are shares of the loss, unless their names say dollars."""

    def __init__(
        self,
        snapshot: Snapshot,
        model: LossModel,
        excess: ExcessLoss,
        incumbent: Incumbent,
        constants: Constants,
        *,
        reusing: bool,
        room: float,
    ) -> None:
        """`room` is the share of the pool's places that are empty."""
        self._snapshot, self._model, self._excess, self._constants = snapshot, model, excess, constants
        self._incumbent, self._reusing, self._newest_age = incumbent, reusing, snapshot.age
        self._age = max(snapshot.window - snapshot.versions[incumbent.number].trained_at, 0)
        self._removed = excess.removed(snapshot.window + snapshot.label_delay)
        made_by, offset, slope = model.recipe.tolist(), model.offset.tolist(), model.slope.tolist()
        own = made_by[incumbent.number]
        self._slope, self._confirmed_slope = slope[own], float(model.confirmed_slope[own])
        self._evidence = float(model.slope_evidence[own])
        at_stake_usd = excess.share_usd * model.residual_sd
        # Until the pool is full a fresh version displaces none, so it is of use for longer.
        self._first_horizon = constants.horizon * exp(constants.room_bonus * room)
        self._horizon_power = constants.horizon_power * (_POOL_HORIZON_POWER if reusing else 1)
        # A fresh version is the best so far with a chance of one in their number, and a pool keeps it if so.
        self._drift = constants.drift + reusing * constants.luck / (len(snapshot.versions) + 1)
        self._dearness = snapshot.retrain_usd / at_stake_usd if at_stake_usd else 0.0

        latest = {recipe: version for version, recipe in enumerate(made_by)}
        offered = snapshot.recipes or (Recipe("", snapshot.retrain_usd, snapshot.training_windows),)
        self._recipes = []
        for number, recipe in enumerate(offered):
            last_age, last_effect = inf, 0.0
            if (last := latest.get(number)) is not None:
                last_age = max(snapshot.window - snapshot.versions[last].trained_at, 0)
                last_effect = float(model.effects.lasting[last])
            sd = model.contrast_sd(number, own, mean_ageing(recipe.training_windows, self._horizon(0)))
            self._recipes.append(
                _RecipeEstimate(recipe, offset[number], slope[number], sd, last_age, last_effect)
            )

    def after(self, wait: int) -> RetrainForecast:
        """Of a retrain that begins so many windows from now."""
        constants, model, share_usd = self._constants, self._model, self._excess.share_usd
        age, horizon, alike = self._age + wait, self._horizon(wait), constants.resemblance_windows
        interval = _INTERVAL_HORIZONS * horizon
        # Drift can end, so what the last retrain really changed limits what is expected of the next.
        ceiling = 2 * model.last_gain * sqrt(age + 1)
        aged = mean_ageing(age, horizon)
        to_beat = self._incumbent.loss + self._slope * (aged + 1 - sqrt(self._age + 1))
        to_beat -= max(self._slope * (aged - mean_ageing(0, horizon)) - ceiling, 0.0)
        # A run of easy or hard windows passes.
        to_beat += self._removed * constants.fast_forgetting**wait

        options = []
        for each in self._recipes:
            # A version shares data with the last of its recipe, so it resembles that one for a time.
            resemblance = alike / (each.last_age + wait + alike)
            # Being unlike the others is of use only in a pool. Without one, a version gains by being newer.
            novelty = 1 - resemblance if self._reusing else age / (age + alike)
            version_sd = min(model.recent_sd * novelty, ceiling / 2)
            lead = to_beat - each.offset - resemblance * each.last_effect + self._drift * version_sd
            worth = lead - each.slope * mean_ageing(each.recipe.training_windows, interval)
            worth += constants.exploration * each.sd
            worth += constants.variety * model.residual_sd * (1 - resemblance)
            worth_usd = worth * share_usd - each.recipe.price_usd / interval
            options.append((worth_usd, each, lead, version_sd, novelty))
        _, best, lead, version_sd, novelty = max(options, key=lambda option: option[0])

        share = lead = lead - best.slope * mean_ageing(best.recipe.training_windows, horizon)
        if self._reusing:
            # A version that turns out worse does not serve. This is close to the mean of max(lead, 0).
            spread = hypot(_VERSION_SPREAD * version_sd, best.sd)
            share = (lead + hypot(lead, spread * sqrt(2 / pi))) / 2
        saving_usd, proven = min(share * share_usd, self._excess.level_usd), False
        exploration_usd = constants.exploration * best.sd * share_usd * horizon
        for proven_usd, windows in self._proven_savings(wait, ceiling):
            if windows > horizon and proven_usd * windows > max(saving_usd * horizon, 0.0):
                saving_usd, horizon, proven = proven_usd, windows, True
        better = proven or lead > 0
        return RetrainForecast(
            best.recipe,
            saving_usd,
            horizon,
            exploration_usd,
            better,
            proven,
            self._evidence,
            novelty,
            best.sd,
        )

    def next_wait(self, pays: Callable[[RetrainForecast], bool]) -> int | None:
        """Windows until a later retrain pays, to within an eighth. None if that is not in sight."""
        early, late = 0, 4
        while not pays(self.after(late)):
            if late > _MAX_WAIT:
                return None
            early, late = late, 4 * late
        while late - early > max(late // 8, 1):
            middle = (early + late) // 2
            early, late = (early, middle) if pays(self.after(middle)) else (middle, late)
        return late

    def _horizon(self, wait: int) -> float:
        """Longer where retrains are rare: at a great age, and at a price that dwarfs what is at stake."""
        growth: float = (max(self._newest_age + wait, 1) * self._dearness) ** self._horizon_power
        windows = self._first_horizon * growth
        # A gate cannot come back before its next slot.
        return max(windows, self._snapshot.wait_windows, 1.0)

    def _proven_savings(self, wait: int, ceiling: float) -> list[tuple[float, float]]:
        """Dollars a window that are beyond doubt, and for how many windows. They justify a dear retrain."""
        snapshot, excess = self._snapshot, self._excess
        proven: list[tuple[float, float]] = []
        if excess.lasting_rise_usd > 0 and self._incumbent.number <= excess.judged:
            # A rise that has lasted is expected to last as long again.
            since = max(excess.risen_since, snapshot.newest.trained_at)
            lasted = snapshot.window + wait - snapshot.label_delay - since
            proven.append((_RISE_REMOVED * excess.lasting_rise_usd, lasted))
        if self._confirmed_slope > 0:
            # Under steady drift a retrain is due when the loss to age, over half that age, equals the price.
            age = max(self._newest_age + wait, 0)
            share = min(self._confirmed_slope * (sqrt(age + 1) - 1), ceiling)
            proven.append((min(share * excess.share_usd, excess.level_usd), age / 2))
        return proven
