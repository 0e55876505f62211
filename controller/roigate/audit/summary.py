"""An audit's verdict and its caveats, in sentences."""

from collections.abc import Iterator
from datetime import timedelta
from math import isclose
from statistics import median

from roigate.audit.history import DAY, MIN_RETRAINS, RECENT_COSTS, History
from roigate.audit.results import ModelAudit, Range, Saving
from roigate.domain.labels import describe_aliases, describe_early, describe_outliers, describe_strays
from roigate_policies.money import dollars, usd

NO_PRICE = "A retrain has no price: set `train.extra_usd`, or send versions records with `cost_usd`."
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
    return usd(round(amount_usd)).removesuffix(".00") if abs(amount_usd) >= 20 else usd(round(amount_usd, 2))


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
    ends = [f"{word} {usd(end)}" for word, end in (("at least", low), ("at most", high)) if end is not None]
    where = f"if a unit of loss costs {' and '.join(ends)}" if ends else "whatever a unit of loss costs"
    return f"The verdict holds {where} (`loss_value` is {usd(found.loss_value)})."


def trade(cash_usd: float, loss_avoided_usd: float) -> str:
    """The two sides of a monthly saving, which are never shown as one figure alone."""
    cash, loss = (
        f"{roughly(abs(each))} {'less' if each >= 0 else 'more'}" for each in (cash_usd, loss_avoided_usd)
    )
    return f"Each month, retraining would cost {cash}, and prediction errors an estimated {loss}."


def summary(found: ModelAudit, history: History, *, cheap: bool) -> tuple[str, str]:
    """What keeps the audit from a verdict, in a few words, and the verdict with the figures behind it."""
    if found.verdict == "cannot-tell":
        return _why_not(found, history)
    saving, every = found.saving, f"every {span(found.current_interval_days)}"
    own, best = found.current_interval_from == "roigate", span(found.best_interval_days)
    if found.verdict != "keep" and saving:
        if not own:
            return "", f"Retrain every {best} instead of {every}. That saves {_monthly(saving)}"
        guard = "max_age" if found.verdict == "speed-up" else "min_interval"
        return "", (
            f"Under roigate it is retrained about {every}. Retraining every {best} would save "
            f"{_monthly(saving)} To hold roigate to that pace, set `{guard}`."
        )
    keep = f"Keep the cron, which retrains {every}." if cheap else f"Keep retraining {every}."
    keep = f"Keep roigate's pace of a retrain about {every}." if own else keep
    if cheap:
        month = dollars(found.retraining_usd_per_month or 0.0)
        keep += f" That costs {month} a month, so slowing down would save too little to matter."
    if saving is None:
        return "", f"{keep} Whether speeding up would pay is not known. {_why_not(found, history)[1]}"
    most = roughly(max(saving.net_range_usd[1], 0.0))
    max_age, longest = history.settings.max_age, timedelta(days=found.current_interval_days or 0)
    if max_age and max_age < longest + history.settings.window:
        keep += " `max_age` allows no longer interval"
        return "", f"{keep}, and a shorter one would save {most} a month at most."
    return "", f"{keep} No change clearly pays, and the best interval would save {most} a month at most."


def _monthly(saving: Saving) -> str:
    return (
        f"about {roughly(saving.net_usd)} a month (90% range: {between(saving.net_range_usd)}). "
        f"{trade(saving.cash_usd, saving.loss_avoided_usd)}"
    )


