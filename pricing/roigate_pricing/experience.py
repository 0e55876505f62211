"""What our own launches have taught: how often each spot pool interrupts, and how soon it reopens.

A pool starts from what other pools of its type have shown, those start from a prior, and old evidence fades.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from math import log1p
from statistics import median
from typing import Literal, NamedTuple

from roigate_pricing.prices import SPOT, Pool, require_amounts
from roigate_pricing.rates import NOTHING, EventCount, RatePosterior, posterior

HOUR = timedelta(hours=1)
HALF_LIFE_HOURS = 14 * 24
# Interruptions an hour before anything is known: well above AWS's monthly figures, to err towards care.
PRIOR_CPU_RATE = 0.01
PRIOR_GPU_RATE = 0.1
PRIOR_REFUSAL_CHANCE = 0.1
# Now and then a pool is in trouble. Allowing for that lets a few interruptions outweigh a low prior.
TROUBLE_CHANCE = 0.01
TROUBLE_RATE = 1.0
# The chance that a pool interrupts like its type's other zones. Were it 1, one bad zone would condemn all.
ALIKE_CHANCE = 1 / 3
# An outage that has lasted t hours ends at the rate shape / (OUTAGE_HOURS + t): the longer, the slower.
OUTAGE_HOURS = 0.25
PRIOR_OUTAGE_SHAPE = 0.5
# After a longer gap between two looks, nothing is known of what the pool did in between.
WATCHED_HOURS = 1.0
RUNS_KEPT = 5


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at a launch. `ended` covers success, failure and a worker that is still running."""

    pool: Pool
    at: datetime
    outcome: Literal["refused", "interrupted", "ended"]
    hours: float = 0.0
    """How long the instance ran, boot included."""

    def __post_init__(self) -> None:
        require_amounts(hours=self.hours)


@dataclass(frozen=True, slots=True)
class PoolRecord:
    seen: datetime
    first_hour: EventCount = NOTHING
    later: EventCount = NOTHING
    reopenings: EventCount = NOTHING
    refusals: EventCount = NOTHING
    """Among the tries made when it was not known to be closed."""
    closed_since: datetime | None = None

    def at(self, now: datetime) -> "PoolRecord":
        hours = max(0.0, (now - self.seen) / HOUR)
        weight = 0.5 ** (hours / HALF_LIFE_HOURS)
        return PoolRecord(
            max(now, self.seen),
            self.first_hour.faded(weight),
            self.later.faded(weight),
            self.reopenings.faded(weight),
            self.refusals.faded(weight),
            self.closed_since if hours <= WATCHED_HOURS else None,
        )

    def after(self, attempt: Attempt) -> "PoolRecord":
        record = self.at(attempt.at)
        refused = attempt.outcome == "refused"
        if record.closed_since is not None:
            before, now = (
                log1p((t - record.closed_since) / HOUR / OUTAGE_HOURS) for t in (self.seen, record.seen)
            )
            record = replace(record, reopenings=record.reopenings.plus(not refused, now - before))
        else:
            record = replace(record, refusals=record.refusals.plus(refused, 1))
        if refused:
            return replace(record, closed_since=record.closed_since or record.seen)
        end = max(record.seen, attempt.at + attempt.hours * HOUR)
        lost, early = attempt.outcome == "interrupted", attempt.hours < 1
        return PoolRecord(
            end,
            record.first_hour.plus(lost and early, min(attempt.hours, 1)),
            record.later.plus(lost and not early, max(attempt.hours - 1, 0)),
            record.reopenings,
            record.refusals,
            end if lost else None,
        )


Experience = Mapping[Pool, PoolRecord]


def learn(attempts: Iterable[Attempt], known: Experience | None = None) -> Experience:
    """Sum up attempts, on top of what is `known` from earlier ones."""
    records = dict(known or {})
    for attempt in sorted(attempts, key=lambda attempt: attempt.at):
        if attempt.pool.market == SPOT:
            records[attempt.pool] = (records.get(attempt.pool) or PoolRecord(attempt.at)).after(attempt)
    return records


