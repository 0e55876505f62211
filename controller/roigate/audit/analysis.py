"""One model's audit, from its history."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from roigate.audit import health, spend, summary
from roigate.audit.best_interval import Tradeoff
from roigate.audit.history import DAY, MONTH, History
from roigate.audit.prices import retrain_price
from roigate.audit.results import AuditFinding, CostPoint, ModelAudit, Saving
from roigate.audit.savings.compare import compare
from roigate.audit.staleness import estimate
from roigate.audit.staleness.curves import Curves
from roigate.audit.verdict import current_interval, is_cheap, keep_if_cheap

MAX_ADVICE = timedelta(days=730)


def analyse(history: History, min_saving_usd: float) -> ModelAudit:
    """`min_saving_usd` is the monthly saving below which a change is not worth making."""
    settings, price = history.settings, retrain_price(history)
    days, month = settings.window / DAY, MONTH / settings.window
    current, source = current_interval(history)
    returns, labels = spend.returns(history), health.label_health(history)
    found = ModelAudit(
        model=history.model,
        savings=compare(history),
        verdict="cannot-tell",
        summary="",
        best_interval_days=None,
        best_interval_range_days=None,
        current_interval_days=current and current * days,
        current_interval_from=source,
        saving=None,
        retrain_usd=price.usd if price else None,
        retrain_basis=price.basis if price else None,
        retraining_usd_per_month=price.usd * month / current if price and current else None,
        loss_value=settings.loss_value,
        loss_value_range=None,
        break_even_loss_value=returns.break_even_loss_value,
        balanced_loss_value=None,
        staleness=None,
        costs=(),
        returns=returns,
        spend=spend.spend(history),
        labels=labels,
        findings=(*health.label_findings(history, labels), *health.job_findings(history)),
        notes=(),
    )

    def weigh(curves: Curves) -> Tradeoff | None:
        return (
            _tradeoff(history, curves, price.usd, current, min_saving_usd / month)
            if price and current
            else None
        )

    def best_interval(curves: Curves) -> float | None:
        tradeoff, value = weigh(curves), settings.loss_value
        return tradeoff.advise(value)[1] if tradeoff and value else None

    curves = estimate.estimate(history, best_interval)
    tradeoff = weigh(curves) if curves else None
    best = best_interval(curves) if curves else None
    if curves:
        until = max(curves.design.oldest - curves.lag, current or 0.0, 1.2 * (best or 0.0))
        found = replace(found, staleness=estimate.describe(curves, history, until))
    if tradeoff:
        found = replace(
            found,
            break_even_loss_value=returns.break_even_loss_value or tradeoff.break_even_loss_value(),
            balanced_loss_value=tradeoff.balanced_loss_value(),
        )
    if tradeoff and settings.loss_value:
        found = _advise(found, tradeoff, settings.loss_value, settings.window)

    found = keep_if_cheap(found, history, min_saving_usd)
    brief, headline = summary.summary(found, history, cheap=is_cheap(found, min_saving_usd))
    verdicts = (
        () if found.verdict == "keep" else (AuditFinding(kind=found.verdict, message=headline, brief=brief),)
    )
    notes = tuple(
        summary.notes(found, history, capped=bool(tradeoff and best and best >= tradeoff.max_advised))
    )
    return replace(found, summary=headline, findings=(*verdicts, *found.findings), notes=notes)


def _tradeoff(
    history: History, curves: Curves, retrain_usd: float, current: float, min_saving_usd: float
) -> Tradeoff:
    """Advice stays within the length of the logs, and within the guards if today's interval does."""
    settings = history.settings
    logged = history.windows[-1].index - history.windows[0].index + 1
    longest = max(min(logged, MAX_ADVICE / settings.window), 2 * current)
    if settings.max_age:
        longest = min(longest, settings.max_age / settings.window)
    shortest = settings.min_interval / settings.window if settings.min_interval else min(current, 1.0)
    return Tradeoff(
        curves=curves,
        rows=history.rows_per_window,
        retrain_usd=retrain_usd,
        current=current,
        shortest=min(shortest, longest, current),
        longest=max(longest, current),
        min_saving_usd=min_saving_usd,
    )


def _advise(found: ModelAudit, tradeoff: Tradeoff, loss_value: float, window: timedelta) -> ModelAudit:
    days, month = window / DAY, MONTH / window
    verdict, best = tradeoff.advise(loss_value)
    shortest, longest = np.quantile(tradeoff.best_by_curve(loss_value), (0.05, 0.95)).tolist()
    now_usd, then_usd = tradeoff.costs_usd(np.array([tradeoff.current, best]), loss_value).T * month
    low, net = np.quantile(now_usd - then_usd, (0.05, 0.5)).tolist()
    # The advice is itself an estimate, so the range runs up to what the true best interval might save.
    high = max(float(np.quantile(tradeoff.most_saved_usd(loss_value), 0.95)) * month, net)
    cash = tradeoff.cash_saved_usd(best) * month

    ends = sorted((best, tradeoff.current))
    intervals = np.unique([*np.geomspace(ends[0] / 2.5, ends[1] * 2.5, 41), *ends])
    retraining = tradeoff.retrain_usd / intervals * month
    least, stale, most = (
        np.quantile(tradeoff.staleness_usd(intervals, loss_value), (0.05, 0.5, 0.95), 0) * month
    )
    return replace(
        found,
        verdict=verdict,
        best_interval_days=best * days,
        best_interval_range_days=(shortest * days, longest * days),
        saving=Saving(net_usd=net, net_range_usd=(low, high), cash_usd=cash, loss_avoided_usd=net - cash),
        loss_value_range=None if verdict == "cannot-tell" else tradeoff.holds_between(loss_value),
        costs=tuple(
            CostPoint(
                interval_days=interval * days,
                retraining_usd=cost,
                staleness_usd=middle,
                total_usd=cost + middle,
                low_usd=cost + lower,
                high_usd=cost + upper,
            )
            for interval, cost, lower, middle, upper in np.column_stack(
                [intervals, retraining, least, stale, most]
            ).tolist()
        ),
    )
