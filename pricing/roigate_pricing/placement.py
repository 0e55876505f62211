"""Choose type, zone and market by the expected cost to finish."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from heapq import nsmallest

from roigate_pricing.billing import BARE, Attachments, billed_seconds, worst_case_bill
from roigate_pricing.errors import BadPricesError
from roigate_pricing.experience import HOUR, Experience, PoolEstimates, Risk, run_hours_by_type
from roigate_pricing.forecast import Forecast, MoneyAndTime, Run, SpotCandidate, expected_run
from roigate_pricing.needs import Needs, fitting_pools, hardware_of
from roigate_pricing.prices import ON_DEMAND, SPOT, Hardware, Pool, PriceList, require_amounts

BOOT_HOURS = 5 / 60
_AWAITED = 8
_MAX_ATTEMPTS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Work:
    """The job to place."""

    run_hours: float
    """For the whole job without boot. Used until there are `runs` to learn from."""
    limit_hours: float
    """From launch until the worker is ended come what may, boot and shutdown included."""
    deadline: datetime
    """When the result is wanted. Keep it fixed across the attempts of one job."""
    checkpoint_hours: float | None = None
    saved_hours: float = 0
    """Work that earlier attempts have checkpointed."""
    spot_attempts: int | None = None
    """How many more spot instances the job may launch before it must use on-demand. None is no limit."""
    staleness_usd_per_hour: float = 0
    """What the serving version loses, each hour, against its successor."""
    boot_hours: float = BOOT_HOURS
    tick_hours: float = 1 / 60
    """How long until the caller looks again, and so how late it may notice an interruption."""
    attachments: Attachments = BARE

    def __post_init__(self) -> None:
        require_amounts(
            run_hours=self.run_hours,
            limit_hours=self.limit_hours,
            checkpoint_hours=self.checkpoint_hours,
            saved_hours=self.saved_hours,
            staleness_usd_per_hour=self.staleness_usd_per_hour,
            boot_hours=self.boot_hours,
            tick_hours=self.tick_hours,
        )
        if self.spot_attempts is not None and not 1 <= self.spot_attempts <= _MAX_ATTEMPTS:
            raise BadPricesError(f"spot_attempts is {self.spot_attempts}: give 1 to {_MAX_ATTEMPTS}, or None")


def usual_deadline(start: datetime, run_hours: float) -> datetime:
    """For a job that names none: slack of twice its run time, and at least two hours."""
    return start + (BOOT_HOURS + run_hours + max(2, 2 * run_hours)) * HOUR


@dataclass(frozen=True, slots=True, kw_only=True)
class Option:
    pool: Pool
    hardware: Hardware
    usd_per_hour: float
    expected_usd: float
    """The bill to finish if the job starts here now, with the attempts that may have to follow."""
    expected_hours: float
    staleness_usd: float
    """Modelled loss over `expected_hours`. It ranks options, and is not billed."""
    worst_case_usd: float
    """The most this one attempt can be billed: what to reserve before launching it."""
    interruption_chance: float
    meets_deadline: bool
    """Whether the job ends in time, on demand if need be, wherever this attempt is interrupted."""
    source: str
    as_of: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Placement:
    options: tuple[Option, ...]
    """Best first. Empty only when every pool is excluded."""
    launch: tuple[Option, ...]
    """Those to try now, in order. If it is empty or all refuse, ask again at the next tick."""
    wait_until: datetime | None
    """When waiting for spot stops being cheaper than on-demand. None if it is not cheaper now."""
    expected_usd: float
    """The bill to finish, allowing also for refusals, waiting and falling back: the quote to decide on."""
    expected_hours: float


def place(
    prices: PriceList,
    needs: Needs,
    work: Work,
    *,
    now: datetime,
    experience: Experience | None = None,
    runs: Sequence[tuple[str, float]] = (),
    exclude: Collection[Pool] = (),
    per_market: int = 10,
) -> Placement:
    """Rank the best pools of each market.

    `runs` are this job's earlier whole runs as (type, hours without boot), oldest first.
    `exclude` holds pools that have just refused: they are not offered, but may be waited for.
    """
    if per_market < 1:
        raise BadPricesError(f"per_market is {per_market}: ask for at least one option")
    pools, excluded = fitting_pools(prices, needs), frozenset(exclude)
    estimate = _Estimator(prices, work, PoolEstimates(experience or {}, now), runs)
    hours_left = (work.deadline - now) / HOUR

    def rank(cost: MoneyAndTime) -> tuple[float, float]:
        return max(0.0, cost.hours - hours_left), cost.usd + cost.hours * work.staleness_usd_per_hour

    on_demand_costs = {
        pool: estimate.on_demand(pool.instance_type)
        for pool in pools
        if pool.market == ON_DEMAND and pool not in excluded
    }
    candidates = {pool: estimate.spot(pool, price) for pool, price in pools.items() if pool.market == SPOT}
    # Without on-demand to fall back on, its price still stands for what finishing late would cost.
    fallback = min(
        on_demand_costs.values() or (estimate.on_demand(pool.instance_type) for pool in pools), key=rank
    )
    slack = hours_left - fallback.hours - work.tick_hours

    stale = work.staleness_usd_per_hour
    at_once = Forecast((), fallback, 0, stale)
    awaited = nsmallest(
        _AWAITED, candidates, key=lambda pool: at_once.total(at_once.launching(candidates[pool], 0))
    )
    forecast = Forecast(
        [(candidates[pool], estimate.estimates.outage(pool)) for pool in awaited],
        fallback,
        slack,
        stale,
        work.spot_attempts,
    )
    spot_costs = {
        pool: forecast.launching(candidate, slack)
        for pool, candidate in candidates.items()
        if pool not in excluded
    }
    costs = on_demand_costs | spot_costs

    def in_time(pool: Pool) -> bool:
        if pool in on_demand_costs:
            return on_demand_costs[pool].hours <= hours_left
        whole = estimate.on_demand(pool.instance_type).hours
        return candidates[pool].run.most_lost_hours <= slack and whole <= hours_left

    def order(pool: Pool) -> tuple[float, ...]:
        if pool in on_demand_costs:
            return not in_time(pool), *rank(on_demand_costs[pool])
        # Spot that risks the deadline comes after all on-demand, even on-demand that is late already.
        return (
            2 * (bool(on_demand_costs) and not in_time(pool)),
            rank(fallback)[0],
            forecast.total(spot_costs[pool]),
        )

    ranked = sorted(
        [*nsmallest(per_market, on_demand_costs, key=order), *nsmallest(per_market, spot_costs, key=order)],
        key=order,
    )
    options = tuple(
        Option(
            pool=pool,
            hardware=hardware_of(prices, pool.instance_type),
            usd_per_hour=pools[pool],
            expected_usd=costs[pool].usd,
            expected_hours=costs[pool].hours,
            staleness_usd=costs[pool].hours * stale,
            worst_case_usd=worst_case_bill(
                prices, pool, limit_hours=work.limit_hours, attachments=work.attachments
            ).total_usd,
            interruption_chance=candidates[pool].run.interrupted if pool in candidates else 0.0,
            meets_deadline=in_time(pool),
            source=prices.source,
            as_of=prices.dated(pool.market),
        )
        for pool in ranked
    )
    if forecast.max_wait_hours:
        # A pool that is open now is never passed over merely in the hope of itself.
        bar = max(
            forecast.total(forecast.waiting),
            min(forecast.total(forecast.launching(candidates[p], slack)) for p in awaited),
        )
        launch = [o for o in options if o.meets_deadline and forecast.total(costs[o.pool]) <= bar]
    else:
        launch = [o for o in options if o.meets_deadline or o.pool in on_demand_costs or not on_demand_costs]
    expected = forecast.waiting
    for option in reversed(launch):
        refused = estimate.estimates.refusal_chance(option.pool) if option.pool in spot_costs else 0.0
        expected = MoneyAndTime(
            *(refused * a + (1 - refused) * b for a, b in zip(expected, costs[option.pool], strict=True))
        )
    return Placement(
        expected_usd=expected.usd,
        expected_hours=expected.hours,
        options=options,
        launch=tuple(launch),
        wait_until=now + forecast.max_wait_hours * HOUR
        if forecast.max_wait_hours and on_demand_costs
        else None,
    )


class _Estimator:
    """The cost of one attempt in each pool. Most pools share a risk and a run time, so those are kept."""

    def __init__(
        self, prices: PriceList, work: Work, estimates: PoolEstimates, runs: Sequence[tuple[str, float]]
    ) -> None:
        self.estimates = estimates
        self._prices, self._work = prices, work
        self._tried, self._untried = run_hours_by_type(runs, work.run_hours)
        attached = work.attachments
        self._attached_usd_per_hour = attached.disk_usd_per_hour(prices.extras) + attached.ipv4_usd_per_hour(
            prices.extras
        )
        self._transfer_usd = attached.transfer_usd
        self.on_demand = cache(self._on_demand)
        self._run = cache(self._expected_run)

    def spot(self, pool: Pool, usd_per_hour: float) -> SpotCandidate:
        gpu = hardware_of(self._prices, pool.instance_type).gpus != 0
        run = self._run(self.estimates.risk(pool, gpu=gpu), self._hours_to_do(pool.instance_type))
        return SpotCandidate(
            usd_per_hour * run.charged_hours + self._attached_usd_per_hour * run.hours + self._transfer_usd,
            run,
        )

    def _on_demand(self, instance_type: str) -> MoneyAndTime:
        hours = self._work.boot_hours + self._hours_to_do(instance_type)
        usd_per_hour = self._prices.on_demand[instance_type] + self._attached_usd_per_hour
        return MoneyAndTime(usd_per_hour * (billed_seconds(hours * 3600) / 3600) + self._transfer_usd, hours)

    def _expected_run(self, risk: Risk, work_hours: float) -> Run:
        work = self._work
        return expected_run(
            risk,
            work_hours=max(work_hours, billed_seconds(0) / 3600 - work.boot_hours),
            boot_hours=work.boot_hours,
            checkpoint_hours=work.checkpoint_hours,
        )

    def _hours_to_do(self, instance_type: str) -> float:
        whole = self._tried.get(instance_type, self._untried)
        # A job that has outlasted its estimate is not done: one more interval is the least to expect.
        left = whole - self._work.saved_hours
        return left if left > 0 else min(whole, self._work.checkpoint_hours or whole)