def notes(found: ModelAudit, history: History, *, capped: bool) -> Iterator[str]:
    staleness, labels, cadence = found.staleness, found.labels, history.cadence
    if labels.windows and history.late_labels.note:
        yield history.late_labels.note
    if history.outliers:
        yield describe_outliers(history.outliers, history.settings.window)
    if history.names.strays:
        yield describe_strays(history.names.strays)
    if history.names.early:
        yield describe_early(history.names.early)
    if history.names.aliases:
        yield describe_aliases(history.names.aliases)
    if found.current_interval_from == "history":
        yield "No schedule is set, so the baseline is the recent mean time between versions."
    elif found.current_interval_from == "schedule" and found.current_interval_days and cadence:
        seen_days = cadence * history.settings.window / DAY
        if not 0.75 < seen_days / found.current_interval_days < 1.33:
            yield f"The verdict is on the schedule, though versions lately came every {span(seen_days)}."
    if history.quote and history.quote.launcher is None and not history.settings.train.external:
        yield "The price of a retrain leaves out its machine, which has no price yet: see `roigate check`."
    paid = [each.cost_usd for each in found.returns.episodes[-RECENT_COSTS:] if each.cost_usd is not None]
    if paid and found.retrain_usd is not None and _differ(median(paid), found.retrain_usd):
        yield (
            f"The advice rests on what a retrain costs now, {usd(found.retrain_usd)}. Past figures "
            f"count what each version cost then, lately {usd(median(paid))}. If the price now leaves "
            "something out, put it in `train.extra_usd`."
        )
    if labels.windows and not labels.compared_windows:
        yield (
            "The logs hold only the served version, so what each retrain gained cannot be known. "
            f"To get it, {_HOW_TO_COMPARE}."
        )
    elif found.returns.pooled_roi is not None and found.returns.baseline_roi is None:
        yield "To see the gain over never retraining too, score the first version beside the later ones."
    if staleness is None:
        return
    if staleness.method == "locked-sawtooth":
        yield (
            "A week or a day that grows steadily harder or easier looks just like ageing here. "
            "Moving some retrains to another day or hour would tell them apart."
        )
    if history.irregular and found.best_interval_days:
        yield (
            "Retrains have kept no timetable. The best interval is one for calm and drifting times alike, "
            "so a policy that follows the loss may rightly wait much longer or shorter."
        )
    if found.best_interval_days and found.verdict == "slow-down":
        if capped:
            limit = (
                "at `max_age`"
                if _is_max_age(found.best_interval_days, history)
                else "near what the logs show"
            )
            yield f"A still longer interval may be cheaper. The advice stops {limit}."
        if found.best_interval_days > 1.25 * staleness.oldest_days:
            yield (
                f"No version in the evidence was older than {span(staleness.oldest_days)}, so the curve is "
                "extrapolated. Lengthen the interval in steps, and audit again."
            )


def _why_not(found: ModelAudit, history: History) -> tuple[str, str]:
    if not found.labels.windows:
        load = "load predictions and labels, or losses, with `roigate ingest`"
        first = f"There is no evidence yet: {'run `roigate sync`' if history.settings.tables else load}."
        return "", history.withheld or history.late_labels.note or first
    if found.staleness is None:
        cadence = history.cadence
        if cadence is not None and cadence < 2 and len(history.retrain_gaps) > MIN_RETRAINS:
            why = f"Versions change too fast for the windows: shorten `window`, or {_HOW_TO_COMPARE}."
            return "windows too long", why
        return "too few versions", (
            f"The logs cannot tell how loss grows with age. That takes {MIN_RETRAINS + 1} versions "
            "whose start is known, each with labelled rows at several ages."
        )
    if found.retrain_usd is None:
        return "no price for a retrain", NO_PRICE
    if found.loss_value is None:
        why = "and the logs show no clear gain from retraining at any value"
        why = why if found.break_even_loss_value is None else "so a gain has no price"
        return "loss has no price", f"No `loss_value` (the dollars that a unit of loss costs) is set, {why}."
    low, high = found.best_interval_range_days or (None, None)
    guess = ""
    if found.saving and found.saving.net_usd >= 0.01:
        guess = f" Retraining every {span(found.best_interval_days)} might save {_monthly(found.saving)}"
    if found.staleness.method == "locked-sawtooth":
        return "ageing or a calendar pattern", (
            "Retrains keep step with the calendar, so the logs cannot tell ageing from a weekly or daily "
            f"pattern.{guess} To settle it, {_HOW_TO_COMPARE}."
        )
    more = "More history" if found.staleness.method == "paired" else "More history, or shadow predictions,"
    why = f"The best interval is between {span(low)} and {span(high)}.{guess} {more} would narrow the range."
    return "too little evidence", why


def _differ(one_usd: float, other_usd: float) -> bool:
    return not isclose(one_usd, other_usd, rel_tol=0.2, abs_tol=0.01)


def _is_max_age(days: float, history: History) -> bool:
    max_age = history.settings.max_age
    return max_age is not None and abs(timedelta(days=days) - max_age) < history.settings.window
