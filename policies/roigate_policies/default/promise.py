"""The dollars that a retrain is said to return: the forecast, scaled by how far such forecasts come true.

The rest of the forecast counts as the worth of learning, up to a limit. On a calm model only a retrain can
show that the calm has ended, and deciding by the promise alone costs more.
"""

from math import hypot, sqrt
from typing import NamedTuple

from roigate_policies.default.constants import Constants
from roigate_policies.default.excess_loss import ExcessLoss
from roigate_policies.default.forecast import RetrainForecast
from roigate_policies.default.loss_model import LossModel
from roigate_policies.default.track_record import TrackRecord

_MIN_PRIOR, _MAX_PRIOR = 0.1, 2.0
_MAX_OVER_LOSS = 2
"""A version that is left to age can lose more than the present loss, but seldom twice that."""
_MAX_LEARNING = 2
"""In windows of the present loss."""
_ERROR_BELOW = 0.5
"""How much further than its error the range reaches below the saving, as a share of that."""
_Z_90 = 1.645


class Promise(NamedTuple):
    saving_usd: float
    """Per window."""
    net_usd: float
    net_range_usd: tuple[float, float]
    learning_usd: float
    """What the decision counts beyond that: trying a recipe, and finding out if the forecast is right."""

    @property
    def pays(self) -> bool:
        return self.net_usd + self.learning_usd > 0


def promise(
    forecast: RetrainForecast, model: LossModel, excess: ExcessLoss, record: TrackRecord, constants: Constants
) -> Promise:
    forecast_usd, horizon, price_usd = forecast.saving_usd, forecast.horizon, forecast.recipe.price_usd
    saving_usd = forecast_usd
    if forecast_usd > 0:
        prior = constants.realised_by_ageing * max(forecast.ageing_evidence, 0.0)
        prior += constants.realised_by_rise * excess.latest_rise
        prior = 1.0 if forecast.proven else min(max(prior, _MIN_PRIOR), _MAX_PRIOR)
        ceiling_usd = _MAX_OVER_LOSS * excess.level_usd if forecast.pays else price_usd / horizon
        saving_usd = min(forecast_usd * record.realisation(forecast, prior), max(forecast_usd, ceiling_usd))

    # Errors are correlated in time, so they average out more slowly than by the square root.
    noise = constants.error_by_sd * model.recent_residual_sd * sqrt(forecast.novelty / sqrt(horizon))
    error_usd = _Z_90 * hypot(noise, forecast.recipe_sd) * excess.share_usd
    below_usd = error_usd + _ERROR_BELOW * abs(saving_usd)
    above_usd = error_usd + constants.error_above * abs(forecast_usd)
    net_usd = saving_usd * horizon - price_usd
    # A saving that was beyond doubt, and then did not come, leaves nothing to learn.
    doubted_usd = 0.0 if forecast.proven else max(forecast_usd - saving_usd, 0.0) * horizon
    return Promise(
        saving_usd,
        net_usd,
        (net_usd - below_usd * horizon, net_usd + above_usd * horizon),
        forecast.exploration_usd + min(doubted_usd, _MAX_LEARNING * excess.level_usd),
    )
