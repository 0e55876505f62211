"""An audit's verdict and its caveats, in sentences."""

from collections.abc import Iterator
from datetime import timedelta
from math import isclose
from statistics import median

from roigate.audit.history import DAY, MONTH, RECENT_COSTS, History
from roigate.audit.results import ModelAudit, Range
from roigate.audit.staleness.regressions import MIN_RETRAINS
from roigate.domain.labels import describe_strays
from roigate_policies.money import usd

_UNITS = {"day": 1, "hour": 24, "minute": 1_440, "second": 86_400}
_HOW_TO_COMPARE = "log the previous version's predictions as shadow rows, or give the model a `score` command"


def span(days: float | None) -> str:
    if days is None:
        return "unknown"
    unit = next((unit for unit, per_day in _UNITS.items() if days * per_day >= 0.995), "second")
    size = days * _UNITS[unit]
    figure = f"{size:.0f}" if size >= 10 else f"{size:.2g}"
    return f"{figure} {unit}{'' if figure == '1' else 's'}"


def roughly(amount_usd: float) -> str:
    """An estimate, without cents that would claim too much."""
    return usd(round(amount_usd)).removesuffix(".00") if abs(amount_usd) >= 20 else usd(amount_usd)


def between(amounts_usd: Range) -> str:
    return f"{roughly(amounts_usd[0])} to {roughly(amounts_usd[1])}"


def loss_values(found: ModelAudit) -> str:
    """Which values of `loss_value` matter."""
    if found.loss_value is None:
        parts = []
        if found.break_even_loss_value is not None:
            parts.append(f"Retraining pays if a unit of loss costs over {usd(found.break_even_loss_value)}.")
        if found.balanced_loss_value is not None:
            parts.append(
                f"The current interval is the best one if it costs {usd(found.balanced_loss_value)}."
            )
        return " ".join(parts)
    if found.loss_value_range is None:
        return ""
    low, high = found.loss_value_range
    ends = [f"{word} {usd(end)}" for word, end in (("from", low), ("up to", high)) if end is not None]
    where = f"a loss_value {' '.join(ends)}" if ends else "any loss_value"
    return f"The verdict holds for {where}. It is set to {usd(found.loss_value)}."


def trade(cash_usd: float, loss_avoided_usd: float) -> str:
    """The two sides of a saving, which are never shown as one figure alone."""
    cash, loss = (
        f"{roughly(abs(each))} {'less' if each >= 0 else 'more'}" for each in (cash_usd, loss_avoided_usd)
    )
    return f"{cash} on retraining, and {loss} in modelled loss"


def summary(found: ModelAudit, history: History, *, cheap: bool) -> str:
    saving, every = found.saving, f"every {span(found.current_interval_days)}"
    if found.verdict in ("slow-down", "speed-up") and saving:
        return (
            f"Retrain every {span(found.best_interval_days)} instead of {every}. That saves about "
            f"{roughly(saving.net_usd)} a month (90%: {between(saving.net_range_usd)}): "
            f"{trade(saving.cash_usd, saving.loss_avoided_usd)}."
        )
    if found.verdict == "keep" and cheap and found.retrain_usd is not None and found.current_interval_days:
        month_usd = found.retrain_usd * (MONTH / DAY) / found.current_interval_days
        return (
            f"Keep the cron. Retraining {every} costs {usd(month_usd)} a month, which is too cheap to matter."
        )
    if found.verdict == "keep":
        return f"Keep retraining {every}. No other interval would save enough to matter."
    return _why_not(found, history)


