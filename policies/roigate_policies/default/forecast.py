"""What a fresh version would save, and whether that is worth its price."""

from dataclasses import dataclass
from math import exp, sqrt
from typing import Any

import numpy as np

from roigate_policies.api import Snapshot
from roigate_policies.default.loss_matrix import Floats, LossMatrix, fading
from roigate_policies.default.loss_statistics import LossStatistics
from roigate_policies.default.tuning import (
    EXCESS_LOSS_BY_PERSISTENCE,
    HORIZON_POWER,
    LONG_FORGETTING_FACTOR,
    MEDIUM_FORGETTING_FACTOR,
    SHORT_FORGETTING_FACTOR,
    UNTRIED_RISK,
    USUAL_VOLATILITY,
    Tuning,
)
from roigate_policies.history import Version

_MAX_DELAY = 3
"""The longest label delay in the traces that `by_delay` was fitted on."""
_FRESH_WINDOWS = 4
_AHEAD = np.unique(np.r_[0:64, np.geomspace(64, 20_000, 120).round()])
"""The waits, in windows, among which the next retrain is looked for."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RetrainForecast:
    """Retraining now."""

    staleness_usd: float
    """Saved per window."""
    horizon: float
    """The windows of that saving which are credited to this retrain, and not to the next."""
    error_usd: float
    """Half the width of a 90% interval for the whole saving."""
    wait: int | None
    """Windows until a retrain is expected to pay. None if it is not in sight."""
    shown: bool
    """Losses seen, and not only the chance of a luckier version, justify serving the new one untried."""
    fresh: dict[str, Any] | None
    """To be handed back with the next snapshot."""


def forecast_retrain(
    snapshot: Snapshot,
    evidence: LossMatrix,
    statistics: LossStatistics,
    tuning: Tuning,
    *,
    reusing: bool,
    fresh: dict[str, Any] | None,
) -> RetrainForecast:
    version, began = _judged(snapshot, reusing)
    losses = evidence.best if reusing else evidence.served
    level = evidence.mean(losses, tuning.forgetting_factor)
    # With a pool, the windows that came too late for the newest version's training count as well.
    unlearned = began - snapshot.label_delay if reusing else began
    excess_loss = _excess_loss(snapshot, evidence, statistics, tuning, losses, began, unlearned)
    fresh = _fresh_loss(evidence, losses, version, began, fresh)
    lasting = np.full(len(_AHEAD), _lasting_rise(evidence, statistics, losses, fresh))

    # A gate cannot come back next window, so it looks to the middle of its wait.
    ahead = _AHEAD + max(snapshot.wait_windows - 1, 0) / 2
    age = max(snapshot.window - version.trained_at, 0) + ahead
    steadiness = exp(tuning.by_spikiness * statistics.spikiness)
    ageing = steadiness * tuning.decay_share * statistics.decay * age**tuning.age_power
    version_variance = steadiness * tuning.spread_share * statistics.spread * np.sqrt(age)
    share = np.maximum(ageing, 0) + version_variance
    # A run of easy windows is not expected to put off the next retrain for long.
    saving = level * np.minimum(share, tuning.max_share) + (
        excess_loss * 0.9**_AHEAD if excess_loss < 0 else excess_loss
    )
    saving = np.maximum(saving, 0)
    horizon = np.maximum(tuning.horizon * age**HORIZON_POWER, snapshot.wait_windows)

    # The break-even rule, for retrains that cost many windows of loss: a rise that has lasted will last.
    lasted = (snapshot.window - (fresh["since"] if fresh else snapshot.window) + ahead) / 2
    if not reusing:
        # With no pool to fall back on, so will a decay that retrain after retrain has confirmed.
        confirmed = level * np.minimum(statistics.steady_decay * age, 1)
        larger = confirmed * age / 2 > lasting * lasted
        lasting, lasted = np.where(larger, confirmed, lasting), np.where(larger, age / 2, lasted)
    longer = lasting * lasted > saving * horizon
    gain = np.where(longer, lasting * lasted, saving * horizon)

    pays = (gain * evidence.usd > snapshot.retrain_usd) & (snapshot.age + _AHEAD > 0)
    now = float(max(saving[0], lasting[0]) if longer[0] else saving[0])
    windows = float(gain[0] / now if now else horizon[0])
    noise = statistics.volatility * max(level, statistics.usual)
    # Where loss comes in spikes, a version that looks as good may fail at the next one.
    risk = UNTRIED_RISK * statistics.spikiness**2 * statistics.usual
    return RetrainForecast(
        staleness_usd=now * evidence.usd,
        horizon=windows,
        error_usd=(now + noise) * windows * evidence.usd,
        wait=int(_AHEAD[pays.argmax()]) if pays.any() else None,
        shown=bool(longer[0] or level * ageing[0] + excess_loss > risk),
        fresh=fresh,
    )


def _judged(snapshot: Snapshot, reusing: bool) -> tuple[Version, int]:
    """The version whose age counts, and the first window that can show how it does."""
    newest = snapshot.newest
    if reusing or newest.first_served is None:
        return newest, newest.trained_at + snapshot.training_windows
    # After a rollback that the policy cannot undo, it plans on the older version that really serves.
    serving = next(version for version in snapshot.versions if version.name == snapshot.serving)
    return serving, newest.first_served


def _excess_loss(
    snapshot: Snapshot,
    evidence: LossMatrix,
    statistics: LossStatistics,
    tuning: Tuning,
    losses: Floats,
    began: int,
    unlearned: int,
) -> float:
    """The part of the present loss, over the usual and over the version's first, that a retrain removes."""

    def excess(start: int, forgetting_factor: float, over: float) -> float:
        weights = evidence.weights(forgetting_factor)[start:]
        return float(weights @ (losses[start:] - over)) / max(float(weights.sum()), 1.0)

    excess_loss = excess(evidence.position(unlearned), tuning.forgetting_factor, statistics.usual)
    removed = tuning.excess_loss_share * excess_loss
    if (start := evidence.position(began)) < len(losses):
        early = fading(SHORT_FORGETTING_FACTOR, len(losses) - start)[::-1] * evidence.trust[start:]
        first = float(early @ losses[start:] / early.sum())
        removed += tuning.growth_share * max(excess(start, MEDIUM_FORGETTING_FACTOR, first), 0.0)
    removed *= exp(EXCESS_LOSS_BY_PERSISTENCE * statistics.persistence)
    removed *= float((statistics.volatility / USUAL_VOLATILITY) ** tuning.by_volatility)
    removed /= 1 + tuning.by_delay * min(snapshot.label_delay, _MAX_DELAY)
    # What stands well clear of the noise is a break, and does not pass by itself.
    return removed + tuning.break_share * max(excess_loss - 2 * statistics.volatility * statistics.usual, 0.0)


