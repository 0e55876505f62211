"""The interval that a verdict judges, and when retraining is too cheap for a verdict to need evidence."""

from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from statistics import fmean

from roigate.audit.history import MIN_RETRAINS, MONTH, RECENT_RETRAINS, History
from roigate.audit.payments import paid_retrains
from roigate.audit.results import IntervalSource, ModelAudit, Saving

NEGLIGIBLE_LOSS_SHARE = 0.01


def current_interval(history: History) -> tuple[float | None, IntervalSource | None]:
    """In windows: roigate's own pace once it has one, or else the schedule's, or else that of the logs."""
    settings = history.settings
    planned = settings.slots.usual_gap / settings.window if settings.slots else history.cadence
    if pace := _own_pace(history, planned):
        return pace, "roigate"
    return planned, "schedule" if settings.slots else "history" if planned else None


def keep_if_cheap(found: ModelAudit, history: History, min_saving_usd: float) -> ModelAudit:
    """Retraining that costs next to nothing is kept, unless a figure suggests that more of it would pay."""
    if found.verdict != "cannot-tell" or not found.labels.windows or not is_cheap(found, min_saving_usd):
        return found
    saving, gain = found.saving, found.returns.break_even_loss_value
    if saving is None:
        month_usd = (found.returns.net_usd or 0.0) * (MONTH / history.settings.window) / found.labels.windows
        ages = found.balanced_loss_value is not None or (found.loss_value is None and gain is not None)
        return found if ages or month_usd >= min_saving_usd else replace(found, verdict="keep")
    recent = history.windows[-90:]
    loss_per_month = fmean(abs(window.loss) for window in recent) * (MONTH / history.settings.window)
    low_usd, high_usd = saving.net_range_usd
    negligible_usd = NEGLIGIBLE_LOSS_SHARE * loss_per_month * (found.loss_value or 0.0)
    if found.balanced_loss_value is not None or low_usd > 0 or high_usd > max(negligible_usd, min_saving_usd):
        return found
    # No ageing shows, so the best guess at another interval is only noise.
    nothing = Saving(net_usd=0.0, net_range_usd=(0.0, high_usd), cash_usd=0.0, loss_avoided_usd=0.0)
    return replace(found, verdict="keep", best_interval_days=found.current_interval_days, saving=nothing)


def is_cheap(found: ModelAudit, min_saving_usd: float) -> bool:
    return found.retraining_usd_per_month is not None and found.retraining_usd_per_month < min_saving_usd


def _own_pace(history: History, planned: float | None) -> float | None:
    """The mean of the latest gaps. The one that is still open counts once it is the longer."""
    since, length = history.in_charge_since, history.settings.window
    if since is None:
        return None
    times = sorted({each.began for each in paid_retrains(history) if not each.failed})
    earlier = [time for time in (history.first_sign, *times) if time and time < since]
    times = [max(earlier, default=since), *(time for time in times if time >= since)]
    gaps = [(b - a) / length for a, b in pairwise(times) if b - a > timedelta(0)][-RECENT_RETRAINS:]
    waited = (history.now - times[-1]) / length
    # A retrain or two in the first days, such as one to try the set-up, are no pace.
    if len(gaps) < MIN_RETRAINS and planned and history.now - since <= planned * length:
        return None
    if not gaps:
        return waited if planned else None
    return fmean([*gaps, waited] if waited > fmean(gaps) else gaps)