class Risk(NamedTuple):
    """Interruptions an hour. The first hour is apart: a pool in trouble takes instances back quickly."""

    first_hour: RatePosterior
    later: RatePosterior

    def rate(self, start_hours: float, end_hours: float) -> float:
        """The mean rate between two ages of an instance, both within its first hour or both after it."""
        belief, since = (self.first_hour, 0) if start_hours < 1 else (self.later, 1)
        # While the rate is uncertain, each hour survived is evidence that it is low. Taking the mean rate
        # as known would keep long jobs off spot for good, and so from ever learning better.
        fall = belief.log_quiet(start_hours - since) - belief.log_quiet(end_hours - since)
        return fall / (end_hours - start_hours)


@lru_cache(256)  # Most pools have never been tried, and so share one answer.
def _risk(
    first_hour: tuple[EventCount, EventCount], later: tuple[EventCount, EventCount], prior: float
) -> Risk:
    early = _interruptions(*first_hour, prior)
    return Risk(early, _interruptions(*later, min(prior, early.mean)))


def _interruptions(own: EventCount, others: EventCount, usual: float) -> RatePosterior:
    calm = 1 - TROUBLE_CHANCE
    theirs = posterior(others, (calm, usual), (TROUBLE_CHANCE, TROUBLE_RATE)).mean
    return posterior(
        own, (calm * ALIKE_CHANCE, theirs), (calm * (1 - ALIKE_CHANCE), usual), (TROUBLE_CHANCE, TROUBLE_RATE)
    )


class Outage(NamedTuple):
    hours: float
    shape: float

    def ends_between(self, start_hours: float, end_hours: float) -> float:
        """The chance that an outage which has lasted `start_hours` is over by `end_hours`."""
        return float(1 - ((OUTAGE_HOURS + start_hours) / (OUTAGE_HOURS + end_hours)) ** self.shape)


@dataclass
class PoolEstimates:
    """Experience as it stands at one moment. Pools of one type inform each other."""

    experience: Experience
    now: datetime
    _records: dict[str, dict[Pool, PoolRecord]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for pool, record in self.experience.items():
            self._records.setdefault(pool.instance_type, {})[pool] = record.at(self.now)

    def risk(self, pool: Pool, *, gpu: bool) -> Risk:
        prior = PRIOR_GPU_RATE if gpu else PRIOR_CPU_RATE
        return _risk(self._counts(pool, "first_hour"), self._counts(pool, "later"), prior)

    def outage(self, pool: Pool) -> Outage:
        record = self._records.get(pool.instance_type, {}).get(pool)
        since = record.closed_since if record else None
        hours = max(0.0, (self.now - since) / HOUR) if since else 0.0
        return Outage(hours, self._rate(pool, "reopenings", PRIOR_OUTAGE_SHAPE))

    def refusal_chance(self, pool: Pool) -> float:
        record = self.experience.get(pool)
        if record and (closed_since := record.at(self.now).closed_since):
            outage = self.outage(pool)
            return 1 - outage.ends_between(
                min((record.seen - closed_since) / HOUR, outage.hours), outage.hours
            )
        return self._rate(pool, "refusals", PRIOR_REFUSAL_CHANCE)

    def _rate(self, pool: Pool, name: str, prior: float) -> float:
        own, others = self._counts(pool, name)
        return own.rate(others.rate(prior))

    def _counts(self, pool: Pool, name: str) -> tuple[EventCount, EventCount]:
        """The pool's own, and the sum over its type's other zones."""
        own = others = NOTHING
        for other, record in self._records.get(pool.instance_type, {}).items():
            if other == pool:
                own = getattr(record, name)
            else:
                others = others.plus(*getattr(record, name))
        return own, others


def run_hours_by_type(runs: Sequence[tuple[str, float]], otherwise: float) -> tuple[dict[str, float], float]:
    """From whole runs, oldest first: the usual hours on each type tried, and the guess for any other."""
    by_type: dict[str, list[float]] = {}
    for name, hours in runs:
        require_amounts(run_hours=hours)
        by_type.setdefault(name, []).append(hours)
    untried = median(hours for _, hours in runs[-RUNS_KEPT:]) if runs else otherwise
    return {name: median(hours[-RUNS_KEPT:]) for name, hours in by_type.items()}, untried
