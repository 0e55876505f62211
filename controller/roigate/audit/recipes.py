"""What each way to retrain cost and returned."""

from collections.abc import Sequence
from math import fsum

from roigate.audit.history import History
from roigate.audit.payments import PaidRetrain, paid_retrains
from roigate.audit.results import EpisodeReturn, RecipeReturn
from roigate_policies.roi import roi


def recipe_returns(history: History, episodes: Sequence[EpisodeReturn]) -> tuple[RecipeReturn, ...]:
    """The config's recipes, and then any others that made a version. Empty where there was only one way."""
    paid = paid_retrains(history)
    names = dict.fromkeys([*history.settings.all_recipes, *(each.recipe for each in paid)])
    if len(names) < 2:
        return ()
    return tuple(_of(name, [each for each in paid if each.recipe == name], episodes) for name in names)


def _of(recipe: str, paid: Sequence[PaidRetrain], episodes: Sequence[EpisodeReturn]) -> RecipeReturn:
    served = {each.version.name: each for each in paid if each.version and each.version.first_served_at}
    counted = [
        episode
        for episode in episodes
        if episode.version in served and None not in (episode.gain_usd, served[episode.version].usd)
    ]
    unserved_usd = fsum(p.usd or 0.0 for p in paid if not (p.version and p.version.name in served))
    cost_usd = unserved_usd + fsum(served[episode.version].usd or 0.0 for episode in counted)
    known = bool(counted or (paid and not served))
    gain_usd = fsum(episode.gain_usd or 0.0 for episode in counted) if known else None
    return RecipeReturn(
        recipe=recipe,
        since=paid[0].began if paid else None,
        retrains=len(paid),
        served=len(served),
        counted=len(counted),
        spent_usd=fsum(each.usd or 0.0 for each in paid),
        gain_usd=gain_usd,
        net_usd=None if gain_usd is None else gain_usd - cost_usd,
        pooled_roi=roi(gain_usd, cost_usd),
        estimated=any(episode.estimated for episode in counted),
    )
