"""Placing an EC2 job: for its quote, and again before each attempt, within what was reserved."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache

import msgspec

from roigate.domain.errors import InputError
from roigate.domain.jobs import Cost, Job, Quote
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.settings import Ec2Settings
from roigate.launchers.aws.ec2.sizing import disk_gb, needs_of, transfer_usd, worker_minutes
from roigate.launchers.aws.ec2.spot_history import spot_experience
from roigate.launchers.aws.ec2.state import Progress, Terms
from roigate.launchers.aws.ec2.subnets import Subnet, known_subnets
from roigate_pricing import (
    ON_DEMAND,
    SPOT,
    Needs,
    Option,
    PriceList,
    Work,
    place,
    usual_deadline,
    worst_case_bill,
)
from roigate_pricing.needs import fitting_pools

HOUR = timedelta(hours=1)
HEADROOM = 1.25
"""The reservation covers on-demand types up to this much dearer than the best, in case it is sold out."""
SHORTLIST = 10
"""The types of each market that a quote weighs. A launch weighs them all."""

_ROUNDING_USD = 1e-9
_Runs = tuple[tuple[str, float], ...]


class Planner:
    def __init__(self, context: AwsContext, prices: Callable[[datetime], PriceList]) -> None:
        self._context = context
        # A tick quotes many models at one moment, and most ask for the same machine.
        self.prices = lru_cache(1)(prices)
        self._known = lru_cache(1)(lambda _: (known_subnets(context), spot_experience(context)))
        self._cheapest = lru_cache(256)(lambda needs, now: _cheapest_types(self.prices(now), needs))
        self._quotes: dict[object, Quote] = {}
        self._quoted_at: datetime | None = None

    def quote(self, settings: Ec2Settings, past: Sequence[Job], staleness: float, now: datetime) -> Quote:
        if self._quoted_at != now:
            self._quotes, self._quoted_at = {}, now
        runs = tuple(run for job in reversed(past) if (run := _run_of(job)))
        key = (settings.model_dump_json(exclude={"command", "extra_usd"}), runs, staleness)
        if key not in self._quotes:
            self._quotes[key] = self._quote(settings, runs, staleness, now)
        quote = self._quotes[key]
        used = [j.outcome.cost.ram_hours for j in past if j.outcome and j.status == "succeeded"]
        return replace(quote, expected=replace(quote.expected, ram_hours=used[0])) if used else quote

    def options(
        self,
        job: Job,
        settings: Ec2Settings,
        progress: Progress,
        subnets: Sequence[Subnet],
        now: datetime,
    ) -> tuple[Option, ...]:
        """What to try now, in order. Raises InputError if the reservation pays for no attempt at all."""
        terms, prices = Terms.of(job), self.prices(now)
        markets = [market for market in settings.markets if market not in progress.barred]
        if ON_DEMAND in markets and len(progress.ended) >= settings.retries > 0:
            markets = [ON_DEMAND]
        # Waiting for our own workers uses up a deadline that the user set, but not the usual one.
        start = job.created_at if settings.deadline else progress.queued_until(now) or job.created_at
        needs = replace(_needs(settings, subnets), markets=tuple(markets))
        work = replace(
            self._work(settings, terms, subnets, job.staleness_usd_per_hour, start),
            saved_hours=progress.saved_seconds / 3600,
            spot_attempts=max(1, settings.retries - len(progress.ended)),
        )
        left_usd = terms.allowance_usd - progress.bill(terms, now).total_usd
        kept_usd = terms.fallback_usd if ON_DEMAND in markets and settings.retries else 0.0
        within = _affordable(prices, needs, work, left_usd, kept_usd)
        if not within.on_demand:
            raise InputError("what is left of its reservation does not cover an attempt at today's prices")
        experience = spot_experience(self._context)
        placement = place(
            within, needs, work, now=now, experience=experience, runs=terms.runs, exclude=progress.refused
        )
        # Spot needs its type's on-demand price in the list, and with a discount spot alone may be affordable.
        return tuple(each for each in placement.launch if each.worst_case_usd <= left_usd + _ROUNDING_USD)

    def ranked(self, settings: Ec2Settings, subnets: Sequence[Subnet], now: datetime) -> tuple[Option, ...]:
        """The best pools of each market, for a first run."""
        work = self._work(settings, self._terms(settings, (), now), subnets, 0.0, now)
        return place(self.prices(now), _needs(settings, subnets), work, now=now).options

    def _quote(self, settings: Ec2Settings, runs: _Runs, staleness: float, now: datetime) -> Quote:
        prices, (subnets, experience) = self.prices(now), self._known(now)
        terms = self._terms(settings, runs, now)
        work, needs = self._work(settings, terms, subnets, staleness, now), _needs(settings, subnets)
        # Types that have not been tried are taken to be equally quick, so only the cheapest can win.
        names = {*self._cheapest(needs, now), *(name for name, _ in runs if name in prices.on_demand)}
        shortlist = replace(
            prices,
            on_demand={name: prices.on_demand[name] for name in sorted(names)},
            spot={name: prices.spot[name] for name in names if name in prices.spot},
        )
        placement = place(shortlist, needs, work, now=now, experience=experience, runs=runs)
        options, best = placement.options, placement.options[0]
        on_demand_usd = [option.worst_case_usd for option in options if option.pool.market == ON_DEMAND]
        fallback_usd = max((usd for usd in on_demand_usd if usd <= HEADROOM * on_demand_usd[0]), default=0.0)
        allowance_usd = max(fallback_usd, best.worst_case_usd)
        if best.pool.market == SPOT and settings.retries:
            # One attempt at spot's ceiling, and as much again at today's price for those that are cut short.
            lost_usd = min(best.usd_per_hour * work.limit_hours, best.worst_case_usd) + terms.transfer_usd
            allowance_usd = fallback_usd + best.worst_case_usd + lost_usd
        terms = replace(terms, allowance_usd=allowance_usd, fallback_usd=fallback_usd)
        hours = runs[-1][1] if runs else work.run_hours
        return Quote(
            launcher="ec2",
            expected=Cost(
                compute_usd=placement.expected_usd - terms.transfer_usd,
                network_usd=terms.transfer_usd,
                ram_hours=hours * (settings.memory_gib or best.hardware.memory_gib or 0.0),
            ),
            worst_usd=allowance_usd,
            seconds=placement.expected_hours * 3600,
            source=best.source,
            as_of=best.as_of,
            placement=f"{best.pool.instance_type} {best.pool.market} in {best.pool.zone or prices.region}",
            terms=msgspec.to_builtins(terms),
        )

    def _terms(self, settings: Ec2Settings, runs: _Runs, now: datetime) -> Terms:
        limit = timedelta(minutes=worker_minutes(settings)) + self._context.margin
        hours = runs[-1][1] if runs else settings.guessed_duration / HOUR
        deadline = settings.deadline or usual_deadline(now, hours) - now
        return Terms(
            region=self._context.account.region,
            bucket=self._context.bucket or "",
            allowance_usd=0.0,
            fallback_usd=0.0,
            limit_seconds=limit.total_seconds(),
            deadline_seconds=deadline.total_seconds(),
            runs=runs,
            disk_gb=disk_gb(settings),
            transfer_usd=transfer_usd(settings),
        )

    def _work(
        self,
        settings: Ec2Settings,
        terms: Terms,
        subnets: Sequence[Subnet],
        staleness: float,
        start: datetime,
    ) -> Work:
        return Work(
            run_hours=settings.guessed_duration / HOUR,
            limit_hours=terms.limit_seconds / 3600,
            deadline=start + timedelta(seconds=terms.deadline_seconds),
            checkpoint_hours=settings.checkpoint_interval / HOUR if settings.checkpoint_interval else None,
            staleness_usd_per_hour=staleness,
            tick_hours=self._context.tick / HOUR,
            spot_attempts=max(1, settings.retries),
            attachments=terms.attachments(not subnets or any(each.public_ipv4 for each in subnets)),
        )


def _needs(settings: Ec2Settings, subnets: Sequence[Subnet]) -> Needs:
    return needs_of(settings, (subnet.zone for subnet in subnets))


def _cheapest_types(prices: PriceList, needs: Needs) -> set[str]:
    by_market: dict[str, dict[str, None]] = {}
    for pool, _ in sorted(fitting_pools(prices, needs).items(), key=lambda item: item[1]):
        by_market.setdefault(pool.market, {})[pool.instance_type] = None
    return {name for names in by_market.values() for name in list(names)[:SHORTLIST]}


def _affordable(prices: PriceList, needs: Needs, work: Work, left_usd: float, kept_usd: float) -> PriceList:
    """The prices, less each pool whose worst case is more than may be spent on it."""
    on_demand: dict[str, float] = {}
    spot: dict[str, dict[str, float]] = {}
    for pool, usd_per_hour in fitting_pools(prices, needs).items():
        worst = worst_case_bill(prices, pool, limit_hours=work.limit_hours, attachments=work.attachments)
        if worst.total_usd + (kept_usd if pool.market == SPOT else 0.0) <= left_usd + _ROUNDING_USD:
            on_demand[pool.instance_type] = prices.on_demand[pool.instance_type]
            if pool.market == SPOT and pool.zone:
                spot.setdefault(pool.instance_type, {})[pool.zone] = usd_per_hour
    return replace(prices, on_demand=on_demand, spot=spot)


def _run_of(job: Job) -> tuple[str, float] | None:
    """The type on which a job succeeded, and how long its command needed there in all."""
    if job.quote.launcher != "ec2" or job.status != "succeeded" or not job.outcome:
        return None
    ended = job.progress.get("ended")
    return (ended[-1]["pool"][0], (job.outcome.seconds or 0.0) / 3600) if ended else None