def notes(found: ModelAudit, history: History, *, capped: bool) -> Iterator[str]:
    staleness, labels, cadence = found.staleness, found.labels, history.cadence
    if labels.windows and history.late_labels.note:
        yield history.late_labels.note
    if history.strays:
        yield describe_strays(history.strays)
    if found.current_interval_from == "history":
        yield "No schedule is set, so the baseline is the recent mean time between versions."
    elif found.current_interval_days and cadence:
        seen_days = cadence * history.settings.window / DAY
        if not 0.75 < seen_days / found.current_interval_days < 1.33:
            yield f"Savings are against the schedule, though versions lately came every {span(seen_days)}."
    if history.quote and history.quote.launcher is None and not history.settings.train.external:
        yield "The price of a retrain leaves out its machine, which has no price yet: see `roigate check`."
    paid = [each.cost_usd for each in found.returns.episodes[-RECENT_COSTS:] if each.cost_usd is not None]
    if paid and found.retrain_usd is not None and _differ(median(paid), found.retrain_usd):
        yield (
            f"The advice rests on what a retrain costs now, {usd(found.retrain_usd)}. Spend and ROI "
            f"count what each version cost then, lately {usd(median(paid))}. If the price now leaves "
            "something out, put it in train.extra_usd."
        )
    if labels.windows and not labels.compared_windows:
        yield (
            "The logs hold only the served version, so what each retrain gained (ROI_T, mean, pooled and "
            f"baseline ROI) cannot be known. To get it, {_HOW_TO_COMPARE}."
        )
    elif found.returns.pooled_roi is not None and found.returns.baseline_roi is None:
        yield "Baseline ROI needs the first version scored beside the later ones."
    if staleness is None:
        return
    if staleness.method == "locked-sawtooth":
        yield (
            "Retrains keep step with the calendar, so a week or a day that grows steadily harder or easier "
            "cannot be told from ageing. Moving some retrains to another day or hour would settle it."
        )
    if history.irregular and found.best_interval_days:
        yield (
            "Retrains have kept no timetable. The best interval is one for calm and drifting times alike, "
            "so a policy that follows the loss may rightly wait much longer or shorter."
        )
    if found.best_interval_days and found.verdict == "slow-down":
        if capped:
            limit = (
                "at max_age" if _is_max_age(found.best_interval_days, history) else "near what the logs show"
            )
            yield f"A still longer interval may be cheaper. The advice stops {limit}."
        if found.best_interval_days > 1.25 * staleness.oldest_days:
            yield (
                f"No version in the evidence was older than {span(staleness.oldest_days)}, so the curve is "
                "extrapolated. Lengthen the interval in steps, and audit again."
            )


def _why_not(found: ModelAudit, history: History) -> str:
    if not found.labels.windows:
        return (
            history.withheld
            or history.late_labels.note
            or "There is no evidence yet: load predictions and labels, or losses, with `ingest`."
        )
    if found.staleness is None:
        cadence = history.cadence
        if cadence is not None and cadence < 2 and len(history.retrain_gaps) > MIN_RETRAINS:
            return f"Versions change too fast for the windows: shorten `window`, or {_HOW_TO_COMPARE}."
        return (
            f"The logs cannot tell how loss grows with age. That takes {MIN_RETRAINS + 1} versions "
            "whose start is known, each with labelled rows at several ages."
        )
    if found.retrain_usd is None:
        return "A retrain has no price: set train.extra_usd, or send versions records with cost_usd."
    if found.loss_value is None:
        if found.break_even_loss_value is None:
            return "No loss_value is set, and the logs show no clear gain from retraining at any value."
        return "No loss_value is set, so a gain has no price."
    low, high = found.best_interval_range_days or (None, None)
    if found.staleness.method == "locked-sawtooth":
        return f"The served loss cannot tell ageing from the calendar. To settle it, {_HOW_TO_COMPARE}."
    more = "More history" if found.staleness.method == "paired" else "More history, or shadow predictions,"
    return f"The best interval is between {span(low)} and {span(high)}. {more} would narrow that."


def _differ(one_usd: float, other_usd: float) -> bool:
    return not isclose(one_usd, other_usd, rel_tol=0.2, abs_tol=0.01)


def _is_max_age(days: float, history: History) -> bool:
    max_age = history.settings.max_age
    return max_age is not None and abs(timedelta(days=days) - max_age) < history.settings.window