def _fresh_loss(
    evidence: LossMatrix, losses: Floats, version: Version, began: int, stored: dict[str, Any] | None
) -> dict[str, Any] | None:
    """What a fresh version should lose. It is stored, since its windows leave the snapshot in time."""
    if stored and stored["version"] == version.name and began <= stored["since"] < evidence.index[0]:
        return stored
    start = evidence.position(began)
    if len(losses) <= start + _FRESH_WINDOWS:
        return None
    loss = evidence.mean(losses, 1.0, slice(start, start + _FRESH_WINDOWS))
    if start:
        # A version trained too soon after a break is poor from its first day, and needs a follow-up.
        loss = min(loss, evidence.mean(evidence.served, LONG_FORGETTING_FACTOR, slice(start)))
    if stored and stored["version"] == version.name and start < _FRESH_WINDOWS:
        loss = min(loss, evidence.from_per_row(stored["loss"]))
    return {"version": version.name, "since": int(evidence.index[start]), "loss": evidence.per_row(loss)}


def _lasting_rise(
    evidence: LossMatrix, statistics: LossStatistics, losses: Floats, fresh: dict[str, Any] | None
) -> float:
    """How far the loss has stayed above a fresh version's, less two standard errors."""
    if fresh is None:
        return 0.0
    later = slice(min(evidence.position(fresh["since"]) + _FRESH_WINDOWS, len(losses) - 1), None)
    count = float(evidence.weights(MEDIUM_FORGETTING_FACTOR)[later].sum())
    error = statistics.volatility * statistics.usual * sqrt(1 / _FRESH_WINDOWS + 1 / count)
    return (
        evidence.mean(losses, MEDIUM_FORGETTING_FACTOR, later)
        - evidence.from_per_row(fresh["loss"])
        - 2 * error
    )
