"""The expected cost of finishing a job: one spot attempt, and what follows if it is lost or refused.

What follows is worked backwards over the slack, the time that can be lost with on-demand still
finishing by the deadline. Work left after an interruption is taken to cost its share of the whole.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from math import ceil, exp, expm1, inf, log1p
from typing import NamedTuple

from roigate_pricing.experience import Outage, Risk

STEPS = 16
_MAX_SEGMENTS = 48
_RARELY = 0.01
_AGES_HOURS = tuple(2.0**n for n in range(10))


class MoneyAndTime(NamedTuple):
    """Money billed, and the hours until the new version is ready."""

    usd: float
    hours: float


class Interruption(NamedTuple):
    share: float
    """The chance of this kind of interruption, times the share of the work then still to do."""
    lost_hours: float


class Run(NamedTuple):
    """What to expect of one spot attempt, whatever its price."""

    hours: float
    charged_hours: float
    """Without those that AWS refunds."""
    interrupted: float
    interruptions: tuple[Interruption, ...]
    most_lost_hours: float


def expected_run(risk: Risk, *, work_hours: float, boot_hours: float, checkpoint_hours: float | None) -> Run:
    whole = boot_hours + work_hours
    interval = min(checkpoint_hours or work_hours, work_hours)
    saves = ceil(work_hours / interval - 1e-9) - 1 if work_hours else 0
    # Very frequent checkpoints are taken several at a time, so that the work here is bounded.
    stride = ceil(saves / _MAX_SEGMENTS) or 1
    ends = {boot_hours + interval * n for n in range(stride, saves + 1, stride)}
    # The rate falls with age, so a long stretch without checkpoints is cut up too.
    ends |= {age for age in _AGES_HOURS if age < whole}
    alive, start, hours, refunded = 1.0, 0.0, 0.0, 0.0
    shares, losses = [0.0, 0.0], [0.0, 0.0]
    for end in sorted({*ends, whole}):
        late = start >= 1
        span = end - start
        if span < 1e-6:
            start = end
            continue
        rate = risk.rate(start, end)
        dies = -expm1(-rate * span)
        age = start + 1 / rate - span * exp(-rate * span) / dies
        saved = min(max(0.0, (age - boot_hours) // interval), saves) * interval if saves else 0.0
        share = alive * dies * (1 - saved / work_hours if saved else 1)
        shares[late] += share
        losses[late] += share * (age - saved)
        hours += alive * dies / rate
        refunded += 0 if late else alive * dies * age
        alive, start = alive * (1 - dies), end
    interruptions = tuple(
        Interruption(share, lost / share) for share, lost in zip(shares, losses, strict=True) if share
    )
    return Run(hours, hours - refunded, 1 - alive, interruptions, boot_hours + interval)


class SpotCandidate(NamedTuple):
    """A spot attempt at its price."""

    usd: float
    run: Run


class Forecast:
    """What to expect from waiting while the `awaited` pools are closed, and after losing an attempt."""

    def __init__(
        self,
        awaited: Sequence[tuple[SpotCandidate, Outage]],
        on_demand: MoneyAndTime,
        slack_hours: float,
        staleness_usd_per_hour: float,
        spot_attempts: int | None = None,
    ) -> None:
        self._on_demand, self._staleness = on_demand, staleness_usd_per_hour
        # A limit that is hardly ever reached is ignored, since each attempt needs a forecast of its own.
        self._next: Forecast | None = None
        if spot_attempts and any(
            candidate.run.interrupted**spot_attempts > _RARELY for candidate, _ in awaited
        ):
            self._next = Forecast(
                awaited if spot_attempts > 1 else (),
                on_demand,
                slack_hours,
                self._staleness,
                spot_attempts - 1,
            )
        # With less slack than this, no spot attempt is safe.
        least = min((candidate.run.most_lost_hours for candidate, _ in awaited), default=inf)
        self._slacks, self._after_loss = [min(least, slack_hours)], [on_demand]
        # For each step down from a slack: what launching each pool would then cost, best first.
        self._offers: list[list[tuple[float, MoneyAndTime, Outage]]] = []
        for to_go in reversed(range(STEPS if slack_hours > least else 0)):
            # The steps are shortest near the present, where the choice is made.
            slack = slack_hours - (slack_hours - least) * (to_go / STEPS) ** 2
            midway = (slack + self._slacks[-1]) / 2
            self._offers.append(
                sorted(
                    (self.total(cost := self.launching(candidate, midway)), cost, outage)
                    for candidate, outage in awaited
                    if candidate.run.most_lost_hours <= midway
                )
            )
            self._slacks.append(slack)
            self._after_loss.append(self._wait(fresh=True)[0])
        self.waiting, self.max_wait_hours = self._wait(fresh=False)

    def total(self, cost: MoneyAndTime) -> float:
        return cost.usd + cost.hours * self._staleness

    def launching(self, candidate: SpotCandidate, slack_hours: float) -> MoneyAndTime:
        usd, hours, after = candidate.usd, candidate.run.hours, self._next or self
        for share, lost_hours in candidate.run.interruptions:
            then = after._after_loss[max(0, bisect_right(after._slacks, slack_hours - lost_hours) - 1)]
            usd, hours = usd + share * then.usd, hours + share * then.hours
        return MoneyAndTime(usd, hours)

    def _wait(self, *, fresh: bool) -> tuple[MoneyAndTime, float]:
        """The cost of waiting from the greatest slack so far, and for how many hours that beats on-demand.

        At each step it takes the best pool that reopens, if that beats waiting on. The outages are those
        of today, or with `fresh` have only just begun, as after an interruption.
        """
        later, patience, top = self._on_demand, 0.0, self._slacks[-1]
        on_demand_costs = self.total(later) * (1 - 1e-9)
        for (low, high), offers in zip(pairwise(self._slacks), self._offers, strict=True):
            closed, usd, hours, limit = 1.0, 0.0, 0.0, self.total(later)
            for total, cost, outage in offers:
                if total >= limit:
                    break
                age = top - high + (0 if fresh else outage.hours)
                chance = closed * outage.ends_between(age, age + high - low)
                closed, usd, hours = closed - chance, usd + chance * cost.usd, hours + chance * cost.hours
            # The wait ends at the first reopening, which on average comes before the end of the step.
            opened = min(1 - closed, 1 - 1e-12)
            idle = (high - low) * (opened / -log1p(-opened) if opened > 0 else 1)
            waiting = MoneyAndTime(usd + closed * later.usd, idle + hours + closed * later.hours)
            later, patience = (
                (waiting, patience + high - low)
                if self.total(waiting) < on_demand_costs
                else (self._on_demand, 0.0)
            )
        return later, patience
