"""What must hold after the year."""

from dataclasses import dataclass
from math import fsum, isclose
from statistics import fmean

from roigate.ledger.database import SqlLedger
from roigate.operations.alerts.notices import headline
from tests.benchmarks.soak.outside import OUTAGE
from tests.benchmarks.soak.plan import DAYS

MAX_MB = 300
KEPT_FOR_GOOD = {"loss_records", "window_sums", "example_days", "versions", "version_totals", "deployments"}
"""The history that audits read: a few rows for each window and version. Any other table must level off."""
ALERTS = ("stale-evidence", "price-feed", "no-price", "budget-reached", "overdue", "config")


@dataclass(frozen=True)
class Finding:
    holds: bool
    figures: str


def findings(year):
    checks = (memory, ledger, budget, max_age, launches, dollars, records, troubles)
    return {check.__name__: check(year) for check in checks}


def _compared(year):
    """The samples of days 200 to 260, when every history is as long as it gets, and of the last 60."""
    return ([each for each in year.samples if first <= each.day < first + 60] for first in (200, DAYS - 60))


def memory(year):
    earlier, later = _compared(year)
    before, after = (fmean(each.memory_mb for each in part) for part in (earlier, later))
    handles = [max(each.handles for each in part) for part in (earlier, later)]
    peak = max(each.peak_mb for each in year.samples)
    return Finding(
        peak < MAX_MB and after <= 1.05 * before and handles[1] <= handles[0] + 10,
        f"{before:.0f} MB in days 200 to 260, {after:.0f} MB in the last 60, {peak:.0f} MB at the peak; "
        f"{handles[0]} then {handles[1]} open files and threads",
    )


def ledger(year):
    earlier, later = _compared(year)
    before, after = (
        fmean(sum(count for table, count in each.rows.items() if table not in KEPT_FOR_GOOD) for each in part)
        for part in (earlier, later)
    )
    first, last = earlier[0], later[-1]
    per_model_day = 1e6 * (last.ledger_mb - first.ledger_mb) / (last.day - first.day) / year.plan.models
    return Finding(
        after <= 1.15 * before,
        f"{before:,.0f} then {after:,.0f} rows under retention; {last.ledger_mb:.0f} MB at the end, growing "
        f"by {per_model_day:.0f} bytes for each model and day",
    )


def budget(year):
    months, cap_usd = year.cloud.monthly_usd(), year.plan.monthly_usd
    crossing = sum(
        each.ended.month != each.started.month for each in year.cloud.workers.values() if each.ended
    )
    shares = " ".join(f"{usd / cap_usd:.1%}" for usd in months.values())
    return Finding(
        max(months.values()) <= cap_usd,
        f"of ${cap_usd:,} a month: {shares}; {crossing} jobs crossed a boundary",
    )


def max_age(year):
    return Finding(
        not (year.silent or year.unnoticed),
        f"a model was past it {year.overdue_checks:,} times at a tick, {len(year.silent)} of them with no "
        f"retrain or alert{_such_as(year.silent)}; {len(year.unnoticed)} failed ticks without an alert",
    )


def launches(year):
    workers, duplicates = year.cloud.workers.values(), year.cloud.duplicates
    return Finding(
        not duplicates,
        f"{len(workers):,} jobs, {sum(not each.scripted for each in workers)} of them real processes; "
        f"{len(duplicates)} duplicates{_such_as(duplicates)}",
    )


def dollars(year):
    booked = dict(year.query("SELECT id, cost_usd FROM jobs WHERE ended_at IS NOT NULL"))
    wrong = [id for id, usd in booked.items() if not isclose(usd, year.cloud.workers[id].cost_usd)]
    return Finding(
        bool(booked) and not wrong,
        f"{len(booked):,} kept jobs cost ${fsum(booked.values()):,.2f}; {len(wrong)} are wrong",
    )


def records(year):
    with SqlLedger("sqlite:///roigate.db", year.folder) as opened, opened.read() as tx:
        stored = sum(each.labelled for model in tx.evidence.totals().values() for each in model)
    return Finding(
        stored == year.logs.labelled and not year.logs.waiting,
        f"{year.logs.labelled:,} labelled rows acknowledged, {stored:,} in the ledger",
    )


def troubles(year):
    """A soak in which nothing went wrong would show nothing."""
    unheard = [each for each in (*map(headline, ALERTS), OUTAGE) if not year.inbox.heard[each]]
    return Finding(
        not unheard,
        f"{year.failed_ticks} failed ticks, {year.kills_in_tick} kills in the middle of a launch, "
        f"{sum(year.inbox.heard.values()):,} alerts; {len(unheard)} kinds never raised{_such_as(unheard)}",
    )


def _such_as(cases):
    return f" ({', '.join(cases[:3])})" if cases else ""
