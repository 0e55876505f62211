"""A decision in the operator's words."""

from roigate_policies.api import Snapshot
from roigate_policies.default.forecast import RetrainForecast
from roigate_policies.default.promise import Promise
from roigate_policies.money import usd


def why_retrain(snapshot: Snapshot, forecast: RetrainForecast, promised: Promise, wait: int | None) -> str:
    net_usd, later = promised.net_usd, ""
    if snapshot.training:
        verdict = "A version is being trained"
    elif wait == 0 and net_usd > 0:
        verdict = "Retraining pays"
    elif wait == 0:
        verdict = "Retraining is worth a try"
        subject = "this recipe" if snapshot.recipes else "a retrain"
        later = f" Learning what {subject} returns is worth about {usd(promised.learning_usd)} more."
    elif wait is None:
        verdict = "Retraining does not pay, and no time is in sight when it would"
    else:
        verdict = "Retraining does not pay yet"
        windows = f"{wait:,} window{'s' * (wait > 1)}"
        later = f" As the version ages, a retrain should come due in about {windows}."
    version = f"a fresh version by recipe {forecast.recipe.name}" if snapshot.recipes else "a fresh version"
    saving_usd, (low_usd, high_usd) = promised.saving_usd, promised.net_range_usd
    effect = f"save about {usd(saving_usd)}" if saving_usd >= 0 else f"lose about {usd(-saving_usd)} more"
    span = f" (90% range {usd(low_usd)} to {usd(high_usd)})" * (usd(low_usd) != usd(high_usd))
    return (
        f"{verdict}: {version} would now {effect} a window for {forecast.horizon:,.1f} windows "
        f"and cost {usd(forecast.recipe.price_usd)}, net {usd(net_usd)}{span}.{later}"
    )


def why_switch(snapshot: Snapshot, version: str, saving_usd: float, *, can_switch: bool) -> str:
    lead = f"Version {version} should lose {usd(saving_usd)} a window less than {snapshot.serving}"
    return f"{lead}, so it takes over." if can_switch else f"{lead}: consider serving it."
