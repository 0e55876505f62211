"""A rise in loss that all kept versions share, which comparing them cannot show."""

from math import sqrt
from typing import Any

import numpy as np

from roigate_policies.api import Snapshot
from roigate_policies.default.constants import Constants
from roigate_policies.default.loss_model import BEYOND_DOUBT, LossModel
from roigate_policies.default.observations import Floats, Observations

_FRESH_WINDOWS = 4
_BASELINE_VARIANCE = 0.08
"""Of the loss that a rise is measured from, against that of one window."""
_BREAK_WINDOWS = 8
"""A break that led to a retrain began at most so long before it."""


class ExcessLoss:
    """Of the served loss or, with a pool, of the best version's: a covered context buys no retrain."""

    def __init__(
        self,
        snapshot: Snapshot,
        seen: Observations,
        model: LossModel,
        constants: Constants,
        *,
        reusing: bool,
        stored: dict[str, Any] | None,
    ) -> None:
        self._seen, self._delay = seen, snapshot.label_delay
        self.judged = int(seen.version.max() if reusing else seen.serving[-1])
        """The latest version that the evidence speaks of."""
        version = snapshot.versions[self.judged]
        losses = seen.best() if reusing else seen.served
        usual, weight = float(seen.usual[-1]), float(seen.fast.sum())
        level = float(seen.fast @ losses) / weight
        per_share = _softened(level, usual, constants)
        self.level_usd = level * seen.usd
        self.share_usd = per_share * seen.usd
        """Dollars a window for a difference of 1 in the model of loss, at the present level."""

        self.latest_rise = max(float(seen.trust[-1] * (losses[-1] / usual - 1)), 0.0) / model.volatility
        """How far the last window's loss is above the usual, in volatilities."""

        start = min(seen.position(version.trained_at + snapshot.training_windows), len(losses) - 1)
        early, later = slice(start, start + _FRESH_WINDOWS), slice(start + _FRESH_WINDOWS, None)
        first = float(seen.trust[early] @ losses[early] / seen.trust[early].sum())
        self.fresh = None
        """What that version lost when it was new. It is stored, since those windows leave the snapshot."""
        if stored and stored["version"] == version.name and start < _FRESH_WINDOWS:
            self.fresh = stored
            if stored["since"] < seen.index[0]:
                first = seen.from_per_row(stored["loss"])
        elif len(losses) > early.stop:
            # A version trained too soon after a break is poor from its first day, and needs a follow-up.
            loss = float(seen.usual[max(start - _BREAK_WINDOWS, 0) : start].min(initial=first))
            self.fresh = {
                "version": version.name,
                "since": int(seen.index[start]),
                "loss": seen.per_row(loss),
            }

        self.lasting_rise_usd, self.risen_since = 0.0, 0
        """How far the loss has stayed above that, beyond doubt, and from which window on."""
        if self.fresh and later.start < len(losses):
            # A version that began in a hard spell is measured against what it has lost since.
            fresh = min(seen.from_per_row(self.fresh["loss"]), usual)
            noise = model.volatility * _softened(fresh, usual, constants)
            rise, windows = _cusum(losses[later] - fresh, seen.trust[later], noise)
            self.lasting_rise_usd = rise * seen.usd
            throughout = windows == len(losses) - later.start
            self.risen_since = self.fresh["since"] if throughout else int(seen.index[-windows])

        # Where versions differ little against the noise, a rise is a hard spell that no retrain removes.
        removable = constants.excess_share * model.residual_sd / model.volatility / sqrt(1 + self._delay)
        self._shares = seen.fast * (losses - (2 * usual + first) / 3) * (removable / weight / per_share)
        self._unlearned = seen.position(version.trained_at - self._delay)

    def removed(self, trained_at: int) -> float:
        """The share of the loss that a version trained then is rid of, and the judged version is not."""
        return float(self._shares[self._unlearned : self._seen.position(trained_at - self._delay)].sum())


def _softened(loss: float, usual: float, constants: Constants) -> float:
    """What a difference of 1 in the model of loss amounts to, at that loss."""
    return (loss + constants.softening * usual) / (1 + constants.softening)


def _cusum(excess: Floats, weights: Floats, noise: float) -> tuple[float, int]:
    """Of the run of latest windows with the most excess beyond doubt: its mean excess, and its length."""
    counts, sums = weights[::-1].cumsum(), (weights * excess)[::-1].cumsum()
    sums -= counts * (BEYOND_DOUBT * noise) * np.sqrt(_BASELINE_VARIANCE + 1 / counts)
    best = int(sums.argmax())
    return float(sums[best] / counts[best]), best + 1
