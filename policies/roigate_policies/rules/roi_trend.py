"""Adapts less often after a sustained low return, and more often after a high one.

Žliobaitė, Budka and Stahl give that advice. The rule that follows it is our own.
"""

from typing import Self

from pydantic import Field, model_validator

from roigate_policies.api import Policy, Proposal, Snapshot, State
from roigate_policies.money import usd
from roigate_policies.roi import roi
from roigate_policies.rules.loss_monitor import LossMonitor, awaits_service, in_outage
from roigate_policies.rules.returns import EpisodeTotals, episode_totals, slope

UNSCHEDULED_START = 8
SUSPEND_BEYOND = 16
"""In times the first interval."""
BREAK_SLACK, BREAK_LIMIT = 0.5, 5.0
"""The CUSUM that watches the loss between retrains, in standard deviations."""
_Z90 = 1.645


class RoiTrend(Policy):
    """Double the interval while ROI stays low, and halve it while ROI stays high."""

    name = "roi-trend"

    start: int | None = Field(
        default=None,
        ge=1,
        le=10**6,
        description=f"The first interval in windows. Unset: the schedule's, or {UNSCHEDULED_START}.",
    )
    # Under steady drift the best interval has an ROI of 2, and doubling an interval quadruples its ROI.
    low: float = Field(default=1.0, gt=0, description="Lengthen the interval when ROI is below this.")
    high: float = Field(default=4.0, gt=0, description="Shorten the interval when ROI is above this.")
    margin: float = Field(default=0.5, ge=0, description="Standard errors by which ROI must clear either.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be less than high")
        return self

    def propose(self, snapshot: Snapshot, state: State) -> Proposal:
        history, returns = episode_totals(snapshot, state.get("returns", {}))
        monitor = LossMonitor(snapshot, state.get("watch", {}))
        start = self.start or max(round(snapshot.schedule_windows or UNSCHEDULED_START), 1)
        # The interval moves one step per version, from where it stood when that version came. So it is
        # the same however often this is called, and a restated window can take the step back.
        base = state.get("base" if state.get("newest") == snapshot.newest.name else "next", start)
        trend = slope(history)
        interval, outlook = self._interval(snapshot, base, start, trend)
        suspended = interval > SUSPEND_BEYOND * start
        due = not suspended and snapshot.age >= interval
        following = interval
        course = "Retraining is suspended" if suspended else f"Retraining every {interval} windows"

        outage = in_outage(snapshot)
        if (lost_usd := _break_usd(monitor)) is not None:
            due, following = True, min(interval, start)
            course = f"The loss has broken away, by {usd(lost_usd)} so far"
        elif outage:
            due = snapshot.age >= start if snapshot.schedule_windows is None else snapshot.schedule_due
            course = f"{snapshot.missing_windows} windows have no usable labels, so the first pace applies"
        if snapshot.training:
            due, following, course = False, state.get("next", following), "A new version is being trained"

        net_usd = net_range_usd = staleness_usd = None
        if trend is not None and lost_usd is None and not outage:
            mean, error = (figure * snapshot.loss_value * snapshot.age for figure in trend)
            staleness_usd = max(mean, 0.0)
            net_usd = mean * interval - snapshot.retrain_usd
            net_range_usd = (net_usd - _Z90 * abs(error) * interval, net_usd + _Z90 * abs(error) * interval)
        planned = snapshot.window if due else max(snapshot.newest.trained_at + interval, snapshot.window)
        return Proposal(
            retrain=due,
            reason=f"{course}. {outlook}{_last_return(history, snapshot.loss_value)}",
            score=_to_score(snapshot, history, changing=due or snapshot.training),
            net_usd=net_usd,
            net_range_usd=net_range_usd,
            staleness_usd=staleness_usd,
            next_retrain=None if (suspended or outage) and not due else planned,
            on_schedule=outage and lost_usd is None,
            state={
                "newest": snapshot.newest.name,
                "base": base,
                "next": following,
                "returns": returns,
                "watch": monitor.state,
            },
        )

    def _interval(
        self, snapshot: Snapshot, base: int, start: int, trend: tuple[float, float] | None
    ) -> tuple[int, str]:
        price = snapshot.retrain_usd
        if trend is None:
            # A short interval needs evidence to keep it short.
            outlook = f"A retrain costs {usd(price)}, and a trend takes two measured episodes."
            return max(base, min(base * 2, start)), outlook
        gain, error = (figure * snapshot.loss_value * base**2 for figure in trend)
        outlook = f"At every {base}, a retrain gains {usd(gain)} ± {usd(error)} and costs {usd(price)}."
        if gain + self.margin * error < self.low * price:
            return (base if base > SUSPEND_BEYOND * start else base * 2), outlook
        if gain - self.margin * error > self.high * price:
            return max(base // 2, 1), outlook
        return base, outlook


def _break_usd(monitor: LossMonitor) -> float | None:
    """The excess loss, once it is both beyond noise and worth a retrain. ROI alone cannot see it."""
    if not monitor.has_reference or awaits_service(monitor.snapshot):
        return None
    excess = monitor.cusum(BREAK_SLACK)
    lost_usd = excess.loss * monitor.snapshot.loss_value
    return lost_usd if excess.score > BREAK_LIMIT and lost_usd > monitor.snapshot.retrain_usd else None


def _last_return(history: list[EpisodeTotals], loss_value: float) -> str:
    for totals in reversed(history):
        if totals.gain is not None:
            value = roi(totals.gain * loss_value, totals.cost_usd)
            ratio = "" if value is None else f" (ROI {value:.2f})"
            basis = "" if totals.compared_rows else ", judging by the loss before and after it"
            return f" The last one has gained {usd(totals.gain * loss_value)}{ratio}{basis}."
    return ""


def _to_score(snapshot: Snapshot, history: list[EpisodeTotals], *, changing: bool) -> tuple[str, ...]:
    """The previous version of each episode whose labels are still to come."""
    if snapshot.scoring_usd is None:
        return ()
    next_labels = snapshot.window - snapshot.label_delay - min(snapshot.missing_windows, 1)
    names = [snapshot.serving] if changing else []
    for totals in reversed(history):
        # Measuring an episode stops once it has cost as much as the retrain, as in a long suspension.
        if not totals.compared_rows or totals.windows * snapshot.scoring_usd <= snapshot.retrain_usd:
            names.append(totals.previous)
        if totals.start <= next_labels:
            break
    known = {version.name for version in snapshot.versions}
    return tuple(name for name in dict.fromkeys(names) if name in known)
