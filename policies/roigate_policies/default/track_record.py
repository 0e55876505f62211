"""How much of the savings that were forecast for this model's retrains came true."""

from operator import add
from typing import Any, NamedTuple

from roigate_policies.api import Snapshot
from roigate_policies.default.constants import Constants
from roigate_policies.default.forecast import RetrainForecast
from roigate_policies.default.observations import Observations
from roigate_policies.default.serving import RECENT_WINDOWS

_PRIOR_WINDOWS = 3
_MAX_REALISATION = 4.0


class Claim(NamedTuple):
    """That a fresh version would save so much a window against another, from `start` until before `stop`."""

    version: str
    """Until the fresh version has come, the newest one before it."""
    against: str
    start: int
    stop: int
    usd: float
    proven: bool


class TrackRecord:
    """It is kept in the policy's state: the claims whose scores may still come, and sums of the others.

    The sums are of dollars saved and claimed, by all claims and then by the proven ones alone.
    """

    def __init__(
        self, snapshot: Snapshot, seen: Observations, constants: Constants, stored: dict[str, Any] | None
    ) -> None:
        self._snapshot, self._seen = snapshot, seen
        stored = stored or {"window": snapshot.window, "settled": [0.0] * 4, "open": [], "next": None}
        claims = [Claim(*each) for each in stored["open"]]
        self._next = stored["next"] and Claim(*stored["next"])
        if self._next and self._next.version != snapshot.newest.name:
            if self._next.start >= snapshot.newest.trained_at - 1:
                claims.append(self._next._replace(version=snapshot.newest.name))
            self._next = None

        fade = constants.slow_forgetting ** max(snapshot.window - stored["window"], 0)
        self._settled = [fade * each for each in stored["settled"]]
        self._sums = self._settled
        self._open = []
        for claim in claims:
            outcome = self._outcome(claim)
            outcome += outcome if claim.proven else [0.0, 0.0]
            self._sums = list(map(add, self._sums, outcome))
            if snapshot.window - snapshot.label_delay < claim.stop + RECENT_WINDOWS:
                self._open.append(claim)
            else:
                self._settled = list(map(add, self._settled, outcome))

    def realisation(self, forecast: RetrainForecast, prior: float) -> float:
        """The share of a positive saving to expect. One far above those on record goes by the prior.

        That guesses came to nothing is no reason to doubt a saving that is proven.
        """
        saved_usd, claimed_usd = self._sums[2:] if forecast.proven else self._sums[:2]
        weight = _PRIOR_WINDOWS * forecast.saving_usd
        share = (saved_usd + weight * prior) / (claimed_usd + weight)
        return min(max(share, 0.0), _MAX_REALISATION)

    def stored(self, forecast: RetrainForecast) -> dict[str, Any]:
        """With the claim for a version that is ordered now."""
        snapshot, following = self._snapshot, self._next
        if not snapshot.training:
            start, usd = snapshot.window + forecast.recipe.training_windows, forecast.saving_usd
            stop = start + max(round(forecast.horizon), 1)
            claim = Claim(snapshot.newest.name, snapshot.serving, start, stop, usd, forecast.proven)
            following = claim if usd > 0 else None
        return {
            "window": snapshot.window,
            "settled": self._settled,
            "open": [list(each) for each in self._open],
            "next": following and list(following),
        }

    def _outcome(self, claim: Claim) -> list[float]:
        """Saved and claimed, on the windows that have a score for both. A version saves only by serving."""
        snapshot, seen = self._snapshot, self._seen
        saved = counted = 0.0
        for at in range(seen.position(claim.start), seen.position(claim.stop)):
            window = snapshot.windows[at]
            if claim.version in window.losses and claim.against in window.losses:
                trust = float(seen.trust[at])
                counted += trust
                if seen.numbers[window.served] >= seen.numbers[claim.version]:
                    saved += trust * (window.losses[claim.against] - window.losses[claim.version])
        # One surprise, as after a long wait, must not raise every promise that follows.
        claimed_usd = counted * claim.usd
        return [min(saved * snapshot.loss_value, _MAX_REALISATION * claimed_usd), claimed_usd]
